#include "compiler/plan/memory/csv.h"

#include <algorithm>
#include <filesystem>

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt::memory {
namespace {

/// `bytes` starts with a byte-order mark.
std::string from_utf16(std::string_view bytes) {
  if (bytes.size() % 2 != 0) throw InputError("its UTF-16 text is cut short");
  const size_t high = bytes[0] == '\xfe' ? 0 : 1;
  std::u16string units;
  for (size_t at = 2; at < bytes.size(); at += 2) {
    units.push_back(static_cast<uint8_t>(bytes[at + high]) << 8 | static_cast<uint8_t>(bytes[at + 1 - high]));
  }
  try {
    return std::filesystem::path(units).string();  // The one transcoder of the standard library that is not deprecated.
  } catch (const std::filesystem::filesystem_error&) {
    throw InputError("its UTF-16 text is damaged");
  }
}

std::string trim(std::string_view text) {
  for (size_t size = 0; size != text.size();) {
    size = text.size();
    for (std::string_view space : {" ", "\t", "\u00a0", "\u200b"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return std::string(text);
}

/// Takes one cell off the front of `text`, and leaves what ends it.
std::string take_cell(std::string_view& text, char separator) {
  constexpr size_t kNowhere = std::string_view::npos;
  std::string cell;
  if (const size_t open = text.find_first_not_of(' '); open != kNowhere && text[open] == '"') {
    size_t close = text.find('"', open + 1);
    while (close != kNowhere && text.substr(close).starts_with("\"\"")) close = text.find('"', close + 2);
    if (close != kNowhere) {
      cell = replace_all(text.substr(open + 1, close - open - 1), "\"\"", "\"");
      text.remove_prefix(close + 1);
    }
  }
  const size_t end = std::min(text.find_first_of(std::string{separator, '\n'}), text.size());
  cell += text.substr(0, end);
  text.remove_prefix(end);
  return trim(cell);
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  const bool is_utf16 = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  std::string text = is_utf16 ? from_utf16(bytes) : std::string(bytes);
  if (text.find('\0') != std::string::npos) throw InputError("it is not a text file\nsave it as CSV in UTF-8");
  return text;
}

std::vector<CsvRow> split_csv(std::string_view text, char separator) {
  const std::string lines = replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n") + '\n';
  std::vector<CsvRow> rows;
  int line = 1;
  CsvRow row{line};
  for (text = lines; !text.empty(); text.remove_prefix(1)) {
    const std::string_view before = text;
    row.cells.push_back(take_cell(text, separator));
    line += static_cast<int>(std::ranges::count(before.substr(0, before.size() - text.size() + 1), '\n'));
    if (text.front() != '\n') continue;
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    if (!row.cells.empty()) rows.push_back(std::move(row));
    row = {line};
  }
  return rows;
}

std::string format_csv_row(const std::vector<std::string>& cells) {
  std::vector<std::string> escaped;
  for (const std::string& cell : cells) {
    const bool like_byte_order_mark = cell.find_first_of("\xef\xfe\xff") == 0;
    const bool is_plain = !like_byte_order_mark && cell.find_first_of(",\"\n") == std::string::npos;
    escaped.push_back(is_plain ? cell : '"' + replace_all(cell, "\"", "\"\"") + '"');
  }
  return join(escaped, ",") + '\n';
}

}  // namespace smelt::memory
