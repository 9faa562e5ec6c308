#include "test/unit/import/text_model.h"

namespace smelt {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kOpenModel = "g (float[batch,2] a, float[batch,?] b) => (float[batch,2] y) { y = Add (a, b) }";

TEST(Inputs, ShareNamedDimensions) {
  const Graph graph = TextModel(kOpenModel).import({.shapes = {{"b", {5, 1}}}});
  EXPECT_THAT(graph[graph.inputs[0].value].shape, ElementsAre(5, 2));
}

TEST(Inputs, RefuseOptionsThatDoNotFit) {
  const TextModel model(kOpenModel);
  EXPECT_THAT(model.refusal({.shapes = {{"a", {5, 3}}}}),
              HasSubstr("is declared as batch x 2, which 5x3 does not fit"));
  EXPECT_THAT(model.refusal({.shapes = {{"b", {5, 1}}}, .dims = {{"batch", 4}}}),
              HasSubstr("--dim batch=4 contradicts"));
  EXPECT_THAT(model.refusal({.dims = {{"btach", 4}}}), HasSubstr("no such open dimension\nit has \"batch\""));
  EXPECT_THAT(model.refusal({.constants = {{"b", Tensor(DType::I32, {1, 1})}}}), HasSubstr("its data is i32 1x1"));
}

TEST(Inputs, BecomeConstantsOnlyWhereTheyDecideAShape) {
  const TextModel model(
      "g (float[6] x, int64[2] s, float unused) => (float[?,?] y) { t = Abs (s)  y = Reshape (x, t) }");
  const Graph graph =
      model.import({.samples = {{"x", Tensor(DType::F32, {6})}, {"s", Tensor::of_integers(DType::I64, {2}, {-2, 3})}}});
  ASSERT_EQ(graph.inputs.size(), 2);
  EXPECT_EQ(graph.inputs[1].name, "unused");
  EXPECT_THAT(graph[graph.outputs[0].value].shape, ElementsAre(2, 3));
}

TEST(Nodes, AreSortedNamedAndPruned) {
  const Graph graph =
      TextModel("g (float x) => (float y) { y = Neg (t)  dead = local.Custom (x)  [first] t = Abs (x) }").import();
  ASSERT_EQ(graph.nodes.size(), 2);
  EXPECT_THAT(graph.nodes[0].origins, ElementsAre(Origin{"Abs", "first"}));
  EXPECT_EQ(graph[graph.nodes[0].output()].name, "t");
}

TEST(Functions, PassAttributesAndTheirDefaults) {
  const TextModel model(R"(g (float x) => (float y) { t = local.Outer <slope = 0.5> (x)  y = local.Leaky (t) }
    <domain: "local", opset_import: ["local": 1]> Outer <slope> (x) => (y) { y = local.Leaky <a: float = @slope> (x) }
    <domain: "local", opset_import: ["": 16]> Leaky <a: float = 0.25> (x) => (y) { y = LeakyRelu <alpha: float = @a> (x) })");
  EXPECT_THAT(model.run({{-8}}), near({-1}));
}

TEST(If, ImportsOnlyTheBranchThatAShapeChooses) {
  const TextModel model(R"(g (float[2] x) => (float[2] y) <int64 two = {2}> { n = Size (x)  c = Equal (n, two)
    y = If <then_branch = a () => (float[2] r) { r = Neg (x) }, else_branch = b () => (float[2] r) { r = local.Custom (x) }> (c) })");
  EXPECT_THAT(model.run({{1, 2}}), near({-1, -2}));
}

TEST(Loop, StopsOnItsCondition) {
  const TextModel model(R"(g (float x) => (float[3] all) <int64 two = {2}, bool yes = {1}> {
    last, all = Loop <body = b (int64 i, bool go, float v) => (bool more, float next, float next) {
      more = Less (i, two)  next = Add (v, x) }> ("", yes, x) })");
  EXPECT_THAT(model.run({{5}}), near({10, 15, 20}));
}

TEST(Limits, HoldForLoopsAndFolding) {
  const TextModel loop(R"(g (float x) => (float y) <int64 n = {1000000000}> {
    y = Loop <body = b (int64 i, bool go, float v) => (bool go, float next) { next = Neg (v) }> (n, , x) })");
  EXPECT_THAT(loop.refusal(), HasSubstr("past the limit of 500000 nodes"));
  const TextModel folding(R"(g (float[1] x) => (float[1] y) <int64 a = {0}, int64 n = {1000000000}, int64 d = {1}> {
    r = Range (a, n, d)  s = ReduceMin (r)  y = Reshape (x, s) })");
  EXPECT_THAT(folding.refusal(), HasSubstr("more than the limit of 256.0 MiB"));
}

TEST(Attributes, AreNeverIgnored) {
  const auto refusal = [](const std::string& node, int opset = 21) {
    return TextModel("g (float[1,1,4] x) => (float[1,1,?] y) { y = " + node + " (x) }", opset).refusal();
  };
  EXPECT_THAT(refusal("Relu <alpha = 1.0>"), HasSubstr("has no attribute \"alpha\""));
  EXPECT_THAT(refusal("Elu <alpha = 1>"), HasSubstr("must be a float, but is an integer"));
  EXPECT_THAT(refusal("Elu <alpha = 1.0, alpha = 2.0>"), HasSubstr("given twice"));
  EXPECT_THAT(refusal("MaxPool"), HasSubstr("kernel_shape is missing"));
  EXPECT_THAT(refusal("MaxPool <kernel_shape = [2], ceil_mode = 2>"), HasSubstr("ceil_mode must be 0 or 1"));
  EXPECT_THAT(refusal("MaxPool <kernel_shape = [2], strides = [0]>"), HasSubstr("strides must lie within 1 to"));
  EXPECT_THAT(refusal("AveragePool <kernel_shape = [2], dilations = [2]>", 11),
              HasSubstr("has no attribute \"dilations\""));
  EXPECT_THAT(refusal("Gelu", 17), HasSubstr("opset 17 does not have this operator"));
  EXPECT_THAT(refusal("Relu", 5), HasSubstr("opset 5 is not supported"));
}

TEST(Describe, ReportsWithoutThrowing) {
  const TextModel model(
      R"(g (float[batch,2] x, float w) => (string[?] y) <float w = {1}> { t = local.Custom (x, w)  y = Relu (t) })");
  const ModelDescription description = describe_model(model.path());
  ASSERT_EQ(description.inputs.size(), 1);
  EXPECT_EQ(description.inputs[0].shape_text(), "batch x 2");
  EXPECT_EQ(description.opsets.at("ai.onnx"), 21);
  EXPECT_EQ(description.operator_counts.at("local.Custom"), 1);
  ASSERT_EQ(description.unsupported.size(), 1);
  EXPECT_EQ(description.unsupported[0].node.name, "t");
  EXPECT_THAT(description.problems,
              ElementsAre(HasSubstr("open dimension"), AllOf(HasSubstr("output"), HasSubstr("string"))));
}

}  // namespace
}  // namespace smelt
