#pragma once

#include <functional>

#include "compiler/import/import.h"

namespace smelt {

/// What an ONNX model computes, in a form that depends on nothing that smelt makes of it. Nor does it depend on the
/// names or the order of nodes and tensors, or on which equal tensors the exporter has merged.
///
/// Recipes store fingerprints of it, so neither its text nor its order may change without a new version of those.
struct Network {
  /// One place where a node reads a tensor: an initialiser, a Constant, an attribute, or an input given by --const.
  struct Use {
    std::string name;
    int tensor = 0;  ///< Its number on the Tape.
    TensorType type;
    bool is_attribute = false;
    bool is_number = false;  ///< A --const that fills its input.
    std::function<Tensor()> read;
    std::string hash;  ///< Of the contents, once `read` is gone.
  };
  struct Node {
    Origin origin;  ///< Empty for the inputs or the outputs of a graph.
    std::string text;
    std::vector<int> uses;
  };

  /// Those that the outputs need, depth first.
  std::vector<Node> nodes;
  std::vector<Use> uses;

  /// One for each node. They cover the contents of each use but the `free` ones.
  std::vector<std::string> fingerprints(const std::set<int>& free) const;
  /// Keeps only a hash of each tensor.
  void drop_contents();
};

/// Of the options, it heeds --outputs, --const and `separates_vectors`. Throws InputError.
Network describe_network(const fs::path& path, ImportOptions options);

}  // namespace smelt
