// Any reduction, without tensor cores. A thread computes `kTile` by `kLanes` results, which a team may share.
#pragma once

#include "kernels/device/team.cuh"

namespace smelt {

template <i64 End, int Unroll>
struct Loop {};
template <typename... Loops>
struct Nest {};

/// Calls visit(step...) for each turn of the loops, with the members of a team taking turns.
template <typename Team, typename Visit, typename... Steps>
SMELT_DEVICE void run_nest(Nest<> /*loops*/, const Visit& visit, Steps... steps) {
  visit(steps...);
}

template <typename Team, i64 End, int Unroll, typename... Inner, typename Visit, typename... Steps>
SMELT_DEVICE void run_nest(Nest<Loop<End, Unroll>, Inner...> /*loops*/, const Visit& visit, Steps... steps) {
  using Step = IndexUpTo<End + Team::kSize>;
#pragma unroll Unroll
  for (Step step = Team::member(); step < Step{End}; step += Team::kSize) {
    run_nest<Team>(Nest<Inner...>(), visit, steps..., step);
  }
}

/// Op has `accumulate(lanes, item, tile, step...)` and `store(lanes, item, tile)`, where `lanes` are accumulators. With
/// `kLanesReduce` those are parts of one result, and `store` gets that.
template <typename Op>
SMELT_DEVICE void fold_kernel(const Op& op) {
  using Team = typename Op::Team;
  constexpr int kTile = Op::kTile, kLanes = Op::kLanes, kResultLanes = Op::kLanesReduce ? 1 : kLanes;
  if (block_leaves(op, block_in_grid())) return;
  wait_for_inputs();
  if (Item<Op>::is_idle()) return;
  const auto item = Item<Op>::number();

  typename Op::Accumulator parts[kTile * kLanes], results[kTile * kResultLanes];
  run_nest<Team>(typename Op::Loops(), [&](auto... steps) {
#pragma unroll
    for (int tile = 0; tile < kTile; ++tile) op.accumulate(parts + tile * kLanes, item, tile, steps...);
  });
#pragma unroll
  for (int i = 0; i < kTile * kLanes; ++i) {
    if constexpr (Op::kLanesReduce) results[i / kLanes].merge(parts[i]);
    if constexpr (!Op::kLanesReduce) results[i] = parts[i];
  }
  Team::merge(results);
  if (Team::member() != 0 || Item<Op>::is_spare()) return;
#pragma unroll
  for (int tile = 0; tile < kTile; ++tile) op.store(results + tile * kResultLanes, item, tile);
}

}  // namespace smelt
