#pragma once

#include "compiler/plan/memory/timeline.h"

namespace smelt::memory {

struct SearchResult {
  enum Outcome { kFits, kCannotFit, kGaveUp };

  Outcome outcome = kGaveUp;
  Packing packing;   ///< Where it fits.
  int64_t work = 0;  ///< What it used, which may be a little over the limit.
};

/// Looks for a packing within `capacity`, which no section's load exceeds. Given enough work, it finds one or proves
/// that there is none.
///
/// It is branch and bound on a Skyline: a block goes at the bottom of a valley, or it does not. It branches in the
/// section with the fewest choices, the least slack and the most past conflicts. From a dead end it jumps back over
/// the moves that had no part in it, and it restarts with other priorities after runs of Luby's lengths.
SearchResult search(const Timeline& timeline, int64_t capacity, int64_t work_limit);

}  // namespace smelt::memory
