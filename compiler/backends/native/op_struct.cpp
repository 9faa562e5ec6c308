#include "compiler/backends/native/op_struct.h"

#include <fmt/format.h>

#include <algorithm>

namespace smelt::native {
namespace {

constexpr size_t kLineWidth = 90;
/// Below this, the sum of two constants still fits an int.
constexpr int64_t kLargestInt = int64_t{1} << 30;

}  // namespace

void OpStruct::declare(const char* type, const std::vector<std::string>& initialisations) {
  std::string line;
  for (size_t i = 0; i < initialisations.size(); ++i) {
    line += (line.empty() ? "" : ", ") + initialisations[i];
    if (i + 1 < initialisations.size() && line.size() + initialisations[i + 1].size() < kLineWidth) continue;
    add(fmt::format("static constexpr {} {};", type, std::exchange(line, "")));
  }
}

OpStruct& OpStruct::constants(const std::vector<std::pair<std::string, int64_t>>& values) {
  std::vector<std::string> narrow;
  std::vector<std::string> wide;
  for (const auto& [name, value] : values)
    (std::abs(value) < kLargestInt ? narrow : wide).push_back(fmt::format("{} = {}", name, value));
  declare("int", narrow);
  declare("i64", wide);
  return *this;
}

OpStruct& OpStruct::flags(const std::vector<std::pair<std::string, bool>>& values) {
  std::vector<std::string> initialisations;
  for (const auto& [name, value] : values) initialisations.push_back(fmt::format("{} = {}", name, value));
  declare("bool", initialisations);
  return *this;
}

OpStruct& OpStruct::alias(const std::string& name, const std::string& type) {
  return add(fmt::format("using {} = {};", name, type));
}

OpStruct& OpStruct::nested(const std::string& name, const OpStruct& members) { return add(members.definition(name)); }

OpStruct& OpStruct::add(const std::string& declaration) {
  declarations_ += declaration + "\n";
  return *this;
}

OpStruct& OpStruct::function(const std::string& head, const std::string& body) {
  const std::string statements = body.substr(0, body.find_last_not_of('\n') + 1);
  const char* gap = statements.empty() ? "" : std::ranges::count(statements, '\n') > 0 ? "\n" : " ";
  // A template's header comes before the attributes.
  const size_t split = head.starts_with("template") ? head.find('\n') + 1 : 0;
  functions_ += fmt::format("{0}SMELT_DEVICE {1} const {{{2}{3}{2}}}\n", head.substr(0, split), head.substr(split), gap,
                            statements);
  return *this;
}

std::string OpStruct::definition(const std::string& name) const {
  const std::string members = declarations_ + functions_;
  return fmt::format("struct {} {{{}{}}};", name, members.empty() ? "" : "\n", members);
}

}  // namespace smelt::native
