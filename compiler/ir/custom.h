#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/ir/operations.h"
#include "compiler/ir/tensor.h"

namespace smelt {

/// A plugin's kernel, as planned for one node.
struct CustomKernel {
  std::string name;   ///< Of the operator.
  std::string scope;  ///< An identifier that no other kernel has.
  /// The plugin's file in the namespace `scope`. There, `launch` takes the operands, the results and the workspace.
  std::string source;
  std::vector<TensorType> operands;
  std::vector<TensorType> results;
  int64_t blocks = 1;
  int64_t threads = 1;
  int64_t workspace_bytes = 0;
  /// Gives the results on the CPU. Throws InputError where the kernel misbehaves.
  std::function<std::vector<Tensor>(const std::vector<Tensor>& operands)> evaluate;
};

}  // namespace smelt
