// A user's operator. Its shape rule and its kernel are built by the host's compiler and run in child processes, so
// whatever they do cannot harm this one. docs/guides/plugins.md has the contract. All throws are InputErrors.
#pragma once

#include "compiler/import/onnx_model.h"
#include "compiler/ir/custom.h"

namespace smelt::importer {

class Plugin {
 public:
  explicit Plugin(const fs::path& file);

  /// As OnnxNode::full_type.
  const std::string& operator_name() const { return operator_; }
  const fs::path& file() const { return file_; }

  std::shared_ptr<const CustomKernel> plan(const OnnxNode& node, const std::vector<TensorType>& operands) const;

 private:
  fs::path file_;
  std::string source_;
  std::string operator_;
};

}  // namespace smelt::importer
