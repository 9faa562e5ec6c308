#include "compiler/ir/reference/run_program.h"

#include <algorithm>
#include <random>

#include "compiler/ir/lengths.h"
#include "compiler/ir/origins.h"
#include "compiler/ir/reference/evaluate.h"
#include "compiler/ir/reference/kernels.h"
#include "compiler/ir/reference/true_shapes.h"
#include "compiler/support/error.h"

namespace smelt::reference {
namespace {

/// Aligned memory that starts as garbage, between two guard bands.
class Buffer {
 public:
  explicit Buffer(int64_t size) : size_(size), storage_(size + 3 * kBufferAlignment, kGarbage) {
    const auto address = reinterpret_cast<uintptr_t>(storage_.data());
    start_ = static_cast<int64_t>(2 * kBufferAlignment - address % kBufferAlignment);
  }
  explicit Buffer(const Tensor& contents) : Buffer(contents.byte_size()) {
    contents.scatter(row_major_strides(contents.shape()), storage_.data() + start_);
  }

  std::byte* at(int64_t offset, int64_t bytes) {
    if (offset < 0 || (bytes > 0 && offset > size_ - bytes)) {
      throw InternalError("{} bytes at offset {} leave a buffer of {}", bytes, offset, size_);
    }
    return storage_.data() + start_ + std::min(offset, size_);
  }

  bool guards_are_intact() const {
    const auto is_garbage = [](std::byte value) { return value == kGarbage; };
    return std::all_of(storage_.begin(), storage_.begin() + start_, is_garbage) &&
           std::all_of(storage_.begin() + start_ + size_, storage_.end(), is_garbage);
  }

 private:
  int64_t size_;
  std::vector<std::byte> storage_;
  int64_t start_;
};

std::vector<int> step_order(const Program& program, std::optional<uint64_t> seed) {
  const int count = static_cast<int>(program.steps.size());
  std::vector<std::vector<int>> successors(count);
  std::vector<size_t> waiting_for(count);
  std::vector<int> ready;
  for (int step = 0; step < count; ++step) {
    for (const int earlier : program.steps[step].after) {
      SMELT_CHECK(earlier >= 0 && earlier < step);
      successors[earlier].push_back(step);
    }
    waiting_for[step] = program.steps[step].after.size();
    if (waiting_for[step] == 0 || !seed) ready.push_back(step);
  }
  if (!seed) return ready;

  std::mt19937_64 random(*seed);
  std::vector<int> order;
  while (!ready.empty()) {
    std::swap(ready[random() % ready.size()], ready.back());
    order.push_back(ready.back());
    ready.pop_back();
    for (const int successor : successors[order.back()]) {
      if (--waiting_for[successor] == 0) ready.push_back(successor);
    }
  }
  return order;
}

/// A step's graph, in which each inner value has the type that its kernel or engine holds it in.
Graph as_computed(const Step& step) {
  Graph graph = step.task.graph;
  graph.outputs.resize(graph.nodes.back().outputs.size());
  const Uses uses(graph);
  for (const Node& node : graph.nodes) {
    const int reader = uses.sole_consumer(node.output());
    if (reader == Uses::kNone) continue;
    const bool is_rounded = step.uses_tensor_cores() && (node.is<Attention>() || !graph.nodes[reader].is<Map>());
    if (!is_rounded) graph[node.output()].type = compute_type(graph[node.output()].type);
  }
  return graph;
}

/// A step, and where its operands lie on the host.
struct PlacedStep {
  const Step& step;
  std::vector<std::byte*> operands;
  std::byte* workspace = nullptr;

  Tensor read(size_t operand) const {
    const Value& value = step.task.operand_value(operand);
    return Tensor::gather(value.type, value.shape, value.layout->strides, operands[operand]);
  }

  std::vector<Tensor> read(size_t first, size_t end) const {
    std::vector<Tensor> tensors;
    for (size_t operand = first; operand < end; ++operand) tensors.push_back(read(operand));
    return tensors;
  }

  void scribble_on_workspace() const { std::fill_n(workspace, step.choice.workspace_bytes, kGarbage); }

  /// Whether an input lies among the bytes of an output, other than as the candidate allows. The parts of a Concat
  /// may interleave so without harm.
  bool is_at_risk(size_t input) const {
    const size_t first_output = step.task.input_count();
    for (size_t output = first_output; output < operands.size(); ++output) {
      const bool allowed = output == first_output && operands[output] == operands[input] &&
                           std::ranges::count(step.choice.overwritable, input) > 0;
      if (!allowed && std::less()(operands[input], operands[output] + step.task.operand_span(output)) &&
          std::less()(operands[output], operands[input] + step.task.operand_span(input))) {
        return true;
      }
    }
    return false;
  }

  /// What the step's output holds once `computed` is stored in it.
  Tensor guarded(const Tensor& computed, const std::vector<Tensor>& inputs) const {
    const Node& last = step.task.graph.nodes.back();
    if (!last.is<Map>() || !last.as<Map>()->guard) return computed;
    std::vector<Tensor> operands;
    for (const ValueId input : last.inputs) {
      const int operand = step.task.operand_of(input);
      operands.push_back(operand >= 0 ? inputs[operand] : Tensor());
    }
    const Tensor is_stored = evaluate_map(*last.as<Map>()->guard, operands, {DType::Bool, computed.shape()});
    return overlay(read(inputs.size()), computed, is_stored);
  }

  void store_appends() const {
    const Task& task = step.task;
    const Value& source = task.operand_value(task.input_count());
    for (const auto& [target, place, condition] : source.appends) {
      const std::vector<Tensor> lengths{read(task.lengths_operand())};
      const Tensor places = evaluate_map(place, lengths, {DType::I64, source.shape});
      const Tensor is_taken = evaluate_map(condition, lengths, {DType::Bool, source.shape});
      const Tensor elements = read(task.input_count()).converted(task.graph[target].type);
      const int64_t size = size_of(elements.type());
      const int operand = task.operand_of(target);
      for (int64_t i = 0; i < elements.size(); ++i) {
        if (is_taken.integer(i) == 0) continue;
        SMELT_CHECK(places.integer(i) >= 0 && places.integer(i) * size < task.operand_span(operand));
        std::copy_n(elements.bytes() + i * size, size, operands[operand] + places.integer(i) * size);
      }
    }
  }

  std::optional<Tensor> needed_part() const {
    const Task& task = step.task;
    const Value& value = task.operand_value(task.input_count());
    if (value.limits.empty()) return std::nullopt;
    return mask_of_limits(task.graph, value, [&](ValueId source) { return read(task.operand_of(source)); });
  }

  /// A kernel may leave anything past its output's limits, so no result may depend on what is there.
  void spoil_past(const Tensor& is_needed) const {
    const Task& task = step.task;
    const size_t output = task.input_count();
    const Value& value = task.operand_value(output);
    if (task.operands[output].kind != Operand::Kind::Arena) return;
    Tensor garbage(value.type, value.shape);
    std::fill_n(garbage.bytes(), garbage.byte_size(), value.type == DType::Bool ? std::byte{1} : kGarbage);
    overlay(garbage, read(output), is_needed).scatter(value.layout->strides, operands[output]);
  }

  /// A kernel reads while it writes, so reading everything first would hide an output that lands on an input.
  void evaluate_graph() const {
    const std::vector<Tensor> inputs = read(0, step.task.input_count());
    size_t operand = inputs.size();
    for (const Tensor& output : evaluate(as_computed(step), inputs)) {
      guarded(output, inputs).scatter(step.task.operand_value(operand).layout->strides, operands[operand]);
      ++operand;
    }
    store_appends();
    for (size_t input = 0; input < inputs.size(); ++input) {
      if (is_at_risk(input) && read(input).byte_view() != inputs[input].byte_view()) {
        throw InternalError("it writes over its own input {}", input);
      }
    }
  }
};

/// The memory of one run.
class Machine {
 public:
  Machine(const Program& program, const std::vector<Tensor>& inputs)
      : program_(program), arena_(program.arena_bytes), weights_(program.weights) {
    SMELT_CHECK(inputs.size() == program.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      SMELT_CHECK(inputs[i].type() == program.inputs[i].type && inputs[i].shape() == program.inputs[i].shape);
      inputs_.emplace_back(inputs[i]);
    }
    for (const ProgramPort& port : program.outputs)
      outputs_.emplace_back(element_count(port.shape) * size_of(port.type));
  }

  void run(int index, const RunOptions& options) {
    const PlacedStep placed = place(program_.steps[index]);
    const std::optional<Tensor> is_needed = placed.needed_part();
    placed.scribble_on_workspace();
    options.runner ? options.runner(placed.step, placed.operands, placed.workspace) : placed.evaluate_graph();
    if (is_needed) placed.spoil_past(*is_needed);
    placed.scribble_on_workspace();
    for (const Address& address : placed.step.addresses) {
      if (!buffer(address).guards_are_intact()) throw InternalError("it writes outside its buffers");
    }
    if (options.observer)
      options.observer(index, placed.read(placed.step.task.input_count(), placed.operands.size()), is_needed);
  }

  std::vector<Tensor> outputs() {
    std::vector<Tensor> tensors;
    for (const ProgramPort& port : program_.outputs) {
      const std::byte* bytes = buffer({Address::Space::Output, static_cast<int>(tensors.size())}).at(0, 0);
      tensors.push_back(Tensor::gather(port.type, port.shape, row_major_strides(port.shape), bytes));
    }
    return tensors;
  }

 private:
  Buffer& buffer(const Address& address) {
    if (address.space == Address::Space::Arena) return arena_;
    if (address.space == Address::Space::Weights) return weights_;
    if (address.space == Address::Space::Output && program_.lengths) {
      for (const Lengths::State& state : program_.lengths->states) {
        if (state.output == address.port && state.update != Lengths::State::Update::Replace)
          return inputs_[state.input];
      }
    }
    std::vector<Buffer>& ports = address.space == Address::Space::Input ? inputs_ : outputs_;
    SMELT_CHECK(address.port >= 0 && address.port < std::ssize(ports));
    return ports[address.port];
  }

  PlacedStep place(const Step& step) {
    const Task& task = step.task;
    SMELT_CHECK(step.addresses.size() == task.operands.size());
    PlacedStep placed{step};
    for (size_t operand = 0; operand < task.operands.size(); ++operand) {
      const Address& address = step.addresses[operand];
      const bool is_writable = address.space == Address::Space::Arena || address.space == Address::Space::Output;
      if (operand >= task.input_count() && !is_writable) throw InternalError("it writes to read-only memory");
      if (address.offset % task.operands[operand].alignment != 0) {
        throw InternalError("operand {} is not aligned to {} bytes", operand, task.operands[operand].alignment);
      }
      placed.operands.push_back(buffer(address).at(address.offset, task.operand_span(operand)));
    }
    if (step.choice.workspace_bytes > 0) {
      if (step.workspace_offset % kBufferAlignment != 0) throw InternalError("its workspace is not aligned");
      placed.workspace = arena_.at(step.workspace_offset, step.choice.workspace_bytes);
    }
    return placed;
  }

  const Program& program_;
  Buffer arena_;
  Buffer weights_;
  std::vector<Buffer> inputs_;
  std::vector<Buffer> outputs_;
};

}  // namespace

std::vector<Tensor> run_program(const Program& program, const std::vector<Tensor>& inputs, const RunOptions& options) {
  Machine machine(program, inputs);
  for (const int step : step_order(program, options.shuffle_seed)) {
    try {
      machine.run(step, options);
    } catch (const InternalError& error) {
      const Step& broken = program.steps[step];
      throw InternalError("step {} ({}) is broken: {}\nfrom {}", step, broken.task.summary(), error.what(),
                          describe(broken.origins));
    }
  }
  return machine.outputs();
}

}  // namespace smelt::reference
