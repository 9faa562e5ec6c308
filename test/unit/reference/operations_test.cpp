#include <gmock/gmock.h>

#include <cmath>

#include "compiler/ir/map_builder.h"
#include "compiler/support/error.h"
#include "test/unit/reference/tensors.h"

namespace smelt {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsNan;
using testing::Pointwise;
using Reals = std::vector<double>;

Tensor run(const Operation& op, const std::vector<Tensor>& inputs, size_t result = 0) {
  return evaluate_one(inputs, [&](Graph& graph, const auto& ids) { return graph.add_node(op, ids)[result]; });
}

auto is_near(const Reals& expected) { return Pointwise(DoubleNear(1e-6), expected); }

/// Small integers, so that sums of products are exact in any order.
Tensor pattern(const Shape& shape, DType type = DType::F32) {
  Tensor tensor(type, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_integer(i, (i * i + 3 * i) % 11 - 5);
  return tensor;
}

Dims index_of(int64_t position, const Shape& shape) {
  Dims index = row_major_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) index[axis] = position / index[axis] % shape[axis];
  return index;
}

/// A 2-D convolution by its definition: every weight meets every position of the side that the window slides over.
Reals convolve_directly(const Conv& conv, const Tensor& x, const Tensor& w, const Shape& result) {
  const Shape& coarse = conv.transposed ? x.shape() : result;
  const Shape& fine = conv.transposed ? result : x.shape();
  Reals y(element_count(result));
  for (int64_t at = 0; at < element_count(coarse); ++at) {
    const Dims index = index_of(at, coarse);
    const int64_t filter_size = w.size() / w.shape()[0];
    for (int64_t weight = index[1] * filter_size; weight < (index[1] + 1) * filter_size; ++weight) {
      const Dims tap = index_of(weight, w.shape());
      int64_t met = index[0] * fine[1] + index[1] / (coarse[1] / conv.groups) * w.shape()[1] + tap[1];
      bool inside = true;
      for (const int axis : {0, 1}) {
        const int64_t position = index[axis + 2] * conv.window.strides[axis] - conv.window.pads_begin[axis] +
                                 tap[axis + 2] * conv.window.dilations[axis];
        inside = inside && position >= 0 && position < fine[axis + 2];
        met = met * fine[axis + 2] + position;
      }
      if (inside) y[conv.transposed ? met : at] += x.real(conv.transposed ? at : met) * w.real(weight);
    }
  }
  return y;
}

TEST(Conv, AgreesWithItsDefinition) {
  for (const DType type : {DType::F32, DType::I32}) {
    for (const bool transposed : {false, true}) {
      const Conv conv{{{3, 2}, {2, 1}, {1, 2}, {1, 0}, {transposed ? -1 : 2, 1}}, 2, transposed};
      const Tensor x = pattern({2, 4, 41, 30}, type);
      const Tensor w = pattern(transposed ? Shape{4, 3, 3, 2} : Shape{6, 2, 3, 2}, type);
      const Tensor y = run(conv, {x, w});
      EXPECT_EQ(reals(y), convolve_directly(conv, x, w, y.shape()));
    }
  }
}

TEST(Conv, AddsItsBias) {
  const Tensor y =
      run(Conv{{{1}, {1}, {1}, {0}, {0}}}, {ramp({1, 1, 2}), floats({2, 1, 1}, {1, 2}), floats({2}, {10, 20})});
  EXPECT_THAT(reals(y), ElementsAre(10, 11, 20, 22));
}

TEST(MatMul, BroadcastsBatchesAndAddsItsBias) {
  const Tensor y = run(MatMul{}, {ramp({2, 1, 1, 2}), ramp({1, 2, 2, 1}), floats({1}, {100})});
  EXPECT_THAT(reals(y), ElementsAre(101, 103, 103, 113));
  EXPECT_THAT(reals(run(MatMul{}, {ramp({1, 0}), ramp({0, 2})})), ElementsAre(0, 0));
}

TEST(Attention, EqualsItsParts) {
  const std::vector<Tensor> inputs{pattern({2, 3, 130, 4}), pattern({2, 3, 5, 4}), pattern({2, 3, 5, 2}),
                                   pattern({2, 1, 130, 5})};
  const Tensor parts = evaluate_one(inputs, [](Graph& graph, const std::vector<ValueId>& in) {
    const ValueId scores = graph.add(MatMul{}, {in[0], transpose(graph, in[1], {0, 1, 3, 2})});
    const ValueId biased = elementwise(graph, {scores, in[3]}, [](const auto& x) { return x[0] * 0.125 + x[1]; });
    return graph.add(MatMul{}, {graph.add(Softmax{{3}}, {biased}), in[2]});
  });
  EXPECT_THAT(reals(run(Attention{0.125}, inputs)), is_near(reals(parts)));
}

TEST(Attention, AveragesEachQuerysRangeOfItsGroupsValues) {
  const Tensor queries(DType::F32, {1, 4, 3, 1});
  const Tensor cache = floats({1, 2, 4, 1}, {1, 3, NAN, 7, 10, 30, NAN, 70});
  const Tensor ranges = Tensor::of_integers(DType::I32, {1, 1, 3, 2}, {-4, 2, 3, 9, 2, 1});
  Attention attention{.has_key_ranges = true};
  EXPECT_THAT(reals(run(attention, {queries, cache, cache, ranges})),
              ElementsAre(2, 7, IsNan(), 2, 7, IsNan(), 20, 70, IsNan(), 20, 70, IsNan()));
  attention.zeroes_nan_rows = true;
  EXPECT_THAT(reals(run(attention, {queries, cache, cache, ranges})),
              ElementsAre(2, 7, 0, 2, 7, 0, 20, 70, 0, 20, 70, 0));
  EXPECT_THROW(run(attention, {queries, cache, cache, ranges.reshaped({1, 1, 2, 3})}), InputError);
  EXPECT_THROW(run(attention, {queries.reshaped({1, 3, 4, 1}), cache, cache, Tensor(DType::I32, {1, 1, 1, 2})}),
               InputError);
}

TEST(Pool, LeavesPaddingOut) {
  const Window window{{2}, {2}, {1}, {1}, {3}};
  const Tensor x = Tensor::of_integers(DType::I8, {1, 1, 4}, {-5, -7, -6, -9});
  EXPECT_THAT(run(Pool{Combiner::Max, window}, {x}).integers(), ElementsAre(-5, -6, -9, -128));
  EXPECT_THAT(run(Pool{Combiner::ArgMax, window}, {x}).integers(), ElementsAre(1, 1, 0, 0));
  EXPECT_THAT(run(Pool{Combiner::Sum, window}, {x}).integers(), ElementsAre(-5, -13, -9, 0));
}

TEST(Reduce, HandlesScatteredAxesNanTiesAndNothing) {
  EXPECT_THAT(reals(run(Reduce{Combiner::Sum, {0, 2}}, {ramp({2, 2, 2})})), ElementsAre(10, 18));
  const Tensor x = floats({2, 3}, {1, NAN, NAN, 4, 4, 2});
  EXPECT_THAT(reals(run(Reduce{Combiner::Min, {1}}, {x})), ElementsAre(IsNan(), 2));
  EXPECT_THAT(run(Reduce{Combiner::ArgMax, {1}}, {x}).integers(), ElementsAre(1, 0));
  EXPECT_THAT(reals(run(Reduce{Combiner::Max, {0}}, {ramp({0, 1})})), ElementsAre(-HUGE_VAL));
  EXPECT_THAT(run(Reduce{Combiner::Max, {0}}, {ramp({0}, DType::Bool)}).integers(), ElementsAre(0));
  EXPECT_THAT(reals(run(Reduce{Combiner::Product, {0}}, {ramp({0})})), ElementsAre(1));
}

TEST(Softmax, SurvivesLargeValues) {
  const Tensor x = floats({2, 2}, {1000, -HUGE_VAL, 1000, 0});
  EXPECT_THAT(reals(run(Softmax{{0}}, {x})), ElementsAre(0.5, 0, 0.5, 1));
  EXPECT_THAT(reals(run(Softmax{{0}, true}, {floats({2}, {1000, 1000})})), is_near({-std::log(2), -std::log(2)}));
}

TEST(Norm, CentresOrNot) {
  EXPECT_THAT(reals(run(Norm{{0}, 3}, {floats({2}, {10001, 10003})})), is_near({-0.5, 0.5}));
  EXPECT_THAT(reals(run(Norm{{0}, 0, false}, {floats({2}, {1, 7})})), is_near({0.2, 1.4}));
}

TEST(Scan, RunsEitherWay) {
  const Tensor x = floats({3, 2}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(reals(run(Scan{Combiner::Sum, 0}, {x})), ElementsAre(1, 2, 4, 6, 9, 12));
  EXPECT_THAT(reals(run(Scan{Combiner::Product, 0, true, true}, {x})), ElementsAre(15, 24, 5, 6, 1, 1));
}

TEST(TopK, IsStableAndCountsNanAsLargest) {
  const Tensor x = floats({5}, {2, NAN, 1, 2, 1});
  EXPECT_THAT(run(TopK{0, 3, true}, {x}, 1).integers(), ElementsAre(1, 0, 3));
  EXPECT_THAT(run(TopK{0, 5, false}, {x}, 1).integers(), ElementsAre(2, 4, 0, 3, 1));
  EXPECT_THAT(reals(run(TopK{0, 3, false}, {x})), ElementsAre(1, 1, 2));
}

TEST(Scatter, AppliesUpdatesInOrder) {
  const std::vector<Tensor> inputs{ramp({1, 2, 2}), Tensor::of_integers(DType::I64, {1, 2, 2}, {1, 0, 1, 1}),
                                   floats({1, 2, 2}, {10, 20, 30, 40})};
  EXPECT_THAT(reals(run(Scatter{}, inputs)), ElementsAre(0, 20, 30, 40));
  EXPECT_THAT(reals(run(Scatter{false, Combiner::Sum}, inputs)), ElementsAre(0, 21, 42, 43));
}

TEST(Concat, JoinsMixedFloatTypesAndEmptyParts) {
  EXPECT_THAT(reals(run(Concat{1}, {ramp({2, 1}), ramp({2, 0}), ramp({2, 2}, DType::F16)})),
              ElementsAre(0, 0, 1, 1, 2, 3));
}

/// A cell whose activations are all the identity, so that its results can be worked out on paper.
Recurrent linear_cell(Recurrent::Cell cell, bool reverse = false) {
  ExprBuilder builder({});
  const Expr identity = builder.finish(builder.load(0, DType::F32, {}, {}));
  return {cell, {{reverse, std::vector(static_cast<size_t>(cell) + 1, identity)}}};
}

Tensor lengths(const Dims& values) { return Tensor::of_integers(DType::I32, {std::ssize(values)}, values); }

TEST(Recurrent, RunsBackwardsFromEachLength) {
  // h = x + 10 h, for a sample of length 2 and one of length 1.
  const std::vector<Tensor> inputs{floats({2, 2, 1}, {1, 2, 3, 4}), floats({1, 1, 1}, {10}), floats({1, 1}, {0}),
                                   lengths({2, 1}), floats({1, 2, 1}, {0, 1})};
  const Recurrent rnn = linear_cell(Recurrent::Cell::Rnn, true);
  EXPECT_THAT(reals(run(rnn, inputs)), ElementsAre(31, 12, 3, 0));
  EXPECT_THAT(reals(run(rnn, inputs, 1)), ElementsAre(31, 12));
}

TEST(Recurrent, GruResetsBeforeOrAfterItsBias) {
  // z = 0.25 and r = 0.5, so the new state is 1 + 0.5 * 2 * 4 + 8, or 1 + 0.5 * (2 * 4 + 8).
  const std::vector<Tensor> inputs{floats({1, 1, 3}, {0.25, 0.5, 1}), floats({1, 3, 1}, {0, 0, 4}),
                                   floats({1, 3}, {0, 0, 8}), lengths({1}), floats({1, 1, 1}, {2})};
  Recurrent gru = linear_cell(Recurrent::Cell::Gru);
  EXPECT_THAT(reals(run(gru, inputs)), ElementsAre(0.75 * 13 + 0.5));
  gru.linear_before_reset = true;
  EXPECT_THAT(reals(run(gru, inputs)), ElementsAre(0.75 * 9 + 0.5));
}

TEST(Recurrent, LstmPeepsAtTheOldCellThenTheNew) {
  // i = 1 + 2, f = 3 + 6, c = 9 * 2 + 3 * 4 = 30, o = 2 + 60.
  const std::vector<Tensor> inputs{
      floats({1, 1, 4}, {1, 2, 3, 4}), Tensor(DType::F32, {1, 4, 1}), Tensor(DType::F32, {1, 4}), lengths({1}),
      floats({1, 1, 1}, {0}),          floats({1, 1, 1}, {2}),        floats({1, 3}, {1, 2, 3})};
  Recurrent lstm = linear_cell(Recurrent::Cell::Lstm);
  EXPECT_THAT(reals(run(lstm, inputs)), ElementsAre(62 * 30));
  lstm.couple_input_forget = true;
  EXPECT_THAT(reals(run(lstm, inputs, 2)), ElementsAre(-2 * 2 + 3 * 4));
}

}  // namespace
}  // namespace smelt
