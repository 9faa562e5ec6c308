#include <gmock/gmock.h>

#include "compiler/ir/lengths.h"
#include "compiler/plan/selection.h"
#include "compiler/plan/states.h"
#include "test/unit/import/text_model.h"
#include "test/unit/native/candidates.h"

namespace smelt {
namespace {

/// The groups of a layer that gives keys and values for `seq` tokens.
std::vector<Group> groups_for(int64_t seq) {
  const TextModel model(R"(
    layer (float[1, seq, 64] x, float[1, 2, past, 32] old_k, float[1, 2, past, 32] old_v, float[64, 128] w, float[64] g)
        => (float[1, 2, total, 32] new_k, float[1, 2, total, 32] new_v)
        <int64[4] heads = {0, 0, 4, 32}> {
      n = RMSNormalization(x, g)
      kv = MatMul(n, w)
      parts = Reshape(kv, heads)
      by_head = Transpose<perm = [0, 2, 1, 3]>(parts)
      k, v = Split<axis = 1, num_outputs = 2>(by_head)
      new_k = Concat<axis = 2>(old_k, k)
      new_v = Concat<axis = 2>(old_v, v)
    })",
                        23);
  Tensor gains(DType::F32, {64});
  gains.set_real(0, 1);
  const Graph imported = model.import({.dims = {{"seq", seq}, {"past", 2048}},
                                       .bounded = {"seq", "past"},
                                       .states = {{"old_*", "new_*"}},
                                       .constants = {{"w", Tensor(DType::F32, {64, 128})}, {"g", gains}}});
  std::vector<VariantGraph> variants{{{}, imported}};
  lay_out_states(variants, DType::F16);
  const Graph& graph = variants[0].graph;
  return groups_to_measure(run_passes(graph, pipeline(graph, {Precision::FP16})), false, {}, GpuModel::typical(90));
}

TEST(Appends, EveryKernelForAFewTokensPassesTheTunersChecks) {
  for (const auto& [seq, family] : {std::pair(1, "gemv"), {24, "gemm"}}) {
    const std::vector<Group> groups = groups_for(seq);
    const Group largest = std::ranges::max(
        groups, {}, [](const Group& group) { return std::pair(group.task.graph.outputs.size(), group.nodes.size()); });
    ASSERT_EQ(largest.task.graph.outputs.size(), 3);
    std::vector<Candidate> candidates = offered_by(family, largest.task);
    candidates.resize(std::min<size_t>(candidates.size(), 2));
    check_on_host(largest.task, candidates);
  }
}

TEST(Appends, AreStepsOfTheirOwnAfterAHugeProduct) {
  for (const Group& group : groups_for(131072)) EXPECT_EQ(group.task.graph.outputs.size(), 1);
}

}  // namespace
}  // namespace smelt
