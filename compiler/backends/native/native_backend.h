#pragma once

#include <memory>

#include "compiler/backends/backend.h"
#include "compiler/backends/gpu/device.h"

namespace smelt::native {

std::unique_ptr<Backend> make_backend(Device& device, const GpuModel& gpu);

}  // namespace smelt::native
