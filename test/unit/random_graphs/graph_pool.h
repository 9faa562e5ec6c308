#pragma once

#include <initializer_list>
#include <random>
#include <vector>

#include "compiler/ir/map_builder.h"
#include "compiler/tools/verify/sample.h"

namespace smelt {

/// A graph under construction, with the data of every value and a pool of float values for later nodes to read.
///
/// Rounding must never grow into a real difference. So values in the pool stay near 1 in size, and discontinuous
/// operations read only exact values, which every float type holds without rounding.
class GraphPool {
 public:
  explicit GraphPool(uint64_t seed);

  Graph graph;
  DType type;  ///< Of all floats.

  /// From `low` to `high`, inclusive.
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  bool one_in(int64_t count) { return between(1, count) == 1; }
  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  /// Mostly awkward for vector accesses, and sometimes just right.
  int64_t extent() { return one_of<int64_t>({1, 2, 3, 3, 4, 5, 7, 8, 8, 9, 16, 17, 32}); }
  Dims permutation(int64_t rank);
  /// Ascending, and at least one.
  Dims axes(int64_t rank);
  /// A shape of the given rank and size.
  Shape factorise(int64_t size, int64_t rank);
  /// `shape` with some extents set to 1.
  Shape broadcastable(Shape shape);

  Shape shape(ValueId value) const { return graph[value].shape; }

  /// An exact input.
  ValueId input(const Shape& shape);
  /// An integer input below `limit`.
  ValueId indices(const Shape& shape, int64_t limit);
  /// A constant that suits sums over `fan_in` terms.
  ValueId weights(const Shape& shape, int64_t fan_in = 1);

  /// A value of the pool, most often a recent one.
  ValueId pick();
  /// As pick, reshaped where it has another rank.
  ValueId pick(int64_t rank);
  /// An exact value of the pool.
  ValueId pick_exact();
  /// Any value of the given shape: from the pool, cut or padded from one there, an input or a constant.
  ValueId shaped(const Shape& shape);

  /// Adds a value to the pool, cut and scaled down where it is too large. `source` is a value whose elements it only
  /// moves, if any.
  void offer(ValueId value, std::optional<ValueId> source = {});
  void output(ValueId value);

  /// Makes outputs of the values that nothing reads, and of a few others.
  Sample finish();

 private:
  ValueId add_input(Tensor tensor);
  const Tensor& data(ValueId value);

  std::mt19937_64 random_;
  std::vector<ValueId> pool_;
  std::vector<ValueId> exact_;
  std::vector<Tensor> data_;
  size_t evaluated_nodes_ = 0;
};

}  // namespace smelt
