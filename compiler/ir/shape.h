#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace smelt {

/// A number per axis: strides, pads, an axis order.
using Dims = std::vector<int64_t>;
/// Extents, each zero or more. The empty shape is a scalar.
using Shape = Dims;

/// Throws InputError where the count, or the bytes of that many 8-byte elements, would overflow.
int64_t element_count(const Shape& shape);

/// 0, 1, ..., rank - 1.
Dims identity_order(size_t rank);
/// 0, 2, 3, ..., 1.
Dims channels_last_order(size_t rank);
/// 0, 1, ..., with the last two swapped: that of matrices whose columns are contiguous.
Dims transposed_order(size_t rank);
/// `result[i] = dims[order[i]]`.
Dims permute(const Dims& dims, const Dims& order);
Dims inverse_order(const Dims& order);

/// Element strides of a gapless tensor whose axes are stored in `order`, outermost first.
Dims dense_strides(const Shape& shape, const Dims& order);
Dims row_major_strides(const Shape& shape);

/// The order in which the axes are stored, outermost first. Ties keep their logical order.
Dims order_of(const Dims& strides);

/// Whether two sets of strides address a shape alike; the stride of an axis of extent 1 does not matter.
bool same_addressing(const Shape& shape, const Dims& a, const Dims& b);

/// The elements from the first to the last that non-negative `strides` reach, gaps included.
int64_t span_of(const Shape& shape, const Dims& strides);

/// Addresses `first + sum(index[i] * strides[i])`, for each index of `extents` in row-major order.
struct Lattice {
  int64_t first = 0;
  Shape extents;
  Dims strides;
};

/// The lattice of `count` addresses, if they are one. It asks for only a few of them, and so cannot tell.
Lattice guess_lattice(int64_t count, const std::function<int64_t(int64_t)>& address_of);

/// NumPy's broadcasting, or nothing where the shapes do not agree.
std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b);

/// "1x3x224x224", or "scalar".
std::string format_shape(const Shape& shape);
/// "[1,3,224,224]".
std::string format_dims(const Dims& dims);

}  // namespace smelt
