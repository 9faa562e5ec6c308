#pragma once

#include <optional>
#include <utility>

#include "compiler/ir/map_builder.h"
#include "compiler/passes/recognise/recogniser.h"

namespace smelt {

/// Reads a chain of Maps as one scalar formula over a domain, opening each Map only when a pattern asks what is in
/// it. Patterns therefore need not care about the reshapes, broadcasts and float casts between the operators.
class Formula : public MapBuilder {
 public:
  enum class Reach : uint8_t {
    Any,
    Private,  ///< Opens only values that nothing else reads, so that a rewrite leaves no duplicate work behind.
  };

  Formula(Recogniser& recogniser, Shape domain, Reach reach = Reach::Any)
      : MapBuilder(recogniser.graph(), std::move(domain)), recogniser_(recogniser), reach_(reach) {}

  /// The first operation behind any Loads of Maps and roundings to half types.
  Scalar open(Scalar term) { return open(term, reach_); }
  Scalar open(Scalar term, Reach reach);

  /// The operands of `term`, if it opens to `op`. Otherwise empty.
  std::vector<Scalar> match(Scalar term, Op op);
  /// The operands of an instruction as it stands, such as the index of a Load.
  Index operands(Scalar term);
  /// The float constant that `term` opens to. One that is certainly trained does not count.
  std::optional<double> number(Scalar term);
  /// Whether two terms are provably equal, rounding aside.
  bool same(Scalar a, Scalar b) { return a.id == b.id || open(a, Reach::Any).id == open(b, Reach::Any).id; }

  struct Scaled {
    Scalar term;
    double factor = 1;
  };
  /// Takes finite constant factors and divisors, other than 0, off a term.
  Scaled unscale(Scalar term);

  /// The node whose first result `load` reads, if `load` is a Load and the node is an `Operation`.
  template <typename Operation>
  const Node* source(Scalar load) const {
    const Node* node = load.instr().op == Op::Load ? recogniser_.producer(value_read_by(load)) : nullptr;
    return node != nullptr && node->is<Operation>() && node->output() == value_read_by(load) ? node : nullptr;
  }
  static ValueId value_read_by(Scalar load) { return static_cast<ValueId>(load.instr().integer); }

  /// A value that holds `term` over the domain: the one that it reads, or else that of a new Map.
  ValueId materialise(Scalar term);

 private:
  Recogniser& recogniser_;
  Reach reach_;
  int budget_ = 256;  ///< Maps left to open. It keeps the work per match constant.
};

}  // namespace smelt
