// How the warps of a warp-specialised kernel work together on sm_90: producers fill a ring of stages by TMA, and
// consumers empty it.
#pragma once

#include "kernels/device/cluster.cuh"
#include "kernels/device/wgmma.cuh"

namespace smelt {

/// Counts a whole warp as one arrival.
SMELT_DEVICE void warp_arrives(SharedAddress barrier) {
  sync_warp();
  if (lane_in_warp() == 0) mbarrier_arrive(barrier);
}

/// One thread's way round the stages. Each has an mbarrier for being full, and one for being empty. Where the `Blocks`
/// of a cluster fill each other's stages, one is empty only when the consumers of all have released it.
template <int Stages, int StageBytes, int Blocks = 1>
class StageRing {
 public:
  static constexpr int kBarrierBytes = 2 * Stages * kMbarrierBytes;

  SMELT_DEVICE StageRing(SharedAddress memory, SharedAddress barriers) : memory_(memory), barriers_(barriers) {}

  /// By one thread.
  SMELT_DEVICE void set_up(int producers, int consumer_warps) const {
    for (int stage = 0; stage < Stages; ++stage) {
      mbarrier_init(full(stage), producers);
      mbarrier_init(empty(stage), consumer_warps * Blocks);
    }
  }

  SMELT_DEVICE int stage() const { return stage_; }
  SMELT_DEVICE SharedAddress tiles() const { return memory_ + stage_ * StageBytes; }
  SMELT_DEVICE void wait_until_full() const { mbarrier_wait(full(stage_), parity_); }

  /// Waits until the stage is empty, and gives the mbarrier at which a producer's `bytes` are to count.
  SMELT_DEVICE SharedAddress claim(int bytes) const {
    wait_until_empty();
    mbarrier_arrive_expecting(full(stage_), bytes);
    return full(stage_);
  }

  template <int Count = 1>
  SMELT_DEVICE void advance() {
    parity_ ^= Count / Stages % 2;
    stage_ += Count % Stages;
    if (stage_ >= Stages) stage_ -= Stages, parity_ ^= 1;
  }

  /// For a whole consumer warp.
  SMELT_DEVICE void release(int which) const {
    if constexpr (Blocks > 1) {
      sync_warp();
      if (lane_in_warp() < Blocks) mbarrier_arrive_remote(in_block(empty(which), lane_in_warp()));
    } else {
      warp_arrives(empty(which));
    }
  }

  /// Keeps the block alive for the releases that others have yet to send it.
  SMELT_DEVICE void drain() {
    for (int count = 0; count < Stages; ++count) {
      wait_until_empty();
      advance();
    }
  }

 private:
  SMELT_DEVICE SharedAddress full(int which) const { return barriers_ + which * kMbarrierBytes; }
  SMELT_DEVICE SharedAddress empty(int which) const { return full(Stages + which); }
  SMELT_DEVICE void wait_until_empty() const { mbarrier_wait(empty(stage_), parity_ ^ 1); }

  SharedAddress memory_;
  SharedAddress barriers_;
  int stage_ = 0;
  int parity_ = 0;
};

/// Teams of warps take turns at the tensor cores, so that one multiplies while the others do all the rest.
template <int Teams>
class Turns {
 public:
  static constexpr int kBarrierBytes = Teams * kMbarrierBytes;

  SMELT_DEVICE Turns(SharedAddress barriers, int team) : barriers_(barriers), team_(team), parity_(team == 0) {}

  /// By one thread.
  SMELT_DEVICE void set_up(int warps_each) const {
    for (int team = 0; Teams > 1 && team < Teams; ++team) mbarrier_init(barrier_of(team), warps_each);
  }

  SMELT_DEVICE void take() {
    if constexpr (Teams > 1) mbarrier_wait(barrier_of(team_), parity_);
    parity_ ^= 1;
  }
  SMELT_DEVICE void pass() const {
    if constexpr (Teams > 1) warp_arrives(barrier_of(team_ + 1 == Teams ? 0 : team_ + 1));
  }

 private:
  SMELT_DEVICE SharedAddress barrier_of(int team) const { return barriers_ + team * kMbarrierBytes; }

  SharedAddress barriers_;
  int team_;
  int parity_;
};

/// The first `Consumers` threads call `consume`, and the two warps after them `produce`. Where those belong to a whole
/// warpgroup, it gives most of its registers to the consumers.
template <int Consumers, int Threads, typename Produce, typename Consume>
SMELT_DEVICE void take_roles(Produce produce, Consume consume) {
  constexpr bool kLends = Threads == Consumers + 128;
  constexpr int kKept = Consumers > 256 ? 32 : 40, kAtLaunch = 65536 / Threads / 8 * 8;
  if (thread_in_block() >= Consumers) {
    if constexpr (kLends) {
      release_registers<kKept>();
      if (thread_in_block() >= Consumers + 64) return;
    }
    produce(thread_in_block() < Consumers + 32);
  } else {
    if constexpr (kLends) claim_registers<(kAtLaunch * Threads - kKept * 128) / Consumers / 8 * 8>();
    consume();
  }
}

}  // namespace smelt
