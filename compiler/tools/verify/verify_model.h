#pragma once

#include <optional>
#include <string>

#include "compiler/import/variants.h"
#include "compiler/plan/options.h"
#include "compiler/tools/verify/data_set.h"

namespace smelt {

/// What gives the expected outputs.
enum class Reference : uint8_t { Graph, OnnxRuntime };
inline constexpr std::string_view kReferenceNames[] = {"graph", "onnxruntime"};

/// The flags of `smelt verify`. Empty paths are flags that were not given.
struct VerifyOptions {
  std::string model;
  ImportOptions import;
  std::vector<DimValues> variants{{}};
  CompileOptions compile;
  bool precision_given = false;  ///< Otherwise a built model's own precision sets the tolerance.

  std::string data;
  std::vector<InputFile> input_files;  ///< They replace the inputs of `data`.
  uint64_t seed = 0;
  Reference against = Reference::Graph;

  std::string built;
  std::string weights;  ///< For the executable in `built`, in place of its own.
  bool host_kernels = false;

  std::optional<double> relative_tolerance;
  double absolute_tolerance = 0;
  std::string output_directory;
};

/// Checks a model as docs/verify.md describes, and prints the findings. Returns whether all results agree.
bool verify_model(const VerifyOptions& options);

}  // namespace smelt
