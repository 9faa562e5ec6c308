#pragma once

#include "compiler/import/bounded/tracker.h"
#include "compiler/import/operators.h"

/// How each operator is imported where its inputs have bounded axes, or hold lengths.
///
/// Most are imported at the bounds as usual, and the Tracker then goes through their nodes. That is wrong for one whose
/// importer builds an extent into its arithmetic, so an operator that rules.cpp does not list is refused.
namespace smelt::importer {

/// The operator's usual importer.
using Importer = ValueId (*)(NodeContext& node);

struct BoundedRule {
  std::string_view name;
  ValueId (*import)(NodeContext& node, Importer at_bounds);
  int first_setting = 1;  ///< From this input on, one that holds lengths calls for the rule too.
  /// The inputs that may come from the data, as digits: "12" for the second and the third.
  std::string_view sizes;
  /// Whether they may come from small inputs alone without a --bound. Otherwise those must be constants.
  bool measures_settings = true;
};

std::span<const BoundedRule> bounded_indexing_rules();
std::span<const BoundedRule> bounded_shape_rules();
std::span<const BoundedRule> bounded_window_rules();

/// Imports a node of any model, and sets its outputs.
void import_with_lengths(NodeContext& node, const Operator& entry);

/// Whether an operator takes bounded axes at all, for the manual.
bool takes_bounded_axes(const Operator& entry);

// For the rules.

/// A ScatterND at the positions that NonZero found in a mask, as one Map. Nothing for any other.
std::optional<ValueId> assign_through_mask(NodeContext& node);

/// The integers in an input, or in the attribute that older opsets have in its place.
std::optional<Index> integers_from(NodeContext& node, int index, std::string_view name);

/// A Map over the bounds of a true shape.
class BoundedMap : public MapBuilder {
 public:
  BoundedMap(NodeContext& node, Index shape);

  Scalar of(Scalar formula) { return tracker_.in(*this, formula); }
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the hidden one would lose the true shape.
  ValueId add(Scalar result, DType type) { return tracker_.declare(MapBuilder::add(result, type), shape_); }

 private:
  Tracker& tracker_;
  Index shape_;
};

/// The index into a true shape of the element at a row-major position, and the reverse. `shape` is in the Map.
Index unflatten_true(Scalar position, const Index& shape);
Scalar flatten_true(ExprBuilder& map, const Index& index, const Index& shape);

}  // namespace smelt::importer
