#pragma once

#include <unordered_map>
#include <unordered_set>

#include "compiler/import/bounded/length_space.h"
#include "compiler/import/constants.h"

namespace smelt::importer {

/// What `Tracker::catch_up` lets an operator's nodes do with a bounded axis, beyond passing it on and sliding, taking
/// extremes or multiplying along it.
struct Licence {
  bool sums = false;         ///< Add up along it. Without this, the sum might be divided by the bound.
  bool indexes = false;      ///< Read it at computed positions, which the operator has checked against the length.
  bool fits_tables = false;  ///< Meet a static axis of the same extent, such as that of a mask which the operator made.
  bool has_fixed_pads = true;
};

/// Follows the true shapes of values while a graph is imported at its bounds, as XLA's dynamic padder does. It also
/// knows the elements of the small tensors that are computed from shapes. Without bounded dimensions it does nothing.
///
/// All members throw InputError for what cannot be done at every length.
class Tracker {
 public:
  /// Adds the graph's kLengthsInput, where the options have bounds or state.
  Tracker(Graph& graph, Constants& constants, std::vector<Lengths::Dimension> dimensions, bool is_needed);

  LengthSpace space;
  Licence licence;

  bool is_needed() const { return lengths_ >= 0; }

  /// A length for each axis; that of a static one is its extent.
  Index shape_of(ValueId value);
  Scalar length(ValueId value, int64_t axis) { return shape_of(value)[axis]; }
  bool is_bounded(ValueId value) { return !bounded_axes(value).empty(); }
  bool is_bounded(ValueId value, int64_t axis);
  Dims bounded_axes(ValueId value);
  /// Whether a value comes from a bounded one, whatever its own shape.
  bool is_derived(ValueId value) const { return shapes_.contains(value); }

  /// Takes responsibility for the true shape of a value that was just made. Gives the value.
  ValueId declare(ValueId value, Index shape);
  /// The value without what lies past the bounds of `shape`, which becomes its true shape.
  ValueId trimmed(ValueId value, const Index& shape);
  static Shape bounds_of(const Index& shape);

  /// Whether a value's elements are known as formulas, and are not all numbers.
  bool is_symbolic(ValueId value) const { return elements_.contains(value); }
  /// The elements of a value that is symbolic, or else constant. `role` names it in the refusal.
  Index elements(ValueId value, std::string_view role);
  ValueId add_elements(const Index& elements, const Shape& shape, DType type);

  /// A formula, in a Map.
  Scalar in(MapBuilder& map, Scalar formula);
  Scalar length_in(MapBuilder& map, ValueId value, int64_t axis) { return in(map, length(value, axis)); }
  /// Whether the Map's position lies within a true shape, along some axes or along all.
  Scalar is_within(MapBuilder& map, const Index& shape, const Dims& axes);
  Scalar is_within(MapBuilder& map, const Index& shape);
  /// The value with `fill` past the given true shape, along those of `axes` that are bounded.
  ValueId masked(ValueId value, const Index& shape, const Dims& axes, double fill);

  /// Goes through the nodes that were added since the last call. It gives their results true shapes, and hides from
  /// them what lies past a length. See propagate.cpp.
  void catch_up();
  /// Takes those nodes as they are.
  void accept();

 private:
  friend class Propagator;

  /// Works out a node's elements as formulas, if they are. Its result is then a constant, or that of a new Map.
  bool trace(const Node& node);
  std::optional<Index> traced_elements(const Node& node, const std::vector<Index>& operands);
  void define_elements(ValueId value, const Index& elements);

  Graph& graph_;
  Constants& constants_;
  ValueId lengths_ = -1;
  std::unordered_map<ValueId, Index> shapes_;
  std::unordered_map<ValueId, Index> elements_;
  size_t seen_nodes_ = 0;
  size_t seen_values_ = 0;
  bool is_catching_up_ = false;
};

}  // namespace smelt::importer
