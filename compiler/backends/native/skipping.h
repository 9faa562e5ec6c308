// The part of an Op by which a kernel leaves out results that are past its output's limits. See
// kernels/device/skip.cuh.
#pragma once

#include "compiler/backends/native/kernel_writer.h"

namespace smelt::native {

/// How a kernel goes through its first output. *Items* lie in row-major order along `axes`, and a *unit* is
/// `items_each` of them in a row.
struct Units {
  Dims axes;  ///< Outermost first. An item may hold any part of the others.
  int64_t items_each = 1;
  std::map<int64_t, int64_t> steps;  ///< The extent of an item along those axes where it is not 1.
};

/// Defines `skips(unit)`, unless no unit can lie wholly past a limit.
void define_skipping(KernelWriter& writer, const Units& units);

/// For a kernel whose blocks take turns at the units, and would be left with unequal shares. Beside `skips`, it defines
/// `unit_in_turn(turn)`, which ascends, and passes over only units that are skipped.
void define_skipping_in_turns(KernelWriter& writer, const Units& units);

/// Whether the units that remain can have gaps, and `unit_in_turn` closes them all.
bool turns_close_all_gaps(const Task& task, const Units& units);

}  // namespace smelt::native
