// The operations that go along one axis of a tensor in order: Scan, TopK and Scatter.

#include <algorithm>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/family.h"
#include "compiler/backends/native/kernel_writer.h"

namespace smelt::native {
namespace {

/// The index of the element at `position` in line number `line` along `axis`.
Index on_line(KernelWriter& writer, Shape shape, int64_t axis, Scalar line, Scalar position) {
  shape[axis] = 1;
  Index index = writer.unflatten(line, shape);
  index[axis] = position;
  return index;
}

Kernel generate_scan(const Task& task, const Knobs& /*knobs*/, const GpuModel& /*gpu*/) {
  const Node& node = task.anchor();
  const Scan& scan = *node.as<Scan>();
  const Value& input = task.graph[node.inputs[0]];
  const int64_t length = input.shape[scan.axis];
  const DType running = is_float(input.type) ? DType::F64 : input.type;  // A line may be long.
  KernelWriter writer(task, {{"line", input.size() / length}, {"position", length}});
  const Index index = on_line(writer, input.shape, scan.axis, writer.variable("line"), writer.variable("position"));
  writer.op()
      .alias("Accumulator", accumulator_name(scan.combiner, running))
      .constants({{"kLength", length}})
      .flags({{"kReverse", scan.reverse}, {"kExclusive", scan.exclusive}});
  writer.define(compute_name(running) + " read", {"line", "position"},
                writer.returning(cast(writer.read(node.inputs[0], index), running)));
  writer.define("void store", {compute_name(running) + " value", "line", "position"},
                writer.store(node.output(), index, cast(writer.given("value", running), compute_type(input.type))));
  return writer.finish("scan", writer.share_out(input.size() / length));
}

Kernel generate_topk(const Task& task, const Knobs& /*knobs*/, const GpuModel& /*gpu*/) {
  const Node& node = task.anchor();
  const TopK& top = *node.as<TopK>();
  const Value& input = task.graph[node.inputs[0]];
  const int64_t length = input.shape[top.axis];
  KernelWriter writer(task, {{"line", input.size() / length}, {"position", length}, {"rank", top.count}});
  const Scalar line = writer.variable("line");
  const Index source = on_line(writer, input.shape, top.axis, line, writer.variable("position"));
  const Index target = on_line(writer, input.shape, top.axis, line, writer.variable("rank"));
  writer.op()
      .alias("Real", compute_name(input.type))
      .constants({{"kLength", length}, {"kCount", top.count}})
      .flags({{"kLargest", top.largest}});
  writer.define("Real read", {"line", "position"}, writer.returning(writer.read(node.inputs[0], source)));
  writer.define("void store_value", {"Real value", "line", "rank"},
                writer.store(node.outputs[0], target, writer.given("value", input.type)));
  writer.define("void store_position", {"i64 place", "line", "rank"},
                writer.store(node.outputs[1], target, writer.given("place", DType::I64)));
  return writer.finish("topk", writer.share_out(input.size()));
}

Kernel generate_scatter(const Task& task, const Knobs& /*knobs*/, const GpuModel& /*gpu*/) {
  constexpr int64_t kEnoughThreads = 65536;
  const Node& node = task.anchor();
  const Scatter& scatter = *node.as<Scatter>();
  const Value& result = task.graph[node.output()];
  const int64_t columns = result.shape[0] * result.shape[2];
  const int64_t parts = std::clamp<int64_t>(kEnoughThreads / columns, 1, result.shape[1]);
  KernelWriter writer(task, {});
  writer.op()
      .alias("Accumulator", accumulator_name(scatter.combiner, result.type))
      .constants({{"kLength", result.shape[1]},
                  {"kInner", result.shape[2]},
                  {"kParts", parts},
                  {"kUpdateCount", task.graph[node.inputs[1]].shape[1]}})
      .flags({{"kReplaces", scatter.replaces}});
  writer.define_tensor("data", node.inputs[0]);
  writer.define_tensor("indices", node.inputs[1]);
  writer.define_tensor("updates", node.inputs[2]);
  writer.define_tensor("result", node.output());
  return writer.finish("scatter", writer.share_out(columns * parts));
}

}  // namespace

const Family kScan{"scan", anchored_by<Scan>, nothing_more, generate_scan};
const Family kTopK{"topk", anchored_by<TopK>, nothing_more, generate_topk};
const Family kScatter{"scatter", anchored_by<Scatter>, nothing_more, generate_scatter};

}  // namespace smelt::native
