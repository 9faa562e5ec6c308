#include "compiler/compile.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "compiler/ir/lengths.h"
#include "compiler/passes/pipeline.h"
#include "compiler/plan/lower/weight_pool.h"
#include "compiler/plan/optimised_graph.h"
#include "compiler/plan/plan.h"
#include "compiler/plan/states.h"
#include "compiler/plan/target.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

/// The steps whose choice does not rest on this smelt's own measurements.
struct Untuned {
  size_t steps = 0;
  size_t guessed = 0;
  size_t outdated = 0;  ///< Carried over from another smelt's records, or guessed because those lack them.

  void count(const Plan& plan, const TuningSession& session) {
    for (const auto& [group, index] : plan.selection.choices) {
      const Measurement& choice = plan.measured.measurements[group][index];
      ++steps;
      if (choice.candidate.backend == BackendId::Native && session.is_outdated(plan.measured.groups[group].task)) {
        ++outdated;
      } else if (choice.time_us == 0) {
        ++guessed;
      }
    }
  }

  void tell(const Target& target) const {
    if (outdated > 0) {
      report(fmt::format(
          "the records are from another version of smelt: {} of {} steps would gain from tuning again, on {}", outdated,
          steps, target.gpu));
    }
    if (guessed == 0) return;
    if (target.gpu.empty()) {
      report(fmt::format(
          "nothing was tuned: there is no sm_{} GPU here and no record for one, so all steps are native kernels",
          target.model.sm));
    } else {
      report(fmt::format("{} of {} steps were not tuned: {} is not here, and the records lack them", guessed, steps,
                         target.gpu));
    }
  }
};

/// A build that suddenly ships other libraries should not come as a surprise.
void remember_auto_choice(const LibraryOption& chosen, const Graph& graph, const CompileOptions& options,
                          TuningSession& session) {
  std::string label = fmt::format("{} {} on {}", options.name, name_of(options.precision), session.target().gpu);
  for (const Port& port : graph.inputs) label += " " + format_shape(graph[port.value].shape);
  const std::string choice =
      fmt::format("{} ({} of libraries)", name_of(chosen.set), format_bytes(chosen.library_bytes));
  if (const std::optional<std::string> before = session.records().choice(label); before && *before != choice) {
    report(fmt::format("--cudnn auto now chooses {}; it chose {} before", choice, *before));
  }
  if (options.locked || !session.target().gpu_present) return;
  session.records().put_choice(label, choice);
  session.records().save();
}

/// The CUDA context is not measured: its size depends on the GPU and the driver, and smelt may be running without
/// either.
void report_device_memory(const std::vector<Variant>& variants) {
  constexpr int64_t kEstimatedContextBytes = int64_t{512} << 20;
  const auto bytes_of = [](std::span<const ProgramPort> ports) {
    int64_t bytes = 0;
    for (const ProgramPort& port : ports) bytes += element_count(port.shape) * size_of(port.type);
    return bytes;
  };
  const int64_t weights = variants.front().program.weights.size();
  int64_t arena = 0;
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t state = 0;
  for (const Variant& variant : variants) {
    const Program& program = variant.program;
    const Lengths* lengths = program.lengths.get();
    const std::span<const ProgramPort> taken(program.inputs);
    const std::span<const ProgramPort> given(program.outputs);
    arena = std::max(arena, program.arena_bytes);
    inputs = std::max(inputs, bytes_of(lengths != nullptr ? taken.first(lengths->caller_inputs()) : taken));
    outputs = std::max(outputs, bytes_of(lengths != nullptr ? given.first(lengths->caller_outputs()) : given));
    if (lengths == nullptr) continue;
    int64_t bytes = 0;
    for (const Lengths::State& each : lengths->states)
      bytes += bytes_of(taken.subspan(each.input, 1)) * (each.update == Lengths::State::Update::Replace ? 2 : 1);
    state = std::max(state, bytes);
  }
  report(fmt::format(
      "device memory: {} = weights {} + arena {} + inputs {} + outputs {}{}\n"
      "the CUDA context adds about {} per process (an estimate)",
      format_bytes(weights + arena + inputs + outputs), format_bytes(weights), format_bytes(arena),
      format_bytes(inputs), format_bytes(outputs), state > 0 ? ", and " + format_bytes(state) + " for each state" : "",
      format_bytes(kEstimatedContextBytes)));
}

Variant compile_variant(Graph graph, const CompileOptions& options, TuningSession& session, WeightPool& pool,
                        Untuned& untuned, const OperandObserver& observer, size_t index) {
  const Target& target = session.target();
  Plan plan = plan_program(std::move(graph), options, session);

  const LibraryOption& chosen = choose_libraries(plan.library_options, options.cudnn);
  untuned.count(plan, session);
  if (target.cudnn && plan.selection.untimed_steps == 0) {
    report(describe_options(plan.library_options, chosen));
    if (options.cudnn == CudnnSet::Auto) remember_auto_choice(chosen, plan.measured.graph, options, session);
  }

  const StepOperands operands = plan.draft.operands;
  Variant variant{.program = complete_program(plan.measured.graph, std::move(plan.draft), session),
                  .lowering = plan.lowering,
                  .row_dependence = plan.row_dependence};
  for (const Selection::Choice& choice : plan.selection.choices)
    variant.steps.push_back(source_of(plan.measured.groups[choice.group]));
  if (observer) observer(index, plan.measured.graph, operands);
  pool.add(plan.measured.graph, operands, variant);
  Program& program = variant.program;
  program.name = options.name;
  program.precision = options.precision;
  program.gpu = target.gpu;
  variant.multiprocessors = target.multiprocessors;
  program.cudnn_set = set_of(plan.measured, plan.selection);
  if (program.cudnn_set != CudnnSet::None) {
    program.cudnn = *target.cudnn;
    program.cudnn.library_paths = locate_libraries(plan.selection.libraries, *target.cudnn);
  }
  return variant;
}

}  // namespace

Program compile_graph(Graph graph, const CompileOptions& options) {
  std::vector<VariantGraph> only(1);
  only.front().graph = std::move(graph);
  return std::move(compile_variants(std::move(only), options).front().program);
}

std::vector<Variant> compile_variants(std::vector<VariantGraph> graphs, const CompileOptions& options,
                                      const OperandObserver& observer) {
  lay_out_states(graphs, storage_type(options.precision));
  TuningSession session = open_tuning_session(options);
  WeightPool pool;
  Untuned untuned;
  std::vector<Variant> variants(graphs.size());
  for (const size_t index : largest_first(graphs)) {
    auto& [dims, graph] = graphs[index];
    if (graphs.size() > 1) report(fmt::format("variant {}: {}", index, format_dim_values(dims)));
    variants[index] = compile_variant(std::move(graph), options, session, pool, untuned, observer, index);
    variants[index].dims = dims;
  }
  pool.finish(variants);
  untuned.tell(session.target());
  report_device_memory(variants);
  return variants;
}

}  // namespace smelt
