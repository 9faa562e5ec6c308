// The operations that go along one axis of a tensor in order: Scan, TopK and Scatter.

#include <algorithm>
#include <nlohmann/json.hpp>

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

Kernel generate_scan(const Task& task, const Knobs& /*knobs*/) {
  const Node& node = task.anchor();
  const Scan& scan = *node.as<Scan>();
  const Value& input = task.graph[node.inputs[0]];
  const int64_t length = input.shape[scan.axis];
  const DType total_type = is_float(input.type) ? DType::F64 : input.type;
  KernelWriter writer(task, {{"item", input.size() / length}, {"position", length}});
  const Scalar line = writer.variable("item");
  const Index index = on_line(writer, input.shape, scan.axis, line, writer.variable("position"));
  const std::string accumulate =
      writer.compute({cast(writer.read(node.inputs[0], index), total_type)}, "total.merge({{{}}});", false);
  const Scalar total =
      cast(writer.given(scan.exclusive ? "before" : "total.value", total_type), compute_type(input.type));
  const std::string store = writer.store(node.output(), index, total, false);
  return writer.finish("scan", {input.size() / length},
                       {{"total", total_name(scan.combiner, total_type)},
                        {"length", length},
                        {"reverse", scan.reverse},
                        {"accumulate", "{\n" + accumulate + "}"},
                        {"store", store}});
}

Kernel generate_topk(const Task& task, const Knobs& /*knobs*/) {
  const Node& node = task.anchor();
  const TopK& top = *node.as<TopK>();
  const Value& input = task.graph[node.inputs[0]];
  const int64_t length = input.shape[top.axis];
  KernelWriter writer(task, {{"item", input.size()}, {"position", length}, {"rank", top.count}});
  const Scalar line = writer.quotient(writer.variable("item"), length);
  const Index source = on_line(writer, input.shape, top.axis, line, writer.variable("position"));
  const Index target = on_line(writer, input.shape, top.axis, line, writer.variable("rank"));
  const std::string read = writer.compute({writer.read(node.inputs[0], source)}, "return {};", false);
  const std::string store_value = writer.store(node.outputs[0], target, writer.given("own", input.type), false);
  const std::string store_position = writer.store(node.outputs[1], target, writer.given("place", DType::I64), false);
  return writer.finish("topk", {input.size()},
                       {{"real", compute_name(input.type)},
                        {"length", length},
                        {"count", top.count},
                        {"largest", top.largest},
                        {"read", read},
                        {"store_value", store_value},
                        {"store_position", store_position}});
}

Kernel generate_scatter(const Task& task, const Knobs& /*knobs*/) {
  constexpr int64_t kEnoughThreads = 65536;
  const Node& node = task.anchor();
  const Scatter& scatter = *node.as<Scatter>();
  const Value& result = task.graph[node.output()];
  const int64_t columns = result.shape[0] * result.shape[2];
  const int64_t parts = std::clamp<int64_t>(kEnoughThreads / columns, 1, result.shape[1]);
  const KernelWriter writer(task, {});
  return writer.finish("scatter", {columns * parts},
                       {{"operands", writer.strided(node.inputs)},
                        {"results", writer.strided(node.outputs)},
                        {"replaces", scatter.replaces},
                        {"total", total_name(scatter.combiner, result.type)},
                        {"length", result.shape[1]},
                        {"inner", result.shape[2]},
                        {"parts", parts},
                        {"update_count", task.graph[node.inputs[1]].shape[1]}});
}

}  // namespace

const Family kScan{"scan", anchored_by<Scan>, nothing_more, generate_scan};
const Family kTopK{"topk", anchored_by<TopK>, nothing_more, generate_topk};
const Family kScatter{"scatter", anchored_by<Scatter>, nothing_more, generate_scatter};

}  // namespace smelt::native
