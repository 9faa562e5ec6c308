#pragma once

#include <cstdint>

/// The GPU that the kernel families have in mind as they choose what to offer. Their models only have to rank settings
/// well enough for the best to be among those timed. The figures are an H100's, per multiprocessor.
namespace smelt::native::machine {

constexpr int64_t kMultiprocessors = 132;
constexpr double kProductsPerCycle = 2048;  ///< In 16 bits.
constexpr double kLoadedBytesPerCycle = 44;
constexpr double kStoredBytesPerCycle = 24;
constexpr double kSharedBytesPerCycle = 128;
constexpr double kLatencyCycles = 900;

/// Two blocks of this size fit an H100's multiprocessor, and one fits every GPU from sm_80 on.
constexpr int64_t kPortableSharedBytes = int64_t{98} << 10;
constexpr int64_t kSharedBytes = int64_t{227} << 10;
/// For aligning the tiles, and for barriers.
constexpr int64_t kSharedSlack = 1024 + 256;

}  // namespace smelt::native::machine
