#pragma once

#include <map>

#include "compiler/emit/names.h"
#include "compiler/ir/program/variant.h"
#include "compiler/support/files.h"

namespace smelt {

/// Whether the weights become part of the binary, or stay in share/NAME.weights and are read at start-up.
enum class WeightStorage : uint8_t { Embedded, File };

/// As the flag spells them, in the order of the enumeration.
inline constexpr std::string_view kWeightStorageNames[] = {"embedded", "file"};

/// x86-64 code reaches 2 GiB in all, and the program that links a model needs some of that.
constexpr int64_t kMostEmbeddedBytes = int64_t{1} << 30;

/// How the weights are computed from the model's tensors.
struct StoredRecipe {
  std::string json;  ///< For the manifest.
  std::string data;  ///< For kRecipeDataName: the large tables that are not in the model. Most recipes have none.
};

constexpr const char* kRecipeDataName = "recipe.bin";

/// What the manifest keeps about the model, for `smelt refit`.
struct ModelNotes {
  std::vector<std::string> flags;               ///< Those that decide the graph, as `--flag=value`, without --const.
  std::vector<std::string> constants;           ///< The inputs that --const named.
  std::map<std::string, std::string> literals;  ///< As `import_model` gives them.
  StoredRecipe recipe;
};

struct EmitOptions {
  WeightStorage weights = WeightStorage::Embedded;  ///< Past kMostEmbeddedBytes it is File anyway.
  // How the program's ports differ from the model's, for the header's readers and for `smelt verify --built`.
  std::map<std::string, std::string> input_formats;  ///< By input name.
  bool is_cut = false;                               ///< Whether --outputs chose the outputs.
  std::map<std::string, int64_t> bounds;             ///< --bound, by tensor.
  bool has_random_inputs = false;
  ModelNotes notes;
};

class OutputFolder;

/// Writes the source tree of a model and, if it `builds`, its lib/ and bin/. The same variants give the same bytes.
///
/// The folder changes whole or not at all. Over an earlier tree it removes what is stale, built products included, and
/// leaves alone both unchanged files and files that it did not write. Where one of the latter is in the way, it throws
/// an InputError. A failed build throws an EnvironmentError that quotes its log.
void emit_project(const std::vector<Variant>& variants, const OutputFolder& folder, const EmitOptions& options,
                  bool builds);

/// Throws the InputError of `emit_project` where the folder is plainly another project's, or its manifest is damaged.
/// It is quick, so call it before tuning.
void check_output_directory(const fs::path& directory);

}  // namespace smelt
