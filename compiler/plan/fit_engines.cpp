#include "compiler/plan/fit_engines.h"

#include <algorithm>
#include <map>

namespace smelt {
namespace {

/// What a higher peak must gain in speed.
constexpr double kWorthwhileGain = 1.01;
/// High enough that no gain in time makes up for going over.
constexpr double kMicrosecondsPerExcessByte = 1e4;
constexpr int kMostRounds = 8;
constexpr int kProbes = 24;

struct Outcome {
  Selection selection;
  Lifetimes lifetimes;
};

Outcome in_best_order(const MeasuredGraph& measured, const Selection& selection) {
  Outcome outcome{selection};
  outcome.selection.choices.clear();
  for (const int step : order_for_memory(measured.graph, sketch_steps(measured, selection))) {
    outcome.selection.choices.push_back(selection.choices[step]);
  }
  outcome.lifetimes = find_lifetimes(measured.graph, sketch_steps(measured, outcome.selection));
  return outcome;
}

/// The part of a step's live bytes that differs between the candidates for its task.
int64_t own_bytes(const Task& task, const Measurement& measurement) {
  return measurement.workspace_bytes + (measurement.overwritable.empty() ? task.operand_span(task.input_count()) : 0);
}

/// Gives each step that is over the target the room that it really has, and selects again. That may bring in other
/// groups, whose room is not known yet, so it takes a few rounds.
Outcome aim_at(const MeasuredGraph& measured, Allowance allowance, const Outcome& fastest, int64_t target) {
  std::map<int, int64_t> room;
  allowance.penalty = [&](int group, const Measurement& measurement) {
    if (!room.contains(group)) return 0.0;
    const int64_t excess = own_bytes(measured.groups[group].task, measurement) - room.at(group);
    return kMicrosecondsPerExcessByte * static_cast<double>(std::max<int64_t>(excess, 0));
  };
  Outcome best = fastest;
  Outcome current = fastest;
  for (int round = 0; round < kMostRounds && best.lifetimes.peak > target; ++round) {
    const std::map<int, int64_t> before = room;
    for (size_t step = 0; step < current.selection.choices.size(); ++step) {
      const auto [group, index] = current.selection.choices[step];
      const int64_t excess = current.lifetimes.loads[step] - target;
      if (excess <= 0) continue;
      const int64_t left = own_bytes(measured.groups[group].task, measured.measurements[group][index]) - excess;
      room[group] = room.contains(group) ? std::min(room.at(group), left) : left;
    }
    if (room == before) break;
    current = in_best_order(measured, select_fastest(measured, allowance));
    if (current.lifetimes.peak < best.lifetimes.peak) best = current;
  }
  return best;
}

}  // namespace

std::vector<StepSketch> sketch_steps(const MeasuredGraph& measured, const Selection& selection) {
  std::vector<StepSketch> steps;
  for (const auto& [group, index] : selection.choices) {
    steps.push_back(
        {&measured.groups[group].task, &measured.groups[group].operands, &measured.measurements[group][index]});
  }
  return steps;
}

Selection select_with_memory(const MeasuredGraph& measured, const Allowance& allowance, std::optional<int64_t> limit) {
  const Outcome fastest = in_best_order(measured, select_fastest(measured, allowance));
  Outcome best = limit ? aim_at(measured, allowance, fastest, *limit) : fastest;
  if (best.selection.untimed_steps > 0) return best.selection;

  // The lowest peak that the time allows lies above `too_low`. The first probe is just under the peak in hand, since
  // most often there is nothing to gain.
  const double most_time = best.selection.time_us * kWorthwhileGain;
  int64_t too_low = 0;
  int64_t target = best.lifetimes.peak - 1;
  for (int probe = 0; probe < kProbes && too_low < target; ++probe) {
    Outcome leaner = aim_at(measured, allowance, fastest, target);
    if (leaner.lifetimes.peak <= target && leaner.selection.untimed_steps == 0 &&
        leaner.selection.time_us <= most_time) {
      best = std::move(leaner);
    } else {
      too_low = target;
    }
    // Peaks come in steps, so every other probe asks whether the lowest has been reached.
    target = probe % 2 == 0 ? too_low + (best.lifetimes.peak - too_low) / 2 : best.lifetimes.peak - 1;
  }
  return best.selection;
}

}  // namespace smelt
