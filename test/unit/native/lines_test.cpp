// Prefix sums, sorts, scatters, suppression and region pools, against their plain kernels.
#include "compiler/ir/map_builder.h"
#include "test/unit/native/candidates.h"

namespace smelt {
namespace {

template <typename Operation>
void check_family(const std::string& family, const Operation& operation, const std::vector<TensorType>& operands,
                  const std::string& wanted_knob = "") {
  Graph graph;
  std::vector<ValueId> inputs;
  for (const auto& [type, shape] : operands)
    inputs.push_back(graph.add_input("x" + std::to_string(inputs.size()), type, shape));
  // A convolution leaves its result channels last.
  if (std::is_same_v<Operation, RegionPool>) {
    const int64_t channels = operands[0].shape[1];
    inputs[0] = graph.add(Conv{{{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}},
                          {inputs[0], graph.add_constant(Tensor(DType::F32, {channels, channels, 1, 1}))});
  }
  for (const ValueId output : graph.add_node(operation, inputs))
    graph.outputs.push_back({"y" + std::to_string(output), output});
  const Task task = task_around<Operation>(graph);
  const std::vector<Candidate> candidates = offered_by(family, task);
  EXPECT_TRUE(std::ranges::any_of(
      candidates, [&](const Candidate& each) { return wanted_knob.empty() || each.knobs.contains(wanted_knob); }));
  check_on_host(task, candidates);
}

TEST(Lines, SumsPrefixesInTilesAndParts) {
  check_family("scan", Scan{Combiner::Sum, 1}, {{DType::I32, {2, 17001}}}, "parts");
  check_family("scan", Scan{.combiner = Combiner::Sum, .axis = 0, .exclusive = true, .reverse = true},
               {{DType::F32, {2100, 3}}}, "threads");
}

TEST(Lines, SortsAndMergesWithTiesInOrder) {
  check_family("topk", TopK{1, 1100, true}, {{DType::F16, {2, 1100}}}, "chunk");
  check_family("topk", TopK{0, 7, false}, {{DType::I64, {4500}}}, "chunk");
  check_family("topk", TopK{0, 130, false}, {{DType::U8, {131, 3}}}, "chunk");
}

TEST(Lines, SuppressesWithAndWithoutATableOfOverlaps) {
  check_family("suppress", Suppress{40}, {{DType::F32, {2, 1100, 4}}, {DType::I32, {2}}, {DType::F32, {1}}}, "head");
}

TEST(Lines, ScattersAndPoolsRegions) {
  check_family("scatter", Scatter{false, Combiner::Max},
               {{DType::I32, {2, 50, 1}}, {DType::I64, {2, 3000, 1}}, {DType::I32, {2, 3000, 1}}});
  check_family("regions", RegionPool{{3, 2}},
               {{DType::F32, {2, 16, 9, 11}}, {DType::F32, {5, 2, 3}}, {DType::I64, {5}}});
}

}  // namespace
}  // namespace smelt
