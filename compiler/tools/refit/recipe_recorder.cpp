#include "compiler/tools/refit/recipe_recorder.h"

#include <algorithm>

#include "compiler/emit/weights_file.h"
#include "compiler/import/variants.h"
#include "compiler/plan/lower/extract.h"
#include "compiler/plan/optimised_graph.h"
#include "compiler/tools/refit/cut_recipe.h"

namespace smelt {
namespace {

/// The place of a step's operand, without its value. Nothing unless it has bytes among the weights.
std::optional<Recipe::Place> place_of(const Step& step, size_t operand) {
  const Value& value = step.task.operand_value(operand);
  if (step.addresses[operand].space != Address::Space::Weights || value.size() == 0) return std::nullopt;
  return Recipe::Place{.offset = step.addresses[operand].offset, .strides = value.layout->strides};
}

bool has_shared_vector(const Recipe& recipe, const Network& network) {
  return std::ranges::any_of(recipe.tensors, [&](const std::vector<int>& uses) {
    const Shape& shape = network.uses[uses.front()].type.shape;
    return uses.size() > 1 && recipe.free.contains(uses.front()) &&
           std::ranges::count(shape, 1) + 1 >= std::ssize(shape);
  });
}

/// Appends the places of a variant's weights, with their entries in another graph. False unless that has the variant's
/// steps and bytes.
bool find_places(const Graph& graph, const Variant& variant, Tape& tape, std::vector<Recipe::Place>& places) {
  const Uses uses(graph);
  for (size_t index = 0; index < variant.steps.size(); ++index) {
    const Step& step = variant.program.steps[index];
    const StepSource& source = variant.steps[index];
    if (std::ranges::max(source.nodes) >= std::ssize(graph.nodes)) return false;
    const Group group = extract_group(graph, uses, source.nodes, step.task.allow_tf32);
    if (source_of(group) != source) return false;
    for (size_t operand = 0; operand < group.operands.size(); ++operand) {
      std::optional<Recipe::Place> place = place_of(step, operand);
      if (!place) continue;
      const Value& weight = graph[group.operands[operand]];
      const Tensor compiled =
          Tensor::gather(weight.type, weight.shape, place->strides, variant.program.weights.bytes() + place->offset);
      if (compiled.byte_view() != weight.constant.value().byte_view()) return false;
      place->value = tape.entry_of(weight);
      places.push_back(std::move(*place));
    }
  }
  return true;
}

}  // namespace

void RecipeRecorder::read_network(const fs::path& path, const ImportOptions& options) {
  path_ = path;
  import_ = options;
  network_ = describe_network(path, options);
  network_.drop_contents();
}

OperandObserver RecipeRecorder::observer() {
  return [this](size_t variant, const Graph& graph, const StepOperands& operands) {
    for (size_t step = 0; step < operands.size(); ++step) {
      for (size_t operand = 0; operand < operands[step].size(); ++operand) {
        const Value& value = graph[operands[step][operand]];
        if (value.constant) entries_[{variant, step, operand}] = tape_.entry_of(value);
      }
    }
  };
}

StoredRecipe RecipeRecorder::finish(const std::vector<Variant>& variants, const CompileOptions& options) const {
  std::vector<Recipe::Place> places;
  for (const auto& [position, entry] : entries_) {
    const auto [variant, step, operand] = position;
    if (const auto place = place_of(variants[variant].program.steps[step], operand))
      places.emplace_back(*place).value = entry;
  }
  Recipe recipe = cut_recipe(tape_, network_, places);
  if (has_shared_vector(recipe, network_)) recipe = with_separate_vectors(variants, options).value_or(recipe);
  return store_recipe(recipe, weights_layout_of(variants), variants.front().program.weights.byte_size());
}

std::optional<Recipe> RecipeRecorder::with_separate_vectors(const std::vector<Variant>& variants,
                                                            const CompileOptions& options) const {
  ImportOptions import = import_;
  import.separates_vectors = true;
  std::vector<DimValues> dims;
  for (const Variant& variant : variants) dims.push_back(variant.dims);
  Tape tape;
  try {
    std::vector<VariantGraph> graphs = import_variants(path_, import, dims);
    std::vector<Recipe::Place> places;
    for (size_t index = 0; index < variants.size(); ++index) {
      const Lowering& lowering = variants[index].lowering;
      const OptimisedGraph optimised(std::move(graphs[index].graph), lowering.strategy, options);
      if (optimised.lowering(lowering.cuts).structure != lowering.structure ||
          !find_places(optimised.lay_out(lowering.cuts), variants[index], tape, places)) {
        return std::nullopt;
      }
    }
    return cut_recipe(tape, describe_network(path_, import), places);
  } catch (const InputError&) {
    // The file may have been removed or replaced while its model was tuned.
    return std::nullopt;
  }
}

}  // namespace smelt
