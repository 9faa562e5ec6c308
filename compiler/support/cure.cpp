#include "compiler/support/cure.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "compiler/support/spelling.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

using Kind = FlagEdit::Kind;

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("%+,-./:=@_").find(static_cast<char>(c)) != std::string_view::npos;
  };
  const auto is_control = [](unsigned char c) { return std::iscntrl(c) != 0; };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  if (std::ranges::none_of(word, is_control)) return "'" + replace_all(word, "'", "'\\''") + "'";
  // A name from a model must neither break the line nor steer the terminal.
  std::string escaped;
  for (const unsigned char c : word) {
    escaped += is_control(c) || c == '\'' || c == '\\' ? fmt::format("\\{:03o}", c) : std::string(1, c);
  }
  return "$'" + escaped + "'";
}

/// What is left of NAME=..., or of the several that a --variant has.
std::string renamed(const std::string& value, const FlagEdit& edit) {
  std::vector<std::string> kept;
  for (const std::string& item : edit.flag == "--variant" ? split(value, ',') : std::vector{value}) {
    if (!item.starts_with(edit.value + "=")) {
      kept.push_back(item);
    } else if (!edit.new_name.empty()) {
      kept.push_back(edit.new_name + item.substr(edit.value.size()));
    }
  }
  return join(kept, ",");
}

std::vector<std::string> with_edit(const std::vector<std::string>& words, const FlagEdit& edit) {
  std::vector<std::string> result;
  size_t at = 0;
  for (; at < words.size() && words[at] != "--"; ++at) {
    const bool is_joined = words[at].starts_with(edit.flag + "=");
    if (edit.kind == Kind::Add || (words[at] != edit.flag && !is_joined)) {
      result.push_back(words[at]);
      continue;
    }
    std::string value;
    if (is_joined) {
      value = words[at].substr(edit.flag.size() + 1);
    } else if (edit.kind != Kind::Drop && at + 1 < words.size()) {
      value = words[++at];
    }
    if (edit.kind != Kind::Rename) continue;
    value = renamed(value, edit);
    if (!value.empty()) result.insert(result.end(), {edit.flag, value});
  }
  if (edit.kind == Kind::Add || edit.kind == Kind::Set) {
    // A value that starts with a dash would be taken for a flag.
    const bool joins = edit.value.starts_with('-');
    result.push_back(joins ? edit.flag + "=" + edit.value : edit.flag);
    if (!joins && !edit.value.empty()) result.push_back(edit.value);
  }
  result.insert(result.end(), words.begin() + at, words.end());
  return result;
}

}  // namespace

std::vector<std::string> split_list(const std::string& text) {
  std::vector<std::string> items = split(text, ',');
  std::ranges::transform(items, items.begin(), trimmed);
  std::erase(items, "");
  return items;
}

void add_list(std::vector<FlagEdit>& edits, Kind kind, const std::string& flag, const std::vector<std::string>& items) {
  const std::string list = join(items, ",");
  for (const std::string& value : split_list(list) == items ? std::vector{list} : items) {
    edits.push_back({std::exchange(kind, Kind::Add), flag, value});
  }
}

std::vector<std::string> edit_command(std::vector<std::string> words, const std::vector<FlagEdit>& edits) {
  for (const FlagEdit& edit : edits) words = with_edit(words, edit);
  return words;
}

std::string shell_command(const std::vector<std::string>& words) {
  std::vector<std::string> quoted;
  for (const std::string& word : words) quoted.push_back(shell_word(word));
  return join(quoted, " ");
}

std::vector<std::string>& own_command() {
  static std::vector<std::string> words;
  return words;
}

bool changes_command(const Cure& cure) { return edit_command(own_command(), cure.edits) != own_command(); }

std::string corrected_command(const Cure& cure) {
  return fmt::format("{}:\n  {}", cure.effect, shell_command(edit_command(own_command(), cure.edits)));
}

}  // namespace smelt
