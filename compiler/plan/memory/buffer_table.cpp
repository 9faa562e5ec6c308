#include "compiler/plan/memory/buffer_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt::memory {
namespace {

auto is_named(std::string_view name) {
  return [name](const std::string& cell) {
    return std::ranges::equal(cell, name, [](unsigned char a, char b) { return std::tolower(a) == b; });
  };
}

std::optional<size_t> find_column(const std::vector<std::string>& header, std::string_view name) {
  if (std::ranges::count_if(header, is_named(name)) > 1) throw InputError("two columns are named {}", quote(name));
  const auto found = std::ranges::find_if(header, is_named(name));
  return found == header.end() ? std::nullopt : std::optional<size_t>(found - header.begin());
}

/// The header is the first row that names the three columns, under any of the usual separators. Above it is a title.
BufferTable find_table(const std::string& text) {
  std::vector<std::string> fewest_missing{"lower", "upper", "size"};
  for (char separator : {',', ';', '\t', '|'}) {
    const std::vector<CsvRow> rows = split_csv(text, separator);
    for (auto row = rows.begin(); row != rows.end(); ++row) {
      std::vector<std::string> missing;
      for (const char* name : {"lower", "upper", "size"}) {
        if (std::ranges::none_of(row->cells, is_named(name))) missing.emplace_back(name);
      }
      if (missing.empty()) return {row->cells, {row + 1, rows.end()}};
      if (missing.size() < fewest_missing.size()) fewest_missing = missing;
    }
  }
  throw InputError("it has no column named {}\nstart the file with a header such as id,lower,upper,size",
                   join(fewest_missing, " or "));
}

/// "1 048 576" and "1,048,576" give "1048576". A lone comma or point stays, as it may start a fraction.
std::string without_thousands_marks(std::string text) {
  for (std::string_view mark : {"\u00a0", "\u202f", "\u2019", "'"}) text = replace_all(text, mark, " ");
  for (char mark : {' ', ',', '.'}) {
    const std::vector<std::string> groups = split(text, mark);
    const bool is_grouped =
        groups.size() >= (mark == ' ' ? 2 : 3) && std::all_of(groups.begin() + 1, groups.end(), [](const auto& group) {
          return std::min(group.find_first_of(".,"), group.size()) == 3;
        });
    if (is_grouped) return join(groups, "");
  }
  return text;
}

/// Reads a cell's whole number, and leaves it there in plain digits.
int64_t read_number(CsvRow& row, size_t column, std::string_view name) {
  std::string& cell = row.cells[column];
  const std::string where = fmt::format("line {}, {}", row.line, name);
  if (cell.empty()) throw InputError("{}: the number is missing", where);
  std::string text = without_thousands_marks(replace_all(cell, "\u2212", "-"));
  if (text.starts_with('+')) text.erase(0, 1);
  if (const size_t mark = text.find_last_of(".,"); mark != std::string::npos) {
    const std::string fraction = text.substr(mark + 1);
    if (fraction.size() == 3 && fraction.find_first_not_of("0123456789") == std::string::npos) {
      throw InputError("{}: {} could have a thousands mark or a fraction\nwrite it in digits alone", where,
                       quote(cell));
    }
    if (fraction.find_first_not_of('0') == std::string::npos) text.resize(mark);
  }
  try {
    const int64_t number = parse_integer(text, where);
    cell = std::to_string(number);
    return number;
  } catch (const InputError&) {
    throw InputError("{}: {} is not a whole number of 64 bits\nwrite it in digits alone", where, quote(cell));
  }
}

/// Offsets are sums of sizes, so they keep any alignment that divides every size, and no other.
void check_alignments(BufferTable& table, size_t column) {
  int64_t unit = 0;
  for (const Buffer& buffer : table.problem.buffers) unit = std::gcd(unit, buffer.size);
  for (CsvRow& row : table.rows) {
    if (row.cells[column].empty()) continue;
    const int64_t alignment = read_number(row, column, "alignment");
    if (alignment <= 0) throw InputError("line {}: the alignment {} is not positive", row.line, alignment);
    if (unit % alignment != 0) {
      throw InputError("line {}: the alignment {} does not divide every size\nround all sizes up to a multiple of it",
                       row.line, alignment);
    }
  }
}

/// A spreadsheet's line of sums would pass for one more buffer.
void check_for_total(const BufferTable& table) {
  if (table.rows.size() < 3) return;
  const CsvRow& last = table.rows.back();
  if (std::ranges::none_of(last.cells, is_named("total")) && std::ranges::none_of(last.cells, is_named("sum"))) return;
  uint64_t sum = 0;
  for (size_t i = 0; i + 1 < table.rows.size(); ++i) sum += table.problem.buffers[i].size;
  if (sum == table.problem.buffers.back().size) {
    throw InputError("line {} adds up the sizes above it\nremove it, or rename it if it is a buffer", last.line);
  }
}

}  // namespace

BufferTable read_buffer_table(std::string_view bytes) {
  BufferTable table = find_table(decode_text(bytes));
  std::erase_if(table.rows, [&](const CsvRow& row) {
    return row.cells == table.header || (row.cells.size() == 1 && row.cells[0].starts_with('#'));
  });
  const size_t lower = *find_column(table.header, "lower");
  const size_t upper = *find_column(table.header, "upper");
  const size_t size = *find_column(table.header, "size");
  for (CsvRow& row : table.rows) {
    if (row.cells.size() > table.header.size()) {
      throw InputError("line {} has {} cells, and the header {}\nput a cell that holds the separator in double quotes",
                       row.line, row.cells.size(), table.header.size());
    }
    row.cells.resize(table.header.size());
    const Buffer buffer{read_number(row, lower, "lower"), read_number(row, upper, "upper"),
                        read_number(row, size, "size")};
    if (buffer.size < 0) throw InputError("line {}: the size {} is negative", row.line, buffer.size);
    if (buffer.upper < buffer.lower) {
      throw InputError("line {}: upper ({}) is below lower ({})", row.line, buffer.upper, buffer.lower);
    }
    table.problem.buffers.push_back(buffer);
  }
  check_for_total(table);
  if (const auto alignment = find_column(table.header, "alignment")) check_alignments(table, *alignment);
  return table;
}

std::string format_buffer_table(BufferTable table, const Packing& packing) {
  const size_t column = find_column(table.header, "offset").value_or(table.header.size());
  if (column == table.header.size()) table.header.emplace_back("offset");
  std::string text = format_csv_row(table.header);
  for (size_t i = 0; i < table.rows.size(); ++i) {
    std::vector<std::string>& cells = table.rows[i].cells;
    cells.resize(table.header.size());
    cells[column] = std::to_string(packing.offsets[i]);
    text += format_csv_row(cells);
  }
  return text;
}

}  // namespace smelt::memory
