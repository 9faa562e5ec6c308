#include "compiler/plan/assemble.h"

#include <fmt/format.h>

#include <unordered_map>

#include "compiler/backends/cudnn/cudnn_backend.h"
#include "compiler/backends/native/native.h"
#include "compiler/ir/lengths.h"
#include "compiler/support/error.h"

namespace smelt {
namespace {

std::string reason_for(const Step& step) {
  if (step.choice.time_us == 0) return "not tuned: the best guess among the native kernels";
  const Measurement* rival = nullptr;
  for (const Measurement& other : step.others) {
    if (other.rejection.empty() && other.time_us > 0 && (rival == nullptr || other.time_us < rival->time_us))
      rival = &other;
  }
  const std::string own = fmt::format("{:.1f} us", step.choice.time_us);
  if (rival == nullptr) return own + ", the only candidate";
  const std::string other = fmt::format("{} at {:.1f} us", rival->candidate.describe(), rival->time_us);
  if (rival->time_us >= step.choice.time_us) return fmt::format("{}, the fastest; next was {}", own, other);
  if (step.choice.time_us - native::head_start_us(step.choice.candidate) <
      rival->time_us - native::head_start_us(rival->candidate)) {
    return fmt::format("{}; {} is no faster within a model", own, other);
  }
  const bool costs_memory = rival->workspace_bytes > step.choice.workspace_bytes ||
                            rival->overwritable.size() < step.choice.overwritable.size();
  const char* drawback = rival->libraries != step.choice.libraries ? "needs other libraries"
                         : costs_memory                            ? "needs more memory"
                                                                   : "is not deterministic";
  return fmt::format("{}; {} {}", own, other, drawback);
}

std::vector<ProgramPort> describe_ports(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<ProgramPort> described;
  for (const Port& port : ports) described.push_back({port.name, graph[port.value].type, graph[port.value].shape});
  return described;
}

void generate_kernels(Program& program) {
  std::unordered_map<std::string, native::Kernel> kernels;
  for (Step& step : program.steps) {
    if (step.choice.candidate.backend != BackendId::Native) continue;
    const auto [entry, is_new] = kernels.try_emplace(step.task.signature() + step.choice.candidate.describe());
    native::Kernel& kernel = entry->second;
    if (is_new) kernel = native::generate(step.task, step.choice.candidate, program.target);
    if (kernel.workspace_bytes != step.choice.workspace_bytes) {
      throw InputError("the tuning record of {} is damaged: it has the wrong workspace size", step.task.summary());
    }
    step.code = kernel.launches;
    for (const Port& input : step.task.graph.inputs)
      step.task.graph[input.value].layout = kernel.task.graph[input.value].layout;
  }
}

void fetch_plans(Program& program, TuningSession& session) {
  std::vector<Step*> steps;
  std::vector<std::pair<const Task*, Candidate>> choices;
  for (Step& step : program.steps) {
    if (step.choice.candidate.backend != BackendId::Cudnn) continue;
    steps.push_back(&step);
    choices.emplace_back(&step.task, step.choice.candidate);
  }
  std::vector<std::string> plans = session.plans(choices);
  for (size_t i = 0; i < steps.size(); ++i)
    steps[i]->code = cudnn::plan_code(steps[i]->task, steps[i]->choice.candidate, std::move(plans[i]));
}

}  // namespace

Draft draft_program(const MeasuredGraph& measured, const Selection& selection) {
  Draft draft;
  for (const auto& [index, chosen] : selection.choices) {
    const Group& group = measured.groups[index];
    Step step{.task = group.task,
              .origins = group.origins,
              .choice = measured.measurements[index][chosen],
              .others = measured.measurements[index]};
    step.others.erase(step.others.begin() + chosen);
    draft.program.steps.push_back(std::move(step));
    draft.operands.push_back(group.operands);
  }
  allocate_arena(measured.graph, draft.operands, draft.program);
  return draft;
}

void arrange_weights(const Graph& graph, Draft& draft) {
  generate_kernels(draft.program);
  allocate_weights(graph, draft.operands, draft.program);
}

Program complete_program(const Graph& graph, Draft draft, TuningSession& session) {
  Program& program = draft.program;
  program.target = session.target().model;
  program.inputs = describe_ports(graph, graph.inputs);
  program.outputs = describe_ports(graph, graph.outputs);
  program.lengths = graph.lengths;
  for (const Lengths::State& state : graph.lengths ? graph.lengths->states : std::vector<Lengths::State>()) {
    program.inputs[state.input].shape = state.capacity;
    if (state.output) program.outputs[*state.output].shape = state.capacity;
  }
  for (Step& step : program.steps) step.reason = reason_for(step);
  arrange_weights(graph, draft);
  fetch_plans(program, session);
  add_dependencies(program);
  return std::move(program);
}

}  // namespace smelt
