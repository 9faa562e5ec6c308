#pragma once

#include "compiler/emit/emit.h"
#include "compiler/ir/program/variant.h"

namespace smelt {

/// What the manifest of a compiled model says about how its weights were made.
struct Compiled {
  /// An operand of a step that lies among the weights.
  struct Weight {
    size_t operand = 0;
    int64_t offset = 0;
    std::optional<Dims> strides;  ///< smelt 0.1 did not record them.
  };
  struct Step {
    std::string summary;
    std::vector<Origin> origins;
    StepSource source;
    Candidate candidate;
    std::vector<Weight> weights;
  };
  struct Variant {
    std::string inputs;  ///< As `describe_ports` gives them.
    std::string outputs;
    Lowering lowering;
    std::vector<Step> steps;
  };

  std::string name;
  std::string smelt_version;
  int sm = 0;
  bool embeds_weights = true;
  std::string layout;
  int64_t weight_bytes = 0;
  ModelNotes notes;
  std::vector<Variant> variants;
};

/// Reads the manifest of a folder that `smelt compile` wrote. Throws InputError.
Compiled read_compiled(const fs::path& folder);

/// Such as "f32 1x3x224x224, i64 4".
std::string describe_ports(const std::vector<TensorType>& ports);

}  // namespace smelt
