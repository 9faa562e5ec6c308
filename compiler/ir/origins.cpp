#include "compiler/ir/origins.h"

#include <fmt/format.h>

#include <system_error>

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {

std::string describe(const std::vector<Origin>& origins) {
  constexpr size_t kMostListed = 6;
  std::vector<std::string> texts;
  for (const Origin& origin : origins) {
    if (texts.size() == kMostListed)
      return fmt::format("{} and {} more", join(texts, ", "), origins.size() - kMostListed);
    texts.push_back(fmt::format("{} ({})", quote(origin.name), origin.op_type));
  }
  return join(texts, ", ");
}

void rethrow_with(const std::vector<Origin>& origins) {
  constexpr std::string_view kLead = "\nwhile compiling ";
  try {
    throw;
  } catch (const std::exception& error) {
    const auto* known = dynamic_cast<const Error*>(&error);
    const bool is_internal = known != nullptr ? known->status() == kInternalFault
                                              : dynamic_cast<const std::bad_alloc*>(&error) == nullptr &&
                                                    dynamic_cast<const std::system_error*>(&error) == nullptr;
    if (!is_internal || origins.empty() || std::string_view(error.what()).find(kLead) != std::string_view::npos) throw;
    throw InternalError("{}{}{}", error.what(), kLead, describe(origins));
  }
}

}  // namespace smelt
