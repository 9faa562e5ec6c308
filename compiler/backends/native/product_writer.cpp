#include "compiler/backends/native/product_writer.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

KernelWriter::Variables with_results(const Product& product, KernelWriter::Variables variables) {
  variables.insert(
      variables.end(),
      {{"group", product.groups}, {"result_row", product.rows}, {"run", product.columns / kRun}, {"lane", kRun}});
  return variables;
}

}  // namespace

Units row_units(const Product& product, int64_t rows) {
  Units units{identity_order(output_of(product.task).rank()), rows};
  std::erase(units.axes, product.inner);
  if (product.is_batched()) units.axes = {product.inner - 1};
  for (size_t axis = 0; axis < product.cell.size(); ++axis) units.steps[units.axes[axis + 1]] = product.cell[axis];
  return units;
}

bool has_slabs(const Product& product, int64_t rows) {
  return product.rows < INT32_MAX / 2 && turns_close_all_gaps(product.task, row_units(product, rows));
}

int64_t ProductTile::warps_across() const {
  if (fma) return columns / kColumnSet;
  int64_t across = 1;
  while (!wgmma && across < warps && columns / across >= 64 && columns / across > 2 * rows * across / warps)
    across *= 2;
  return across;
}

int64_t ProductTile::slots() const { return ceil_div(rows * columns / (32 * warps * kRun), cluster()); }

ProductWriter::ProductWriter(const Product& product, const ProductTile& tile, Variables variables)
    : KernelWriter(product.task, with_results(product, std::move(variables))), product_(product), tile_(tile) {
  op().alias("T", storage_name(product.type));
}

Index ProductWriter::spread(Scalar position, Shape shape) {
  const auto outermost = std::find_if(shape.begin(), shape.end() - 1, [](int64_t extent) { return extent > 1; });
  *outermost = std::max(*outermost, position.instr().range.max / element_count({outermost + 1, shape.end()}) + 1);
  return unflatten(position, shape);
}

Index ProductWriter::cell_position(Scalar column) {
  Shape shape = product_.cell;
  shape.push_back(product_.columns / element_count(product_.cell));
  return spread(column, shape);
}

Scalar ProductWriter::column_at(Scalar place) {
  if (!product_.pairs) return place;
  const int64_t distance = product_.pairs->distance;
  const Scalar set = quotient(place, kColumnSet);
  const Scalar pair_of_sets = quotient(set, 2);
  const int64_t sets = distance / kColumnSet;
  return quotient(pair_of_sets, sets) * (2 * distance) + remainder(pair_of_sets, sets) * kColumnSet +
         remainder(set, 2) * distance + remainder(place, kColumnSet);
}

Index ProductWriter::pixel_in_patches(Scalar row) {
  Shape shape = output_of(task()).shape;
  shape.erase(shape.begin() + product_.inner);
  const bool is_line = shape.size() == 2;
  if (is_line) shape.insert(shape.begin() + 1, 1);
  const Shape& patch = product_.patch;
  const size_t first = shape.size() - 2;
  for (const size_t axis : {0, 1}) shape[first + axis] = ceil_div(shape[first + axis], patch[axis] * patch[axis + 2]);
  shape.insert(shape.end(), patch.begin(), patch.end());
  Index pixel = unflatten(row, shape);
  for (const size_t axis : {0, 1}) {
    const size_t at = first + axis;
    pixel[at] = (pixel[at] * patch[axis] + pixel[at + 2]) * patch[axis + 2] + pixel[at + 4];
  }
  pixel.erase(pixel.end() - std::ssize(patch), pixel.end());
  if (is_line) pixel.erase(pixel.begin() + 1);
  return pixel;
}

std::string ProductWriter::leaving_outside() {
  if (product_.patch.empty()) return "";
  const Shape& shape = output_of(task()).shape;
  const Index pixel = pixel_in_patches(variable("result_row"));
  Scalar is_inside = pixel[1] < shape[2];
  for (size_t axis = 2; axis < pixel.size(); ++axis) is_inside = is_inside && pixel[axis] < shape[axis + 1];
  return returning_unless(is_inside);
}

Index ProductWriter::result_position(Scalar row, Scalar column) {
  Shape shape = output_of(task()).shape;
  if (product_.is_batched()) {
    Index position = unflatten(variable("group"), {shape.begin(), shape.end() - 2});
    position.insert(position.end(), {row, column});
    return position;
  }
  shape.erase(shape.begin() + product_.inner);
  const Shape& cell = product_.cell;
  for (size_t axis = 0; axis < cell.size(); ++axis) shape[axis + 1] /= cell[axis];
  Index position = product_.patch.empty() ? spread(row, shape) : pixel_in_patches(row);
  for (size_t axis = 1; !product_.patch.empty() && axis < shape.size(); ++axis)
    position[axis] = clamp(position[axis], 0, shape[axis] - 1);
  if (!cell.empty()) {
    const Index place = cell_position(column);
    for (size_t axis = 0; axis < cell.size(); ++axis)
      position[axis + 1] = position[axis + 1] * cell[axis] + place[axis];
    column = place.back();
  }
  position.insert(position.begin() + product_.inner, variable("group") * product_.columns + column);
  return position;
}

void ProductWriter::describe_tile(const GpuModel& gpu) {
  // Of a large input, only what was written last is still in the cache. So a step that shrinks one starts at its end.
  const int64_t input_bytes = task().graph[product_.terms.back().node.inputs[0]].byte_size();
  const bool backwards = input_bytes > std::max(gpu.cache_bytes * 2 / 5, task().operand_span(task().input_count()));
  op().constants({{"kRows", tile_.rows},
                  {"kColumns", tile_.columns},
                  {"kWarps", tile_.warps},
                  {"kTeams", tile_.teams},
                  {"kWarpsAcross", tile_.warps_across()},
                  {"kTerms", std::ssize(product_.terms)}})
      .flags({{"kWgmma", tile_.wgmma}, {"kPartials", tile_.has_partials}, {"kBackwards", backwards}});
  if (tile_.slab > 0) op().constants({{"kSlab", tile_.slab}});
}

void ProductWriter::define_finish(const Prefetched& finish, Scalar start, const std::string& store) {
  op().constants({{"kGroups", product_.groups},
                  {"kRowCount", product_.rows},
                  {"kRunCount", product_.columns / kRun},
                  {"kSplit", tile_.split},
                  {"kResultsOfPair", product_.pairs ? 2 / product_.columns_per_result() : 0}})
      .nested("Held", finish.held);
  define("void start", {"f32* x", "group", "run"}, fill("x", start));
  define("void load_weights", {"Held& held", "group", "result_row", "run"}, finish.weights);
  define("void load_activations", {"Held& held", "group", "result_row", "run"}, finish.activations);
  std::vector<std::string> parameters{"f32* x", "const Held& held", "group", "result_row", "run"};
  if (product_.pairs) parameters.insert(parameters.begin() + 1, {"const f32* low", "const f32* high"});
  define("void finish", parameters, finish.arithmetic);
  define("void store", {"const f32* x", "group", "result_row", "run"}, leaving_outside() + store);
}

Scalar ProductWriter::finish_pairs(const PairedReads& pairs, const Index& position) {
  constexpr const char* kRuns[] = {"x", "low", "high"};
  const Node& map = task().graph.nodes.back();
  size_t loads = 0;
  const auto read_input = [&](int64_t input, const Index& index) {
    const bool is_sum = map.inputs[input] == product_.terms[0].node.output();
    return is_sum ? given_lanes(kRuns[static_cast<int>(pairs.partners.at(loads++))]) : read(map.inputs[input], index);
  };
  return splice(map.as<Map>()->expr, position, read_input).back();
}

void ProductWriter::define_epilogue(Holding holding, int64_t runs_in_flight) {
  const Scalar column = column_at(variable("run") * kRun + variable("lane"));
  const Index channel = result_position(variable("result_row"), column);
  // A gate's result lies where the low column of its pair does.
  const Index position = product_.columns_per_result() == 1
                             ? channel
                             : result_position(variable("result_row"), remainder(column, product_.pairs->distance));
  const ValueId output = task().graph.outputs[0].value;
  const DType type = task().graph[output].type;
  // A run is eight floats, which carry integers as their bits.
  const auto integers = [](const char* name) { return fmt::format("i32 {0}[{1}];\ncopy_bits({0}, x);\n", name, kRun); };
  const bool sums_integers = is_integer(product_.type);
  const Scalar nothing = sums_integers ? integer(0, DType::I32) : real(-0.0);  // Adding it changes nothing.
  // Where there are no registers to hold a bias until the end, the accumulators start with it.
  Scalar start = nothing;
  Scalar result = given_lanes(sums_integers ? "sums" : "x", nothing.type());
  for (const Product::Term& term : product_.terms) {
    Scalar& sum = (holding.weights && !product_.pairs) || tile_.split > 1 ? result : start;
    if (term.node.inputs.size() == 3) sum = sum + read(term.node.inputs[2], {channel[product_.inner]});
  }
  if (product_.pairs) {
    result = finish_pairs(*product_.pairs, position);
  } else if (const Node* map = task().epilogue(product_.terms.front().node)) {
    std::map<ValueId, Scalar> known{{product_.terms.front().node.output(), result}};
    known.emplace(product_.terms.back().node.output(), nothing);
    result = apply_map(*map, position, known);
  }
  const bool gives_sums = is_integer(type) && !is_byte(type);
  const Encoding encoding(result);
  Prefetched finish = gives_sums ? fill_prefetched("results", cast(result, DType::I32), holding)
                                 : fill_prefetched("x", encoding.real, holding);
  if (sums_integers) finish.arithmetic.insert(0, integers("sums"));
  if (gives_sums)
    finish.arithmetic = fmt::format("i32 results[{}];\n{}copy_bits(x, results);\n", kRun, finish.arithmetic);
  const int64_t batch = finish.reads_late ? runs_in_flight : 1;
  const int64_t runs_in_column = product_.scaling_vectors() > 0 ? tile_.warp_rows() / 8 : 1;
  op().constants({{"kBatch", std::max(batch / runs_in_column, int64_t{1}) * runs_in_column}});
  define_finish(finish, start.instr().op == Op::Constant ? real(0) : start,
                gives_sums
                    ? integers("results") + store(output, position, cast(given_lanes("results", DType::I32), type))
                    : store(output, position, encoding.result_from(given_lanes("x"))));
}

void ProductWriter::define_partial_store() {
  op().constants({{"kBatch", 1}});
  define_finish({}, real(0), "store_partial(*this, x, group, result_row, run);");
}

}  // namespace smelt::native
