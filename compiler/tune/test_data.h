#pragma once

#include "compiler/backends/gpu/device.h"

namespace smelt {

/// Fills an input of a task with seeded values of both signs, sized so that no term of the result drowns the others.
/// A weight gets the same logical values whatever its layout.
void write_test_data(Device& device, const Task& task, int input, std::byte* destination);

/// Contents for a task's lengths at which it has less to do than at its bounds. None where it can leave nothing out.
std::vector<Tensor> shorter_lengths(const Task& task);

}  // namespace smelt
