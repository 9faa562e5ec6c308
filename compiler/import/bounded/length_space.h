#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/import/bounded/points.h"

namespace smelt::importer {

/// Arithmetic on lengths. A length is a Scalar whose coordinates are the bounded dimensions, which the host knows
/// before a run, and then the *measures*, which the device finds in the data.
///
/// Exporters compute one length in many ways, which no simplifier would all see through. So what a formula equals, and
/// how large it gets, is found by trying it at thousands of points. Each such finding that is not proved becomes a
/// condition that every run checks, so a wrong one can refuse a run and can never change its result.
class LengthSpace : public ExprBuilder {
 public:
  /// The tensor that is being imported, and its --bound.
  struct Subject {
    std::string tensor;
    std::optional<int64_t> bound;
  };

  /// A condition on measures.
  struct Check {
    Scalar holds;
    Lengths::Check failure;
  };

  /// What holds only within a branch, or within a turn of a loop.
  struct Findings {
    Scalar is_active;  ///< Whether the run takes it.
    std::map<int, Scalar> settled;
    std::vector<std::pair<Scalar, Scalar>> known;  ///< Formulas, each with the length that it settled to.
  };

  /// `store` makes a measure of a formula, within a range. `graph` tells which node is in hand, for the messages.
  LengthSpace(const Graph& graph, std::vector<Lengths::Dimension> dimensions, Dims given_bounds,
              std::function<Scalar(Scalar, Range)> store);

  Subject subject;
  Findings findings;
  std::vector<Check> checks;

  const std::vector<Lengths::Dimension>& dimensions() const { return dimensions_; }
  const std::vector<Lengths::Condition>& conditions() const { return conditions_; }

  static std::optional<int64_t> number(Scalar length);
  /// Of a length that `settle` gave.
  static int64_t bound(Scalar length) { return length.instr().range.max; }

  /// A new measure. `value` holds it less `range.min`. An *open* one has no bound of its own, and is saturated.
  Scalar add_measure(ValueId value, Range range, bool is_open);
  /// The value that holds a coordinate, or nothing for a dimension.
  std::optional<ValueId> value_of(int64_t coordinate) const;
  /// The coordinates of the measures in a formula.
  Dims measures_in(Scalar formula) const;
  bool is_measured(Scalar formula) const { return !measures_in(formula).empty(); }
  /// Makes runs check that no open measure in a formula is saturated.
  void require_exact(Scalar formula);

  /// A product of lengths, with its range.
  Scalar times(Scalar a, Scalar b);
  Scalar product(const Index& lengths);
  /// A constant, where a formula does not mention any dimension.
  Scalar folded(Scalar formula);

  /// The one form of an axis's length: a number if it can be, else an earlier length that it equals, and else itself
  /// with its bound. One that is at most 1 must be 1, since an axis of that extent broadcasts. A measured one gets the
  /// bound 2 instead, and never one above the subject's. `most` is a bound that the caller can prove.
  Scalar settle(Scalar formula, std::optional<int64_t> most = {});
  /// A settled length within the subject's bound.
  Scalar capped(Scalar length);
  /// The form of two lengths that must be equal.
  Scalar unify(Scalar a, Scalar b);
  /// Whether two formulas agree at all points so far. If so, they must at run time.
  bool assume_equal(Scalar a, Scalar b);

  /// Makes runs check a condition. `what` completes "the node needs". Throws InputError where that leaves a dimension
  /// no choice.
  void require(Scalar holds, std::string_view what);
  /// Likewise for one that a larger --bound for the subject would make hold. `what` completes the subject's name.
  void require_within_bound(Scalar holds, std::string_view what);
  /// The refusal that asks for the subject's --bound, with a `guess` for it.
  [[noreturn]] void ask_for_bound(std::string_view why, int64_t guess) const;
  /// Says that the conditions so far are the user's own, which bounds may rely on.
  void end_declarations() { declared_ = valid_; }

 private:
  struct Measure {
    ValueId value;
    bool is_open;
  };

  const Dims& values(Scalar formula);
  bool agree(Scalar a, Scalar b);
  bool has_choice(size_t dimension, const std::vector<int>& points);
  bool has_open_measure(Scalar formula) const;
  std::optional<Scalar> known_form(Scalar formula);
  /// Nothing where it grows with an open measure.
  std::optional<int64_t> largest(Scalar formula);
  Scalar bound_measured(Scalar formula, std::optional<int64_t> most);
  void add_check(Scalar holds, Lengths::Check failure);

  const Graph& graph_;
  std::vector<Lengths::Dimension> dimensions_;
  std::vector<Measure> measures_;
  std::function<Scalar(Scalar, Range)> store_;
  std::vector<Lengths::Condition> conditions_;
  Points points_;
  std::vector<int> valid_;     ///< The points at which all conditions hold.
  std::vector<int> declared_;  ///< Those at which the user's do.
  std::map<int, Dims> values_;
  std::set<int> required_;
};

}  // namespace smelt::importer
