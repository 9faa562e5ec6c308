#include <cmath>

#include "compiler/ir/logit.h"
#include "compiler/passes/recognise/attention.h"
#include "test/unit/recognise/rewrite_test.h"

namespace smelt {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class KeyLengths : public RewriteTest {
 protected:
  /// `position < length[which] ? value : fill`.
  ValueId truncated(ValueId value, int64_t axis, double fill, int64_t which = 0) {
    MapBuilder map(graph, graph[value].shape);
    const Scalar length = cast(map.read(lengths, {map.integer(which)}), DType::I64);
    return map.add(select(map.coord(axis) < length, map.read(value), fill), DType::F32);
  }

  ValueId scores() { return graph.add(MatMul{}, {q, transpose(graph, k, {0, 1, 3, 2})}); }
  ValueId softmax(ValueId logits) { return graph.add(Softmax{{3}}, {logits}); }
  ValueId weights() { return truncated(softmax(truncated(scores(), 3, -HUGE_VAL)), 3, 0); }
  ValueId product(ValueId a, ValueId b) { return graph.add(MatMul{}, {a, b}); }

  /// As exporters write it.
  ValueId repeated(ValueId cache, int64_t times) {
    const Shape s = graph[cache].shape;
    const ValueId copies =
        broadcast(graph, reshape(graph, cache, {s[0], s[1], 1, s[2], s[3]}), {s[0], s[1], times, s[2], s[3]});
    return reshape(graph, copies, {s[0], s[1] * times, s[2], s[3]});
  }

  /// All keys and values past the length are NaN.
  void run(ValueId output, int64_t length = 3) {
    const auto passes = [](Graph g) { return share_key_heads(recognise_attention(std::move(g))); };
    rewrite(passes, output, [&](std::vector<Tensor>& inputs) {
      inputs[lengths] = Tensor::of_integers(DType::I32, {2}, {length, 2});
      for (size_t cache = k_input; cache < inputs.size(); ++cache) {
        for (int64_t i = 0; i < inputs[cache].size(); ++i) {
          if (i / 4 % 5 >= length) inputs[cache].set_real(i, NAN);
        }
      }
    });
  }

  ValueId lengths = input({2}, DType::I32);
  ValueId q = input({2, 6, 5, 4});
  ValueId k_input = input({2, 6, 5, 4});
  ValueId k = k_input;
  ValueId v = input({2, 6, 5, 4});
};

TEST_F(KeyLengths, BecomeRangesThatLayersShare) {
  q = product(weights(), truncated(v, 2, 0));
  const ValueId output = product(weights(), truncated(v, 2, 0));
  for (const int64_t length : {-1, 0, 1, 3, 5, 9}) run(output, length);
  const std::vector<Node> layers = nodes<Attention>();
  ASSERT_EQ(layers.size(), 2);
  EXPECT_TRUE(layers[0].as<Attention>()->has_key_ranges);
  EXPECT_FALSE(layers[0].as<Attention>()->logit);
  EXPECT_THAT(layers[1].inputs, ElementsAre(testing::_, k, v, layers[0].inputs.back()));
}

TEST_F(KeyLengths, KeepTheModelsOwnMaskAndGuard) {
  const ValueId bias = elementwise(graph, {scores()}, [](const auto& x) {
    return x[0] + select(x[0].builder->coord(3) < x[0].builder->coord(2), x[0].builder->real(0), -HUGE_VAL);
  });
  const ValueId guarded = elementwise(graph, {softmax(truncated(bias, 3, -HUGE_VAL))},
                                      [](const auto& x) { return select(!equal(x[0], x[0]), 0, x[0]); });
  const ValueId output = product(truncated(guarded, 3, 0), truncated(v, 2, 0));
  for (const int64_t length : {0, 3}) run(output, length);
  const Node node = nodes<Attention>().at(0);
  EXPECT_TRUE(node.as<Attention>()->has_key_ranges && node.as<Attention>()->zeroes_nan_rows);
  EXPECT_EQ(terms_of(node).size(), 1);
}

TEST_F(KeyLengths, MustBeTheSameInAllThreePlaces) {
  const ValueId values = truncated(v, 2, 0);
  for (const ValueId output :
       {product(weights(), v), product(weights(), truncated(v, 2, 0, 1)), product(weights(), truncated(v, 3, 0)),
        product(weights(), truncated(v, 2, 1)), product(truncated(softmax(scores()), 3, 0), values),
        product(truncated(softmax(truncated(scores(), 3, -HUGE_VAL, 1)), 3, 0), truncated(v, 2, 0)),
        product(truncated(softmax(truncated(scores(), 3, -5)), 3, 0), truncated(v, 2, 0)),
        product(truncated(softmax(truncated(scores(), 2, -HUGE_VAL)), 2, 0), truncated(v, 2, 0))}) {
    run(output);
    EXPECT_THAT(nodes<Attention>(), IsEmpty()) << print(rewritten);
  }
}

TEST_F(KeyLengths, ARepeatedCacheThatIsAnOutputIsReadDirectly) {
  const ValueId keys = apply(Op::Tanh, {input({2, 2, 5, 4})});
  const ValueId values = apply(Op::Sin, {input({2, 2, 5, 4})});
  graph.outputs = {{"keys", keys}, {"values", values}};
  k = repeated(keys, 3);
  run(product(weights(), truncated(repeated(values, 3), 2, 0)));
  const Node node = nodes<Attention>().at(0);
  EXPECT_EQ(node.inputs[1], rewritten.outputs[0].value);
  EXPECT_EQ(node.inputs[2], rewritten.outputs[1].value);
}

TEST_F(KeyLengths, HeadsAreSharedOnlyAsFarAsKeysAndValuesBothRepeat) {
  const auto group_for = [&](ValueId keys, ValueId values) {
    k = keys;
    run(product(softmax(scores()), values), 5);
    return head_group_of(rewritten, nodes<Attention>().at(0));
  };
  const ValueId one = input({2, 1, 5, 4});
  const ValueId two = input({2, 2, 5, 4});
  EXPECT_EQ(group_for(repeated(one, 6), repeated(one, 6)), 6);
  EXPECT_EQ(group_for(repeated(one, 6), repeated(two, 3)), 3);
  EXPECT_EQ(group_for(repeated(two, 3), v), 1);
  const ValueId tiled =
      reshape(graph, broadcast(graph, reshape(graph, two, {2, 1, 2, 5, 4}), {2, 3, 2, 5, 4}), {2, 6, 5, 4});
  EXPECT_EQ(group_for(tiled, tiled), 1);
}

class DerivedRanges : public RewriteTest {
 protected:
  static constexpr int64_t kQueries = 128, kKeys = 256;

  ValueId constant_mask(const std::function<double(int64_t query, int64_t key)>& element) {
    Tensor mask(DType::F32, {1, 1, kQueries, kKeys});
    for (int64_t i = 0; i < mask.size(); ++i) mask.set_real(i, element(i / kKeys, i % kKeys));
    return graph.add_constant(mask);
  }

  ValueId attend(ValueId mask, const Attention& attention = {}) { return graph.add(attention, {q, k, k, mask}); }

  Node run(ValueId output, const std::function<void(std::vector<Tensor>&)>& edit = {}) {
    rewrite(derive_key_ranges, output, [&](std::vector<Tensor>& inputs) {
      if (edit) edit(inputs);
      sample = inputs;
    });
    return nodes<Attention>().back();
  }

  std::vector<int64_t> range(const Node& node, int64_t row) {
    Graph probe = rewritten;
    probe.outputs = {{"ranges", node.inputs.back()}};
    const Tensor ranges = reference::evaluate(probe, sample).front();
    return {ranges.integer(2 * row), ranges.integer(2 * row + 1)};
  }

  std::vector<Tensor> sample;
  ValueId q = input({2, 2, kQueries, 2});
  ValueId k = input({2, 2, kKeys, 2});
};

TEST_F(DerivedRanges, ReplaceAConstantWindow) {
  for (const double fill : {-HUGE_VAL, -3.4e38, -65504.0}) {
    const Node node = run(attend(constant_mask([&](int64_t i, int64_t j) { return j <= i && j > i - 50 ? 0 : fill; })));
    ASSERT_TRUE(node.as<Attention>()->has_key_ranges);
    EXPECT_THAT(terms_of(node), IsEmpty());
    EXPECT_THAT(range(node, 70), ElementsAre(21, 71));
  }
}

TEST_F(DerivedRanges, KeepAMaskThatSaysMore) {
  for (const double fill : {-HUGE_VAL, -3.4e38}) {
    const Node node = run(attend(constant_mask([&](int64_t i, int64_t j) { return j < i ? 0 : fill; })));
    EXPECT_EQ(terms_of(node).size(), 1);
    EXPECT_THAT(range(node, 0), ElementsAre(0, kKeys));
  }
  const Node node = run(attend(constant_mask([](int64_t i, int64_t j) { return j <= i && j != 9 ? 0 : -HUGE_VAL; })));
  EXPECT_EQ(terms_of(node).size(), 1);
  EXPECT_THAT(range(node, 20), ElementsAre(0, 21));
}

TEST_F(DerivedRanges, ComeFromOnePairOfReductionsForAllLayers) {
  const ValueId mask = input({2, 1, 1, kKeys}, DType::Bool);
  ExprBuilder logit({});
  const Attention masked{
      .logit = logit.finish(select(logit.load(1, DType::Bool, {}, {}), logit.load(0, DType::F32, {}, {}), -1e9))};
  q = attend(mask, masked);
  const Node node = run(attend(mask, masked), [&](std::vector<Tensor>& inputs) {
    for (int64_t i = 0; i < 2 * kKeys; ++i) inputs[mask].set_integer(i, i >= 30 && i < 100 && i != 50);
  });
  EXPECT_EQ(nodes<Reduce>().size(), 2);
  EXPECT_THAT(range(node, 0), ElementsAre(30, 100));
  EXPECT_THAT(range(node, 1), ElementsAre(0, kKeys));
}

TEST_F(DerivedRanges, StayWithinALength) {
  const ValueId mask = constant_mask([](int64_t i, int64_t j) { return j < i ? 0 : -3.4e38; });
  const ValueId length = input({1, 1, 1, 2}, DType::I32);
  const Node node =
      run(graph.add(Attention{.has_key_ranges = true}, {q, k, k, mask, length}),
          [&](std::vector<Tensor>& inputs) { inputs.back() = Tensor::of_integers(DType::I32, {1, 1, 1, 2}, {0, 90}); });
  EXPECT_THAT(range(node, 0), ElementsAre(0, 90));
  EXPECT_THAT(range(node, 40), ElementsAre(0, 40));
  EXPECT_THAT(range(node, 120), ElementsAre(0, 90));
}

TEST_F(DerivedRanges, AreLeftOutWhereTheyWouldBeWrongOrUseless) {
  const auto has_ranges = [&](ValueId output) { return run(output).as<Attention>()->has_key_ranges; };
  const auto causal = [&](double fill) {
    return constant_mask([=](int64_t i, int64_t j) { return j <= i ? 0 : fill; });
  };
  ExprBuilder logit({});
  const Scalar sum = logit.load(0, DType::F32, {}, {}) + logit.load(1, DType::F32, {}, {});
  EXPECT_FALSE(has_ranges(attend(causal(-1e9), {.logit = logit.finish(unary(Op::Tanh, sum))})));
  EXPECT_FALSE(has_ranges(attend(causal(-20))));
  EXPECT_FALSE(has_ranges(attend(input({1, 2, kQueries, kKeys}))));
  const ValueId trained = causal(-1e9);
  graph[trained].trained = Trained{"bias", true};
  EXPECT_FALSE(has_ranges(attend(trained)));
  q = input({2, 2, kQueries - 1, 2});
  EXPECT_FALSE(has_ranges(attend(input({2, 1, 1, kKeys}))));
}

}  // namespace
}  // namespace smelt
