#include <cstdio>
#include <memory>

#include "compiler/emit/manifest.h"
#include "compiler/import/variants.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "compiler/tools/inspect/reports.h"
#include "compiler/tools/smelt/model_flags.h"
#include "compiler/tools/smelt/subcommand.h"

namespace smelt {
namespace {

struct InspectFlags {
  ModelFlags model;
  std::optional<int64_t> shown;
  bool html = false;
  std::string output;
};

std::string report_for(const InspectFlags& flags) {
  const std::string& path = flags.model.path;
  const ImportOptions& import = flags.model.import;
  std::error_code unreadable;
  if (!fs::is_directory(path, unreadable)) {
    if (flags.html) {
      throw InputError(
          "--html draws a compiled model, and {} is no folder\ngive the folder that `smelt compile -o` wrote",
          quote(path));
    }
    if (flags.shown) throw InputError("--show picks a variant of a compiled model, and {} is no folder", quote(path));
    return model_report(describe_variants(path, import, flags.model.variants.combinations()));
  }
  if (!import.shapes.empty() || !import.dims.empty() || !import.constants.empty() || !import.formats.empty() ||
      !import.outputs.empty() || !import.states.empty()) {
    throw InputError("--shape, --dim, --const, --input-format and --outputs are for a model file, and {} is a folder",
                     quote(path));
  }
  if (import.io_type) throw InputError("--io-type is for a model file, and {} is a folder", quote(path));
  if (!flags.model.variants.empty()) {
    throw InputError(
        "--dim and --variant are for a model file, and {} is a folder\npick a variant by its number, with --show N",
        quote(path));
  }
  const CompiledModel model = read_compiled_model(path, flags.shown.value_or(0));
  return flags.html ? folder_page(model) : folder_report(model);
}

void check_output(const InspectFlags& flags) {
  std::error_code missing;
  if (fs::is_directory(flags.output, missing)) throw InputError("-o {} is a folder\nname a file", quote(flags.output));
  for (const fs::path& source : {fs::path(flags.model.path), fs::path(flags.model.path) / kManifestName}) {
    if (fs::equivalent(flags.output, source, missing)) {
      throw InputError("-o {} would replace what is being inspected\ngive it another file", quote(flags.output));
    }
  }
}

int inspect(const InspectFlags& flags) {
  check_output(flags);
  const std::string text = report_for(flags);
  if (!flags.output.empty()) {
    write_file(flags.output, text);
  } else if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw EnvironmentError("cannot write to standard output");
  }
  return kDone;
}

Action declare(Flags& flags) {
  const auto given = std::make_shared<InspectFlags>();
  given->model.declare_import(flags);
  flags.option(
      "--show", "N", [given](const std::string& text) { given->shown = parse_integer(text, "--show"); },
      "Which variant of a compiled model to show in full (default: 0)");
  flags.flag("--html", given->html, "Where MODEL is a folder that smelt compile wrote: one page with charts");
  flags.option("-o,--output", "FILE", given->output, "Write here instead of to standard output");
  return [given] { return inspect(*given); };
}

const Subcommand kInspect({"inspect", "Describes a model file, or the folder of a compiled model", declare});

}  // namespace
}  // namespace smelt
