// Control flow on the data needs no return to the host: all branches and turns are imported, each behind a *gate*, and
// Maps choose among their results. `find_limits` then makes the steps behind a closed gate leave at once.
#pragma once

#include "compiler/import/bounded/rules.h"

namespace smelt::importer {

/// While it lives, the nodes that are imported matter only where a condition holds.
class Branch {
 public:
  Branch(NodeContext& node, Scalar condition);
  Branch(const Branch&) = delete;
  Branch& operator=(const Branch&) = delete;
  ~Branch();

  /// Whether the run takes this branch, and all around it.
  Scalar gate() const { return gate_; }
  /// Imports a subgraph, which reports no index fault unless the branch is taken.
  std::vector<Operand> run(std::string_view subgraph, const std::vector<Operand>& inputs);

 private:
  NodeContext& node_;
  Scalar gate_;
  LengthSpace::Findings findings_;
  Tracker::Memory memory_;
};

/// The one element of a condition, as a formula.
Scalar condition_of(NodeContext& node, ValueId condition);

/// `first` where its gate is open, and else `second`, which may have a gate too. Their true shapes may differ.
Operand either(NodeContext& node, Scalar gate, const Operand& first, const Operand& second,
               std::optional<Scalar> second_gate = {});

ValueId tensor_of(const Operand& operand);
/// Gives the node its subgraph's results, and returns kNoValue.
ValueId set_outputs(NodeContext& node, const std::vector<Operand>& outputs);

ValueId import_if(NodeContext& node);

}  // namespace smelt::importer
