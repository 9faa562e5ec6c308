// Attention without tensor cores. A team takes one query. Each member keeps an online softmax over its share of the
// keys, and then they merge.
#pragma once

#include "kernels/device/key_range.cuh"
#include "kernels/device/team.cuh"

namespace smelt {

/// Op has the tensors `queries()`, `keys()` and `values()`, `logit(score, batch, head, row, key)`, and
/// `store(attended, batch, head, row, column)`. With `kGuarded`, a row of weights that is NaN counts as zeros.
template <typename Op>
SMELT_DEVICE void attention_kernel(const Op& op) {
  using Real = typename Op::Real;
  using Team = typename Op::Team;
  constexpr int kDepth = Op::kDepth, kWidth = Op::kWidth, kLanes = Op::kLanes;
  [[maybe_unused]] constexpr int kUnroll = Op::kUnroll;
  if (block_leaves(op, block_in_grid())) return;
  wait_for_inputs();
  if (Item<Op>::is_idle()) return;
  const auto item = Item<Op>::number();
  const i64 row = item % Op::kQueryCount, head = item / Op::kQueryCount % Op::kHeads;
  const i64 batch = item / Op::kQueryCount / Op::kHeads;
  // A row that is NaN shows in the sum of its weights alone.
  const auto for_values = [](Real factor) { return Op::kGuarded && factor != factor ? 0 : factor; };

  Real query[kDepth];
#pragma unroll kUnroll
  for (int d = 0; d < kDepth; ++d) query[d] = widen(op.queries()(batch, head, row, d));

  Real largest = lowest<Real>();
  Sum<Real> sums[kWidth + 1];  // The weighted values, and then the weights.
  const auto range = key_range_of(op, batch, row);
  const i64 key_head = head / Op::kHeadGroup;
  for (i64 key = range.first + Team::member(); key < range.end; key += Team::kSize) {
    Real score = 0;
#pragma unroll kUnroll
    for (int d = 0; d < kDepth; d += kLanes) {
      const auto part = load_vector<kLanes>(&op.keys()(batch, key_head, key, d));
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) score += query[d + lane] * widen(part[lane]);
    }
    score = op.logit(score, batch, head, row, key);
    const Real previous = largest;
    largest = maximum(largest, score);
    const Real centre = largest == lowest<Real>() ? 0 : largest;
    const Real fade = exponential(previous - centre), weight = exponential(score - centre);
#pragma unroll kUnroll
    for (int e = 0; e < kWidth; e += kLanes) {
      const auto part = load_vector<kLanes>(&op.values()(batch, key_head, key, e));
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        sums[e + lane].value = sums[e + lane].value * for_values(fade) + for_values(weight) * widen(part[lane]);
      }
    }
    sums[kWidth].value = sums[kWidth].value * fade + weight;
  }
  if constexpr (Team::kSize > 1) {
    Max<Real> overall[1] = {{largest}};
    Team::merge(overall);
    const Real fade = exponential(largest - overall[0].value);
#pragma unroll kUnroll
    for (int e = 0; e <= kWidth; ++e) sums[e].value *= e < kWidth ? for_values(fade) : fade;
    Team::merge(sums);
    if (Team::member() != 0 || Item<Op>::is_spare()) return;
  }
  const Real total = sums[kWidth].value;
  const bool is_dead = Op::kGuarded ? !(total > 0) : Op::kKeyCount == 0;
#pragma unroll kUnroll
  for (int e = 0; e < kWidth; ++e) op.store(is_dead ? sums[e].value * 0 : sums[e].value / total, batch, head, row, e);
}

}  // namespace smelt
