#pragma once

#include "compiler/compile.h"
#include "compiler/import/network.h"
#include "compiler/tools/refit/recipe.h"

namespace smelt {

/// Watches a compile, and then writes its recipe. Create it before the model is imported.
class RecipeRecorder {
 public:
  /// Call it once the model has been imported, whose errors are the better ones.
  void read_network(const fs::path& path, const ImportOptions& options);

  /// For `compile_variants`.
  OperandObserver observer();

  StoredRecipe finish(const std::vector<Variant>& variants, const CompileOptions& options) const;

 private:
  /// An exporter may have merged vectors that training will part, and the tape cannot tell their readers apart. So this
  /// optimises the model once more, with a vector for each reader. Nothing unless that gives the same steps and bytes.
  std::optional<Recipe> with_separate_vectors(const std::vector<Variant>& variants,
                                              const CompileOptions& options) const;

  Tape tape_;
  fs::path path_;
  ImportOptions import_;
  Network network_;
  std::map<std::array<size_t, 3>, int> entries_;  ///< Of the weights, by variant, step and operand.
};

}  // namespace smelt
