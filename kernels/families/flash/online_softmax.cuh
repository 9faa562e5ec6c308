// The online softmax of fused attention, on accumulators that lie as device/mma.cuh describes.
#pragma once

#include "kernels/device/mma.cuh"

namespace smelt {

/// What a thread knows of its two queries, `half` 0 and 1, after some of the keys. Four lanes share each query.
///
/// Where the scores are `Logits`, their maximum is taken off before the change to base 2, in which a mask such as -3e38
/// would overflow. Other scores are bare products, which one multiply-add scales and centres.
///
/// A `Guarded` row of weights that is NaN counts as zeros: the NaN reaches the sum of the weights, but not the values.
template <typename T, int Width, bool Logits, bool Guarded>
struct OnlineSoftmax {
  f32 largest[2] = {-infinity(), -infinity()};
  f32 weight[2] = {};  ///< This lane's share of the sum.
  f32 values[Width / 2] = {};

  /// Turns scores into weights, and gives the factors by which `fade` must bring the values into line. `factor` takes a
  /// bare product to base 2. Where `Lazy`, weights may grow to 256 before the centre moves, so most factors are 1.
  template <bool Lazy = false, int Count>
  SMELT_DEVICE Vector<f32, 2> exponentiate(f32 (&scores)[Count], f32 factor) {
    Vector<f32, 2> fades;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      f32 even = scores[2 * half], odd = scores[2 * half + 1];
#pragma unroll
      for (int i = 4 + 2 * half; i < Count; i += 4) even = fmaxf(even, scores[i]), odd = fmaxf(odd, scores[i + 1]);
      f32 most = fmaxf(even, odd);
      most = fmaxf(most, shuffle_xor(most, 1));
      most = fmaxf(most, shuffle_xor(most, 2));
      if constexpr (!Logits) most *= factor;
      if (Lazy && most - largest[half] <= (Logits ? 8 / fast::kLog2E : 8)) most = largest[half];
      fades[half] = raise(half, most);
      const f32 middle = centre(half);
      const auto power = [&](f32 score) {
        return Logits ? relative(score, middle) : fast::flushed_exp2(fmaf(score, factor, -middle));
      };
#pragma unroll
      for (int i = 2 * half; i < Count; i += 4) {
        scores[i] = power(scores[i]), scores[i + 1] = power(scores[i + 1]);
        weight[half] += scores[i] + scores[i + 1];
      }
    }
    return fades;
  }

  SMELT_DEVICE void fade(Vector<f32, 2> fades) {
#pragma unroll
    for (int i = 0; i < Width / 2; ++i) values[i] *= for_values(fades[i / 2 % 2]);
  }

  /// The weights as the left operand of their product with the values.
  template <int Count>
  SMELT_DEVICE static void pack(const f32 (&weights)[Count], Fragment (&packed)[Count * sizeof(T) / 16]) {
#pragma unroll
    for (int i = 0; i < Count; i += 2) {
      const f32 first = for_values(weights[i]), second = for_values(weights[i + 1]);
      if constexpr (sizeof(T) == 2) {
        packed[i / 8].words[i / 2 % 4] = pack_pair<T>(first, second);
      } else {
        packed[i / 4].words[i / 2 % 2] = round_to_tf32(first);
        packed[i / 4].words[2 + i / 2 % 2] = round_to_tf32(second);
      }
    }
  }

  /// Writes the state as Width / 8 + 1 vectors that lie `stride` apart.
  SMELT_DEVICE void send(Vector<f32, 4>* exchange, int stride) const {
    exchange[0] = {{largest[0], largest[1], weight[0], weight[1]}};
#pragma unroll
    for (int i = 0; i < Width / 2; i += 4) {
      exchange[(i / 4 + 1) * stride] = {{values[i], values[i + 1], values[i + 2], values[i + 3]}};
    }
  }

  /// Takes in what was sent about other keys.
  SMELT_DEVICE void merge(const Vector<f32, 4>* exchange, int stride) {
    const Vector<f32, 4> other = exchange[0];
    fade({{raise(0, other[0]), raise(1, other[1])}});
    f32 share[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      share[half] = relative(other[half], centre(half));
      weight[half] += share[half] * other[2 + half];
    }
#pragma unroll
    for (int i = 0; i < Width / 2; i += 4) {
      const Vector<f32, 4> part = exchange[(i / 4 + 1) * stride];
#pragma unroll
      for (int j = 0; j < 4; ++j) values[i + j] += for_values(share[j / 2]) * part[j];
    }
  }

  /// Writes the warp's 16 results as rows of a matrix.
  SMELT_DEVICE void finish(SharedAddress rows, int panel_bytes) const {
    const int lane = lane_in_warp();
    sync_warp();  // The rows were in use.
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      f32 sum = weight[half] + shuffle_xor(weight[half], 1);
      sum += shuffle_xor(sum, 2);
      const f32 scale = Guarded && !(sum > 0) ? 0 : fast::flushed_reciprocal(sum);
#pragma unroll
      for (int run = 0; run < Width / 8; ++run) {
        const f32 first = values[4 * run + 2 * half] * scale, second = values[4 * run + 2 * half + 1] * scale;
        const int row = lane / 4 + 8 * half;
        if constexpr (sizeof(T) == 2) {
          const SharedAddress to = rows + run / 8 * panel_bytes + chunk_offset(row, run);
          shared_pointer<u32>(to)[lane % 4] = pack_pair<T>(first, second);
        } else {
          const SharedAddress to = rows + run / 4 * panel_bytes + chunk_offset(row, 2 * run + lane % 4 / 2);
          shared_pointer<Vector<f32, 2>>(to)[lane % 2] = {{first, second}};
        }
      }
    }
    sync_warp();
  }

 private:
  SMELT_DEVICE static f32 for_values(f32 factor) { return Guarded ? fmaxf(factor, 0) : factor; }

  SMELT_DEVICE static f32 relative(f32 score, f32 centre) {
    return fast::flushed_exp2(Logits ? (score - centre) * fast::kLog2E : score - centre);
  }

  /// What is taken off each score.
  SMELT_DEVICE f32 centre(int half) const { return largest[half] == -infinity() ? 0 : largest[half]; }

  /// Makes room for a score, and gives the factor by which all that came before fades.
  SMELT_DEVICE f32 raise(int half, f32 score) {
    const f32 previous = largest[half];
    largest[half] = fmaxf(previous, score);
    const f32 factor = relative(previous, centre(half));
    weight[half] *= factor;
    return factor;
  }
};

}  // namespace smelt
