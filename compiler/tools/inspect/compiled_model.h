#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/program/program.h"
#include "compiler/ir/variant_graph.h"
#include "compiler/support/files.h"

namespace smelt {

/// What an output folder of `smelt compile` says about itself. Every text in it is untrusted.
struct CompiledModel {
  struct Port {
    std::string name;
    std::string type;
    Shape shape;
    int64_t bytes = 0;
  };

  struct Step {
    std::string summary;
    std::vector<Origin> origins;
    Measurement choice;
    std::string reason;
    std::vector<Measurement> others;
    int64_t flops = 0;
    int64_t bytes = 0;
    std::string arithmetic;  ///< "f16", "tf32" and so on.
  };

  struct Variant {
    std::string dims;  ///< "batch=8 width=128".
    int64_t step_count = 0;
    double time_us = 0;
    int64_t arena_bytes = 0;
    int64_t weight_bytes = 0;  ///< That it would have alone.
  };

  struct ShippedFile {
    std::string label;
    std::optional<int64_t> bytes;  ///< Nothing where the file was not there to be measured.
  };

  std::string name;
  std::string target;
  std::string precision;
  std::string gpu;  ///< Empty where nothing was tuned.
  int64_t min_driver = 0;
  int64_t cudnn_version = 0;  ///< 0 without cuDNN.
  std::string cudnn_set;

  std::vector<Variant> variants;  ///< Empty where there is just one.
  size_t variant = 0;             ///< Whose ports, steps and buffers follow.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Port> states;  ///< Their shapes are the capacities.
  DimValues bounds;
  std::vector<Step> steps;
  std::vector<ArenaBuffer> buffers;  ///< Each lies within the arena and the steps.
  int64_t arena_bytes = 0;
  int64_t arena_lower_bound_bytes = 0;
  int64_t weight_bytes = 0;
  /// The executable's code, the weights and the libraries.
  std::vector<ShippedFile> shipped;

  /// "sm_90, fp16, driver 580 or newer, cuDNN 9.19.0 (jit)".
  std::string requirements() const;
  /// The sum of the steps' measured times.
  double time_us() const;
  int64_t port_bytes() const;
  /// What the arena would take if no two buffers shared a byte.
  int64_t unshared_bytes() const;
  /// Of the files whose size is known.
  int64_t shipped_bytes() const;
};

/// Throws InputError where manifest.json is missing, damaged or of a newer format, or has no such variant.
CompiledModel read_compiled_model(const fs::path& folder, int64_t variant = 0);

}  // namespace smelt
