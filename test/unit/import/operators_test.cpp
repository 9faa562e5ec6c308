// What ONNX's own tests leave out. The expected values are worked out from the specification.

#include <cmath>

#include "test/unit/import/text_model.h"

namespace smelt {
namespace {

using testing::HasSubstr;

std::vector<double> resize(const std::string& attributes, const std::string& scale, const std::vector<double>& x) {
  return TextModel("g (float[" + std::to_string(x.size()) + "] x) => (float[?] y) <float[1] s = {" + scale +
                   "}> { y = Resize <" + attributes + "> (x, , s) }")
      .run({x});
}

TEST(Resize, TakesAnF32ScaleForTheNumberThatWasMeant) {
  // 6 / 1.2f is 4.9999998, and 10 * 0.7f is 6.9999999.
  const std::string floor = R"(coordinate_transformation_mode = "asymmetric", nearest_mode = "floor")";
  EXPECT_THAT(resize(floor, "1.2", {0, 1, 2, 3, 4, 5}), near({0, 0, 1, 2, 3, 4, 5}));
  EXPECT_THAT(resize(floor, "0.7", {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}), near({0, 1, 2, 4, 5, 7, 8}));
}

TEST(Resize, KeepsAnExactHitAfterTheSymmetricOffset) {
  // Output 3 lies at 1/6 + 3.5 / 1.5 - 0.5 = 2.
  EXPECT_THAT(resize(R"(coordinate_transformation_mode = "half_pixel_symmetric", nearest_mode = "floor")", "1.5",
                     {0, 1, 2, 3, 4}),
              near({0, 0, 1, 2, 2, 3, 4}));
}

TEST(Resize, NeedsNoTableForAWholeFactor) {
  const Graph graph =
      TextModel("g (float[1,1,4,4] x) => (float[1,1,8,8] y) <float[4] s = {1,1,2,2}> { y = Resize (x, , s) }").import();
  ASSERT_EQ(graph.nodes.size(), 1);
  EXPECT_EQ(graph.nodes[0].inputs.size(), 1);
}

TEST(Resize, RoundsUpWhenOpset10Shrinks) {
  const TextModel model("g (float[4] x) => (float[2] y) <float[1] s = {0.6}> { y = Resize (x, s) }", 10);
  EXPECT_THAT(model.run({{1, 2, 3, 4}}), near({1, 3}));
}

TEST(Pad, CutsBeforeItReflects) {
  const TextModel model(
      R"(g (float[5] x) => (float[6] y) <int64[2] p = {2, -1}> { y = Pad <mode = "reflect"> (x, p) })");
  EXPECT_THAT(model.run({{1, 2, 3, 4, 5}}), near({3, 2, 1, 2, 3, 4}));
}

TEST(Pad, ReflectsMoreThanOnce) {
  const TextModel model(
      R"(g (float[3] x) => (float[9] y) <int64[2] p = {6, 0}> { y = Pad <mode = "reflect"> (x, p) })");
  EXPECT_THAT(model.run({{1, 2, 3}}), near({3, 2, 1, 2, 3, 2, 1, 2, 3}));
}

TEST(Einsum, ContractsThreeOperandsWithADiagonalAndABroadcast) {
  const TextModel model(
      R"(g (float[2,2] a, float[1,2] b, float[2] c) => (float y) { y = Einsum <equation = "ii,ij,j"> (a, b, c) })");
  EXPECT_THAT(model.run({{1, 2, 3, 4}, {5, 6}, {1, 10}}), near({5 * 65}));
}

TEST(ScatterElements, AddsIntoACorner) {
  const TextModel model(R"(g (float[2,3] x, int64[1,2] i, float[1,2] u) => (float[2,3] y) {
    y = ScatterElements <axis = 1, reduction = "add"> (x, i, u) })");
  EXPECT_THAT(model.run({{0, 0, 1, 0, 0, 0}, {-1, 2}, {10, 20}}), near({0, 0, 31, 0, 0, 0}));
}

TEST(Gather, ReportsAnIndexOutOfRange) {
  EXPECT_THROW(TextModel("g (float[2] x, int64[1] i) => (float[1] y) { y = Gather (x, i) }").run({{1, 2}, {-3}}),
               InputError);
  EXPECT_THAT(TextModel("g (float[2] x) => (float[1] y) <int64[1] i = {2}> { y = Gather (x, i) }").refusal(),
              HasSubstr("the index 2 is out of range for 2 elements"));
}

TEST(Sum, TakesMoreInputsThanOneExpression) {
  const TextModel model("g (float x, float z) => (float y) { y = Mean (z, x,x,x,x,x,x,x,x,x,x,x,x,x,x,x,x,x,x, z) }");
  EXPECT_THAT(model.run({{1}, {11}}), near({2}));
}

TEST(ReduceLogSumExp, DoesNotOverflow) {
  EXPECT_THAT(TextModel("g (double[2] x) => (double[1] y) { y = ReduceLogSumExp (x) }").run({{1000, 1000}}),
              near({1000 + std::log(2)}));
}

// The values are PyTorch's.
TEST(AveragePool, CountsThePaddingAndNothingBeyondIt) {
  for (const int opset : {14, 21}) {
    const TextModel model(R"(g (float[1,1,4] x) => (float[1,1,2] y) { y = AveragePool
      <ceil_mode = 1, count_include_pad = 1, kernel_shape = [5], pads = [1, 1], strides = [3]> (x) })",
                          opset);
    EXPECT_THAT(model.run({{1, 2, 3, 6}}), near({2.4, 3}));
  }
}

TEST(Gru, ForgetsAHugeStateThroughAClosedGate) {
  const TextModel model(R"(g (float[1,1,1] x, float[1,1,1] h) => (float[1,1,1,1] y)
    <float[1,3,1] w = {0, 0, 1}, float[1,3,1] r = {-1, 0, 0}> { y = GRU <hidden_size = 1> (x, w, r, , , h) })");
  EXPECT_THAT(model.run({{0.5}, {1e9}}), near({std::tanh(0.5)}));
}

TEST(GlobalLpPool, TakesTheNorm) {
  EXPECT_THAT(TextModel("g (float[1,2,2] x) => (float[1,2,1] y) { y = GlobalLpPool (x) }").run({{3, -4, 5, 12}}),
              near({5, 13}));
}

TEST(GroupNormalization, ScalesPerGroupInOpset18) {
  const TextModel model(R"(g (float[1,4,1] x) => (float[1,4,1] y) <float[2] s = {1, 2}, float[2] b = {0, 10}> {
    y = GroupNormalization <num_groups = 2, epsilon = 0.0> (x, s, b) })",
                        18);
  EXPECT_THAT(model.run({{1, 3, 8, 2}}), near({-1, 1, 12, 8}));
}

TEST(Lstm, ClipsItsGatesButNotItsCell) {
  // All gates are clipped to 1, so the cell goes from 5 to 6.
  const TextModel model(R"(g (float[1,1,1] x) => (float[1,1,1,1] y) <float[1,4,1] w = {1,1,1,1}, float[1,1,1] c = {5}> {
    y = LSTM <clip = 1.0, activations = ["Relu", "Relu", "Relu"]> (x, w, w, , , , c) })");
  EXPECT_THAT(model.run({{9}}), near({6}));
}

TEST(HalfModels, SumInF32AndRoundOnCast) {
  EXPECT_THAT(TextModel("g (float16[2] x) => (float16[1] y) { y = ReduceMean (x) }").run({{60000, 60000}}),
              near({60000}));
  EXPECT_THAT(TextModel("g (float x) => (float y) { h = Cast <to = 10> (x)  y = Cast <to = 1> (h) }").run({{2049}}),
              near({2048}));
}

TEST(EmptyTensors, BecomeConstants) {
  const Graph graph = TextModel(R"(g (float[3] x) => (float[3] y, float[0] r) <int64[1] z = {0}> {
    e = Slice (x, z, z)  r = Relu (e)  y = Concat <axis = 0> (r, x) })")
                          .import();
  EXPECT_TRUE(graph.nodes.empty());
  EXPECT_TRUE(graph[graph.outputs[1].value].constant);
}

TEST(RoiAlign, RefusesANegativeSize) {
  const TextModel model(R"(g (float[1,1,4,4] x, float[1,4] r, int64[1] b) => (float[?,?,?,?] y) {
    y = RoiAlign <sampling_ratio = 1, output_width = -9223372036854775808> (x, r, b) })");
  EXPECT_THAT(model.refusal(), HasSubstr("there must be bins along two axes"));
}

// The values are PyTorch's. ONNX Runtime gives NaN.
TEST(GridSample, ReflectsOnAnAxisOfOneElement) {
  const auto sampled = [](const std::string& mode) {
    return TextModel(R"(g (float[1,1,3,1] x, float[1,1,3,2] at) => (float[1,1,1,3] y) {
      y = GridSample <padding_mode = "reflection", align_corners = 1, mode = ")" +
                     mode + "\"> (x, at) }")
        .run({{1, 2, 4}, {0.3, -1, -2.5, 0.5, 7, 1.5}});
  };
  EXPECT_THAT(sampled("linear"), near({1, 3, 3}));
  EXPECT_THAT(sampled("cubic"), near({1, 3.28125, 3.28125}));
}

TEST(NonZero, FoldsOnAConstant) {
  const TextModel model("g () => (int64[2,2] y) <float[2,2] c = {0, 1, -1, 0}> { n = Neg (c)  y = NonZero (n) }");
  EXPECT_THAT(model.run(), near({0, 1, 1, 0}));
}

}  // namespace
}  // namespace smelt
