// A persistent recurrent layer on the tensor cores, in 16 bits. A cluster takes eight samples in one direction, and
// each warp eight hidden units. Their weights stay in its registers, and what does not fit there in shared memory. In a
// product the rows are two gates of those units, and the columns are the samples, so a thread gets all gates of one
// unit for two samples. It sends their new state to every block, where a unit's eight samples are one chunk.
#pragma once

#include "kernels/device/cluster.cuh"
#include "kernels/device/mma.cuh"
#include "kernels/families/recurrent/cell.cuh"

namespace smelt {

/// A warp's weights. K goes in `kPieces` pieces of 32, of which a thread has eight adjacent terms.
template <typename Op>
class GateWeights {
 public:
  static constexpr int kPairs = (Op::kGates + 1) / 2;

  SMELT_DEVICE GateWeights(const Op& op, int direction, int unit, SharedAddress memory) : memory_(memory) {
#pragma unroll
    for (int piece = 0; piece < Op::kPieces; ++piece) {
#pragma unroll
      for (int gate = 0; gate < 2 * kPairs; ++gate) {
        const int k = 32 * piece + thread_in_block() % 4 * 8;
        Words words = {};
        if (gate < Op::kGates && k < Op::kHidden)
          words = load_vector<4>(reinterpret_cast<const u32*>(&op.weights()(direction, gate * Op::kHidden + unit, k)));
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int fragment = gate / 2 * 2 + i / 2, word = i % 2 * 2 + gate % 2;
          if (piece < Op::kKeptPieces) kept_[piece][fragment].words[word] = words[i];
          if (piece >= Op::kKeptPieces) shared_pointer<u32>(place_of(piece, fragment))[word] = words[i];
        }
      }
    }
  }

  /// Gives each gate's products for the thread's two samples.
  SMELT_DEVICE void multiply(SharedAddress state, f32 (&products)[2 * kPairs][2]) const {
    f32 sums[2 * kPairs][4] = {};
#pragma unroll
    for (int piece = 0; piece < Op::kPieces; ++piece) {
      const Fragment samples = ldmatrix<true>(state + (32 * piece + lane_in_warp()) * kChunkBytes);
#pragma unroll
      for (int i = 0; i < 2 * kPairs; ++i)
        mma<typename Op::T>(sums[i], fragment(piece, i), samples.words[i % 2 * 2], samples.words[i % 2 * 2 + 1]);
    }
#pragma unroll
    for (int i = 0; i < 4 * kPairs; ++i) products[i / 2][i % 2] = sums[i / 4 * 2][i % 4] + sums[i / 4 * 2 + 1][i % 4];
  }

 private:
  SMELT_DEVICE SharedAddress place_of(int piece, int fragment) const {
    return memory_ + (((piece - Op::kKeptPieces) * 2 * kPairs + fragment) * Op::kThreads + thread_in_block()) * 16;
  }

  SMELT_DEVICE Fragment fragment(int piece, int which) const {
    if (piece < Op::kKeptPieces) return kept_[piece][which];
    const Words words = load_shared(place_of(piece, which));
    return {{words[0], words[1], words[2], words[3]}};
  }

  SharedAddress memory_;
  Fragment kept_[Op::kKeptPieces][2 * kPairs];
};

/// Shared memory holds the state twice, two mbarriers, a word for each thread, and the weights that are not kept.
template <typename Op>
SMELT_DEVICE void recurrent_mma_kernel(const Op& op) {
  using T = typename Op::T;
  constexpr int kHidden = Op::kHidden, kGates = Op::kGates, kUnits = Op::kSplit * Op::kThreads / 4;
  constexpr int kStateBytes = ceil_div(kUnits, 32) * 32 * kChunkBytes;
  constexpr int kSampleGroups = ceil_div(Op::kBatch, 8);
  const int thread = thread_in_block(), item = block_in_grid() / Op::kSplit;
  const int direction = item / kSampleGroups, first_sample = item % kSampleGroups * 8;
  // Threads past the last unit or sample repeat it, and store nothing.
  const int unit = block_in_grid() % Op::kSplit * (Op::kThreads / 4) + thread / 4, j = minimum<int>(unit, kHidden - 1);
  const auto sample_of = [&](int column) { return minimum<int>(first_sample + column, Op::kBatch - 1); };
  const auto state_at = [](int step, int k) { return shared_memory() + step % 2 * kStateBytes + k * kChunkBytes; };
  const auto barrier_of = [](int step) { return shared_memory() + 2 * kStateBytes + step % 2 * kMbarrierBytes; };
  const SharedAddress outbox = barrier_of(0) + 2 * kMbarrierBytes;
  const GateWeights<Op> weights(op, direction, j, outbox + 4 * Op::kThreads);
  wait_for_inputs();

  block_for<8 * 32 * Op::kPieces, Op::kThreads, false>([&](int i) {
    const int k = i % (32 * Op::kPieces), column = i / (32 * Op::kPieces);
    assign(shared_pointer<T>(state_at(0, permuted_column(k)))[column],
           k < kHidden ? widen(op.first_state()(direction, sample_of(column), k)) : 0);
    shared_pointer<T>(state_at(1, k))[column] = {};
  });
  if (thread == 0) {
    mbarrier_init(barrier_of(0), 1);
    mbarrier_init(barrier_of(1), 1);
    fence_mbarrier_init();
  }
  sync_warp();
  cluster_arrive();
  int steps = 0, lengths[2];
  f32 bias[kGates], states[2], cells[2] = {};
  for (int column = 0; column < 8; ++column) steps = maximum<int>(steps, sequence_length(op, sample_of(column)));
#pragma unroll
  for (int gate = 0; gate < kGates; ++gate) bias[gate] = widen(op.bias()(direction, gate * kHidden + j));
  const int own = thread % 4 * 2;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    lengths[i] = sequence_length(op, sample_of(own + i));
    states[i] = widen(op.first_state()(direction, sample_of(own + i), j));
    if constexpr (kGates == 4) cells[i] = widen(op.first_cell()(direction, sample_of(own + i), j));
  }
  const auto stores = [&](int i) { return unit < kHidden && first_sample + own + i < Op::kBatch; };
  cluster_wait();

#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const auto time_of = [&](int i) { return maximum<int>(time_of_step<Op>(direction, step, lengths[i]), 0); };
    T inputs[kGates][2];
#pragma unroll
    for (int i = 0; i < 2 * kGates; ++i)
      inputs[i / 2][i % 2] =
          op.projected()(time_of(i % 2), sample_of(own + i % 2), (direction * kGates + i / 2) * kHidden + j);
    if (step > 0) {
      if (thread == 0) mbarrier_arrive_expecting(barrier_of(step), kUnits * kChunkBytes);
      mbarrier_wait(barrier_of(step), (step - 1) / 2 % 2);
    }
    f32 products[2 * GateWeights<Op>::kPairs][2];
    weights.multiply(state_at(step, 0), products);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      f32 state = states[i], cell = cells[i];
      advance_unit(
          op, direction, j, state, cell, [&](int gate) { return widen(inputs[gate][i]); },
          [&](int gate) { return products[gate][i] + bias[gate]; });
      if (step < lengths[i]) states[i] = state, cells[i] = cell;
    }
    // Even a warp without units sends, which keeps the others from running two steps ahead of it.
    shared_pointer<u32>(outbox)[thread] = unit < kHidden ? pack_pair<T>(states[0], states[1]) : 0;
    sync_warp();
    const auto chunk = load_vector<4>(shared_pointer<f32>(outbox) + thread / 4 * 4);
    for (int block = thread % 4; block < Op::kSplit && step + 1 < steps; block += 4)
      store_async(in_block(state_at(step + 1, permuted_column(unit)), block), in_block(barrier_of(step + 1), block),
                  chunk);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (stores(i) && step < lengths[i]) assign(op.y()(time_of(i), direction, sample_of(own + i), j), states[i]);
    }
    sync_warp();
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if (!stores(i)) continue;
    const int sample = sample_of(own + i);
    for (int time = lengths[i]; time < Op::kTimes; ++time) assign(op.y()(time, direction, sample, j), 0.f);
    assign(op.last_state()(direction, sample, j), states[i]);
    if constexpr (kGates == 4) assign(op.last_cell()(direction, sample, j), cells[i]);
  }
}

}  // namespace smelt
