#include "compiler/plan/memory/buffer_table.h"
#include "compiler/support/error.h"

/// Any bytes are refused, or pack validly into a table that reads back as the same problem.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace smelt::memory;
  BufferTable table;
  Packing packing;
  std::string written;
  try {
    table = read_buffer_table({data, size});
    table.problem.effort = 1e-4;
    packing = pack(table.problem);
    written = format_buffer_table(table, packing);
  } catch (const smelt::InputError&) {
    return 0;
  }
  SMELT_CHECK(packing.proven_bound <= packing.height);
  SMELT_CHECK(!validate(read_buffer_table(written).problem, packing));
  return 0;
}
