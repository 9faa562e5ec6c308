#include "compiler/driver/compile.h"

#include <fmt/format.h>

#include <memory>

#include "compiler/doctor/doctor.h"
#include "compiler/emit/emit.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "compiler/tools/smelt/model_flags.h"
#include "compiler/tools/smelt/subcommand.h"

namespace smelt {
namespace {

struct CompileFlags {
  ModelFlags model;
  std::string output;
  EmitOptions emit;
  bool no_build = false;
};

EmitOptions emit_options(const CompileFlags& flags, const Graph& graph) {
  EmitOptions options = flags.emit;
  options.is_cut = !flags.model.import.outputs.empty();
  for (const auto& [name, format] : flags.model.import.formats) {
    for (const Port& port : graph.inputs) {
      if (name.empty() || name == port.name) options.input_formats[port.name] = format.text;
    }
  }
  return options;
}

int compile(const CompileFlags& flags) {
  Graph graph = import_model(flags.model.path, flags.model.import);
  const fs::path output = flags.output;
  check_output_directory(output);
  doctor::require_health({.sm = flags.model.compile.sm,
                          .cudnn_root = flags.model.compile.cudnn_root,
                          .builds = !flags.no_build,
                          .may_tune = !flags.model.compile.locked,
                          .uses_cudnn = flags.model.compile.cudnn != CudnnSet::None});
  const EmitOptions emit = emit_options(flags, graph);
  const Program program = compile_graph(std::move(graph), flags.model.compile);
  emit_project(program, output, emit);
  if (!flags.no_build) build_project(output);
  fmt::print("{}: {} steps for sm_{}, {} of weights, an arena of {}, cuDNN: {}\n",
             (flags.no_build ? output : output / "bin" / program.name).string(), program.steps.size(), program.sm,
             format_bytes(program.weights.size()), format_bytes(program.arena_bytes), name_of(program.cudnn_set));
  return kDone;
}

Action declare(Flags& flags) {
  const auto given = std::make_shared<CompileFlags>();
  given->model.declare_import(flags);
  flags.option("-o,--output", "DIR", given->output, "Where the project goes");
  flags.require("--output");
  given->model.declare_compile(flags);
  flags.choice("--weights", kWeightStorageNames, given->emit.weights,
               "Inside the binary (the default), or in a file beside it");
  flags.flag("--no-build", given->no_build, "Write the sources only");
  return [given] { return compile(*given); };
}

const Subcommand kCompile({"compile", "Compiles a model to a library and an executable", declare});

}  // namespace
}  // namespace smelt
