#pragma once

#include "compiler/plan/memory/csv.h"
#include "compiler/plan/memory/packing.h"

namespace smelt::memory {

/// A packing problem as a CSV file has it: the columns `lower`, `upper` and `size`, and any others.
struct BufferTable {
  std::vector<std::string> header;
  std::vector<CsvRow> rows;  ///< As long as the header, and with the numbers that were read in plain digits.
  Problem problem;           ///< A buffer for each row.
};

/// Takes a file as people and spreadsheets save it. Throws an InputError that names the line.
BufferTable read_buffer_table(std::string_view bytes);

/// The table as CSV, with the offsets in the column `offset`, which is added where there is none.
std::string format_buffer_table(BufferTable table, const Packing& packing);

}  // namespace smelt::memory
