#include <fmt/format.h>

#include <random>

#include "compiler/passes/row_dependence.h"
#include "compiler/plan/optimised_graph.h"
#include "compiler/support/text.h"
#include "test/unit/import/text_model.h"

namespace smelt {
namespace {

using testing::HasSubstr;

std::string dependence_of(const TextModel& model) {
  return row_dependence(OptimisedGraph(model.import(), {}, {}).graph());
}

std::string dependence_of(const std::string& text) { return dependence_of(TextModel(text)); }

/// Nodes that take `$x` to `$y`, both 3x3x3, so that no extent gives the batch axis away.
struct Layer {
  std::string nodes;
  bool keeps_rows = true;
};

const std::vector<Layer>& layers() {
  static const std::vector<Layer> all = {
      {"$y = Tanh($x)"},
      {"$y = Add($x, x)"},
      {"$y = Mul($x, matrix)"},
      {"$y = MatMul($x, matrix)"},
      {"$y = MatMul(matrix, $x)"},
      {"$y = MatMul($x, x)"},
      {"$y = Conv($x, filters)"},
      {"$y = MaxPool<kernel_shape = [3], pads = [1, 1]>($x)"},
      {"$y = Softmax<axis = 1>($x)"},
      {"$y = LayerNormalization($x, vector)"},
      {"$y = CumSum($x, one)"},
      {"$y = Transpose<perm = [0, 2, 1]>($x)"},
      {"$y = Gather<axis = 2>($x, reverse)"},
      {"$y = Gather($x, arange)"},
      {"$y, $y_at = TopK($x, three)"},
      {"$y_a = Flatten<axis = 2>($x) $y_b = MatMul($y_a, matrix) $y = Reshape($y_b, cube)"},
      {"$y_a = Transpose<perm = [1, 0, 2]>($x) $y_b = Flatten<axis = 2>($y_a) $y_c = Softmax($y_b) "
       "$y_d = Reshape($y_c, cube) $y = Transpose<perm = [1, 0, 2]>($y_d)"},
      {"$y_a = Concat<axis = 2>($x, x) $y = AveragePool<kernel_shape = [2], strides = [2]>($y_a)"},
      {"$y_a = Transpose<perm = [0, 2, 1]>($x) $y_b = MatMul($x, $y_a) $y_c = Softmax($y_b) $y = MatMul($y_c, x)"},
      {"$y_a = RNN<hidden_size = 3, layout = 1>($x, one_matrix, one_matrix) $y = Reshape($y_a, cube)"},
      {"$y = Transpose<perm = [1, 0, 2]>($x)", false},
      {"$y = Transpose<perm = [2, 1, 0]>($x)", false},
      {"$y = Softmax<axis = 0>($x)", false},
      {"$y = CumSum($x, zero)", false},
      {"$y = Gather($x, reverse)", false},
      {"$y = Conv<pads = [1, 1]>(x, $x)", false},
      {"$y = Mul($x, by_row)", false},
      {"$y = MatMul($x, three_matrices)", false},
      {"$y, $y_at = TopK<axis = 0>($x, three)", false},
      {"$y = LayerNormalization<axis = 0>($x, three_matrices)", false},
      {"$y_a = ReduceMean($x) $y = Sub($x, $y_a)", false},
      {"$y_a = Gather($x, zero) $y = Add($x, $y_a)", false},
      {"$y_a = Gather($x, one) $y = MatMul($x, $y_a)", false},
      {"$y_a = RNN<hidden_size = 3>($x, one_matrix, one_matrix) $y = Reshape($y_a, cube)", false},
  };
  return all;
}

TextModel model_of(const std::vector<size_t>& chain) {
  std::string nodes = "v0 = Identity(x)\n";
  for (size_t at = 0; at < chain.size(); ++at) {
    const std::string reading = replace_all(layers()[chain[at]].nodes, "$x", fmt::format("v{}", at));
    nodes += replace_all(reading, "$y", fmt::format("v{}", at + 1)) + "\n";
  }
  const char* nine = "0.1, -0.7, 0.3, 0.9, 0.2, -0.4, -0.6, 0.5, 0.8";
  return TextModel(fmt::format(
      R"(m (float[3,3,3] x) => (float[3,3,3] v{0}) <float[3,3] matrix = {{{1}}}, float[1,3,3] one_matrix = {{{1}}},
           float[3,3,1] filters = {{{1}}}, float[3,3,3] three_matrices = {{{1}, {1}, 1, 2, 3, 4, 5, 6, 7, 8, 9}},
           float[3] vector = {{1, 2, 3}}, float[3,1,1] by_row = {{1, 1, 2}}, int64 zero = {{0}}, int64 one = {{1}},
           int64[1] three = {{3}}, int64[3] arange = {{0, 1, 2}}, int64[3] reverse = {{2, 1, 0}},
           int64[3] cube = {{3, 3, 3}}> {{ {2} }})",
      chain.size(), nine, nodes));
}

/// Whether the results follow their rows when those are moved and repeated, as a server does.
bool is_seen_to_keep_rows(const TextModel& model) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<double> x(27);
  for (double& element : x) element = std::normal_distribution()(random);
  const auto shuffled = [](const std::vector<double>& cube) {
    std::vector<double> rows;
    for (const int64_t row : {2, 0, 0}) rows.insert(rows.end(), cube.begin() + row * 9, cube.begin() + row * 9 + 9);
    return rows;
  };
  return testing::Value(model.run({shuffled(x)}), near(shuffled(model.run({x}))));
}

TEST(RowDependence, IsFoundInJustTheLayersThatHaveIt) {
  for (size_t layer = 0; layer < layers().size(); ++layer) {
    const TextModel model = model_of({layer});
    EXPECT_EQ(is_seen_to_keep_rows(model), layers()[layer].keeps_rows) << layers()[layer].nodes;
    EXPECT_EQ(dependence_of(model).empty(), layers()[layer].keeps_rows) << layers()[layer].nodes;
  }
}

TEST(RowDependence, IsNeverMissedNorInventedInChains) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 1000; ++trial) {
    std::vector<size_t> chain(2 + trial % 3);
    for (size_t& layer : chain) layer = random() % layers().size();
    const TextModel model = model_of(chain);
    if (dependence_of(model).empty()) {
      EXPECT_TRUE(is_seen_to_keep_rows(model)) << read_file(model.path());
    } else {
      EXPECT_FALSE(std::ranges::all_of(chain, [](size_t layer) { return layers()[layer].keeps_rows; }))
          << read_file(model.path());
    }
  }
}

TEST(RowDependence, NamesTheNode) {
  EXPECT_THAT(dependence_of("m (float[2,4] x) => (float[2,4] y) { [across] y = Softmax<axis = 0>(x) }"),
              HasSubstr("across"));
}

TEST(RowDependence, NeedsOneFirstAxis) {
  for (const char* model : {"m (float[2,4] x, float[4] b) => (float[2,4] y) { y = Add(x, b) }",
                            "m (float[2,4] x, float b) => (float[2,4] y) { y = Add(x, b) }",
                            "m (float[2,4] x) => (float[4,2] y) { y = Transpose(x) }"}) {
    EXPECT_THAT(dependence_of(model), HasSubstr("no common first axis"));
  }
}

TEST(RowDependence, AllowsRowsToIndexATableButNotEachOther) {
  EXPECT_EQ(dependence_of("m (int64[2] i) => (float[2] y) <float[2] table = {5, 6}> { y = Gather(table, i) }"), "");
  EXPECT_NE(dependence_of("m (float[2] x, int64[2] i) => (float[2] y) { y = Gather(x, i) }"), "");
  EXPECT_EQ(dependence_of("m (float[2,2] x, int64[2,2] i) => (float[2,2] y) { y = GatherElements<axis = 1>(x, i) }"),
            "");
}

TEST(RowDependence, ReadsATableOfCoordinates) {
  const auto gathering = [](const char* table) {
    return dependence_of(
        fmt::format("m (float[2,2] x) => (float[2,2] y) <int64[2,2,2] at = {{{}}}> {{ y = GatherND(x, at) }}", table));
  };
  EXPECT_EQ(gathering("0, 0, 0, 1, 1, 0, 1, 1"), "");
  EXPECT_NE(gathering("0, 0, 0, 1, 1, 0, 0, 1"), "");
  EXPECT_NE(gathering("0, 0, 0, 1, 1, 1, 1, 0"), "");
}

TEST(RowDependence, SeesAnInputThatAllRowsShare) {
  EXPECT_NE(dependence_of("m (float[2,2] x, float[2] b) => (float[2,2] y) { y = Add(x, b) }"), "");
}

}  // namespace
}  // namespace smelt
