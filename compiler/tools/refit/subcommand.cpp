#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include "compiler/emit/weights_file.h"
#include "compiler/import/variants.h"
#include "compiler/support/error.h"
#include "compiler/support/paths.h"
#include "compiler/support/text.h"
#include "compiler/tools/refit/follow_recipe.h"
#include "compiler/tools/refit/misfit.h"
#include "compiler/tools/refit/rerun_passes.h"
#include "compiler/tools/smelt/model_flags.h"
#include "compiler/tools/smelt/subcommand.h"
#include "runtime/weights_format.h"

namespace smelt {
namespace {

struct RefitFlags {
  std::string model;
  std::string built;
  std::string output;
  std::vector<std::string> constants;
};

/// The only kind of file that is replaced is a weights file, or an empty one. A pipe or device is written to.
void check_output(const fs::path& path) {
  std::error_code missing;
  if (!fs::exists(path, missing) || fs::is_other(path, missing) || fs::is_symlink(follow_links(path))) return;
  if (fs::is_regular_file(path, missing)) {
    const runtime::WeightsHeader header;
    std::string start(sizeof header.magic, '\0');
    std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
    if (start == std::string_view(header.magic, sizeof header.magic) || fs::is_empty(path, missing)) return;
  }
  throw InputError("-o {} exists, and is no weights file\nname another file", quote(path.string()));
}

/// The importer's way out is a change to the flags, and those are settled.
std::vector<VariantGraph> import_as_recorded(const ModelFlags& model, std::map<std::string, std::string>& literals) {
  try {
    return import_variants(model.path, model.import, model.variants.combinations(), &literals);
  } catch (const Curable<InputError>& error) {
    throw InputError("this model is refused with the flags of the compiled one\n{}", error.what());
  }
}

Tensor weights_by_recipe(const Compiled& compiled, const fs::path& folder, const ModelFlags& model) {
  const Recipe recipe = load_recipe(compiled, folder);
  const Network network = describe_network(model.path, model.import);
  const std::optional<std::string> difference = find_difference(compiled, recipe, network);
  if (!difference) return follow_recipe(compiled, recipe, network);

  // The importer may know a better cause.
  std::map<std::string, std::string> literals;
  import_as_recorded(model, literals);
  std::map<std::string, std::string> changed;
  for (int index = 0; index < std::ssize(network.uses); ++index) {
    const auto now = literals.find(network.uses[index].name);
    const auto before = compiled.notes.literals.find(network.uses[index].name);
    if (recipe.free.contains(index) || now == literals.end() || before == compiled.notes.literals.end()) continue;
    if (now->second != before->second) changed.insert(*now);
  }
  refuse_misfit(compiled, *difference, changed);
}

Tensor weights_by_passes(const Compiled& compiled, const ModelFlags& model) {
  std::map<std::string, std::string> literals;
  std::vector<VariantGraph> graphs = import_as_recorded(model, literals);
  return rerun_passes(compiled, std::move(graphs), literals, model.compile);
}

int run(const RefitFlags& flags) {
  check_output(flags.output);
  const Compiled compiled = read_compiled(flags.built);
  std::vector<std::string> words = compiled.notes.flags;
  for (const std::string& constant : flags.constants) words.push_back("--const=" + constant);
  words.insert(words.end(), {"--", flags.model});
  ModelFlags model;
  parse_flags(words, [&](Flags& declared) {
    model.declare_import(declared);
    model.declare_compile(declared);
  });
  model.compile.sm = compiled.sm;
  for (const std::string& name : compiled.notes.constants) {
    if (model.import.constants.contains(name)) continue;
    throw InputError("{} was compiled with the input {} as a constant\ngive it again with --const {}=FILE",
                     compiled.name, quote(name), name);
  }

  const Tensor weights = compiled.notes.recipe.json.empty() ? weights_by_passes(compiled, model)
                                                            : weights_by_recipe(compiled, flags.built, model);
  const std::string contents = weights_file(compiled.layout, weights);
  write_file(flags.output, contents);
  std::FILE* const messages = is_standard_output(flags.output) ? stderr : stdout;
  fmt::print(messages, "{}: {} of weights for {}, with the layout {}\n", flags.output,
             format_bytes(std::ssize(contents)), compiled.name, compiled.layout);
  if (compiled.embeds_weights) {
    fmt::print(
        messages,
        "{} has weights built in, and takes these only when given them: by --weights, or by weights_path in the API\n",
        compiled.name);
  }
  return kDone;
}

Action declare(Flags& flags) {
  const auto given = std::make_shared<RefitFlags>();
  flags.option("MODEL", "FILE", given->model, "The retrained model");
  flags.require("MODEL");
  flags.option("--built", "DIR", given->built,
               "The folder that `smelt compile` wrote, or one with its manifest.json and any recipe.bin");
  flags.require("--built");
  flags.option("-o,--output", "FILE", given->output, "Where the weights file goes");
  flags.require("--output");
  flags.repeated(
      "--const", "INPUT=FILE", [given](const std::string& text) { given->constants.push_back(text); },
      "For each input that `smelt compile` made a constant");
  return [given] { return run(*given); };
}

const Subcommand kRefit({"refit", "Writes a retrained model's weights for a model that is compiled already", declare});

}  // namespace
}  // namespace smelt
