// A first convolution with its 3x3 max pool of stride 2, by wgmma. A warpgroup keeps the weights of 64 channels in
// registers, as the product's rows, and goes down a band of the image, with one line of pixels as the columns.
//
// A thread then holds two channels of two adjacent pixels in every eight. So it pools down the band by itself, and
// across it needs one value from its neighbour:
//
//     pixel of the line   0 1 | 2 3 | 4 5 | 6 7 | 8 9 | ...
//     held by lane % 4     0  |  1  |  2  |  3  |  0  |         result p is the largest of 2p - 1, 2p and 2p + 1
#pragma once

#include "kernels/device/copy.cuh"
#include "kernels/device/wgmma.cuh"
#include "kernels/families/patch/window.cuh"

namespace smelt {

/// Shared memory is a ring of input lines. A pixel is 16 channels, which is one tap's part of K.
template <typename Op>
class StemBlock {
 public:
  /// Loads the weights, so it may come before wait_for_inputs. A thread's four terms of a tap lie side by side.
  SMELT_DEVICE explicit StemBlock(const Op& op) : op_(op) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int channel = 2 * channels() + half;
      if constexpr (Op::kHasBias) bias_[half] = widen(op.bias()(channel));
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) {
        Vector<u32, 2> terms = {};
        if (4 * quarter() < Op::kInputChannels) {
          terms = load_vector<2>(reinterpret_cast<const u32*>(
              op.weights().first + (channel * kTaps + tap) * Op::kInputChannels + 4 * quarter()));
        }
        weights_[tap].words[half] = terms[0];
        weights_[tap].words[2 + half] = terms[1];
      }
    }
  }

  SMELT_DEVICE void run() {
    f32 first_lines[Y::kTaps][16];
#pragma unroll
    for (int line = 0; line < Y::kTaps; ++line) read_pixel(first_lines[line], line);
#pragma unroll
    for (int line = 0; line < Y::kTaps; ++line) write_pixel(first_lines[line], line);
    fence_async_proxy();
    read_pixel(ahead_, Y::kTaps);

    u32 largest[kPixels];
    convolve(0, largest);
#pragma unroll 1
    for (int row = 0; row < Y::kSize && top_ + row < Y::kResults; ++row) {
      u32 next[kPixels];
#pragma unroll
      for (int line = 1; line <= 2; ++line) {
        convolve(2 * row + line, next);
#pragma unroll
        for (int i = 0; i < kPixels; ++i) largest[i] = larger_pair<T>(largest[i], next[i]);
      }
      pool_across(top_ + row, largest);
#pragma unroll
      for (int i = 0; i < kPixels; ++i) largest[i] = next[i];
    }
  }

 private:
  using T = typename Op::T;
  using Y = typename Op::Y;
  using X = typename Op::X;
  static constexpr int kTaps = Y::kTaps * X::kTaps, kPixelBytes = 32;
  static constexpr int kLinePixels = Op::kColumns + X::kTaps - 1, kLines = Y::kTaps + 1;
  /// Of a line, in one thread.
  static constexpr int kPixels = Op::kColumns / 4;

  SMELT_DEVICE static int quarter() { return thread_in_block() % 4; }
  SMELT_DEVICE static int any_channels() { return block_in_grid() % Op::kSlices * 32 + thread_in_block() / 4; }
  /// Which pair of them this thread has.
  SMELT_DEVICE static int channels() { return minimum<int>(any_channels(), Op::kChannels / 2 - 1); }
  SMELT_DEVICE static int within(int position, int extent) {
    return minimum<int>(maximum<int>(position, 0), extent - 1);
  }
  SMELT_DEVICE static u32 nothing() { return pack_pair<T>(-infinity(), -infinity()); }
  SMELT_DEVICE static int offset_of(int line) { return line % kLines * kLinePixels * kPixelBytes; }

  SMELT_DEVICE int column_of(int pixel) const { return first_column_ + pixel / 2 * 8 + quarter() * 2 + pixel % 2; }

  SMELT_DEVICE void read_pixel(f32 (&x)[16], int line) const {
    const int y = within(first_line_ + line, Y::kExtent + Y::kTaps - 1);
    const int across =
        within(first_column_ + minimum<int>(thread_in_block(), kLinePixels - 1), X::kExtent + X::kTaps - 1);
#pragma unroll
    for (int pair = 0; pair < 8; ++pair) op_.read_input(x + 2 * pair, image_, y, across, pair);
  }

  /// In the order of the weights' fragments: the even pairs of channels, and then the odd ones.
  SMELT_DEVICE void write_pixel(const f32 (&x)[16], int line) const {
    if (thread_in_block() >= kLinePixels) return;
    const Vector<u32, 8> pairs = pack_pairs<T>(x);
#pragma unroll
    for (int odd = 0; odd < 2; ++odd) {
      const int offset = offset_of(line) + thread_in_block() * kPixelBytes + odd * kChunkBytes;
      store_shared(memory_ + swizzled(offset, kPixelBytes),
                   {{pairs[odd], pairs[2 + odd], pairs[4 + odd], pairs[6 + odd]}});
    }
  }

  SMELT_DEVICE void start_products(f32* sums, int line) const {
    constexpr int kFirst = Op::kColumns < 64 ? Op::kColumns : 64;
    wgmma_fence();
#pragma unroll
    for (int down = 0; down < Y::kTaps; ++down) {
      const Descriptor pixels = describe_tile<kPixelBytes>(memory_ + offset_of(line + down));
#pragma unroll
      for (int across = 0; across < X::kTaps; ++across) {
        const int tap = down * X::kTaps + across;
        wgmma<T, kFirst, false>(sums, weights_[tap], pixels + across * kPixelBytes, tap > 0);
        if constexpr (Op::kColumns > kFirst) {
          wgmma<T, Op::kColumns - kFirst, false>(sums + kFirst / 2, weights_[tap],
                                                 pixels + (kFirst + across) * kPixelBytes, tap > 0);
        }
      }
    }
    wgmma_commit();
  }

  /// Gives a line of the convolution. Meanwhile the input that the next one needs takes the ring's free place.
  /// The loads after that start before the barrier, or ptxas would put them off until their use.
  SMELT_DEVICE void convolve(int line, u32 (&results)[kPixels]) {
    f32 sums[2 * kPixels] = {};
    sync_block();
    pin(sums);
    start_products(sums, line);
    write_pixel(ahead_, line + Y::kTaps);
    fence_async_proxy();
    read_pixel(ahead_, line + Y::kTaps + 1);
    wgmma_wait<0>();
    pin(sums);
    const int y = within(first_line_ + line, Y::kExtent);
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      const f32* own = sums + i / 2 * 4 + i % 2;
      f32 x[] = {own[0] + bias_[0], own[2] + bias_[1]};
      op_.finish_conv(x, image_, y, within(column_of(i), X::kExtent), channels());
      results[i] = y == first_line_ + line ? pack_pair<T>(x[0], x[1]) : nothing();
    }
  }

  SMELT_DEVICE void pool_across(int y, const u32 (&line)[kPixels]) const {
    const auto inside = [&](int i) {
      return i >= 0 && static_cast<u32>(column_of(i)) < u32{X::kExtent} ? line[i] : nothing();
    };
#pragma unroll
    for (int i = 0; i < kPixels; i += 2) {
      const u32 from_even = shuffle_xor(inside(i + 1), 1);
      const u32 from_odd = shuffle_xor(quarter() == 3 ? inside(i - 1) : inside(i + 1), 3);
      const u32 largest =
          larger_pair<T>(larger_pair<T>(inside(i), inside(i + 1)), quarter() % 2 == 1 ? from_even : from_odd);
      const int across = 2 * i + quarter() - Op::kLostColumns, x = within(left_ + across, X::kResults);
      f32 pair[] = {half_of<T>(largest, 0), half_of<T>(largest, 1)};
      op_.finish_pool(pair, image_, y, x, channels());
      if (across >= 0 && across < X::kSize && x == left_ + across && channels() == any_channels())
        op_.store(pair, image_, y, x, channels());
    }
  }

  const Op& op_;
  const int number_ = block_in_grid() / Op::kSlices, image_ = number_ / (Y::kPatches * X::kPatches);
  const int top_ = number_ / X::kPatches % Y::kPatches * Y::kSize, left_ = number_ % X::kPatches * X::kSize;
  const int first_line_ = 2 * top_ - Y::kPad, first_column_ = 2 * (left_ - Op::kLostColumns) + 1 - X::kPad;
  const SharedAddress memory_ = tile_memory();
  Fragment weights_[kTaps];
  f32 bias_[2] = {};
  f32 ahead_[16];
};

/// Op has these, each for a pair of channels as (x, image, y, x, pair): `read_input`, whose positions count from the
/// start of the padding, `finish_conv`, `finish_pool` and `store`. A line's first result lacks its left pixel, so
/// `kLostColumns` is 1 unless that is padding.
template <typename Op>
SMELT_DEVICE void stem_kernel(const Op& op) {
  StemBlock<Op> block(op);
  wait_for_inputs();
  block.run();
}

}  // namespace smelt
