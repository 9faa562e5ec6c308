#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/ir/scalar.h"

namespace smelt::importer {

using NamedExtents = std::map<std::string, int64_t>;

/// The open dimensions whose names say how they follow from others, as "past + seq" and "2*(s0//4) - 1" do.
class Formulas {
 public:
  /// From the names of all open dimensions. A name that mentions anything but those is no formula.
  explicit Formulas(const std::set<std::string>& names);

  bool contains(const std::string& name) const { return formulas_.contains(name); }

  /// A formula as a Scalar. Nothing where one of its variables is missing.
  std::optional<Scalar> build(const std::string& name, ExprBuilder& builder,
                              const std::map<std::string, Scalar>& variables) const;

  /// Adds the extent of each formula whose variables have one, and of each variable that a formula's extent decides.
  void complete(NamedExtents& extents) const;

  /// A message for each formula, by name, to which its variables give another extent than it has, or none.
  std::map<std::string, std::string> contradictions(const NamedExtents& extents) const;

 private:
  struct Formula {
    std::string text;
    std::set<std::string> variables;
  };

  std::map<std::string, Formula> formulas_;
};

}  // namespace smelt::importer
