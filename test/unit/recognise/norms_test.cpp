#include "compiler/passes/recognise/norms.h"

#include "test/unit/recognise/rewrite_test.h"

namespace smelt {
namespace {

using testing::IsEmpty;

class Norms : public RewriteTest {
 protected:
  ValueId mean(ValueId value, const Dims& axes = {2}, double count = 4) {
    return apply(Op::Div, {graph.add(Reduce{Combiner::Sum, axes}, {value}), number(count)});
  }
  ValueId square(ValueId value) { return apply(Op::Pow, {value, number(2)}); }
  ValueId deviation(ValueId variance) { return apply(Op::Sqrt, {apply(Op::Add, {variance, number(0.25)})}); }
  ValueId divide(ValueId value, ValueId variance) { return apply(Op::Div, {value, deviation(variance)}); }

  void expect_only(ValueId output, const std::string& norm, double tolerance = 1e-6) {
    rewrite(recognise_norms, output, {}, tolerance);
    ASSERT_THAT(nodes<Reduce>(), IsEmpty()) << print(rewritten);
    EXPECT_THAT(print(rewritten, nodes<Norm>().at(0)), testing::EndsWith(norm));
  }

  void expect_none(ValueId output) {
    rewrite(recognise_norms, output);
    EXPECT_THAT(nodes<Norm>(), IsEmpty());
  }

  ValueId x = input({2, 4, 4});
};

TEST_F(Norms, LayerNormKeepsItsNameAndOrigins) {
  graph.current_origins = {{"Sub", "centre"}};
  const ValueId centred = apply(Op::Sub, {x, mean(x)});
  graph.current_origins = {{"Div", "divide"}};
  const ValueId y = divide(centred, mean(square(centred)));
  graph[y].name = "normed";
  expect_only(y, "norm(%0) axes=[2] epsilon=0.25");
  ASSERT_EQ(rewritten.nodes.size(), 1);
  EXPECT_EQ(rewritten.nodes[0].origins.size(), 2);
  EXPECT_EQ(rewritten[rewritten.nodes[0].output()].name, "normed");
}

TEST_F(Norms, SubtractionRepeatedAndAxesDroppedThenRestored) {
  const ValueId centre = reshape(graph, reshape(graph, mean(x, {1, 2}, 16), {2}), {2, 1, 1});
  const ValueId variance = mean(square(apply(Op::Sub, {x, centre})), {1, 2}, 16);
  expect_only(divide(apply(Op::Sub, {x, centre}), variance), "norm(%0) axes=[1,2] epsilon=0.25");
}

TEST_F(Norms, VarianceFromMoments) {
  const ValueId variance = apply(Op::Sub, {mean(square(x)), square(mean(x))});
  expect_only(divide(apply(Op::Sub, {x, mean(x)}), variance), "norm(%0) axes=[2] epsilon=0.25");
}

TEST_F(Norms, RmsNormByReciprocalOrPower) {
  expect_only(apply(Op::Mul, {x, apply(Op::Div, {number(1), deviation(mean(square(x)))})}), "epsilon=0.25 rms");
  expect_only(apply(Op::Mul, {apply(Op::Pow, {mean(square(x)), number(-0.5)}), x}), "epsilon=0 rms");
}

TEST_F(Norms, HalfInputWithStatisticsInFloat) {
  const ValueId half = input({2, 4, 4}, DType::F16);
  expect_only(divide(half, mean(square(copy(graph, half, DType::F32)))), "norm(%1) axes=[2] epsilon=0.25 rms", 1e-3);
}

TEST_F(Norms, AMeanOverOtherAxesDoesNotCentre) {
  const ValueId shifted = apply(Op::Sub, {x, mean(x, {1})});
  rewrite(recognise_norms, divide(shifted, mean(square(shifted))));
  EXPECT_FALSE(nodes<Norm>().at(0).as<Norm>()->centred);
}

TEST_F(Norms, LookalikesStay) {
  expect_none(divide(x, mean(square(x), {2}, 3)));
  expect_none(divide(x, mean(square(input({2, 4, 4})))));
  expect_none(divide(x, transpose(graph, mean(square(x)), {0, 2, 1})));
  expect_none(divide(x, mean(square(transpose(graph, x, {0, 2, 1})))));
  expect_none(divide(apply(Op::Sub, {x, mean(x)}), mean(square(x))));
  expect_none(apply(Op::Div, {x, apply(Op::Sqrt, {apply(Op::Add, {mean(square(x)), square(input({1}))})})}));
}

}  // namespace
}  // namespace smelt
