// Scatter: in the order of the updates, or with `atomic` all at once.

#include <algorithm>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/family.h"
#include "compiler/backends/native/kernel_writer.h"

namespace smelt::native {
namespace {

void describe(KernelWriter& writer) {
  const Graph& graph = writer.task().graph;
  const Node& node = writer.task().anchor();
  const Shape& result = graph[node.output()].shape;
  writer.op().constants(
      {{"kLength", result[1]}, {"kInner", result[2]}, {"kUpdateCount", graph[node.inputs[1]].shape[1]}});
  writer.define_tensor("data", node.inputs[0]);
  writer.define_tensor("indices", node.inputs[1]);
  writer.define_tensor("updates", node.inputs[2]);
  writer.define_tensor("result", node.output());
}

std::vector<Setting> offer(const Task& task, const GpuModel& /*gpu*/) {
  const Scatter* scatter = task.anchor().as<Scatter>();
  if (scatter == nullptr || scatter->replaces || scatter->combiner != Combiner::Max ||
      task.graph[task.anchor().output()].type != DType::I32) {
    return {};
  }
  return settings_of({{{"atomic", 1}}});
}

Kernel generate(const Task& task, const Knobs& knobs, const GpuModel& /*gpu*/) {
  constexpr int64_t kEnoughThreads = 65536;
  const Node& node = task.anchor();
  const Value& result = task.graph[node.output()];
  if (!knobs.empty()) {
    const auto launch = [&](bool copies) {
      KernelWriter writer(task, {});
      describe(writer);
      writer.op().flags({{"kCopies", copies}});
      return writer.finish("scatter_max", writer.share_out(copies ? result.size() : task.graph[node.inputs[1]].size()));
    };
    return followed_by(launch(true), launch(false));
  }
  const Scatter& scatter = *node.as<Scatter>();
  const int64_t columns = result.shape[0] * result.shape[2];
  const int64_t parts = std::clamp<int64_t>(kEnoughThreads / columns, 1, result.shape[1]);
  KernelWriter writer(task, {});
  describe(writer);
  writer.op()
      .alias("Accumulator", accumulator_name(scatter.combiner, result.type))
      .constants({{"kParts", parts}})
      .flags({{"kReplaces", scatter.replaces}});
  return writer.finish("scatter", writer.share_out(columns * parts));
}

}  // namespace

const Family kScatter{"scatter", anchored_by<Scatter>, offer, generate};

}  // namespace smelt::native
