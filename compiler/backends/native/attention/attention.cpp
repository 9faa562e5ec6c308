// Attention without tensor cores, and without storing the scores. The knobs are `team`, the threads per query, and
// `lanes`, the elements of a key or value per access.

#include "compiler/backends/native/attention/attention.h"

#include <fmt/format.h>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/family.h"
#include "compiler/backends/native/kernel_writer.h"
#include "compiler/backends/native/skipping.h"
#include "compiler/ir/logit.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

/// A head up to this size is unrolled into registers.
constexpr int64_t kLargestUnrolledHead = 128;

std::vector<Setting> offer(const Task& task, const GpuModel& gpu) {
  // Nothing here comes near the tensor cores.
  if (!kAttention.is_plain_for(task) || !kFlash.offer(task, gpu).empty()) return {};
  const std::vector<ValueId>& inputs = task.anchor().inputs;
  const int64_t lanes = std::min(row_lanes(task, inputs[1]), row_lanes(task, inputs[2]));
  return settings_of({{{"lanes", lanes}, {"team", 4}}, {{"lanes", lanes}, {"team", 1}}});
}

Kernel generate(const Task& task, const Knobs& knobs, const GpuModel& /*gpu*/) {
  const Node& node = task.anchor();
  const Value& result = task.graph[node.output()];
  const Shape& keys = task.graph[node.inputs[1]].shape;
  KernelWriter writer(task, result_axes(task));
  if (knobs.empty()) writer.keep_exact();
  define_element_store(writer);
  const bool unrolls = !knobs.empty() && std::max(keys[3], result.shape[3]) <= kLargestUnrolledHead;
  std::vector<std::string> terms = describe_attention(writer);
  for (size_t i = 0; i < terms.size(); ++i) {
    const ValueId term = node.inputs[Attention::kFirstTerm + i];
    const bool is_computed = task.prologue(term) != nullptr;
    if (is_computed) define_computed_term(writer, terms[i], term, 1);
    terms[i] =
        fmt::format("widen({}{})", terms[i], is_computed ? "(batch, head, row, key)[0]" : "()(batch, head, row, key)");
  }
  writer.op()
      .alias("Real", compute_name(result.type))
      .constants({{"kLanes", knob(knobs, "lanes", 1)}, {"kUnroll", unrolls ? kLargestUnrolledHead + 1 : 1}});
  writer.define("Real logit", {"Real score", "batch", "head", "row", "i64 key"}, returning_logit(writer, terms));
  const int64_t team = knob(knobs, "team", 1);
  const Launch launch = writer.share_out(result.size() / result.shape[3], team);
  define_skipping(writer, {{0, 1, 2}, launch.threads / team});
  return writer.finish("attention", launch);
}

}  // namespace

KernelWriter::Variables result_axes(const Task& task) {
  const Shape& shape = task.graph[task.anchor().output()].shape;
  return {{"batch", shape[0]}, {"head", shape[1]}, {"row", shape[2]}, {"column", shape[3]}};
}

void define_element_store(KernelWriter& writer) {
  const Task& task = writer.task();
  const DType type = compute_type(task.graph[task.anchor().output()].type);
  const Scalar finished = writer.apply_epilogue(writer.given("attended", type), writer.coords());
  writer.define("void store", {"Real attended", "batch", "head", "row", "column"},
                writer.store(task.graph.outputs[0].value, writer.coords(), finished));
}

std::vector<std::string> describe_attention(KernelWriter& writer) {
  const Graph& graph = writer.task().graph;
  const Node& node = writer.task().anchor();
  const Shape& result = graph[node.output()].shape;
  const Shape& keys = graph[node.inputs[1]].shape;
  writer.op()
      .constants({{"kHeads", result[1]},
                  {"kHeadGroup", head_group_of(graph, node)},
                  {"kQueryCount", result[2]},
                  {"kKeyCount", keys[2]},
                  {"kDepth", keys[3]},
                  {"kWidth", result[3]}})
      .flags(
          {{"kGuarded", node.as<Attention>()->zeroes_nan_rows}, {"kHasRanges", node.as<Attention>()->has_key_ranges}});
  writer.define_tensor("queries", node.inputs[0]);
  writer.define_tensor("keys", node.inputs[1]);
  writer.define_tensor("values", node.inputs[2]);
  if (node.as<Attention>()->has_key_ranges) writer.define_tensor("ranges", node.inputs.back());
  std::vector<std::string> terms;
  for (const ValueId term : terms_of(node)) {
    terms.push_back(fmt::format("term{}", terms.size()));
    if (writer.task().prologue(term) == nullptr) writer.define_tensor(terms.back(), term);
  }
  return terms;
}

void define_computed_term(KernelWriter& writer, const std::string& name, ValueId term, int64_t keys) {
  const Task& task = writer.task();
  const Shape& shape = task.graph[task.anchor().output()].shape;
  const int64_t runs = ceil_div(task.graph[task.anchor().inputs[1]].shape[2], keys);
  KernelWriter reader(task,
                      {{"batch", shape[0]}, {"head", shape[1]}, {"query", shape[2]}, {"run", runs}, {"lane", keys}});
  reader.keep_exact();
  const Scalar element = reader.read(term, {reader.variable("batch"), reader.variable("head"), reader.variable("query"),
                                            reader.variable("run") * keys + reader.variable("lane")});
  writer.define(fmt::format("Vector<f32, {}> {}", keys, name), {"int batch", "int head", "int query", "int run"},
                fmt::format("Vector<f32, {}> x;\n{}return x;", keys, reader.fill("x", element)));
}

std::string returning_logit(KernelWriter& writer, const std::vector<std::string>& terms) {
  const Graph& graph = writer.task().graph;
  const Node& node = writer.task().anchor();
  const Attention& attention = *node.as<Attention>();
  writer.keep_exact();  // The softmax turns an absolute error into a relative one.
  std::vector<Scalar> arguments{writer.given("score", compute_type(graph[node.output()].type)) * attention.scale};
  for (size_t term = 0; term < terms.size(); ++term)
    arguments.push_back(writer.given(terms[term], graph[node.inputs[Attention::kFirstTerm + term]].type));
  return writer.returning(logit_of(attention, arguments));
}

int64_t row_lanes(const Task& task, ValueId operand) {
  const Value& value = task.graph[operand];
  const Dims& strides = value.layout->strides;
  int64_t lanes =
      strides[3] == 1
          ? widest_lanes(value.shape[3], task.operands[task.operand_of(operand)].alignment / size_of(value.type))
          : 1;
  for (int axis = 0; axis < 3; ++axis) {
    if (value.shape[axis] > 1 && strides[axis] != 0) lanes = widest_lanes(strides[axis], lanes);
  }
  return lanes;
}

const Family kAttention{"attention", anchored_by<Attention>, offer, generate};

}  // namespace smelt::native
