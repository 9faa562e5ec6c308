// Compiles seeded random graphs, and compares each Program with its unoptimised graph.
//
//   SMELT_RANDOM_GRAPHS=10000 SMELT_RANDOM_SEED=0 build/test/bin/unit_random_graphs

#include <gtest/gtest.h>

#include <set>

#include "compiler/backends/native/host_runner.h"
#include "compiler/compile.h"
#include "compiler/ir/print.h"
#include "compiler/ir/verify.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "compiler/tools/verify/check.h"
#include "test/unit/random_graphs/layers.h"

namespace smelt {
namespace {

int64_t setting(const char* name, int64_t fallback) {
  const std::string text = environment_variable(name);
  return text.empty() ? fallback : parse_integer(text, name);
}

struct Case {
  Graph graph;
  Sample sample;
};

int layer_count(int64_t seed) { return 2 + static_cast<int>(seed % 13); }

/// With fewer layers, a seed gives the beginning of the same graph.
Case make_case(int64_t seed, int layers) {
  GraphPool pool(seed);
  for (int layer = 0; layer < layers; ++layer) add_random_layer(pool);
  Sample sample = pool.finish();
  verify(pool.graph, "generation");
  return {std::move(pool.graph), std::move(sample)};
}

/// What went wrong, or "".
std::string find_fault(const Case& test, int64_t seed, Precision precision, bool host_kernels) {
  try {
    constexpr int kTargets[] = {90, 75, 86, 90, 120};
    const int sm = kTargets[seed % std::size(kTargets)];
    const Program program = compile_graph(test.graph, {.sm = sm, .precision = precision, .cudnn = CudnnSet::None});
    // Values are near 1 in size, and an output may cancel to nearly nothing, so the error is bounded absolutely too.
    const double tolerance = default_tolerance(precision, test.graph);
    const Verdict verdict = check_program(program, test.graph, test.sample, {tolerance, tolerance / 4},
                                          host_kernels ? host_kernel_runner(program) : reference::StepRunner(), seed);
    return verdict.agrees ? "" : verdict.report;
  } catch (const std::exception& error) {
    return std::string(error.what()) + "\n";
  }
}

/// Reports the shortest beginning of the seed's graph that fails.
void check_seed(int64_t seed, Precision precision, bool host_kernels) {
  if (find_fault(make_case(seed, layer_count(seed)), seed, precision, host_kernels).empty()) return;
  for (int layers = 1; layers <= layer_count(seed); ++layers) {
    const Case test = make_case(seed, layers);
    const std::string fault = find_fault(test, seed, precision, host_kernels);
    ASSERT_TRUE(fault.empty()) << "SMELT_RANDOM_SEED=" << seed << " in " << name_of(precision) << ", first " << layers
                               << " layers\n"
                               << fault << print(test.graph);
  }
  FAIL() << "seed " << seed << " failed once, and then passed";
}

TEST(RandomGraphs, UseEveryOperation) {
  std::set<size_t> kinds;
  for (int64_t seed = 0; seed < 50; ++seed) {
    for (const Node& node : make_case(seed, layer_count(seed)).graph.nodes) kinds.insert(node.op.index());
  }
  EXPECT_EQ(kinds.size(), std::variant_size_v<Operation> - 1);  // A Custom needs a plugin.
}

TEST(RandomGraphs, ProgramsAgreeWithTheirGraphs) {
  const int64_t first = setting("SMELT_RANDOM_SEED", 0);
  for (int64_t seed = first; seed < first + setting("SMELT_RANDOM_GRAPHS", 200); ++seed) {
    for (const Precision precision : {Precision::FP32, Precision::FP16}) check_seed(seed, precision, false);
    if (seed % 4 < 2) check_seed(seed, seed % 4 == 0 ? Precision::TF32 : Precision::BF16, false);
  }
}

TEST(RandomGraphs, KernelsAgreeOnTheHost) {
  const int64_t first = setting("SMELT_RANDOM_SEED", 0);
  for (int64_t seed = first; seed < first + setting("SMELT_RANDOM_KERNEL_GRAPHS", 13); ++seed) {
    check_seed(seed, seed % 2 == 0 ? Precision::FP32 : Precision::FP16, true);
  }
}

}  // namespace
}  // namespace smelt
