// How far a Map's loads reach, as formulas of the dimensions' lengths: interval arithmetic whose ends are symbolic.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "compiler/ir/graph.h"
#include "compiler/ir/scalar.h"

namespace smelt {

/// A value's limits by axis and period. The lengths are Scalars of one builder, whose coordinates are the dimensions.
using LimitSet = std::map<std::pair<int64_t, int64_t>, Scalar>;

/// The place in a LimitSet of a *gate*: a formula of a measure that is 0 where nothing of the value matters, as in a
/// branch that is not taken, and else 1.
constexpr std::pair<int64_t, int64_t> kGate{-1, 1};

/// What holds for a whole graph.
struct Knowledge {
  std::map<ValueId, Scalar> measures;  ///< Their coordinates, which follow those of the dimensions.
  std::map<ValueId, Scalar> largest;   ///< For some integer values, a formula that none of their elements exceeds.
};

/// The larger of two formulas, in a normal form, so that layer after layer gets the same limits and shares kernels.
Scalar larger(Scalar a, Scalar b);

class MapReach {
 public:
  MapReach(const Graph& graph, const Node& node, ExprBuilder& formulas, const Knowledge& known);

  /// A formula that no element of the Map's result exceeds.
  std::optional<Scalar> largest_element();
  /// The limits outside which the Map's guard stores nothing.
  LimitSet stored_part();
  /// For each load, its value and the part of it that matters to the results within `limits`, or to an index fault.
  std::vector<std::pair<ValueId, LimitSet>> read_parts(const LimitSet& limits);

 private:
  /// For some instructions, a formula that they do not exceed wherever the result in hand matters.
  using Facts = std::map<int, Scalar>;
  static constexpr int kGateFact = -1;

  /// An instruction as a formula, if it reads nothing but lengths and measures and cannot be huge.
  std::optional<Scalar> formula(int id);
  std::optional<Scalar> formula_of_any_range(int id);
  std::optional<Scalar> build_formula(const Instr& instr);

  void assume(int condition, bool holds, Facts& facts);
  void assume_at_most(int id, Scalar most, Facts& facts);

  /// Nothing for an instruction that may be huge. What is found joins the facts.
  std::optional<Scalar> most(int id, Facts& facts);
  std::optional<Scalar> derive_most(const Instr& instr, Facts& facts);
  std::optional<Scalar> most_of_sum(const Instr& sum, Facts& facts);

  /// The periods in which an index may be limited, given those of the Map's own limits.
  std::set<int64_t> periods_of(int id, const LimitSet& limits) const;
  LimitSet part_at(const Index& index, const Shape& shape, const LimitSet& limits, Facts facts);

  const Graph& graph_;
  const Node& node_;
  ExprBuilder& formulas_;
  const Knowledge& known_;
  ExprBuilder map_;
  Scalar result_;
  std::optional<Scalar> guard_;
  std::map<int, std::optional<Scalar>> known_formulas_;
};

}  // namespace smelt
