#pragma once

#include <cstdint>
#include <string_view>

namespace smelt {

enum class Precision : uint8_t { TF32, FP32, FP16, BF16 };

/// Which of cuDNN's library files a program may need.
enum class CudnnSet : uint8_t { Auto, Full, Jit, None };

/// As the flags spell them, in the order of the enumerations.
inline constexpr std::string_view kPrecisionNames[] = {"tf32", "fp32", "fp16", "bf16"};
inline constexpr std::string_view kCudnnSetNames[] = {"auto", "full", "jit", "none"};

constexpr std::string_view name_of(Precision precision) { return kPrecisionNames[static_cast<size_t>(precision)]; }
constexpr std::string_view name_of(CudnnSet set) { return kCudnnSetNames[static_cast<size_t>(set)]; }

/// The relative L2 error that a whole model may have at a precision.
constexpr double default_tolerance(Precision precision) {
  constexpr double kTolerances[] = {2e-3, 1e-4, 1e-2, 5e-2};
  return kTolerances[static_cast<size_t>(precision)];
}

}  // namespace smelt
