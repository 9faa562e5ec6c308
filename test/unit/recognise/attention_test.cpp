#include "compiler/passes/recognise/attention.h"

#include <cmath>

#include "test/unit/recognise/rewrite_test.h"

namespace smelt {
namespace {

using testing::IsEmpty;

class Attentions : public RewriteTest {
 protected:
  ValueId product(ValueId a, ValueId b) { return graph.add(MatMul{}, {a, b}); }
  ValueId softmax(ValueId logits) { return graph.add(Softmax{{graph[logits].rank() - 1}}, {logits}); }
  ValueId attend(ValueId logits) { return product(softmax(logits), v); }
  ValueId scores() { return product(q, kt); }

  ValueId guarded(ValueId weights) {
    const auto is_nan = [](const std::vector<Scalar>& x) { return !equal(x[0], x[0]); };
    return apply(Op::Select, {elementwise(graph, {weights}, is_nan, DType::Bool), number(0), weights});
  }

  /// The first sample's mask is false throughout.
  void run(ValueId output) {
    rewrite([](Graph g) { return recognise_attention(std::move(g)); }, output,
            [&](std::vector<Tensor>& inputs) {
              std::fill_n(inputs[mask].data<bool>(), 5, false);
              if (spoil) spoil(inputs);
            });
  }

  void expect_attention(ValueId output, double scale, const Shape& bias = {}) {
    run(output);
    ASSERT_THAT(nodes<Softmax>(), IsEmpty()) << print(rewritten);
    EXPECT_THAT(nodes<MatMul>(), IsEmpty());
    const Node node = nodes<Attention>().at(0);
    EXPECT_NEAR(node.as<Attention>()->scale, scale, 1e-7);
    EXPECT_EQ(node.inputs.size() > 3 ? rewritten[node.inputs[3]].shape : Shape(), bias);
  }

  void expect_none(ValueId output) {
    run(output);
    EXPECT_THAT(nodes<Attention>(), IsEmpty());
  }

  std::function<void(std::vector<Tensor>&)> spoil;
  ValueId q = input({2, 3, 5, 4});
  ValueId kt = input({2, 3, 4, 5});
  ValueId v = input({2, 3, 5, 6});
  ValueId mask = input({2, 1, 1, 5}, DType::Bool);
};

TEST_F(Attentions, FactorsOnQueriesKeysAndScoresBecomeTheScale) {
  const ValueId raw = product(apply(Op::Mul, {q, number(0.5)}), apply(Op::Mul, {number(0.25), kt}));
  expect_attention(attend(apply(Op::Div, {raw, number(2)})), 0.0625);
  EXPECT_EQ(rewritten.nodes.size(), 2);  // The transpose of kt, and the attention.
}

TEST_F(Attentions, AddedTermsBecomeOneCompactBias) {
  const ValueId expanded = broadcast(graph, input({2, 1, 1, 5}), {2, 3, 5, 5});
  const ValueId biased = apply(Op::Mul, {apply(Op::Add, {expanded, scores()}), number(0.5)});
  expect_attention(attend(apply(Op::Sub, {biased, input({5, 5})})), 0.5, {2, 1, 5, 5});
}

TEST_F(Attentions, SelectedMasksKeepWhollyMaskedRows) {
  for (const double fill : {-HUGE_VAL, -3.4e38, -1e9, -1e4}) {
    expect_attention(attend(apply(Op::Select, {mask, scores(), number(fill)})), 1, {2, 1, 1, 5});
    expect_attention(attend(apply(Op::Select, {mask, number(fill), scores()})), 1, {2, 1, 1, 5});
  }
}

TEST_F(Attentions, NanGuardZeroesWhollyMaskedRowsAndLayersShareIt) {
  for (int layer = 0; layer < 3; ++layer) {
    const ValueId bias = apply(Op::Select, {mask, number(0), number(-HUGE_VAL)});
    v = product(guarded(softmax(apply(Op::Add, {scores(), bias}))), v);
  }
  expect_attention(v, 1, {2, 1, 1, 5});
  EXPECT_EQ(nodes<Attention>().size(), 3);
  for (const Node& node : nodes<Attention>()) EXPECT_EQ(node.inputs[3], nodes<Attention>()[0].inputs[3]);
}

TEST_F(Attentions, AMaskThatReplacesScoresHidesThemAndOneThatIsAddedDoesNot) {
  for (const double stale : {std::nan(""), HUGE_VAL, 1e6}) {
    // The last key of the second sample, which the mask hides.
    spoil = [&](std::vector<Tensor>& inputs) { inputs[kt].set_real(graph[kt].size() - 1, stale); };
    for (const double fill : {-HUGE_VAL, -1e4}) {
      expect_attention(attend(apply(Op::Select, {mask, scores(), number(fill)})), 1, {2, 1, 1, 5});
      expect_attention(attend(apply(Op::Add, {scores(), apply(Op::Select, {mask, number(0), number(fill)})})), 1,
                       {2, 1, 1, 5});
    }
  }
}

TEST_F(Attentions, NanGuardCoversQueriesAndKeysButNotValues) {
  for (const ValueId operand : {q, kt, v}) {
    for (const double bad : {std::nan(""), HUGE_VAL}) {
      spoil = [&](std::vector<Tensor>& inputs) { inputs[operand].set_real(1, bad); };
      expect_attention(product(guarded(softmax(scores())), v), 1);
      expect_attention(attend(scores()), 1);
    }
  }
}

TEST_F(Attentions, AnyFunctionOfTheScoresBecomesTheLogit) {
  const auto filled = [&](double fill) { return apply(Op::Select, {mask, scores(), number(fill)}); };
  expect_attention(attend(apply(Op::Mul, {apply(Op::Tanh, {apply(Op::Div, {scores(), number(4)})}), number(4)})), 0.25);
  expect_attention(attend(filled(-5)), 1, {2, 1, 1, 5});
  expect_attention(attend(apply(Op::Mul, {filled(-1e4), number(1e-4)})), 1, {2, 1, 1, 5});
  expect_attention(attend(apply(Op::Add, {filled(-1e4), input({5})})), 1, {2, 1, 1, 5});
  expect_attention(attend(apply(Op::Sub, {input({5}), scores()})), 1, {1, 1, 1, 5});
  expect_attention(attend(apply(Op::Max, {apply(Op::Add, {scores(), input({5, 5})}), number(-1)})), 1, {1, 1, 5, 5});
}

TEST_F(Attentions, ThreeAxesWithTheMaskAddedOnFour) {
  const ValueId flat = product(input({6, 5, 4}), input({6, 4, 5}));
  const ValueId biased = apply(Op::Add, {reshape(graph, flat, {2, 3, 5, 5}), input({2, 1, 1, 5})});
  expect_attention(product(guarded(softmax(reshape(graph, biased, {6, 5, 5}))), input({6, 5, 2})), 1, {1, 6, 1, 5});
}

TEST_F(Attentions, TwoAxesAndFiveWithSharedKeys) {
  expect_attention(product(softmax(product(input({3, 4}), input({4, 5}))), input({5, 2})), 1);
  expect_attention(product(softmax(product(input({2, 2, 3, 1, 4}), input({2, 2, 1, 4, 5}))), input({1, 2, 1, 5, 2})),
                   1);
}

TEST_F(Attentions, WeightsThatAreAnOutputStay) {
  const ValueId weights = softmax(scores());
  graph.outputs.push_back({"weights", weights});
  expect_none(product(weights, v));
}

TEST_F(Attentions, LookalikesStay) {
  expect_none(product(graph.add(Softmax{{2}}, {scores()}), v));
  expect_none(product(graph.add(Softmax{{3}, true}, {scores()}), v));
  expect_none(product(transpose(graph, softmax(scores()), {0, 1, 3, 2}), v));
  expect_none(attend(transpose(graph, scores(), {0, 1, 3, 2})));
  const ValueId twice = scores();
  expect_none(attend(apply(Op::Mul, {twice, apply(Op::Tanh, {twice})})));
  expect_none(attend(apply(Op::Add, {product(input({1, 1, 5, 4}), input({1, 1, 4, 5})), input({2, 3, 5, 5})})));
}

}  // namespace
}  // namespace smelt
