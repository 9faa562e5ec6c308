// RoiAlign. A thread takes `Op::kLanes` channels of one bin, and walks its bilinear samples.
#pragma once

#include "kernels/device/team.cuh"

namespace smelt {

/// The samples of a bin along one axis.
template <typename Op>
struct BinSamples {
  using Real = typename Op::Real;

  /// Two neighbouring cells, and the share of the second.
  struct Sample {
    bool is_on_image;
    int cells[2];
    Real share;
  };

  template <typename Index>
  SMELT_DEVICE BinSamples(const Op& op, Index item, int axis, int bins, int room)
      : size(op.region(item, axis, 1) / bins),
        start(op.region(item, axis, 0) + op.bin(item, axis) * size),
        extent(minimum<Real>(op.region(item, axis, 2), room)),
        count(Op::kSamples > 0 ? Real{Op::kSamples} : ceil(size)),
        // Adaptive samples are at least half a cell apart, so a huge region need not be walked whole.
        first(Op::kSamples > 0 ? 0 : maximum<Real>(floor((-1 - start) * count / size) - 1, 0)),
        steps(extent >= 1 && count > first ? minimum<Real>(count - first, maximum<int>(Op::kSamples, 2 * room + 8))
                                           : 0) {}

  SMELT_DEVICE Sample at(int step) const {
    const Real position = start + (first + step + Real{0.5}) * size / count;
    if (!(position >= -1 && position <= extent)) return {};
    const Real inside = minimum<Real>(maximum<Real>(position, 0), extent - 1);
    const int low = static_cast<int>(inside);
    return {true, {low, minimum<int>(low + 1, static_cast<int>(extent) - 1)}, inside - low};
  }

  Real size, start, extent, count, first;
  int steps;
};

/// Op has `region(item, axis, part)`, `bin(item, axis)`, `read(x, item, row, column)` and `store(x, item)`.
template <typename Op>
SMELT_DEVICE void regions_kernel(const Op& op) {
  using Real = typename Op::Real;
  if (block_leaves(op, block_in_grid())) return;
  wait_for_inputs();
  if (Item<Op>::is_idle()) return;
  const auto item = Item<Op>::number();
  const BinSamples<Op> rows(op, item, 0, Op::kRowBins, Op::kHeight), columns(op, item, 1, Op::kColumnBins, Op::kWidth);
  If<Op::kTakesMaximum, Max<Real>, Sum<Real>> totals[Op::kLanes];
  Real taken = 0, x[Op::kLanes];
  for (int down = 0; down < rows.steps; ++down) {
    const auto row = rows.at(down);
    for (int across = 0; row.is_on_image && across < columns.steps; ++across) {
      const auto column = columns.at(across);
      if (!column.is_on_image) continue;
      taken += 1;
#pragma unroll
      for (int corner = 0; corner < 4; ++corner) {
        const Real weight = (corner / 2 ? row.share : 1 - row.share) * (corner % 2 ? column.share : 1 - column.share);
        op.read(x, item, row.cells[corner / 2], column.cells[corner % 2]);
#pragma unroll
        for (int lane = 0; lane < Op::kLanes; ++lane) totals[lane].merge({weight * x[lane]});
      }
    }
  }
  const Real count = rows.count * columns.count;
#pragma unroll
  for (int lane = 0; lane < Op::kLanes; ++lane) {
    if (taken < count) totals[lane].merge({0});  // A sample that misses the image.
    x[lane] = taken == 0 ? 0 : Op::kTakesMaximum ? totals[lane].value : totals[lane].value / count;
  }
  op.store(x, item);
}

}  // namespace smelt
