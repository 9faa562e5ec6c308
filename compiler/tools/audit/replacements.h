#pragma once

#include <string>

namespace smelt::audit {

/// What became of an old cuDNN routine.
struct Replacement {
  int removed_in = 0;  ///< The first major version without it, or 0 where cuDNN 9 has it.
  std::string advice;  ///< What to use instead. Empty for a routine that is current or not known.
};

Replacement find_replacement(const std::string& routine);

}  // namespace smelt::audit
