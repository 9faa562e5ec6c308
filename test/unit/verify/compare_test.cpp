#include "compiler/tools/verify/compare.h"

#include <gmock/gmock.h>

#include <cmath>

#include "compiler/ir/map_builder.h"
#include "test/unit/reference/tensors.h"

namespace smelt {
namespace {

using testing::HasSubstr;

constexpr Tolerance kAnything{1e9, 1e9};

TEST(Compare, MeasuresRelativeL2) {
  const Tensor expected = floats({1, 2}, {3, 4});
  const Tensor actual = floats({1, 2}, {3, 4.5});
  EXPECT_TRUE(compare(actual, expected, {0.11}).agrees);
  const Comparison result = compare(actual, expected, {0.09});
  EXPECT_FALSE(result.agrees);
  EXPECT_EQ(result.summary, "relative L2 error 1.00e-01; at [0,1] it is 4.5, expected 4");
}

TEST(Compare, OnlyAnAbsoluteToleranceExcusesNoiseOnZeros) {
  const Tensor zeros = floats({4}, {0, 0, 0, 0});
  const Tensor noise = floats({4}, {1, -1, 1, 1});
  EXPECT_TRUE(compare(zeros, zeros, {}).agrees);
  EXPECT_FALSE(compare(noise, zeros, {1e9, 0.9}).agrees);
  EXPECT_TRUE(compare(noise, zeros, {0, 1}).agrees);
}

TEST(Compare, HugeAndTinyDoublesKeepTheirError) {
  for (const double size : {1e300, 1e-300}) {
    const auto scalar = [](double value) { return Tensor::of_reals(DType::F64, {}, {value}); };
    EXPECT_DOUBLE_EQ(compare(scalar(2 * size), scalar(size), {}).error, 1);
  }
}

TEST(Compare, NanAndInfinityMustBeInTheSamePlaces) {
  const Tensor expected = floats({3}, {NAN, HUGE_VAL, 1});
  EXPECT_TRUE(compare(expected, expected, {}).agrees);
  for (const std::vector<double>& actual :
       {std::vector<double>{0, HUGE_VAL, 1}, {NAN, -HUGE_VAL, 1}, {NAN, NAN, 1}, {NAN, HUGE_VAL, NAN}}) {
    EXPECT_FALSE(compare(floats({3}, actual), expected, kAnything).agrees);
  }
}

TEST(Compare, IntegersTypesAndShapesAreExact) {
  const auto large = [](int64_t offset) { return Tensor::of_integers(DType::I64, {1}, {(int64_t{1} << 60) + offset}); };
  EXPECT_FALSE(compare(large(1), large(0), kAnything).agrees);
  EXPECT_THAT(compare(ramp({2}), ramp({1, 2}), kAnything).summary, HasSubstr("it is f32 2, expected f32 1x2"));
  EXPECT_FALSE(compare(ramp({2}), ramp({2}, DType::F16), kAnything).agrees);
}

TEST(DefaultTolerance, FollowsHalfActivationsButNotHalfWeights) {
  Graph graph;
  const ValueId x = graph.add_input("x", DType::F32, {2});
  copy(graph, graph.add_constant(ramp({2}, DType::F16)), DType::F16);
  EXPECT_EQ(default_tolerance(Precision::FP32, graph), 1e-4);
  copy(graph, x, DType::F16);
  EXPECT_EQ(default_tolerance(Precision::FP32, graph), 1e-2);
  EXPECT_EQ(default_tolerance(Precision::BF16, graph), 5e-2);
}

}  // namespace
}  // namespace smelt
