#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/ir/lengths.h"

namespace smelt::importer {

/// Arithmetic on the lengths of bounded dimensions. A length is a Scalar whose coordinates are those dimensions.
///
/// Exporters compute one length in many ways, which no simplifier would all see through. So what a formula equals, and
/// how large it gets, is found by trying it at thousands of points. Each such finding that is not proved becomes a
/// condition that every run checks, so a wrong one can refuse a run and can never change its result.
class LengthSpace : public ExprBuilder {
 public:
  /// `graph` tells which node is in hand, for the messages.
  LengthSpace(const Graph& graph, std::vector<Lengths::Dimension> dimensions);

  const std::vector<Lengths::Dimension>& dimensions() const { return dimensions_; }
  const std::vector<Lengths::Condition>& conditions() const { return conditions_; }

  static std::optional<int64_t> number(Scalar length);
  /// Of a length that `settle` gave.
  static int64_t bound(Scalar length) { return length.instr().range.max; }

  /// A product of lengths, with its range.
  Scalar times(Scalar a, Scalar b);
  Scalar product(const Index& lengths);
  /// A constant, where a formula does not mention any dimension.
  Scalar folded(Scalar formula);

  /// The one form of an axis's length: a number if it can be, else an earlier length that it equals, and else itself
  /// with its bound. One that is at most 1 must be 1, since an axis of that extent broadcasts.
  Scalar settle(Scalar formula);
  /// The form of two lengths that must be equal.
  Scalar unify(Scalar a, Scalar b);
  /// Whether two formulas agree at all points so far. If so, they must at run time.
  bool assume_equal(Scalar a, Scalar b);

  /// Makes runs check a condition. `what` completes "the node needs". Throws InputError where that leaves a dimension
  /// no choice.
  void require(Scalar holds, std::string_view what);
  /// Says that the conditions so far are the user's own, which bounds may rely on.
  void end_declarations() { declared_ = valid_; }

 private:
  const Dims& values(Scalar formula);
  bool agree(Scalar a, Scalar b);
  bool has_choice(size_t dimension, const std::vector<int>& points);

  const Graph& graph_;
  std::vector<Lengths::Dimension> dimensions_;
  std::vector<Lengths::Condition> conditions_;
  Tensor points_;
  std::vector<int> valid_;     ///< The points at which all conditions hold.
  std::vector<int> declared_;  ///< Those at which the user's do.
  std::map<int, Dims> values_;
  std::map<int, Scalar> settled_;
  std::map<int, bool> required_;
  Index known_;
};

}  // namespace smelt::importer
