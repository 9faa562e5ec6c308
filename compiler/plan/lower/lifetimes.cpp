#include "compiler/plan/lower/lifetimes.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "compiler/support/checked.h"

namespace smelt {
namespace {

class LifetimeFinder {
 public:
  LifetimeFinder(const Graph& graph, const std::vector<StepSketch>& steps) : graph_(graph), steps_(steps) {}

  Lifetimes run() {
    for_each_in_arena([&](int step, size_t operand) { last_use_[storage_of(step, operand)] = step; });
    for_each_in_arena([&](int step, size_t operand) { find_buffer(step, operand); });
    for (int step = 0; step < std::ssize(steps_); ++step) {
      const int64_t bytes = steps_[step].choice->workspace_bytes;
      if (bytes > 0) found_.buffers.push_back({"workspace", 0, bytes, step, step, true});
    }
    add_up_loads();
    return std::move(found_);
  }

 private:
  template <typename Visit>
  void for_each_in_arena(Visit visit) const {
    for (int step = 0; step < std::ssize(steps_); ++step) {
      const std::vector<Operand>& kinds = steps_[step].task->operands;
      for (size_t operand = 0; operand < kinds.size(); ++operand) {
        if (kinds[operand].kind == Operand::Kind::Arena) visit(step, operand);
      }
    }
  }

  ValueId storage_of(int step, size_t operand) const {
    return graph_[(*steps_[step].operands)[operand]].layout->storage;
  }

  bool fills_its_storage(int step, size_t operand) const {
    const int64_t bytes = graph_[storage_of(step, operand)].byte_size();
    const Task& task = *steps_[step].task;
    return task.operand_value(operand).byte_size() == bytes && task.operand_span(operand) == bytes;
  }

  std::optional<ValueId> storage_to_overwrite(int step, size_t output) const {
    const StepSketch& current = steps_[step];
    if (output != current.task->input_count() || !fills_its_storage(step, output)) return std::nullopt;
    for (const int input : current.choice->overwritable) {
      const ValueId storage = storage_of(step, input);
      const auto readers = std::ranges::count_if(
          *current.operands, [&](ValueId id) { return graph_[id].layout && graph_[id].layout->storage == storage; });
      if (last_use_.at(storage) == step && readers == 1 && fills_its_storage(step, input)) return storage;
    }
    return std::nullopt;
  }

  void find_buffer(int step, size_t operand) {
    const ValueId storage = storage_of(step, operand);
    if (found_.buffer_of.contains(storage)) return;
    const Value& value = graph_[storage];
    if (const std::optional<ValueId> dying = storage_to_overwrite(step, operand)) {
      const int buffer = found_.buffer_of[storage] = found_.buffer_of.at(*dying);
      found_.buffers[buffer].last_step = last_use_.at(storage);
      return;
    }
    const std::string label = value.name.empty() ? fmt::format("result of step {}", step) : value.name;
    found_.buffer_of[storage] = static_cast<int>(found_.buffers.size());
    found_.buffers.push_back({label, 0, value.byte_size(), step, last_use_.at(storage)});
  }

  void add_up_loads() {
    std::vector<int64_t> changes(steps_.size() + 1);
    for (const memory::Buffer& buffer : found_.problem().buffers) {
      changes[buffer.lower] = checked_add(changes[buffer.lower], buffer.size);
      changes[buffer.upper] = checked_add(changes[buffer.upper], -buffer.size);
    }
    std::partial_sum(changes.begin(), changes.end() - 1, std::back_inserter(found_.loads), checked_add);
    for (const int64_t load : found_.loads) found_.peak = std::max(found_.peak, load);
  }

  const Graph& graph_;
  const std::vector<StepSketch>& steps_;
  std::unordered_map<ValueId, int> last_use_;
  Lifetimes found_;
};

}  // namespace

memory::Problem Lifetimes::problem() const {
  memory::Problem problem;
  for (const ArenaBuffer& buffer : buffers) {
    problem.buffers.push_back({buffer.first_step, buffer.last_step + 1, round_up(buffer.bytes, kBufferAlignment)});
  }
  return problem;
}

Lifetimes find_lifetimes(const Graph& graph, const std::vector<StepSketch>& steps) {
  return LifetimeFinder(graph, steps).run();
}

}  // namespace smelt
