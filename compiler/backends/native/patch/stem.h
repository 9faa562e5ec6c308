// The patch kernel for sm_90 that takes a first convolution and its max pool through wgmma. Beside `wgmma`, its knobs
// are the `height` of a block's band of results, and the `columns` of the convolution that it multiplies at once.
#pragma once

#include "compiler/backends/native/family.h"
#include "compiler/backends/native/patch/layers.h"

namespace smelt::native {

std::vector<Setting> stem_tilings(const PatchLayers& layers, const GpuModel& gpu);

Kernel stem_kernel(const PatchLayers& layers, const Knobs& knobs, const GpuModel& gpu);

}  // namespace smelt::native
