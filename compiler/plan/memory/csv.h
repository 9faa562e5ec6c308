#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace smelt::memory {

struct CsvRow {
  int line = 0;  ///< Where it starts, counted from 1.
  std::vector<std::string> cells;
};

/// A file's text without its byte-order mark, and in UTF-8 where it was in UTF-16. Throws InputError.
std::string decode_text(std::string_view bytes);

/// Splits text as RFC 4180 does, with any line ending. Cells lose the spaces round them. Rows lose their empty last
/// cells, and those with nothing left are dropped. A quote that is never closed is an ordinary character.
std::vector<CsvRow> split_csv(std::string_view text, char separator);

/// One line, with commas.
std::string format_csv_row(const std::vector<std::string>& cells);

}  // namespace smelt::memory
