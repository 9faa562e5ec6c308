// Attention without tensor cores, and without storing the scores. The knobs are `team`, the threads per query, and
// `lanes`, the elements of a key or value per access.

#include "compiler/backends/native/attention/attention.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/family.h"
#include "compiler/backends/native/kernel_writer.h"
#include "compiler/ir/logit.h"

namespace smelt::native {
namespace {

/// A head up to this size is unrolled into registers.
constexpr int64_t kLargestUnrolledHead = 128;

std::vector<Knobs> offer(const Task& task, int sm) {
  // Nothing here comes near the tensor cores.
  if (!kAttention.is_plain_for(task) || !kFlash.offer(task, sm).empty()) return {};
  const std::vector<ValueId>& inputs = task.anchor().inputs;
  const int64_t lanes = std::min(row_lanes(task, inputs[1]), row_lanes(task, inputs[2]));
  return {{{"lanes", lanes}, {"team", 4}}, {{"lanes", lanes}, {"team", 1}}};
}

Kernel generate(const Task& task, const Knobs& knobs) {
  const Node& node = task.anchor();
  const Value& result = task.graph[node.output()];
  const Shape& keys = task.graph[node.inputs[1]].shape;
  KernelWriter writer(
      task, {{"batch", result.shape[0]}, {"head", result.shape[1]}, {"row", result.shape[2]}, {"e", result.shape[3]}});
  if (knobs.empty()) writer.keep_exact();
  const Scalar finished = writer.apply_epilogue(writer.given("attended", compute_type(result.type)), writer.coords());
  const std::string store = writer.store(task.graph.outputs[0].value, writer.coords(), finished, false);
  const bool unrolls = !knobs.empty() && std::max(keys[3], result.shape[3]) <= kLargestUnrolledHead;
  const std::vector<std::string> operands = writer.strided(node.inputs);
  std::vector<std::string> terms;
  for (size_t input = Attention::kFirstTerm; input < operands.size(); ++input)
    terms.push_back(fmt::format("widen({}(batch, head, row, key))", operands[input]));
  return writer.finish("attention", {result.size() / result.shape[3], knob(knobs, "team", 1)},
                       {{"operands", operands},
                        {"store", store},
                        {"real", compute_name(result.type)},
                        {"suffix", result.type == DType::F64 ? "" : "f"},
                        {"logit", compute_logit(writer, "score", terms)},
                        {"guarded", node.as<Attention>()->zeroes_nan_rows},
                        {"heads", result.shape[1]},
                        {"query_count", result.shape[2]},
                        {"key_count", keys[2]},
                        {"depth", keys[3]},
                        {"width", result.shape[3]},
                        {"lanes", knob(knobs, "lanes", 1)},
                        {"unroll", unrolls ? kLargestUnrolledHead + 1 : 1}});
}

}  // namespace

std::string compute_logit(KernelWriter& writer, const std::string& score, const std::vector<std::string>& terms) {
  const Graph& graph = writer.task().graph;
  const Node& node = writer.task().anchor();
  const Attention& attention = *node.as<Attention>();
  writer.keep_exact();  // The softmax turns an absolute error into a relative one.
  std::vector<Scalar> arguments{writer.given(score, compute_type(graph[node.output()].type)) * attention.scale};
  for (size_t term = 0; term < terms.size(); ++term)
    arguments.push_back(writer.given(terms[term], graph[node.inputs[Attention::kFirstTerm + term]].type));
  return writer.compute({logit_of(attention, arguments)}, score + " = {};", false);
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
