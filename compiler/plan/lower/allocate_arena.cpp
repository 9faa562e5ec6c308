#include "compiler/plan/lower/allocate.h"
#include "compiler/plan/lower/lifetimes.h"

namespace smelt {
namespace {

void address_operands(const Graph& graph, const StepOperands& operands, const Lifetimes& lifetimes, Program& program) {
  std::unordered_map<ValueId, Address> bases;
  for (int port = 0; port < std::ssize(graph.inputs); ++port)
    bases[graph.inputs[port].value] = {Address::Space::Input, port};
  for (int port = 0; port < std::ssize(graph.outputs); ++port)
    bases[graph.outputs[port].value] = {Address::Space::Output, port};
  for (const auto& [storage, buffer] : lifetimes.buffer_of) bases[storage].offset = program.buffers[buffer].offset;
  for (size_t step = 0; step < operands.size(); ++step) {
    program.steps[step].addresses.resize(operands[step].size());
    for (size_t operand = 0; operand < operands[step].size(); ++operand) {
      const Value& value = graph[operands[step][operand]];
      if (value.constant) continue;
      Address& address = program.steps[step].addresses[operand] = bases.at(value.layout->storage);
      address.offset += value.layout->offset * size_of(value.type);
    }
  }
}

}  // namespace

void allocate_arena(const Graph& graph, const StepOperands& operands, Program& program) {
  std::vector<StepSketch> sketches;
  for (const Step& step : program.steps) sketches.push_back({&step.task, &operands[sketches.size()], &step.choice});
  const Lifetimes lifetimes = find_lifetimes(graph, sketches);
  const memory::Packing packing = memory::pack(lifetimes.problem());
  program.buffers = lifetimes.buffers;
  program.arena_bytes = packing.height;
  program.arena_lower_bound_bytes = lifetimes.peak;
  for (size_t i = 0; i < program.buffers.size(); ++i) {
    ArenaBuffer& buffer = program.buffers[i];
    buffer.offset = packing.offsets[i];
    if (buffer.is_workspace) program.steps[buffer.first_step].workspace_offset = buffer.offset;
  }
  address_operands(graph, operands, lifetimes, program);
}

}  // namespace smelt
