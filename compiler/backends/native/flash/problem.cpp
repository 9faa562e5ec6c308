#include "compiler/backends/native/flash/problem.h"

#include <fmt/format.h>

#include "compiler/backends/native/attention/attention.h"
#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/skipping.h"

namespace smelt::native {
namespace {

KernelWriter::Variables result_runs(const Task& task) {
  const Shape& shape = task.graph[task.anchor().output()].shape;
  return {{"batch", shape[0]}, {"head", shape[1]}, {"query", shape[2]}, {"run", shape[3] / kRun}, {"lane", kRun}};
}

/// The masks and biases, which a thread reads for two keys at a time, and the logit that they give a score.
void define_logit(KernelWriter& writer, const std::vector<std::string>& terms) {
  const Task& task = writer.task();
  OpStruct pairs;
  std::string loads;
  std::vector<std::string> elements;
  for (size_t i = 0; i < terms.size(); ++i) {
    const ValueId term = task.anchor().inputs[Attention::kFirstTerm + i];
    pairs.add(fmt::format("Vector<{}, 2> {};", storage_name(task.graph[term].type), terms[i]));
    if (task.prologue(term) != nullptr) {
      define_computed_term(writer, terms[i], term, 2);
      loads += fmt::format("terms.{0} = {0}(batch, head, query, (Ragged ? minimum(key, kKeyCount - 1) : key) >> 1);\n",
                           terms[i]);
    } else {
      loads += fmt::format("terms.{0} = load_key_pair<{1}, Ragged, kKeyCount>({0}(), batch, head, query, key);\n",
                           terms[i], std::min<int64_t>(row_lanes(task, term), 2));
    }
    elements.push_back(fmt::format("widen(terms.{}[which])", terms[i]));
  }
  writer.op().flags({{"kHasLogits", task.anchor().as<Attention>()->logit || !terms.empty()}}).nested("Terms", pairs);
  writer.define("template <bool Ragged>\nvoid load_terms", {"Terms& terms", "batch", "head", "query", "int key"},
                loads);
  writer.define("f32 logit", {"f32 score", "const Terms& terms", "int which"}, returning_logit(writer, elements));
}

}  // namespace

FlashProblem::FlashProblem(const Task& task) {
  const Value& result = task.graph[task.anchor().output()];
  const Shape& key_shape = task.graph[task.anchor().inputs[1]].shape;
  heads = result.shape[0] * result.shape[1];
  queries = result.shape[2];
  keys = key_shape[2];
  depth = key_shape[3];
  width = result.shape[3];
  panel = kPanelRowBytes / size_of(result.type);
}

FlashWriter::FlashWriter(const Task& task, int64_t queries) : KernelWriter(task, result_runs(task)) {
  const Node& node = task.anchor();
  const DType type = task.graph[node.output()].type;
  const FlashProblem problem(task);
  const Index position{variable("batch"), variable("head"), variable("query"),
                       variable("run") * kRun + variable("lane")};
  const Scalar run = given_lanes("x");
  const std::vector<std::string> terms = describe_attention(*this);
  op().alias("T", storage_name(type))
      .add(fmt::format("static constexpr f32 kScale = {};", literal(node.as<Attention>()->scale, type)))
      .constants({{"kQueries", queries},
                  {"kDepthSlices", problem.depth_slices()},
                  {"kKeyPanels", problem.key_panels()},
                  {"kValuePanels", problem.value_panels()}});
  const Encoding encoding(apply_epilogue(run, position));
  define("void finish", {"f32* x", "batch", "head", "query", "run"}, fill("x", encoding.real));
  define("void store", {"const f32* x", "batch", "head", "query", "run"},
         store(task.graph.outputs[0].value, position, encoding.result_from(run)));
  define_logit(*this, terms);
  define_skipping(*this, {.axes = {0, 2}, .steps = {{2, queries}}});
}

}  // namespace smelt::native
