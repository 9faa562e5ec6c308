#include <cmath>
#include <numeric>

#include "compiler/ir/logit.h"
#include "compiler/passes/recognise/attention.h"
#include "test/unit/recognise/rewrite_test.h"

namespace smelt {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class SolvedMasks : public RewriteTest {
 protected:
  static constexpr int64_t kQueries = 128, kKeys = 256;
  /// Of the key's position and the query's, which counts from `past`, and of whether the key is valid.
  using Condition = std::function<Scalar(Scalar key, Scalar query, Scalar is_valid)>;

  ValueId visible(const Condition& condition) {
    Dims counted(kKeys);
    std::iota(counted.begin(), counted.end(), 0);
    const ValueId keys = graph.add_constant(Tensor::of_integers(DType::I64, {kKeys}, counted));
    MapBuilder map(graph, {2, 1, kQueries, kKeys});
    const Scalar query = map.coord(2) + clamp(cast(map.read(past), DType::I64), -kKeys, kKeys);
    return map.add(condition(map.read(keys), query, map.read(valid)), DType::Bool);
  }

  ValueId bias(ValueId keeps, double fill = -HUGE_VAL) {
    return elementwise(
        graph, {keeps}, [&](const Index& x) { return select(x[0], x[0].builder->real(0), fill); }, DType::F32);
  }

  ValueId attend(const std::vector<ValueId>& terms, Attention attention = {}) {
    std::vector<ValueId> inputs{q, k, k};
    inputs.insert(inputs.end(), terms.begin(), terms.end());
    attention.zeroes_nan_rows = true;
    return graph.add(attention, inputs);
  }

  /// Some of the pasts leave queries without any key.
  Node run(ValueId output) {
    for (const int64_t first : {-9, 0, 100, 250}) {
      rewrite(solve_masks, output, [&](std::vector<Tensor>& inputs) {
        inputs[past].set_integer(0, first);
        inputs[length] = Tensor::of_integers(DType::I32, {1, 1, 1, 2}, {3, 200});
      });
    }
    return nodes<Attention>().back();
  }

  static Scalar causal(Scalar key, Scalar query, Scalar /*is_valid*/) { return key <= query; }

  ValueId past = input({1}, DType::I32);
  ValueId length = input({1, 1, 1, 2}, DType::I32);
  ValueId valid = input({2, 1, 1, kKeys}, DType::Bool);
  ValueId q = input({2, 1, kQueries, 2});
  ValueId k = input({2, 1, kKeys, 2});
};

TEST_F(SolvedMasks, AWindowLeavesNoTerm) {
  const ValueId window = visible([](Scalar key, Scalar query, Scalar) { return !(key > query || query - key >= 50); });
  q = attend({bias(window)});
  const Node node = run(attend({bias(window), length}, {.has_key_ranges = true}));
  EXPECT_THAT(terms_of(node), IsEmpty());
  EXPECT_THAT(terms_of(nodes<Attention>().front()), IsEmpty());
  EXPECT_THAT(rewritten[node.inputs.back()].shape, ElementsAre(1, 1, kQueries, 2));
}

TEST_F(SolvedMasks, PaddingStaysAsATermWithoutQueries) {
  const ValueId keeps = visible([](Scalar key, Scalar query, Scalar is_valid) { return key < query + 1 && is_valid; });
  const Node node = run(attend({bias(keeps)}));
  ASSERT_TRUE(node.as<Attention>()->has_key_ranges);
  EXPECT_THAT(rewritten[terms_of(node).at(0)].shape, ElementsAre(2, 1, 1, kKeys));
}

TEST_F(SolvedMasks, AMaskThatReplacesScoresLeavesTheRestOfTheLogit) {
  ExprBuilder logit({});
  const Scalar score = logit.load(0, DType::F32, {}, {});
  const Scalar mask = logit.load(1, DType::Bool, {}, {});
  const Node bare = run(attend({visible(causal)}, {.logit = logit.finish(select(mask, score, -HUGE_VAL))}));
  EXPECT_THAT(terms_of(bare), IsEmpty());
  EXPECT_FALSE(bare.as<Attention>()->logit);

  const Expr biased = logit.finish(select(mask, -HUGE_VAL, unary(Op::Tanh, score) + logit.load(2, DType::F32, {}, {})));
  const ValueId slopes = input({1, 1, 1, kKeys});
  EXPECT_EQ(terms_of(run(attend({visible(causal), slopes}, {.logit = biased}))).size(), 1);
  const ValueId hides = visible([](Scalar key, Scalar query, Scalar is_valid) { return key > query || !is_valid; });
  EXPECT_EQ(terms_of(run(attend({hides, slopes}, {.logit = biased}))).size(), 2);
}

TEST_F(SolvedMasks, ATriangleOfOnesIsComparedWithEitherOfItsNumbers) {
  const auto is_number = [](double number) {
    return
        [=](Scalar key, Scalar query, Scalar) { return equal(select(key <= query, key.builder->real(1), 0), number); };
  };
  for (const double number : {0, 1}) EXPECT_THAT(terms_of(run(attend({bias(visible(is_number(number)))}))), IsEmpty());
  EXPECT_FALSE(run(attend({bias(visible(is_number(2)))})).as<Attention>()->has_key_ranges);
}

TEST_F(SolvedMasks, OthersAreLeftAlone) {
  for (const ValueId term : {
           bias(visible(causal), -3.4e38),
           bias(visible([](Scalar key, Scalar query, Scalar is_valid) { return key <= query || is_valid; })),
           bias(visible([](Scalar key, Scalar query, Scalar) { return key * 2 <= query; })),
       }) {
    EXPECT_FALSE(run(attend({term})).as<Attention>()->has_key_ranges);
  }
}

}  // namespace
}  // namespace smelt
