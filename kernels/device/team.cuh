// The accumulators of reductions, and teams: threads that share one item of work, and merge their accumulators.
#pragma once

#include "kernels/device/scalar.cuh"
#include "kernels/device/skip.cuh"

namespace smelt {

template <typename T>
struct Sum {
  T value = 0;

  SMELT_DEVICE void merge(Sum other) { value = add(value, other.value); }
};

template <typename T>
struct Product {
  T value = 1;

  SMELT_DEVICE void merge(Product other) { value = mul(value, other.value); }
};

template <typename T>
struct Max {
  T value = lowest<T>();

  SMELT_DEVICE void merge(Max other) { value = maximum(value, other.value); }
};

template <typename T>
struct Min {
  T value = highest<T>();

  SMELT_DEVICE void merge(Min other) { value = minimum(value, other.value); }
};

/// The position of the first extreme, whatever the order of merging. NaN is the most extreme.
template <typename T, bool Largest>
struct Extreme {
  T best = 0;
  i64 value = 0;
  bool found = false;

  SMELT_DEVICE static bool beats(T a, T b) { return b == b && (a != a || (Largest ? a > b : a < b)); }

  SMELT_DEVICE void merge(Extreme other) {
    if (other.found && (!found || beats(other.best, best) || (!beats(best, other.best) && other.value < value))) {
      *this = other;
    }
  }
};

template <typename T>
using ArgMax = Extreme<T, true>;
template <typename T>
using ArgMin = Extreme<T, false>;

/// `Size` threads of a block, `Stride` apart, that share one item of work. All are powers of two.
template <int Size, int Stride, int Threads>
struct Team {
  static constexpr int kSize = Size;
  static constexpr int kPerBlock = Threads / Size;

  SMELT_DEVICE static int member() { return thread_in_block() / Stride % Size; }

  /// Which of the grid's teams this is.
  template <typename Index>
  SMELT_DEVICE static Index number() {
    const int thread = thread_in_block();
    return static_cast<Index>(block_in_grid()) * kPerBlock + thread / (Stride * Size) * Stride + thread % Stride;
  }

  /// Gives every member the same merged accumulators. The whole block must call it.
  template <typename Accumulator, int Count>
  SMELT_DEVICE static void merge(Accumulator (&parts)[Count]) {
#pragma unroll
    for (int mask = Stride; mask < Stride * Size && mask < 32; mask *= 2) {
#pragma unroll
      for (int i = 0; i < Count; ++i) parts[i].merge(exchange(parts[i], mask));
    }
    if constexpr (Size > 1 && Stride * Size > 32) {
      constexpr int kStep = Stride > 32 ? Stride : 32;
      constexpr int kSpan = Stride * Size;
      SMELT_SHARED Packed<Accumulator> shared[Count][Threads];
      const int thread = thread_in_block();
      const int first = thread / kSpan * kSpan + thread % kStep;
#pragma unroll
      for (int i = 0; i < Count; ++i) memcpy(&shared[i][thread], &parts[i], sizeof(Accumulator));
      sync_block();
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        parts[i] = Accumulator();
        for (int partner = first; partner < first + kSpan; partner += kStep) {
          parts[i].merge(unpack<Accumulator>(shared[i][partner]));
        }
      }
      sync_block();
    }
  }

  /// What the members before this one merge to. `own` becomes what all do. The team must be the whole block.
  template <typename Accumulator>
  SMELT_DEVICE static Accumulator prefix(Accumulator& own) {
    static_assert(Size == Threads && Stride == 1);
    Accumulator before;
#pragma unroll
    for (int mask = 1; mask < 32; mask *= 2) {
      const Accumulator other = exchange(own, mask);
      if (lane_in_warp() & mask) before.merge(other);
      own.merge(other);
    }
    SMELT_SHARED Packed<Accumulator> shared[Threads / 32];
    if (lane_in_warp() == 0) memcpy(&shared[warp_in_block()], &own, sizeof(Accumulator));
    sync_block();
    own = Accumulator();
    for (int warp = 0; warp < Threads / 32; ++warp) {
      if (warp == warp_in_block()) before.merge(own);
      own.merge(unpack<Accumulator>(shared[warp]));
    }
    sync_block();
    return before;
  }

 private:
  template <typename Accumulator>
  struct Packed {
    u32 words[(sizeof(Accumulator) + 3) / 4];
  };

  template <typename Accumulator>
  SMELT_DEVICE static Accumulator unpack(const Packed<Accumulator>& packed) {
    Accumulator part;
    memcpy(static_cast<void*>(&part), &packed, sizeof(Accumulator));
    return part;
  }

  template <typename Accumulator>
  SMELT_DEVICE static Accumulator exchange(Accumulator part, int mask) {
    Packed<Accumulator> packed{};
    memcpy(&packed, &part, sizeof(Accumulator));
#pragma unroll
    for (u32& word : packed.words) word = shuffle_xor(word, mask);
    return unpack<Accumulator>(packed);
  }
};

/// The item of work that this thread's team has, out of the `Op::kItems` that the grid shares out.
template <typename Op>
class Item {
 public:
  using Team = typename Op::Team;
  using Index = IndexUpTo<ceil_div(Op::kItems, Team::kPerBlock) * Op::kThreads>;

  /// Whether the team lies past the last item. It then repeats that one and stores nothing, since every thread of a
  /// block must reach the merges.
  SMELT_DEVICE static bool is_spare() { return Team::template number<Index>() >= Op::kItems; }
  /// A spare thread that works alone has no merges to reach, and must leave.
  SMELT_DEVICE static bool is_idle() { return Team::kSize == 1 && is_spare(); }
  SMELT_DEVICE static Index number() {
    return Team::kSize > 1 && is_spare() ? Op::kItems - 1 : Team::template number<Index>();
  }
};

}  // namespace smelt
