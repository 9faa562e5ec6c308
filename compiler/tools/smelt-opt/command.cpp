#include "compiler/tools/smelt-opt/command.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "compiler/backends/cudnn/op_graph.h"
#include "compiler/backends/gpu/nvrtc.h"
#include "compiler/backends/native/native.h"
#include "compiler/import/import.h"
#include "compiler/ir/print.h"
#include "compiler/passes/pipeline.h"
#include "compiler/plan/selection.h"
#include "compiler/support/error.h"
#include "compiler/support/parallel.h"
#include "compiler/support/text.h"
#include "compiler/tools/common/target_flag.h"

namespace smelt {
namespace {

enum class Output : uint8_t { Graph, Tasks, Cudnn, Kernels, Resources };
constexpr std::string_view kOutputNames[] = {"graph", "tasks", "cudnn", "kernels", "resources"};

struct Options {
  std::string model;
  std::string passes;
  ImportOptions import;
  Precision precision = Precision::TF32;
  Output output = Output::Graph;
  int sm = 90;
  int stand_in = 0;

  GpuModel gpu() const {
    return stand_in != 0 ? GpuModel::typical(stand_in).standing_in_for(sm) : GpuModel::typical(sm);
  }
};

std::vector<Pass> named_passes(const std::vector<Pass>& all, const std::string& names) {
  if (names == "all") return all;
  std::vector<Pass> chosen;
  for (const std::string& name : names.empty() ? std::vector<std::string>() : split(names, ',')) {
    const auto found = std::ranges::find(all, name, &Pass::name);
    if (found == all.end()) {
      std::string known;
      for (const Pass& pass : all) known += fmt::format(" {}", pass.name);
      throw InputError("there is no pass {}\nthe pipeline is:{}", quote(name), known);
    }
    chosen.push_back(*found);
  }
  return chosen;
}

std::string print_resources(const KernelCode& kernel, const KernelCompiler& compiler) {
  const CompiledKernel compiled = compiler.compile(kernel);
  std::string text = fmt::format("{}: {} x {} threads, {} registers, {} bytes shared", kernel.name, kernel.blocks,
                                 kernel.threads, compiled.registers, kernel.shared_bytes);
  if (compiled.spilled_bytes > 0) text += fmt::format(", {} bytes spilled", compiled.spilled_bytes);
  if (compiled.stack_bytes > 0) text += fmt::format(", {} bytes of stack", compiled.stack_bytes);
  return text + "\n";
}

std::string print_task(const Task& task, const Options& options) {
  if (options.output == Output::Tasks) return task.signature() + "\n";
  if (options.output == Output::Cudnn) {
    const std::optional<cudnn::OpGraph> graph = cudnn::translate(task, {});
    return graph ? graph->describe() : "not for cuDNN\n";
  }
  std::optional<KernelCompiler> compiler;
  if (options.output == Output::Resources) compiler.emplace(options.gpu(), "");
  const std::vector<Candidate> candidates = native::offer(task, options.gpu());
  std::vector<std::string> texts(candidates.size());
  parallel_for(std::ssize(candidates), [&](int64_t i) {
    texts[i] = fmt::format("// {}\n", candidates[i].describe());
    for (const KernelCode& kernel : native::generate(task, candidates[i], options.gpu()).launches)
      texts[i] += compiler ? print_resources(kernel, *compiler) : kernel.source;
  });
  return join(texts, "");
}

void add_bounds(const std::string& text, ImportOptions& import) {
  for (const std::string& bound : split(text, ',')) {
    const std::vector<std::string> sides = split(bound, '=');
    if (sides.size() != 2) throw InputError("--bounds takes NAME=N, not {}", quote(bound));
    import.dims[sides[0]] = parse_integer(sides[1], "--bounds");
    import.bounded.insert(sides[0]);
  }
}

int run(const Options& options) {
  Graph graph = import_model(options.model, options.import);
  const bool lowers = options.output != Output::Graph;
  const std::vector<Pass> passes = named_passes(pipeline(graph, {options.precision}), lowers ? "all" : options.passes);
  graph = run_passes(std::move(graph), passes);
  if (!lowers) {
    fmt::print("{}", print(graph));
    return kDone;
  }
  for (const Group& group : groups_to_measure(graph, options.precision == Precision::TF32, {}, options.gpu())) {
    fmt::print("// task: {}\n{}\n", group.task.summary(), print_task(group.task, options));
  }
  return kDone;
}

Action declare(Flags& flags) {
  const auto options = std::make_shared<Options>();
  flags.option("MODEL", "FILE", options->model, "An .onnx or .onnxtxt file");
  flags.require("MODEL");
  flags.option("--passes", "A,B|all", options->passes, "The passes to run, in this order");
  flags.option(
      "--bounds", "NAME=N,...", [options](const std::string& text) { add_bounds(text, options->import); },
      "The bounds of open dimensions");
  flags.choice("--precision", kPrecisionNames, options->precision, "As for smelt compile");
  flags.option(
      "--target", "sm_NN", [options](const std::string& text) { options->sm = parse_target(text); }, "Default sm_90");
  flags.option(
      "--stand-in", "sm_NN", [options](const std::string& text) { options->stand_in = parse_target(text); },
      "The newer GPU that is to run the target's kernels");
  flags.choice("--print", kOutputNames, options->output,
               "The graph, or after all passes each task, its cuDNN graph, its kernels, or their registers and spills");
  return [options] { return run(*options); };
}

}  // namespace

Command opt_command(const std::string& name) {
  return {name, "Runs chosen passes on a model and prints the IR", declare};
}

}  // namespace smelt
