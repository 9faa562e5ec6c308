#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/ir/program/options.h"
#include "compiler/ir/variant_graph.h"
#include "compiler/support/files.h"

namespace smelt {

/// One variant of the executable that `smelt compile` left in a folder, as its manifest describes it.
struct BuiltModel {
  struct PortFile {
    std::string name;
    Shape shape;
    std::string file;       ///< The name of its .npy file.
    bool is_state = false;  ///< Or the next value of one.
  };

  struct Dimension {
    std::string name;
    int64_t bound = 0;
    int64_t example = 0;  ///< A length that goes with the others' examples.
  };

  fs::path executable;
  Precision precision = Precision::TF32;
  DimValues dims;
  std::vector<PortFile> inputs;
  std::vector<PortFile> outputs;
  std::map<std::string, std::string> input_formats;
  std::optional<DType> io_type;
  bool is_cut = false;
  std::map<std::string, int64_t> bounds;
  bool has_random_inputs = false;

  /// With bounded dimensions or state, the ports include the states and have the shapes of the examples.
  bool has_lengths = false;
  std::vector<Dimension> dimensions;
  std::optional<size_t> variant;  ///< That the executable is told to run. Otherwise the inputs' shapes choose.
};

/// Each variant. Throws InputError.
std::vector<BuiltModel> open_built_model(const fs::path& folder);

/// Runs the executable on the inputs of `graph`, and gives the outputs in the graph's order. Throws InputError where
/// the two have different ports, and passes the executable's status 2 or 3 on as the error with that status.
/// `weights` is a weights file, or empty.
std::vector<Tensor> run_built_model(const BuiltModel& built, const Graph& graph, const std::vector<Tensor>& inputs,
                                    const std::string& weights);

}  // namespace smelt
