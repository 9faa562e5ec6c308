#include "compiler/tools/refit/refit.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include "compiler/import/variants.h"
#include "compiler/support/error.h"
#include "compiler/support/paths.h"
#include "compiler/support/text.h"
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

int run(const RefitFlags& flags) {
  check_output(flags.output);
  const Recipe recipe = read_recipe(flags.built);
  std::vector<std::string> words = recipe.notes.flags;
  for (const std::string& constant : flags.constants) words.push_back("--const=" + constant);
  words.insert(words.end(), {"--", flags.model});
  ModelFlags model;
  parse_flags(words, [&](Flags& declared) {
    model.declare_import(declared);
    model.declare_compile(declared);
  });
  model.compile.sm = recipe.sm;
  for (const std::string& name : recipe.notes.constants) {
    if (model.import.constants.contains(name)) continue;
    throw InputError("{} was compiled with the input {} as a constant\ngive it again with --const {}=FILE", recipe.name,
                     quote(name), name);
  }

  std::map<std::string, std::string> literals;
  std::vector<VariantGraph> graphs = import_as_recorded(model, literals);
  const std::string contents = refit(recipe, std::move(graphs), literals, model.compile);
  write_file(flags.output, contents);
  std::FILE* const messages = is_standard_output(flags.output) ? stderr : stdout;
  fmt::print(messages, "{}: {} of weights for {}, with the layout {}\n", flags.output,
             format_bytes(std::ssize(contents)), recipe.name, recipe.layout);
  if (recipe.embeds_weights) {
    fmt::print(
        messages,
        "{} has weights built in, and takes these only when given them: by --weights, or by weights_path in the API\n",
        recipe.name);
  }
  return kDone;
}

Action declare(Flags& flags) {
  const auto given = std::make_shared<RefitFlags>();
  flags.option("MODEL", "FILE", given->model, "The retrained model");
  flags.require("MODEL");
  flags.option("--built", "DIR", given->built, "The folder that `smelt compile` wrote; only its manifest.json is read");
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
