#include "compiler/plan/plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/backends/native/product.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/ir/print.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/released_passes.h"
#include "compiler/passes/row_dependence.h"
#include "compiler/plan/fit_engines.h"
#include "compiler/plan/fit_splits.h"
#include "compiler/plan/optimised_graph.h"
#include "compiler/support/cure.h"
#include "compiler/support/text.h"
#include "compiler/tune/carry_over.h"

namespace smelt {
namespace {

constexpr int kMostAttempts = 4;
/// Where frugal candidates are this much slower than the fastest, smaller pieces are tuned too.
constexpr double kMostSlowdown = 1.2;
/// Fewer channels than this do not fill one load of the tensor cores.
constexpr int64_t kFewChannels = 8;
/// The other layout doubles the tuning, so it is tried only where this share of the time is at stake.
constexpr double kLeastShareAtStake = 0.25;

Strategy for_target(Strategy strategy, const TuningSession& session) {
  strategy.multiplies_fp8 = session.target().model.multiplies(DType::E4M3);
  return strategy;
}

/// Plans a graph by one strategy.
class Planner {
 public:
  Planner(Graph graph, Strategy strategy, const CompileOptions& options, TuningSession& session)
      : options_(options),
        session_(session),
        optimised_(std::move(graph), for_target(strategy, session), options),
        row_dependence_(row_dependence(optimised_.graph())) {}

  /// Nothing where the arena cannot be made to fit.
  std::optional<Plan> run() {
    if (!options_.max_memory) return tune({});
    const int64_t limit = *options_.max_memory;
    if (fits_by_chains_alone(limit)) {
      if (Plan plan = tune({}); plan.draft.program.arena_bytes <= limit) return plan;
    }
    splits_.emplace(optimised_.graph(), optimised_.layout_passes());
    // The drafts assume the plain kernels' memory. Where the real candidates need more, the pieces must be smaller.
    int64_t target = limit;
    for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
      const std::optional<std::vector<Cut>> cuts = splits_->plan(target);
      if (!cuts) break;
      Plan plan = tune(*cuts);
      const int64_t arena = plan.draft.program.arena_bytes;
      if (arena <= limit) return with_room_for_fast_engines(std::move(plan), *cuts);
      if (attempt == 0) tuned_arena_ = arena;
      target -= (arena - limit) << attempt;
    }
    return std::nullopt;
  }

  std::string structure(const std::vector<Cut>& cuts = {}) const { return optimised_.lowering(cuts).structure; }

  bool has_same_graph_as(const Planner& other) const {
    return print(optimised_.lay_out({})) == print(other.optimised_.lay_out({}));
  }

  /// Why `run` gave nothing.
  SplitPlanner::Refusal refusal() {
    if (!tuned_arena_) return splits_->explain_refusal(options_.max_memory.value());
    return {*tuned_arena_, fmt::format("with the workspaces that its steps need, it takes {} bytes", *tuned_arena_)};
  }

 private:
  /// Splits are planned without chains, which store none of the values inside them.
  bool fits_by_chains_alone(int64_t limit) const {
    const auto fits = [&](std::optional<GpuModel> chains_for) {
      const MeasuredGraph guessed = guess_graph(optimised_.lay_out({}), chains_for);
      return find_lifetimes(guessed.graph, sketch_steps(guessed, select_fastest(guessed, {}))).peak <= limit;
    };
    return !fits(std::nullopt) && fits(session_.target().model);
  }

  Plan with_room_for_fast_engines(Plan plan, const std::vector<Cut>& cuts) {
    const Selection fastest = select_with_memory(plan.measured, allowance_of(plan), std::nullopt);
    if (fastest.untimed_steps > 0 || plan.selection.time_us <= kMostSlowdown * fastest.time_us) return plan;
    // What the fastest need is taken to shrink with the pieces.
    const int64_t needed = find_lifetimes(plan.measured.graph, sketch_steps(plan.measured, fastest)).peak;
    const double factor = static_cast<double>(*options_.max_memory) / static_cast<double>(needed);
    const auto finer =
        splits_->plan(static_cast<int64_t>(factor * static_cast<double>(plan.draft.program.arena_bytes)));
    if (!finer || *finer == cuts) return plan;
    Plan other = tune(*finer);
    const bool wins = other.draft.program.arena_bytes <= *options_.max_memory && other.selection.untimed_steps == 0 &&
                      other.selection.time_us < plan.selection.time_us;
    return std::move(wins ? other : plan);
  }

  Allowance allowance_of(const Plan& plan) const {
    return {choose_libraries(plan.library_options, options_.cudnn).selection.libraries, options_.deterministic};
  }

  Plan tune(const std::vector<Cut>& cuts) {
    for (const Cut& cut : cuts) {
      trace(fmt::format("nodes {} to {} of {} are split: {} by batch, {} in space", cut.first, cut.end - 1,
                        optimised_.graph().nodes.size(), cut.batch_pieces, cut.space_pieces));
    }
    Plan plan{measure_graph(optimised_.lay_out(cuts), options_.precision == Precision::TF32, session_,
                            optimised_.keep_fp32())};
    plan.lowering = optimised_.lowering(cuts);
    plan.row_dependence = row_dependence_;
    plan.library_options = library_options(plan.measured, session_.target(), options_.deterministic);
    for (LibraryOption& option : plan.library_options) {
      if (!options_.max_memory) break;
      // Libraries are compared by what they give within the limit.
      const Libraries allowed = option.selection.libraries;
      option.selection = select_with_memory(plan.measured, {allowed, options_.deterministic}, options_.max_memory);
      option.selection.libraries = allowed;
    }
    const Allowance allowance = allowance_of(plan);
    // The limit is on the packed arena, which may be a little above the peak of live bytes.
    std::optional<int64_t> peak = options_.max_memory;
    for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
      plan.selection = select_with_memory(plan.measured, allowance, peak);
      plan.draft = draft_program(plan.measured, plan.selection);
      const Program& program = plan.draft.program;
      if (!peak || program.arena_bytes <= *options_.max_memory || program.arena_lower_bound_bytes > *peak) break;
      peak = program.arena_lower_bound_bytes - (program.arena_bytes - *options_.max_memory);
    }
    return plan;
  }

  const CompileOptions& options_;
  TuningSession& session_;
  OptimisedGraph optimised_;
  std::string row_dependence_;
  std::optional<SplitPlanner> splits_;
  std::optional<int64_t> tuned_arena_;
};

bool may_prefer_channels_first(const Task& task, Precision precision) {
  const Node& node = task.anchor();
  // Between the caller's buffers there is no layout to choose.
  if (!node.is<Conv>() || std::ranges::count(task.operands, Operand::Kind::Arena, &Operand::kind) == 0) return false;
  const Value& input = task.graph[node.inputs[0]];
  const bool has_few_channels = std::min(input.shape[1], task.graph[node.output()].shape[1]) < kFewChannels;
  const bool is_volume = input.rank() == 5;
  if (is_half(input.type) || is_byte(input.type)) return is_volume && has_few_channels;
  return precision == Precision::FP32 || is_volume || has_few_channels;
}

/// A recurrent kernel that takes a time step within this beats any two launches.
constexpr double kQuickTimeStepMicroseconds = 3;

/// Whether the records that another version of smelt made hold the layers that these passes give.
bool was_tuned_as(const Graph& graph, Strategy strategy, OptimisedGraph::Pipeline passes, const CompileOptions& options,
                  TuningSession& session) {
  const OptimisedGraph optimised(graph, for_target(strategy, session), options, passes);
  const std::vector<Group> groups = groups_to_measure(optimised.lay_out({}), options.precision == Precision::TF32,
                                                      optimised.keep_fp32(), session.target().model);
  std::vector<const Task*> tasks;
  tasks.reserve(groups.size());
  for (const Group& group : groups) tasks.push_back(&group.task);
  return was_tuned_by_another_version(session.records(), session.target().gpu, tasks);
}

/// smelt 0.1 had no lengths.
bool was_tuned_by_first_release(const Graph& graph, Strategy strategy, const CompileOptions& options,
                                TuningSession& session) {
  return !graph.lengths && was_tuned_as(graph, strategy, pipeline_of_first_release, options, session);
}

bool was_tuned_unrolled(const Graph& graph, const CompileOptions& options, TuningSession& session) {
  const Strategy unrolled{.unrolls_recurrent = true};
  return was_tuned_as(graph, unrolled, pipeline, options, session) ||
         was_tuned_by_first_release(graph, unrolled, options, session);
}

/// For a model that `first` could not fit in --max-memory.
Plan plan_frugally(Planner& first, const Graph& graph, const CompileOptions& options, TuningSession& session) {
  Planner frugal(graph, {.spends_memory = false}, options, session);
  const bool differs = !frugal.has_same_graph_as(first);
  if (std::optional<Plan> plan = differs ? frugal.run() : std::nullopt) return std::move(*plan);
  SplitPlanner::Refusal refusal = first.refusal();
  if (differs) refusal = std::ranges::min(refusal, frugal.refusal(), {}, &SplitPlanner::Refusal::enough);
  throw Curable(InputError("the arena does not fit in --max-memory {}\n{}", format_bytes(options.max_memory.value()),
                           refusal.reason),
                Cure::set("--max-memory", std::to_string(refusal.enough), "this command allows that much"));
}

bool unrolling_may_win(const Plan& plan, const Graph& graph, const CompileOptions& options, TuningSession& session) {
  return std::ranges::any_of(sketch_steps(plan.measured, plan.selection), [&](const StepSketch& step) {
    const Task& task = *step.task;
    if (!may_gain_from_unrolling(task.graph, task.anchor())) return false;
    if (session.is_outdated(task) && !was_tuned_unrolled(graph, options, session)) return false;
    const auto times = static_cast<double>(task.graph[task.anchor().output()].shape[0]);
    return step.choice->time_us == 0 || step.choice->time_us > kQuickTimeStepMicroseconds * times;
  });
}

/// The plan with its unrolled recurrent layers as one kernel each, if that was timed and is faster.
std::optional<Plan> faster_in_clusters(const Plan& plan, const Graph& graph, const CompileOptions& options,
                                       TuningSession& session) {
  const bool has_layers = std::ranges::any_of(graph.nodes, [](const Node& node) { return node.is<Recurrent>(); });
  if (!has_layers || plan.selection.untimed_steps > 0 || !session.target().model.has_clusters()) return std::nullopt;
  Strategy keeping = plan.lowering.strategy;
  keeping.keeps_recurrent = true;
  Planner planner(graph, keeping, options, session);
  if (planner.structure(plan.lowering.cuts) == plan.lowering.structure) return std::nullopt;
  std::optional<Plan> kept = planner.run();
  const bool wins = kept && kept->selection.untimed_steps == 0 && kept->selection.time_us < plan.selection.time_us;
  return wins ? std::move(kept) : std::nullopt;
}

/// The plan with its 8-bit products in floats, if that was timed and is much faster. Depthwise layers have no kernels
/// for bytes on the tensor cores, nor any that fuse them with their neighbours.
std::optional<Plan> faster_in_floats(const Plan& plan, const Graph& graph, const CompileOptions& options,
                                     TuningSession& session) {
  constexpr double kLeastGain = 1.1;  // The weights grow.
  double at_stake = 0;
  for (const StepSketch& step : sketch_steps(plan.measured, plan.selection)) {
    const Task& task = *step.task;
    if (multiplies_bytes(task.graph, task.anchor()) && !native::product_of(task, session.target().model))
      at_stake += step.choice->time_us;
  }
  if (options.precision == Precision::FP32 || plan.selection.untimed_steps > 0 ||
      at_stake <= kLeastShareAtStake * plan.selection.time_us)
    return std::nullopt;
  Strategy widening = plan.lowering.strategy;
  widening.multiplies_codes = false;
  std::optional<Plan> wide = Planner(graph, widening, options, session).run();
  if (!wide || wide->selection.untimed_steps > 0 || kLeastGain * wide->selection.time_us >= plan.selection.time_us)
    return std::nullopt;
  report(
      fmt::format("quantised products take {:.1f} us in 8 bits, and {:.1f} us in the type of --precision: their "
                  "weights are widened",
                  plan.selection.time_us, wide->selection.time_us));
  return wide;
}

}  // namespace

bool channels_first_may_win(const MeasuredGraph& measured, const Selection& selection, Precision precision) {
  double at_stake = 0;
  for (const StepSketch& step : sketch_steps(measured, selection)) {
    if (may_prefer_channels_first(*step.task, precision)) at_stake += step.choice->time_us;
  }
  return selection.untimed_steps == 0 && at_stake > kLeastShareAtStake * selection.time_us;
}

Plan plan_program(Graph graph, const CompileOptions& options, TuningSession& session) {
  Planner planner(graph, {}, options, session);
  if (has_another_version(session.records(), session.target().gpu))
    session.recognise_model_by([=, &session] { return was_tuned_by_first_release(graph, {}, options, session); });
  std::optional<Plan> plan = planner.run();
  if (!plan) plan = plan_frugally(planner, graph, options, session);
  if (unrolling_may_win(*plan, graph, options, session)) {
    Strategy unrolling = plan->lowering.strategy;
    unrolling.unrolls_recurrent = true;
    std::optional<Plan> unrolled = Planner(graph, unrolling, options, session).run();
    const bool are_timed = unrolled && unrolled->selection.untimed_steps == 0 && plan->selection.untimed_steps == 0;
    if (are_timed ? unrolled->selection.time_us < plan->selection.time_us
                  : unrolled && plan->selection.untimed_steps > 0)
      plan = std::move(unrolled);
  }
  if (std::optional<Plan> kept = faster_in_clusters(*plan, graph, options, session)) plan = std::move(kept);
  if (std::optional<Plan> wide = faster_in_floats(*plan, graph, options, session)) plan = std::move(wide);
  if (!channels_first_may_win(plan->measured, plan->selection, options.precision)) return std::move(*plan);

  Strategy channels_first = plan->lowering.strategy;
  channels_first.channels_last = false;
  std::optional<Plan> other = Planner(std::move(graph), channels_first, options, session).run();
  if (!other || other->selection.untimed_steps > 0) return std::move(*plan);
  const bool wins = other->selection.time_us < plan->selection.time_us;
  report(
      fmt::format("with their conversions, channels last take {:.1f} us and channels first {:.1f} us: channels go {}",
                  plan->selection.time_us, other->selection.time_us, wins ? "first" : "last"));
  return std::move(wins ? *other : *plan);
}

}  // namespace smelt
