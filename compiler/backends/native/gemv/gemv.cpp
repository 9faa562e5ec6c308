// Matrix-vector products. layer.h says what a step may hold besides, and tiling.h has the knobs.

#include <fmt/format.h>

#include <algorithm>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/gemv/tiling.h"
#include "compiler/backends/native/kernel_writer.h"
#include "compiler/ir/lengths.h"

namespace smelt::native {
namespace gemv {
namespace {

/// Reads that are made well ahead of their use, and wait in the members of a struct.
class EarlyReads {
 public:
  /// With `lanes` above 1 it reads chunks. Past `most` reads, the others stay where they are.
  EarlyReads(KernelWriter& writer, std::string variable, int64_t lanes, int64_t most)
      : writer_(writer), variable_(std::move(variable)), lanes_(lanes), most_(most) {}

  Scalar read(ValueId value, const Index& index, bool weights_only) {
    const Scalar element = writer_.read(value, index);
    if (const auto known = known_.find(element.id); known != known_.end()) return known->second;
    const bool of_lengths = lanes_ == 1 && value == lengths_of(writer_.task().graph);
    const bool of_weight = of_lengths || is_weight(writer_.task(), value);
    if (std::ssize(known_) >= most_ || (weights_only && !of_weight) || (!of_lengths && element.type() != DType::F32) ||
        std::ranges::count(writer_.ExprBuilder::finish(element).code, Op::Load, &Instr::op) != 1) {
      return element;
    }
    const std::string name = fmt::format("read{}", known_.size());
    const std::string member = variable_ + "." + name;
    members.add(lanes_ > 1 ? fmt::format("f32 {}[{}];", name, lanes_)
                           : fmt::format("{} {};", compute_name(element.type()), name));
    (of_weight ? weights : activations) += fmt::format(
        "{{\n{}}}\n", lanes_ > 1 ? writer_.fill(member, element) : writer_.compute({element}, member + " = {};"));
    return known_[element.id] = lanes_ > 1 ? writer_.given_lanes(member) : writer_.given(member, element.type());
  }

  OpStruct members;
  std::string weights;  ///< Statements, which may run before the wait.
  std::string activations;

 private:
  KernelWriter& writer_;
  std::string variable_;
  int64_t lanes_;
  int64_t most_;
  std::map<int, Scalar> known_;
};

/// The index of the row in hand and a column, in a value that has the layer's rows.
Index position_in(KernelWriter& writer, ValueId id, const Layer& layer, Scalar column) {
  const Value& value = writer.task().graph[id];
  return writer.unflatten(writer.variable("row") * (value.size() / layer.rows) + column, value.shape);
}

void define_block(KernelWriter& writer, const Layer& layer, const PackedMatrix& matrix) {
  Index index(writer.task().graph[matrix.scales].rank(), writer.integer(0));
  index.end()[-2] = writer.quotient(writer.variable("chunk"), matrix.block / layer.lanes());
  index.back() = writer.variable("matrix_column");
  const Scalar scale = writer.read(matrix.scales, index);
  writer.define("CodeBlock block", {"matrix_column", "chunk"},
                writer.compute({scale, writer.read(matrix.zeros, index)}, "return {{{}, {}}};"));
}

void define_vector(KernelWriter& writer, const Layer& layer) {
  constexpr int64_t kMostScales = 2;
  const ValueId x = (layer.norm != nullptr ? layer.norm : layer.product)->inputs[0];
  const Index position =
      position_in(writer, x, layer, writer.variable("chunk") * layer.lanes() + writer.variable("lane"));
  writer.define("void read", {"f32* x", "row", "chunk"}, writer.fill("x", writer.read(x, position)));
  EarlyReads scales(writer, "scales", layer.lanes(), kMostScales);
  if (layer.norm != nullptr) {
    const Scalar variance = writer.given("variance", DType::F32);
    Scalar result = writer.given_lanes("x") * (1 / unary(Op::Sqrt, variance + layer.norm->as<Norm>()->epsilon));
    ValueId known = layer.norm->output();
    for (const Node* map : layer.after_norm) {
      const auto read = [&](int64_t input, const Index& index) {
        return map->inputs[input] == known ? result : scales.read(map->inputs[input], index, true);
      };
      result = writer.splice(map->as<Map>()->expr, position, read).back();
      known = map->output();
    }
    writer.define("void load_scales", {"Scales& scales", "row", "chunk"}, scales.weights);
    writer.define("void normalise", {"f32* x", "f32 variance", "const Scales& scales", "row", "chunk"},
                  writer.fill("x", result));
  }
  writer.op().nested("Scales", scales.members);
}

void define_epilogue(KernelWriter& writer, const Layer& layer) {
  constexpr int64_t kMostHeld = 8;
  constexpr const char* kSums[] = {"own", "low", "high"};
  EarlyReads held(writer, "held", 1, kMostHeld);
  const Scalar column = writer.variable("column");
  const auto product = [&](Partner partner) {
    const Scalar sum = writer.given(kSums[static_cast<int>(partner)], DType::F32);
    const std::vector<ValueId>& inputs = layer.product->inputs;
    return inputs.size() < 3 ? sum
                             : sum + held.read(inputs[2], {partner_of(column, partner, layer.reads.distance)}, false);
  };
  const ValueId output = writer.task().graph.outputs[0].value;
  const Index position =
      layer.reads.index_of(writer.variable("row") * layer.reads.columns + column, writer.task().graph[output].shape);
  size_t loads = 0;
  const auto read = [&](int64_t input, const Index& index) {
    const ValueId id = layer.epilogue->inputs[input];
    return id == layer.product->output() ? product(layer.reads.partners.at(loads++)) : held.read(id, index, false);
  };
  const Scalar result = layer.epilogue != nullptr
                            ? writer.splice(layer.epilogue->as<Map>()->expr, position, read).back()
                            : product(Partner::Own);
  const std::string store = writer.store(output, position, result, [&](int64_t id, const Index& index) {
    return held.read(static_cast<ValueId>(id), index, false);
  });
  writer.op().nested("Held", held.members);
  writer.define("void load_weights", {"Held& held", "row", "column"}, held.weights);
  writer.define("void load_activations", {"Held& held", "row", "column"}, held.activations);
  writer.define("void store", {"f32 own", "f32 low", "f32 high", "const Held& held", "row", "column"}, store);
}

std::vector<Setting> offer(const Task& task, const GpuModel& gpu) {
  const std::optional<Layer> layer = layer_of(task);
  return layer ? settings_of(tilings_of(*layer, gpu)) : std::vector<Setting>();
}

Kernel generate(const Task& original, const Knobs& knobs, const GpuModel& /*gpu*/) {
  const Layer layer = layer_of(original).value();
  const Tiling tiling(layer, knobs);
  const ValueId matrix = layer.packed ? layer.packed->codes : layer.product->inputs[1];
  Task task = original;
  arrange_weight(task, matrix, transposed_order(task.graph[matrix].rank()));

  KernelWriter writer(task, {{"row", layer.rows},
                             {"column", layer.reads.columns},
                             {"chunk", layer.chunks()},
                             {"lane", layer.lanes()},
                             {"matrix_column", layer.n}});
  writer.op()
      .alias("T", storage_name(task.graph[matrix].type))
      .constants({{"kLanes", layer.lanes()},
                  {"kRows", layer.rows},
                  {"kK", layer.k},
                  {"kN", layer.n},
                  {"kResults", layer.reads.columns},
                  {"kDistance", layer.reads.distance},
                  {"kTeam", tiling.team},
                  {"kTurns", tiling.turns},
                  {"kStages", tiling.stages},
                  {"kColumns", tiling.columns},
                  {"kPasses", tiling.passes}})
      .flags({{"kNormed", layer.norm != nullptr},
              {"kCentred", layer.norm != nullptr && layer.norm->as<Norm>()->centred},
              {"kPrefetches", tiling.prefetches}});
  writer.define_tensor("matrix", matrix);
  if (layer.packed) define_block(writer, layer, *layer.packed);
  define_vector(writer, layer);
  define_epilogue(writer, layer);
  return writer.finish("gemv", {.blocks = tiling.blocks,
                                .threads = tiling.threads,
                                .shared_bytes = tiling.shared_bytes,
                                .resident = tiling.resident});
}

}  // namespace
}  // namespace gemv

const Family kGemv{"gemv", never_plain, gemv::offer, gemv::generate};

}  // namespace smelt::native
