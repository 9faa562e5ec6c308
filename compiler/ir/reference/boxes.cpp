#include <algorithm>
#include <cmath>

#include "compiler/ir/reference/kernels.h"
#include "compiler/ir/reference/lanes.h"
#include "compiler/support/error.h"

namespace smelt::reference {
namespace {

/// Boxes that have no area in common never overlap, whatever the threshold.
bool overlap(const float* a, const float* b, float threshold) {
  const float height = std::min(a[2], b[2]) - std::max(a[0], b[0]);
  const float width = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  const auto area = [](const float* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const float shared = height * width;
  return height > 0 && width > 0 && shared / (area(a) + area(b) - shared) > threshold;
}

/// A position between two cells, with the share of the second.
template <typename T>
struct Sample {
  int64_t low;
  int64_t high;
  T share;
};

/// The samples of one bin along one axis that lie on the image, and how many there are in all.
template <typename T>
struct BinSamples {
  BinSamples(const RegionPool& pool, const T* region, size_t axis, int64_t bin, int64_t room) {
    const T size = region[1] / static_cast<T>(pool.bins[axis]);
    const T start = region[0] + static_cast<T>(bin) * size;
    const T extent = std::min(region[2], static_cast<T>(room));
    count = pool.samples > 0 ? static_cast<T>(pool.samples) : std::ceil(size);
    // Adaptive samples are at least half a cell apart, so a huge region need not be walked whole.
    const T first = pool.samples > 0 ? 0 : std::max<T>(std::floor((-1 - start) * count / size) - 1, 0);
    for (int64_t step = 0; extent >= 1 && step < std::max(pool.samples, 2 * room + 8); ++step) {
      const T number = first + static_cast<T>(step);
      if (!(number < count)) break;
      const T position = start + (number + T{0.5}) * size / count;
      if (!(position >= -1 && position <= extent)) continue;
      const T inside = std::clamp<T>(position, 0, extent - 1);
      const auto low = static_cast<int64_t>(inside);
      samples.push_back({low, std::min(low + 1, static_cast<int64_t>(extent) - 1), inside - static_cast<T>(low)});
    }
  }

  T count;
  std::vector<Sample<T>> samples;
};

template <typename T>
T pool_bin(const RegionPool& pool, const T* plane, int64_t width, const BinSamples<T>& rows,
           const BinSamples<T>& columns) {
  if (rows.samples.empty() || columns.samples.empty()) return 0;
  const T count = rows.count * columns.count;
  // A sample that misses the image counts as 0.
  T largest = static_cast<T>(rows.samples.size() * columns.samples.size()) < count ? 0 : -INFINITY;
  T sum = 0;
  for (const auto& [top, bottom, down] : rows.samples) {
    for (const auto& [left, right, across] : columns.samples) {
      for (const T term :
           {(1 - down) * (1 - across) * plane[top * width + left], (1 - down) * across * plane[top * width + right],
            down * (1 - across) * plane[bottom * width + left], down * across * plane[bottom * width + right]}) {
        sum += term;
        if (term > largest || std::isnan(term)) largest = term;
      }
    }
  }
  return pool.takes_maximum ? largest : sum / count;
}

}  // namespace

void compute(const Suppress& suppress, Call& call) {
  const int64_t length = call.inputs[0].shape()[1];
  const float threshold = call.inputs[2].data<float>()[0];
  for (int64_t line = 0; line < call.inputs[1].size(); ++line) {
    const float* boxes = call.inputs[0].data<float>() + line * length * 4;
    Dims kept;
    for (int64_t at = 0; at < std::min(call.inputs[1].integer(line), length) && std::ssize(kept) < suppress.most;
         ++at) {
      const auto hides = [&](int64_t earlier) { return overlap(boxes + 4 * earlier, boxes + 4 * at, threshold); };
      if (std::ranges::none_of(kept, hides)) kept.push_back(at);
    }
    kept.resize(suppress.most, -1);
    std::ranges::copy(kept, call.results[0].data<int64_t>() + line * suppress.most);
  }
}

void compute(const RegionPool& pool, Call& call) {
  const Shape x = call.inputs[0].shape();
  const int64_t bins = element_count(pool.bins);
  with_float_lane(call.stored_type, [&]<typename T>(T) {
    const auto pool_region = [&](int64_t region, int64_t /*one*/) {
      const int64_t image = call.inputs[2].data<int64_t>()[region];
      SMELT_CHECK(image >= 0 && image < x[0]);
      const T* axes = call.inputs[1].data<T>() + region * 6;
      for (int64_t bin = 0; bin < bins; ++bin) {
        const BinSamples<T> rows(pool, axes, 0, bin / pool.bins[1], x[2]);
        const BinSamples<T> columns(pool, axes + 3, 1, bin % pool.bins[1], x[3]);
        for (int64_t channel = 0; channel < x[1]; ++channel) {
          call.results[0].data<T>()[(region * x[1] + channel) * bins + bin] =
              pool_bin(pool, call.inputs[0].data<T>() + (image * x[1] + channel) * x[2] * x[3], x[3], rows, columns);
        }
      }
    };
    for_each_tile(call.inputs[2].size(), 1, 32.0 * static_cast<double>(x[1] * bins), pool_region);
  });
}

}  // namespace smelt::reference
