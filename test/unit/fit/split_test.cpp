#include "compiler/passes/split/split.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/compile.h"
#include "compiler/ir/print.h"
#include "compiler/ir/reference/evaluate.h"
#include "compiler/ir/verify.h"
#include "compiler/support/error.h"
#include "compiler/tools/verify/check.h"
#include "test/unit/fit/networks.h"
#include "test/unit/random_graphs/layers.h"

namespace smelt {
namespace {

constexpr Tolerance kTolerance{1e-5, 1e-6};

int size_of_graph(const Graph& graph) { return static_cast<int>(graph.nodes.size()); }

template <typename T>
int64_t count_of(const Graph& graph) {
  return std::ranges::count_if(graph.nodes, [](const Node& node) { return node.is<T>(); });
}

void expect_same_results(const Graph& split, const Sample& sample) {
  verify(split, "splitting");
  const Verdict verdict =
      check_outputs(split.outputs, reference::evaluate(split, sample.inputs), sample.outputs, kTolerance);
  EXPECT_TRUE(verdict.agrees) << verdict.report << print(split);
}

TEST(Split, KeepsOnlyThePaddingOutsideTheTensor) {
  Graph graph;
  graph.outputs = {{"y", add_conv(graph, graph.add_input("x", DType::F32, {1, 2, 10}), 2, window_of(1, 3, 1, 1))}};
  const Graph split = split_graph(graph, {{0, 1, 1, 3}});
  std::vector<Dims> pieces;
  for (const Node& node : split.nodes) {
    if (const Conv* conv = node.as<Conv>()) {
      pieces.push_back({conv->window.pads_begin[0], split[node.inputs[0]].shape[2], conv->window.pads_end[0]});
    }
  }
  // The results are 4, 4 and 2 long.
  EXPECT_EQ(pieces, (std::vector<Dims>{{1, 5, 0}, {0, 6, 0}, {0, 3, 1}}));
  expect_same_results(split, seeded_sample(graph));
}

TEST(Split, GetsTheSeamsOfEveryWindowRight) {
  for (int64_t setting = 0; setting < 96; ++setting) {  // 4 sizes, 3 strides, 4 pads, 2 dilations.
    const Window window = window_of(1, 1 + setting % 4, 1 + setting / 4 % 3, setting / 12 % 4, 1 + setting / 48);
    Graph graph;
    const ValueId x = graph.add_input("x", DType::F32, {3, 2, 17});
    graph.outputs = {{"conv", add_conv(graph, x, 2, window)},
                     {"transposed", add_conv(graph, x, 2, window, true)},
                     {"pool", graph.add(Pool{Combiner::Sum, window}, {x})}};
    const Sample sample = seeded_sample(graph);
    for (const int64_t pieces : {2, 5, 17}) expect_same_results(split_graph(graph, {{0, 3, 2, pieces}}), sample);
  }
}

TEST(Split, RunsWhatIsNeededWholeOnce) {
  Graph graph;
  const ValueId first = add_conv(graph, graph.add_input("x", DType::F32, {4, 2, 8, 8}), 2, window_of(2, 3));
  graph.outputs = {{"y", add_conv(graph, graph.add(Norm{{0, 2, 3}, 1e-5}, {first}), 2, window_of(2, 3))}};
  const Graph split = split_graph(graph, {{0, 3, 4, 1}});
  EXPECT_EQ(count_of<Norm>(split), 1);
  EXPECT_EQ(count_of<Conv>(split), 1 + 4);
  expect_same_results(split, seeded_sample(graph));
}

TEST(Split, KeepsSharedHeadsAndKeyRanges) {
  Graph graph;
  const ValueId queries = graph.add_input("q", DType::F32, {2, 6, 4, 3});
  const ValueId cache = graph.add_input("cache", DType::F32, {2, 2, 5, 3});
  const ValueId ranges = graph.add_constant(Tensor::of_integers(DType::I32, {1, 1, 4, 2}, {0, 1, 0, 3, 2, 4, 1, 5}));
  graph.outputs = {{"y", graph.add(Attention{.has_key_ranges = true}, {queries, cache, cache, ranges})}};
  const Graph split = split_graph(graph, {{0, 1, 2, 2}});
  EXPECT_GT(count_of<Attention>(split), 1);
  expect_same_results(split, seeded_sample(graph));
}

TEST(Split, KeepsTheResultsOfRandomGraphs) {
  int grown = 0;
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    GraphPool pool(seed);
    for (int layer = 0; layer < 2 + seed % 7; ++layer) add_random_layer(pool);
    const Sample sample = pool.finish();
    const int count = size_of_graph(pool.graph);
    if (pool.type != DType::F32 || count < 2) continue;
    const auto middle = static_cast<int>(pool.between(1, count - 1));
    const Graph split = split_graph(pool.graph, {{0, middle, pool.between(1, 3), pool.between(1, 4)},
                                                 {middle, count, pool.between(1, 3), pool.between(1, 4)}});
    grown += size_of_graph(split) > count ? 1 : 0;
    expect_same_results(split, sample);
  }
  EXPECT_GT(grown, 100);
}

TEST(MaxMemory, RandomGraphsFitOrAreRefused) {
  int fitted = 0;
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    GraphPool pool(seed);
    for (int layer = 0; layer < 4 + seed % 5; ++layer) add_random_layer(pool);
    const Sample sample = pool.finish();
    CompileOptions options{.sm = 90, .precision = Precision::FP32, .cudnn = CudnnSet::None};
    const int64_t unsplit = compile_graph(pool.graph, options).arena_bytes;
    options.max_memory = unsplit * 3 / 4;
    std::optional<Program> program;
    try {
      program = compile_graph(pool.graph, options);
    } catch (const InputError& error) {
      const std::string message = error.what();
      const std::string advice = "pass --max-memory ";
      ASSERT_NE(message.find(advice), std::string::npos) << message;
      options.max_memory = std::stoll(message.substr(message.find(advice) + advice.size()));
      program = compile_graph(pool.graph, options);
    }
    EXPECT_LE(program->arena_bytes, *options.max_memory);
    fitted += program->arena_bytes < unsplit ? 1 : 0;
    const double tolerance = default_tolerance(Precision::FP32, pool.graph);
    const Verdict verdict = check_program(*program, pool.graph, sample, {tolerance, tolerance / 4}, {}, seed);
    EXPECT_TRUE(verdict.agrees) << verdict.report;
  }
  EXPECT_GT(fitted, 15);
}

Graph conv_relu_pool(const Shape& shape) {
  Graph graph;
  const ValueId conv = add_conv(graph, graph.add_input("x", DType::F32, shape), 8, window_of(2, 3, 1, 1));
  graph.outputs = {{"y", graph.add(Pool{Combiner::Max, window_of(2, 2, 2)}, {add_relu(graph, conv)})}};
  return graph;
}

TEST(SplitOversized, TakesTheNeighboursOfAHugeTensorAlong) {
  const Graph graph = conv_relu_pool({1, 8, 32, 8});  // 8 KiB
  const Graph split = split_oversized(graph, {.bytes = 4096, .piece_bytes = 2048});
  EXPECT_EQ(count_of<Conv>(split), 4);
  EXPECT_EQ(count_of<Pool>(split), 4);
  expect_same_results(split, seeded_sample(graph));
}

TEST(SplitOversized, DividesALargeBatch) {
  const Graph graph = conv_relu_pool({7, 8, 4, 4});
  const Graph split = split_oversized(graph, {.batch = 3});
  EXPECT_EQ(count_of<Conv>(split), 3);
  EXPECT_EQ(count_of<Pool>(split), 1);
  expect_same_results(split, seeded_sample(graph));
}

TEST(SplitOversized, GoesRoundANormThatNeedsTheWholeTensor) {
  Graph graph;
  const ValueId conv = add_conv(graph, graph.add_input("x", DType::F32, {1, 8, 32, 8}), 8, window_of(2, 3, 1, 1));
  graph.outputs = {{"y", add_conv(graph, graph.add(Norm{{2, 3}, 1e-5}, {conv}), 8, window_of(2, 3, 1, 1))}};
  const SizeLimits limits{.bytes = 4096, .piece_bytes = 2048};
  const Graph split = split_oversized(graph, limits);
  for (const Node& node : split.nodes) EXPECT_FALSE(is_oversized(split, node, limits)) << print(split, node);
  expect_same_results(split, seeded_sample(graph));
}

TEST(SplitOversized, LeavesLittleArithmeticWhole) {
  EXPECT_EQ(count_of<Conv>(split_oversized(conv_relu_pool({1, 1, 32, 8}), {.bytes = 4096, .piece_bytes = 2048})), 1);
}

}  // namespace
}  // namespace smelt
