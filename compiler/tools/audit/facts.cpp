#include "compiler/tools/audit/facts.h"

namespace smelt::audit {

void RoutineUses::add(const Location& location, const Use& use) {
  Use& known = uses.try_emplace(location, use).first->second;
  known = std::max(known, use);
}

void Facts::merge(const Facts& other) {
  for (const auto& [name, found] : other.routines) {
    routines[name].deprecated |= found.deprecated;
    for (const auto& [location, use] : found.uses) routines[name].add(location, use);
  }
  for (const auto& [id, found] : other.functions) {
    Function& function = functions.try_emplace(id, found).first->second;
    function.in_system_header &= found.in_system_header;
    function.needs_definition |= found.needs_definition;
    function.defined |= found.defined;
    for (const auto& [callee, location] : found.callees) {
      Location& known = function.callees.try_emplace(callee, location).first->second;
      known = std::min(known, location);
    }
  }
  errors.insert(other.errors.begin(), other.errors.end());
}

}  // namespace smelt::audit
