#include "compiler/backends/native/tma/halo.h"

#include <algorithm>

#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr int64_t kSide = 8;
/// Their products are unrolled.
constexpr int64_t kMostTaps = 49;
constexpr int64_t kLongestBox = 256;

/// The entries for the last two spatial axes.
Dims plane_of(const Dims& spatial) { return {spatial.size() > 1 ? spatial.end()[-2] : 1, spatial.back()}; }

}  // namespace

bool Halo::suits(const Product& product) {
  const Conv* conv = product.terms.front().node.as<Conv>();
  if (conv == nullptr || conv->transposed || product.terms.size() > 1 || is_fp8(product.type)) return false;
  const Window& window = conv->window;
  const int64_t taps = element_count(plane_of(window.size));
  return taps > 1 && taps <= kMostTaps && window.strides == Dims(window.size.size(), 1);
}

Halo::Halo(const Product& product, int64_t rows, int64_t warpgroups) : warpgroups(warpgroups) {
  const Node& node = product.terms.front().node;
  const Shape& shape = product.task.graph[node.output()].shape;
  const Dims result = plane_of({shape.begin() + 2, shape.end()});
  is_flat = result[0] < kSide / 2;
  size = plane_of(node.as<Conv>()->window.size);
  dilations = plane_of(node.as<Conv>()->window.dilations);
  const int64_t height = is_flat ? 1 : kSide * warpgroups;
  patch = {height, rows / height};
  row_count = product.rows;
  for (const size_t axis : {0, 1}) {
    input.push_back(patch[axis] + (size[axis] - 1) * dilations[axis]);
    row_count = row_count / result[axis] * round_up(result[axis], patch[axis]);
  }
}

Product Halo::applied_to(Product product) const {
  product.rows = row_count;
  product.patch = is_flat ? Shape{1, 1, 1, patch[1]} : Shape{patch[0] / kSide, patch[1] / kSide, kSide, kSide};
  return product;
}

bool Halo::is_wasteful_for(const Product& product) const {
  return static_cast<double>(row_count) > 1.35 * static_cast<double>(product.rows);
}

bool Halo::fits_a_box() const { return std::ranges::max(input) <= kLongestBox; }

}  // namespace smelt::native
