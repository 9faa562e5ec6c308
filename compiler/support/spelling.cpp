#include "compiler/support/spelling.h"

#include <algorithm>
#include <cctype>

#include "compiler/support/text.h"

namespace smelt {

std::string lower_case(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), [](unsigned char c) { return std::tolower(c); });
  return result;
}

std::string trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(kSpace) + 1));
}

bool has_extension(const fs::path& path, std::string_view extension) {
  return lower_case(path.extension().string()) == extension;
}

std::vector<std::string> list_items(std::string_view text) {
  const std::string list = trimmed(text);
  const bool has_brackets =
      (list.starts_with('[') && list.ends_with(']')) || (list.starts_with('(') && list.ends_with(')'));
  std::vector<std::string> items = split(has_brackets ? list.substr(1, list.size() - 2) : list, ',');
  std::ranges::transform(items, items.begin(), trimmed);
  if (has_brackets && items.back().empty()) items.pop_back();
  return items;
}

}  // namespace smelt
