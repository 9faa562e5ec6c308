// The flash kernel for sm_90 that loads by TMA. Beside `tma`, its knobs are `keys` and `stages`.
#pragma once

#include "compiler/backends/native/family.h"

namespace smelt::native {

/// For an Attention in 16 bits that the other flash kernel runs.
std::vector<Knobs> flash_tma_tilings(const Task& task, const GpuModel& gpu);

Kernel flash_tma_kernel(const Task& task, const Knobs& knobs, const GpuModel& gpu);

}  // namespace smelt::native
