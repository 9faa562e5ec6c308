#include "compiler/ir/shape.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "compiler/support/checked.h"

namespace smelt {

int64_t element_count(const Shape& shape) {
  // Zero extents are left out of the check, so that the strides of an empty tensor cannot overflow either.
  int64_t bytes = 8;
  for (const int64_t extent : shape) {
    if (extent < 0) throw InputError("the shape {} has a negative extent", format_shape(shape));
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes)) {
      throw InputError("the size of the shape {} overflows 64 bits", format_shape(shape));
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes / 8;
}

Dims identity_order(size_t rank) {
  Dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Dims channels_last_order(size_t rank) {
  Dims order = identity_order(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Dims transposed_order(size_t rank) {
  Dims order = identity_order(rank);
  std::swap(order.back(), order.end()[-2]);
  return order;
}

Dims permute(const Dims& dims, const Dims& order) {
  Dims result;
  for (const int64_t axis : order) result.push_back(dims.at(axis));
  return result;
}

Dims inverse_order(const Dims& order) {
  Dims inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse.at(order[i]) = i;
  return inverse;
}

Dims dense_strides(const Shape& shape, const Dims& order) {
  Dims strides(shape.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides.at(*axis) = stride;
    stride = checked_mul(stride, std::max<int64_t>(shape[*axis], 1));
  }
  return strides;
}

Dims row_major_strides(const Shape& shape) { return dense_strides(shape, identity_order(shape.size())); }

Dims order_of(const Dims& strides) {
  Dims order = identity_order(strides.size());
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
  return order;
}

bool same_addressing(const Shape& shape, const Dims& a, const Dims& b) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && a[axis] != b[axis]) return false;
  }
  return true;
}

int64_t span_of(const Shape& shape, const Dims& strides) {
  if (element_count(shape) == 0) return 0;
  int64_t span = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    span = checked_add(span, checked_mul(shape[axis] - 1, strides[axis]));
  }
  return span;
}

Lattice guess_lattice(int64_t count, const std::function<int64_t(int64_t)>& address_of) {
  Lattice lattice{address_of(0)};
  for (int64_t step = 1; step < count; step *= lattice.extents.front()) {
    const int64_t left = count / step;
    const int64_t stride = address_of(step) - lattice.first;
    int64_t extent = 2;
    while (extent < left && (left % extent != 0 || address_of(extent * step) - lattice.first == extent * stride))
      ++extent;
    lattice.extents.insert(lattice.extents.begin(), extent);
    lattice.strides.insert(lattice.strides.begin(), stride);
  }
  return lattice;
}

std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape result = a;
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& extent = result[a.size() - b.size() + i];
    if (extent != b[i] && extent != 1 && b[i] != 1) return std::nullopt;
    if (extent == 1) extent = b[i];
  }
  return result;
}

std::string format_shape(const Shape& shape) {
  return shape.empty() ? "scalar" : fmt::format("{}", fmt::join(shape, "x"));
}

std::string format_dims(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ",")); }

}  // namespace smelt
