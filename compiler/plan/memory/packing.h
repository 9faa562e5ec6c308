#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

/// Static memory planning: buffers with lifetimes get offsets. Nothing here knows about the IR.
namespace smelt::memory {

struct Buffer {
  int64_t lower = 0;  ///< It lives from this time...
  int64_t upper = 0;  ///< ...up to but not including this one.
  int64_t size = 0;
};

struct Problem {
  std::vector<Buffer> buffers;
  /// Any packing within this is good enough. Without it, the aim is the lowest packing.
  std::optional<int64_t> capacity;
  /// Scales the work that the search may do. 1 is under a second, or some seconds where there is a capacity.
  double effort = 1;
};

struct Packing {
  std::vector<int64_t> offsets;  ///< One per buffer. Each is a multiple of whatever divides all the sizes.
  int64_t height = 0;            ///< The largest offset plus size. Above the capacity where nothing better was found.
  int64_t proven_bound = 0;      ///< No packing is lower. It is the lower bound, or more where the search proved so.
};

/// The peak of live bytes, below which no packing goes. Throws InputError where it overflows.
int64_t lower_bound(const Problem& problem);

/// The best packing found within a fixed amount of work, so the same on every machine. It has passed `validate`.
Packing pack(const Problem& problem);

/// What is wrong with a packing, or nothing. It shares no logic with the solver.
std::optional<std::string> validate(const Problem& problem, const Packing& packing);

}  // namespace smelt::memory
