#pragma once

#include <unordered_map>
#include <unordered_set>

#include "compiler/import/bounded/length_space.h"
#include "compiler/import/bounded/value_ranges.h"

namespace smelt::importer {

/// What `Tracker::catch_up` lets an operator's nodes do with a bounded axis, beyond passing it on and sliding, taking
/// extremes or multiplying along it.
struct Licence {
  bool sums = false;         ///< Add up along it. Without this, the sum might be divided by the bound.
  bool indexes = false;      ///< Read it at computed positions, which the operator has checked against the length.
  bool fits_tables = false;  ///< Meet a static axis of the same extent, such as that of a mask which the operator made.
  bool has_fixed_pads = true;
};

/// Which elements of a tensor are not zero. See operators/selection.cpp.
struct Selected {
  ValueId ranks;   ///< I32, for each element in row-major order: how many are selected up to and with it.
  ValueId places;  ///< I64: where the selected elements are in that order.
  Scalar count;
};

/// Follows the true shapes of values while a graph is imported at its bounds, as XLA's dynamic padder does. It also
/// knows the elements of the small tensors that are computed from shapes. It does nothing until there are bounded
/// dimensions, or it is activated.
///
/// All members throw InputError for what cannot be done at every length.
class Tracker {
 public:
  /// What was worked out within a branch or a turn is forgotten at its end.
  struct Memory {
    std::unordered_map<ValueId, Index> measured;
    std::unordered_map<ValueId, Selected> selected;
    std::unordered_map<ValueId, ValueId> masks;  ///< By the result of a NonZero.
  };

  /// It is active from the start where the options have bounded dimensions or state.
  Tracker(Graph& graph, Constants& constants, std::vector<Lengths::Dimension> dimensions, const ImportOptions& options);

  LengthSpace space;
  Licence licence;
  Memory memory;

  bool is_needed() const { return lengths_ >= 0; }
  /// Adds the graph's kLengthsInput, unless it has that. The values so far have static shapes.
  void activate();
  /// That input.
  ValueId lengths() const { return lengths_; }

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
  /// The elements of a value that is symbolic, measurable or constant. `role` names it in the refusal.
  Index elements(ValueId value, std::string_view role);
  ValueId add_elements(const Index& elements, const Shape& shape, DType type);

  // Lengths that come from the data, in measures.cpp.

  /// Whether `elements` would take a value's from the data.
  bool is_measurable(ValueId value);
  /// The input behind the first measure that `fixes_settings` would have ruled out, if there was one.
  const std::string& measured_setting() const { return measured_setting_; }
  /// One integer element as a formula. It must lie in `range`, which is otherwise inferred.
  Scalar measure(ValueId value, int64_t place, std::optional<Range> range = {});
  /// A formula as a measure of its own, which is 0 in a branch that is not taken.
  Scalar stored(Scalar formula, Range range);
  /// An I32: the number of a check that fails, from the one at `first` on, or else `otherwise`. Those are then done.
  ValueId verdict(size_t first, ValueId otherwise);
  /// Adds such a number to those that `final_verdict` looks at.
  void add_verdict(ValueId number) { verdicts_.push_back(number); }
  ValueId final_verdict();

  /// The run's seed, as a U64, and a number for one random tensor that no other has.
  std::pair<Scalar, uint64_t> next_stream(MapBuilder& map);
  int64_t stream_count() const { return stream_count_; }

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
  static constexpr int64_t kMostElements = 64;

  /// Works out a node's elements as formulas, if they are. Its result is then a constant, or that of a new Map.
  bool trace(const Node& node);
  std::optional<Index> traced_elements(const Node& node, const std::vector<Index>& operands);
  void define_elements(ValueId value, const Index& elements);
  Index numbers_of(ValueId value, std::string_view role);
  /// Follows integer arithmetic back, so that sizes which come from the same measure are known to.
  Index measured_elements(ValueId value, int depth);
  Scalar add_measure(MapBuilder& map, Scalar value, Range range, bool is_open);

  Graph& graph_;
  Constants& constants_;
  ValueRanges ranges_{graph_, constants_};
  bool fixes_settings_;
  std::string measured_setting_;
  std::vector<ValueId> verdicts_;
  std::map<std::string, uint64_t> streams_;  ///< How many each node has had.
  int64_t stream_count_ = 0;
  ValueId lengths_ = -1;
  std::unordered_map<ValueId, Index> shapes_;
  std::unordered_map<ValueId, Index> elements_;
  size_t seen_nodes_ = 0;
  size_t seen_values_ = 0;
  bool is_catching_up_ = false;
};

}  // namespace smelt::importer
