#include "compiler/compile.h"
#include "compiler/plan/slow_steps.h"

#include <fmt/format.h>

#include <memory>

#include "compiler/emit/output_folder.h"
#include "compiler/emit/project.h"
#include "compiler/import/variants.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "compiler/tools/doctor/doctor.h"
#include "compiler/tools/refit/recipe_recorder.h"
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

/// These say where and how fast a model is compiled, and not what its graph is. `smelt refit` repeats all others.
const std::vector<std::string> kUnrecordedFlags{
    "--output", "--name",       "--const",         "--target",  "--cudnn",    "--cudnn-root", "--tuning", "--gpu",
    "--locked", "--max-memory", "--deterministic", "--weights", "--no-build", "--stand-in",   "--plugin"};

EmitOptions emit_options(const CompileFlags& flags, const Graph& graph) {
  EmitOptions options = flags.emit;
  for (const auto& [name, tensor] : flags.model.import.constants) options.notes.constants.push_back(name);
  options.is_cut = !flags.model.import.outputs.empty();
  options.bounds = flags.model.import.bounds;
  options.has_random_inputs = flags.model.import.random_inputs;
  for (const auto& [name, format] : flags.model.import.formats) {
    for (const Port& port : graph.inputs) {
      if (name == port.name || (name.empty() && &port == graph.inputs.data()))
        options.input_formats[port.name] = format.text;
    }
  }
  return options;
}

/// The C API has no type for 8-bit floats.
void check_port_types(const Graph& graph) {
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports) {
      if (is_fp8(graph[port.value].type))
        throw InputError(
            "{} holds 8-bit floats, which no input or output may\nquantise and dequantise within the model",
            quote(port.name));
    }
  }
}

int compile(CompileFlags& flags) {
  const ModelFlags& model = flags.model;
  RecipeRecorder recorder;
  std::vector<VariantGraph> graphs =
      import_variants(model.path, model.import, model.variants.combinations(), &flags.emit.notes.literals);
  check_port_types(graphs.front().graph);
  recorder.read_network(model.path, model.import);
  const fs::path output = flags.output;
  const OutputFolder folder(output);
  check_output_directory(output);
  doctor::require_health({.sm = model.compile.sm,
                          .cudnn_root = model.compile.cudnn_root,
                          .builds = !flags.no_build,
                          .may_tune = !model.compile.locked,
                          .uses_cudnn = model.compile.cudnn != CudnnSet::None});
  EmitOptions emit = emit_options(flags, graphs.front().graph);
  const std::vector<Variant> variants = compile_variants(std::move(graphs), model.compile, recorder.observer());
  emit.notes.recipe = recorder.finish(variants, model.compile);
  if (const std::string warning = describe_slow_steps(variants); !warning.empty()) report(warning);
  emit_project(variants, folder, emit, !flags.no_build);

  const Project project(variants, emit);
  const Program& program = project.program;
  fmt::print(
      "{}: {} for sm_{}, {} of weights, an arena of {}, cuDNN: {}\n",
      (flags.no_build ? output : output / "bin" / program.name).string(),
      variants.size() > 1 ? fmt::format("{} variants", variants.size()) : fmt::format("{} steps", program.steps.size()),
      program.target.sm, format_bytes(program.weights.size()), format_bytes(project.arena_bytes),
      name_of(project.cudnn_set));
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
  return [given, flags] {
    given->emit.notes.flags = flags.given_except(kUnrecordedFlags);
    return compile(*given);
  };
}

const Subcommand kCompile({"compile", "Compiles a model to a library and an executable", declare});

}  // namespace
}  // namespace smelt
