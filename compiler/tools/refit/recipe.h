#pragma once

#include "compiler/ir/tape.h"
#include "compiler/tools/refit/compiled.h"

namespace smelt {

/// How every byte of a compiled model's weights follows from the tensors of its ONNX file, and for which other files
/// that holds. It is all that `refit` needs to know of the importer, the passes and the kernels.
struct Recipe {
  /// Where and how a value lies among the weights.
  struct Place {
    int value = 0;
    int64_t offset = 0;
    Dims strides;

    auto operator<=>(const Place&) const = default;
  };

  std::string network;  ///< A fingerprint of all nodes of the Network.
  std::string nodes;    ///< A few digits of each node's, to tell where another model differs.
  std::set<int> free;   ///< The Network's uses whose contents may change.
  /// For each tensor that a Source names, its uses. They must stay equal, since the compiled model cannot tell them
  /// apart.
  std::vector<std::vector<int>> tensors;
  std::vector<Tape::Entry> values;
  std::vector<Tape::Limit> limits;
  std::vector<Place> places;
};

/// Of each node's fingerprint in Recipe::nodes.
constexpr size_t kNodeDigits = 6;

/// `layout` is the weights' layout hash, to which the stored recipe is tied.
StoredRecipe store_recipe(const Recipe& recipe, const std::string& layout, int64_t weight_bytes);

/// The recipe of the model that was compiled into `folder`. Throws InputError.
Recipe load_recipe(const Compiled& compiled, const fs::path& folder);

}  // namespace smelt
