#include "compiler/tune/trial.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/backends/native/fast_math.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/support/checked.h"
#include "compiler/support/text.h"
#include "compiler/tune/test_data.h"

namespace smelt {
namespace {

constexpr int64_t kTileBytes = int64_t{256} << 20;
constexpr int64_t kLargestKeptOnDevice = int64_t{1} << 30;
constexpr double kElementTolerances = 10;
/// Launches per timed graph. They go round as many copies of the weights as fit these bytes.
constexpr int kLaunches = 10;
constexpr int64_t kMostCopiedBytes = int64_t{160} << 20;
constexpr double kLongMicroseconds = 500;

/// Whether a task rounds sums of floats, or approximate functions, to 8-bit integers. One near a tie may then go either
/// way.
bool rounds_inexact_values(const Task& task, const Value& output) {
  const auto sums_floats = [&](const Node& node) {
    return !node.is<Map>() && is_float(task.graph[node.output()].type);
  };
  return is_byte(output.type) && is_integer(output.type) &&
         (std::ranges::any_of(task.graph.nodes, sums_floats) || native::hides_fast_math(task));
}

}  // namespace

double step_tolerance(const Task& task) {
  double tolerance = 1e-12;
  for (const Value& value : task.graph.values) {
    if (value.type == DType::F32)
      tolerance = std::max(tolerance, task.allow_tf32 && is_contraction(task.anchor()) ? 1.5e-3 : 1e-5);
    if (is_half(value.type)) tolerance = std::max(tolerance, value.type == DType::F16 ? 1.5e-3 : 1.2e-2);
    if (is_fp8(value.type)) tolerance = std::max(tolerance, 1.5e-3);
  }
  // Some results round the other way, by an eighth or a quarter.
  const DType result = task.operand_value(task.input_count()).type;
  if (is_fp8(result) && !task.anchor().is<Map>()) return result == DType::E4M3 ? 2.5e-2 : 5e-2;
  return tolerance;
}

Trial::Trial(Device& device, Inspector& inspector, const Task& task)
    : device_(device), inspector_(inspector), task_(task) {
  for (size_t operand = task.input_count(); operand < task.operands.size(); ++operand)
    outputs_.push_back(allocate(operand));
  pointers(task);
  for (const Tensor& lengths : shorter_lengths(task)) {
    shorter_lengths_.push_back(allocate(task.lengths_operand()));
    device_.copy(shorter_lengths_.back().data(), lengths.bytes(), lengths.byte_size());
  }
}

GuardedBuffer Trial::allocate(size_t operand) const {
  GuardedBuffer buffer(device_, task_.operand_span(operand), task_.operands[operand].alignment);
  if (buffer) return buffer;
  throw EnvironmentError(
      "the GPU has no room for a tensor of {}, to tune {}\nfree some of its memory, or split the work with "
      "--max-memory",
      format_bytes(buffer.bytes()), task_.summary());
}

Trial::Input& Trial::input(const Task& arranged, int operand) {
  const std::pair key(operand, arranged.operand_value(operand).layout->strides);
  if (const auto found = inputs_.find(key); found != inputs_.end()) return found->second;
  Input fresh{allocate(operand)};
  write_test_data(device_, arranged, operand, fresh.buffer.data());
  fresh.checksum = inspector_.checksum(fresh.buffer.whole(), fresh.buffer.whole_bytes());
  return inputs_.emplace(key, std::move(fresh)).first->second;
}

std::vector<void*> Trial::pointers(const Task& arranged) {
  std::vector<void*> operands;
  for (int operand = 0; operand < task_.input_count(); ++operand)
    operands.push_back(input(arranged, operand).buffer.data());
  for (const GuardedBuffer& output : outputs_) operands.push_back(output.data());
  return operands;
}

void Trial::finish() const {
  if (const std::optional<std::string> fault = device_.finish()) throw DeviceLost{"made the GPU fail: " + *fault};
}

void Trial::learn_expected(const Runnable& plain) {
  const GuardedBuffer workspace(device_, plain.workspace_bytes);
  if (!workspace) throw EnvironmentError("the GPU has no room for the workspace of {}", task_.summary());
  plain.enqueue(pointers(plain.task), workspace.data());
  finish();
  for (const GuardedBuffer& output : outputs_) {
    Expected& expected = expected_.emplace_back();
    if (output.bytes() <= kLargestKeptOnDevice) expected.on_device = device_.allocate(output.bytes());
    if (!expected.on_device) {
      expected.on_device = device_.allocate(std::min(output.bytes(), kTileBytes));
      expected.on_host.resize(output.bytes());
    }
    if (!expected.on_device) throw EnvironmentError("the GPU has no room to check {}", task_.summary());
    device_.copy(expected.on_host.empty() ? expected.on_device.get() : expected.on_host.data(), output.data(),
                 output.bytes());
  }
}

std::string Trial::compare_output(size_t output) const {
  const Value& value = task_.operand_value(task_.input_count() + output);
  const GuardedBuffer& actual = outputs_[output];
  const Expected& expected = expected_[output];
  if (!actual.guards_are_intact()) return "wrote outside its output";
  const double tolerance = step_tolerance(task_);
  const double steps = rounds_inexact_values(task_, value) ? 1 : 0;
  Difference difference;
  for (int64_t done = 0; done < actual.bytes(); done += kTileBytes) {
    const int64_t bytes = std::min(kTileBytes, actual.bytes() - done);
    std::byte* tile = expected.on_device.get() + (expected.on_host.empty() ? done : 0);
    if (!expected.on_host.empty()) device_.copy(tile, expected.on_host.data() + done, bytes);
    // Gaps between the output's rows are compared too: they must still be poison.
    inspector_.compare(value.type, is_integer(value.type) ? steps : kElementTolerances * tolerance,
                       actual.data() + done, tile, bytes / size_of(value.type), difference);
  }
  if (difference.inexcusable > 0) {
    return fmt::format("gave {} elements that are unwritten, misplaced or wrong", difference.inexcusable);
  }
  if (is_integer(value.type)) {
    const bool are_few = difference.squared_error <= 1 + static_cast<double>(value.size()) / 8;
    return are_few ? "" : fmt::format("gave {} elements that are off by one", difference.squared_error);
  }
  const double typical =
      std::sqrt(difference.squared_expected /
                static_cast<double>(std::max<int64_t>(task_.most_written(task_.input_count() + output), 1)));
  if (difference.squared_error > tolerance * tolerance * difference.squared_expected) {
    return fmt::format("gave a relative error of {:.2g}, above {:.2g}",
                       std::sqrt(difference.squared_error / difference.squared_expected), tolerance);
  }
  if (difference.worst_excess > kElementTolerances * tolerance * typical) {
    return fmt::format("gave an element that is off by {:.2g}, where values are about {:.2g}", difference.worst_excess,
                       typical);
  }
  return "";
}

std::string Trial::run_and_check(const Runnable& runnable, const GuardedBuffer& workspace,
                                 std::optional<int> overwritten) {
  std::vector<void*> operands = pointers(runnable.task);
  workspace.poison();
  for (const GuardedBuffer& output : outputs_) output.poison();
  if (overwritten) {
    device_.copy(outputs_[0].data(), operands[*overwritten], outputs_[0].bytes());
    operands[*overwritten] = outputs_[0].data();
  }
  try {
    runnable.enqueue(operands, workspace.data());
  } catch (const EnvironmentError& error) {
    finish();
    return fmt::format("did not run: {}", error.what());
  }
  finish();

  std::string fault = workspace.guards_are_intact() ? "" : "wrote outside its workspace";
  const auto is_changed = [&](const auto& entry) {
    return inspector_.checksum(entry.second.buffer.whole(), entry.second.buffer.whole_bytes()) != entry.second.checksum;
  };
  // A changed input is dropped, so that the next candidate gets a new one.
  if (std::erase_if(inputs_, is_changed) > 0) fault = "wrote in or beside an input";
  for (size_t output = 0; output < outputs_.size() && fault.empty(); ++output) fault = compare_output(output);
  return fault;
}

double Trial::time(const Runnable& runnable, const GuardedBuffer& workspace, double time_to_beat) {
  const auto count = static_cast<double>(1 + shorter_lengths_.size());
  std::vector<void*> operands = pointers(runnable.task);
  double sum = time_on(operands, runnable, workspace, count * time_to_beat);
  for (const GuardedBuffer& lengths : shorter_lengths_) {
    operands[task_.lengths_operand()] = lengths.data();
    sum += time_on(operands, runnable, workspace, count * time_to_beat);
  }
  return sum / count;
}

/// In a model, a step finds its inputs freshly written and so often in the cache, and its weights not. So the cache is
/// emptied, one launch warms it, and then each timed launch reads another copy of the weights.
double Trial::time_on(const std::vector<void*>& operands, const Runnable& runnable, const GuardedBuffer& workspace,
                      double time_to_beat) {
  const auto launch_once = [&] { runnable.enqueue(operands, workspace.data()); };
  const double rough = device_.time(launch_once, [&] { inspector_.evict_cache(); }, 1);
  if (rough > 3 * time_to_beat + 30 || rough > 20 * kLongMicroseconds) return rough;

  const int launches = rough > kLongMicroseconds ? 2 : kLaunches;
  std::vector<std::vector<void*>> rotated(launches, operands);
  std::vector<std::pair<int, int64_t>> weights;  // Each with its offset within a copy.
  int64_t bytes = 0;
  for (int operand = 0; operand < task_.input_count(); ++operand) {
    if (task_.operands[operand].kind != Operand::Kind::Weight) continue;
    weights.emplace_back(operand, bytes);
    bytes += round_up(task_.operand_span(operand), kBufferAlignment);
  }
  const int64_t copies = std::min<int64_t>(kMostCopiedBytes / std::max<int64_t>(bytes, 1), kLaunches);
  if (!weight_copies_ && copies > 1) weight_copies_ = device_.allocate(copies * bytes);
  for (int launch = 0; launch < launches && weight_copies_; ++launch) {
    for (const auto& [operand, offset] : weights) {
      rotated[launch][operand] = weight_copies_.get() + launch % copies * bytes + offset;
      if (launch < copies) device_.copy(rotated[launch][operand], operands[operand], task_.operand_span(operand));
    }
  }
  const auto launch_all = [&] {
    for (const std::vector<void*>& each : rotated) runnable.enqueue(each, workspace.data());
  };
  const auto prepare = [&] {
    inspector_.evict_cache();
    launch_once();
  };
  return device_.time(launch_all, prepare, 5) / launches;
}

Measurement Trial::measure(const Runnable& runnable, double time_to_beat) {
  Measurement measurement{.workspace_bytes = runnable.workspace_bytes, .deterministic = runnable.deterministic};
  const GuardedBuffer workspace(device_, runnable.workspace_bytes);
  measurement.rejection = workspace ? run_and_check(runnable, workspace, std::nullopt)
                                    : fmt::format("needs a workspace of {}, which the GPU has no room for",
                                                  format_bytes(workspace.bytes()));
  if (!measurement.rejection.empty()) return measurement;
  for (const int operand : task_.overwritable_inputs()) {
    if (run_and_check(runnable, workspace, operand).empty()) measurement.overwritable.push_back(operand);
  }
  try {
    measurement.time_us = std::max(std::round(100 * time(runnable, workspace, time_to_beat)) / 100, 0.01);
  } catch (const EnvironmentError& error) {
    finish();
    measurement.rejection = fmt::format("did not run in a CUDA graph: {}", error.what());
  }
  return measurement;
}

}  // namespace smelt
