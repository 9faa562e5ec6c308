#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace smelt::native {

/// The members of a generated struct, as source. A kernel's Op is one: the constants and functions over which the
/// family's body in kernels/families is a template.
class OpStruct {
 public:
  OpStruct& constants(const std::vector<std::pair<std::string, int64_t>>& values);
  OpStruct& flags(const std::vector<std::pair<std::string, bool>>& values);
  OpStruct& alias(const std::string& name, const std::string& type);
  OpStruct& nested(const std::string& name, const OpStruct& members);
  /// Any other declaration, with its semicolon.
  OpStruct& add(const std::string& declaration);
  /// A const member function. `head` is all from its result type to its parameters.
  OpStruct& function(const std::string& head, const std::string& body);

  std::string definition(const std::string& name) const;

 private:
  void declare(const char* type, const std::vector<std::string>& initialisations);

  std::string declarations_;
  std::string functions_;
};

}  // namespace smelt::native
