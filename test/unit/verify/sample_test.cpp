#include "compiler/tools/verify/sample.h"

#include <gmock/gmock.h>

#include "compiler/ir/map_builder.h"
#include "compiler/support/error.h"
#include "test/unit/reference/tensors.h"

namespace smelt {
namespace {

using testing::AnyOf;
using testing::Contains;
using testing::Each;

/// Looks `ids + offset` up in a table of ten.
Graph lookup(int64_t offset) {
  Graph graph;
  const ValueId ids = reshape(graph, graph.add_input("ids", DType::I32, {2, 100}), {200});
  const ValueId table = graph.add_constant(ramp({10}));
  MapBuilder map(graph, {200});
  graph.outputs.push_back({"y", map.add(map.read(table, {map.check_index(map.read(ids) + offset, 10)}), DType::F32)});
  return graph;
}

TEST(SeededSample, IndicesCoverTheirAxis) {
  EXPECT_THAT(reals(seeded_sample(lookup(0)).outputs[0]), testing::IsSupersetOf({0, 5, 9}));
}

TEST(SeededSample, FallsBackToSmallIndices) {
  EXPECT_THAT(reals(seeded_sample(lookup(8)).outputs[0]), Each(AnyOf(8, 9)));
  EXPECT_THAT([] { seeded_sample(lookup(10)); }, testing::ThrowsMessage<InputError>(testing::HasSubstr("--data")));
}

TEST(SeededSample, MasksHaveBothValuesAndImagesTheirWholeRange) {
  Graph graph;
  for (const ValueId input : {graph.add_input("mask", DType::I64, {2, 2}), graph.add_input("image", DType::U8, {99})}) {
    graph.outputs.push_back({"y", copy(graph, input, DType::F32)});
  }
  const Sample sample = seeded_sample(graph);
  EXPECT_THAT(sample.inputs[0].integers(), testing::ElementsAre(1, 0, 1, 0));
  EXPECT_THAT(sample.inputs[1].integers(), Contains(testing::Gt(200)));
}

TEST(SeededSample, DependsOnlyOnItsSeed) {
  const auto ids = [](uint64_t seed) { return seeded_sample(lookup(0), seed).inputs[0].integers(); };
  EXPECT_EQ(ids(1), ids(1));
  EXPECT_NE(ids(1), ids(2));
}

}  // namespace
}  // namespace smelt
