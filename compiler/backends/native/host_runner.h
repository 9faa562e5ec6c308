#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "compiler/ir/program/program.h"

namespace smelt {

/// Native kernels, built from their very source by the host's C++ compiler ($CXX, else c++).
class HostKernels {
 public:
  /// Throws EnvironmentError where there is no compiler.
  explicit HostKernels(const std::vector<const KernelCode*>& kernels);

  /// Runs a whole grid. `arguments` are the kernel's parameters.
  void run(const KernelCode& kernel, std::vector<void*> arguments) const;

 private:
  std::shared_ptr<void> library_;
};

/// Runs the steps of a program, which must all be native, in host memory. An index fault throws InputError.
std::function<void(const Step&, const std::vector<std::byte*>& operands, std::byte* workspace)> host_kernel_runner(
    const Program& program);

}  // namespace smelt
