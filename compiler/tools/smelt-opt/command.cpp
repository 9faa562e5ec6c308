#include "compiler/tools/smelt-opt/command.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "compiler/backends/cudnn/op_graph.h"
#include "compiler/backends/native/native.h"
#include "compiler/import/import.h"
#include "compiler/ir/print.h"
#include "compiler/passes/pipeline.h"
#include "compiler/plan/selection.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

enum class Output : uint8_t { Graph, Tasks, Cudnn, Kernels };
constexpr std::string_view kOutputNames[] = {"graph", "tasks", "cudnn", "kernels"};
constexpr int kSm = 90;

struct Options {
  std::string model;
  std::string passes;
  Precision precision = Precision::TF32;
  Output output = Output::Graph;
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

std::string print_task(const Task& task, Output output) {
  if (output == Output::Tasks) return task.signature() + "\n";
  if (output == Output::Cudnn) {
    const std::optional<cudnn::OpGraph> graph = cudnn::translate(task, {});
    return graph ? graph->describe() : "not for cuDNN\n";
  }
  std::string text;
  for (const Candidate& candidate : native::offer(task, kSm)) {
    text += fmt::format("// {}\n{}", candidate.describe(), native::generate(task, candidate).code.source);
  }
  return text;
}

int run(const Options& options) {
  Graph graph = import_model(options.model);
  const bool lowers = options.output != Output::Graph;
  const std::vector<Pass> passes = named_passes(pipeline(graph, {options.precision}), lowers ? "all" : options.passes);
  graph = run_passes(std::move(graph), passes);
  if (!lowers) {
    fmt::print("{}", print(graph));
    return kDone;
  }
  for (const Group& group : groups_to_measure(graph, options.precision == Precision::TF32, {}, kSm)) {
    fmt::print("// task: {}\n{}\n", group.task.summary(), print_task(group.task, options.output));
  }
  return kDone;
}

Action declare(Flags& flags) {
  const auto options = std::make_shared<Options>();
  flags.option("MODEL", "FILE", options->model, "An .onnx or .onnxtxt file");
  flags.require("MODEL");
  flags.option("--passes", "A,B|all", options->passes, "The passes to run, in this order");
  flags.choice("--precision", kPrecisionNames, options->precision, "As for smelt compile");
  flags.choice("--print", kOutputNames, options->output,
               "The graph, or after all passes each task, its cuDNN graph or its kernels");
  return [options] { return run(*options); };
}

}  // namespace

Command opt_command(const std::string& name) {
  return {name, "Runs chosen passes on a model and prints the IR", declare};
}

}  // namespace smelt
