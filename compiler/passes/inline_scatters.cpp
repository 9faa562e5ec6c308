#include <algorithm>
#include <map>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/ir/reference/evaluate.h"
#include "compiler/ir/tape.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"
#include "compiler/support/error.h"

namespace smelt {
namespace {

/// Spells a value out as one expression of small constants. Exporters expand each coordinate of a slice to its full
/// size, which would take many times the slice's memory to fold.
class Inliner : public MapBuilder {
 public:
  Inliner(Rewriter& rewriter, const Shape& shape) : MapBuilder(rewriter.graph(), shape), rewriter_(rewriter) {}

  Scalar inlined(ValueId value, const Index& index) {
    const Node* node = nodes_left_-- > 0 ? rewriter_.producer(value) : nullptr;
    if (node != nullptr && node->is<Concat>()) return inlined_part(*node, index);
    if (node == nullptr || !node->is<Map>()) return read(value, index);
    const auto read_input = [&](int64_t input, const Index& at) { return inlined(node->inputs[input], at); };
    return splice(node->as<Map>()->expr, index, read_input).back();
  }

 private:
  Scalar inlined_part(const Node& concat, Index index) {
    const int64_t axis = concat.as<Concat>()->axis;
    const Scalar position = index[axis];
    const Range range = position.instr().range;
    std::optional<Scalar> element;
    int64_t first = 0;
    for (const ValueId part : concat.inputs) {
      const int64_t extent = rewriter_.graph()[part].shape[axis];
      if (std::max(first, range.min) <= std::min(first + extent - 1, range.max)) {
        index[axis] = clamp(position - first, 0, extent - 1);
        const Scalar own = inlined(part, index);
        element = element ? select(position < first, *element, own) : own;
      }
      first += extent;
    }
    return element ? *element : read(concat.output(), index);
  }

  Rewriter& rewriter_;
  int nodes_left_ = 512;
};

/// A Scatter's indices, with extent 1 on an outer axis that they do not depend on. Nothing unless they are constant.
std::optional<Tensor> known_indices(Rewriter& rewriter, ValueId indices) {
  Graph& graph = rewriter.graph();
  Shape shape = graph[indices].shape;
  Inliner map(rewriter, shape);
  Node node = map.make_node(map.inlined(indices, map.coords()), indices);
  if (!are_constant(graph, node.inputs)) return std::nullopt;
  for (const int64_t axis : {0, 2}) shape[axis] = uses_axis(node.as<Map>()->expr, axis) ? shape[axis] : 1;
  node.outputs = {graph.add_value(DType::I64, shape)};
  std::vector<Tensor> tables;
  for (const ValueId id : node.inputs) tables.push_back(graph[id].constant.value());
  try {
    Tensor values = reference::evaluate(graph, node, tables).front();
    for (const Tensor& table : tables) pin(table);
    return values;
  } catch (const InputError&) {
    return std::nullopt;  // Folding will name the node whose index is out of range.
  }
}

/// The places that a Scatter writes, where those are the same for all its lines and evenly spaced.
std::optional<Lattice> lattice_of(const Tensor& indices) {
  const Shape& shape = indices.shape();
  const int64_t* values = indices.data<int64_t>();
  const auto place_of = [&](int64_t update) { return values[update * shape[2]]; };
  for (int64_t i = 0; i < indices.size() && shape[0] * shape[2] > 1; ++i) {
    if (values[i] != place_of(i / shape[2] % shape[1])) return std::nullopt;
  }
  Lattice lattice = guess_lattice(shape[1], place_of);
  const Dims steps = row_major_strides(lattice.extents);
  for (size_t digit = 0; digit < steps.size(); ++digit) {
    for (int64_t update = steps[digit]; update < steps[digit] * lattice.extents[digit]; ++update) {
      if (place_of(update) != place_of(update - steps[digit]) + lattice.strides[digit]) return std::nullopt;
    }
  }
  return lattice;
}

struct Writer {
  Scalar exists;
  Scalar update;
};

/// The update that goes to a place. Nothing where the lattice's digits cannot be read off the place, as when it has one
/// twice.
std::optional<Writer> writer_of(ExprBuilder& builder, const Lattice& lattice, Scalar place) {
  Dims spacings;
  int64_t lowest = lattice.first;
  for (size_t digit = 0; digit < lattice.strides.size(); ++digit) {
    spacings.push_back(std::abs(lattice.strides[digit]));
    lowest += std::min<int64_t>(lattice.strides[digit], 0) * (lattice.extents[digit] - 1);
  }
  int64_t span = span_of(lattice.extents, spacings);
  Scalar exists = builder.integer(1, DType::Bool);
  Index position(spacings.size());
  for (const int64_t digit : order_of(spacings)) {
    const int64_t spacing = spacings[digit];
    const int64_t last = lattice.extents[digit] - 1;
    span -= last * spacing;
    if (spacing == 0 || lowest % spacing + span > spacing) return std::nullopt;
    const Scalar count = builder.quotient(place, spacing) - lowest / spacing;
    exists = exists && in_range(count, last + 1);
    position[digit] = clamp(lattice.strides[digit] > 0 ? count : last - count, 0, last);
    place = builder.remainder(place, spacing);
    lowest %= spacing;
  }
  return Writer{exists && equal(place, lowest), builder.flatten(position, row_major_strides(lattice.extents))};
}

Op operation_of(Combiner combiner) {
  if (combiner == Combiner::Sum || combiner == Combiner::Product) return combiner == Combiner::Sum ? Op::Add : Op::Mul;
  return combiner == Combiner::Max ? Op::Max : Op::Min;
}

}  // namespace

Graph inline_scatters(Graph graph) {
  const std::vector<bool> varies = depends_on_inputs(graph);
  std::map<ValueId, std::optional<Lattice>> lattices;  // By indices, which layers share.
  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) -> std::vector<ValueId> {
    Graph& current = rewriter.graph();
    const Scatter* scatter = node.as<Scatter>();
    if (scatter == nullptr || !varies[node.output()] || current[node.inputs[1]].size() == 0) return {};
    const DType type = current[node.output()].type;
    if (type == DType::Bool && !scatter->replaces) return {};
    const auto [entry, is_new] = lattices.try_emplace(node.inputs[1]);
    std::optional<Lattice>& lattice = entry->second;
    if (const std::optional<Tensor> indices = is_new ? known_indices(rewriter, node.inputs[1]) : std::nullopt)
      lattice = lattice_of(*indices);
    if (!lattice) return {};

    MapBuilder map(current, current[node.output()].shape);
    const std::optional<Writer> writer = writer_of(map, *lattice, map.coord(1));
    if (!writer) return {};
    const Scalar old = map.read(node.inputs[0]);
    const Scalar update = map.read(node.inputs[2], {map.coord(0), writer->update, map.coord(2)});
    const Scalar written = scatter->replaces ? update : binary(operation_of(scatter->combiner), old, update);
    return {map.add(select(writer->exists, written, old), type)};
  });
}

}  // namespace smelt
