#pragma once

#include <cstdint>
#include <functional>

#include "compiler/ir/tensor.h"

/// The evaluator computes in four C++ types, its lanes: float, double, int64_t and uint64_t. Narrower types are
/// widened on the way in, and rounded or wrapped on the way out.
namespace smelt::reference {

constexpr DType lane_type(DType type) {
  if (is_float(type)) return compute_type(type);
  return is_unsigned(type) ? DType::U64 : DType::I64;
}

inline Tensor widened(const Tensor& tensor) { return tensor.converted(lane_type(tensor.type())); }

/// Calls `visit` with a zero of the lane that holds a float type.
template <typename Visit>
auto with_float_lane(DType type, Visit visit) {
  return type == DType::F64 ? visit(double{}) : visit(float{});
}

/// Calls `visit` with a zero of the lane that holds `type`.
template <typename Visit>
auto with_lane(DType type, Visit visit) {
  if (is_float(type)) return with_float_lane(type, visit);
  return is_unsigned(type) ? visit(uint64_t{}) : visit(int64_t{});
}

/// As with_lane, for sums of products alone: those of signed integers have the same bits, and unsigned ones may wrap.
template <typename Visit>
auto with_wrapping_lane(DType type, Visit visit) {
  return is_float(type) ? with_float_lane(type, visit) : visit(uint64_t{});
}

/// Calls `body(begin, length)` for consecutive tiles of `count` items. It uses all cores where the items, at
/// `item_cost` arithmetic operations each, are worth starting threads for. Tiles never depend on the machine, so
/// neither do results.
void for_each_tile(int64_t count, int64_t tile, double item_cost, const std::function<void(int64_t, int64_t)>& body);

/// A copy of a tensor whose axis i is axis `order[i]` of the original.
Tensor transposed(const Tensor& tensor, const Dims& order);

}  // namespace smelt::reference
