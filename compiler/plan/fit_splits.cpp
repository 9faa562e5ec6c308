#include "compiler/plan/fit_splits.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/plan/fit_engines.h"
#include "compiler/support/checked.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

constexpr int64_t kPieceCounts[] = {2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128};
/// Bounds the nodes that one cut turns into, and so the size of the program and the time of the search.
constexpr int64_t kMostClones = 4096;
/// Finer pieces are given up once they have twice failed to lower the peak by this factor.
constexpr double kLeastProgress = 0.98;
constexpr int kMostRepackings = 4;
constexpr size_t kMostTensorsNamed = 6;

}  // namespace

SplitPlanner::SplitPlanner(const Graph& graph, std::vector<Pass> layout_passes)
    : graph_(graph),
      traced_(graph),
      layout_passes_(std::move(layout_passes)),
      boundaries_(find_boundaries(graph)),
      loads_(graph.nodes.size()) {
  for (size_t node = 0; node < traced_.nodes.size(); ++node) traced_.nodes[node].origins = {{"", std::to_string(node)}};
  const Draft unsplit = draft({}, false);
  for (size_t step = 0; step < unsplit.nodes.size(); ++step) {
    loads_[unsplit.nodes[step]] = std::max(loads_[unsplit.nodes[step]], unsplit.lifetimes.loads[step]);
  }
  unsplit_arena_ = memory::pack(draft({}, true).lifetimes.problem()).height;
}

SplitPlanner::Draft SplitPlanner::draft(const std::vector<Cut>& cuts, bool reorder) const {
  Graph graph = split_graph(traced_, cuts);
  for (const Pass& pass : layout_passes_) graph = pass.run(std::move(graph));
  const MeasuredGraph guessed = guess_graph(std::move(graph));
  const Selection selection = reorder ? select_with_memory(guessed, {}, std::nullopt) : select_fastest(guessed, {});
  Draft result{find_lifetimes(guessed.graph, sketch_steps(guessed, selection)),
               std::vector<int>(selection.choices.size())};
  // A copy that the layout passes added has no origin, and belongs to the step after it.
  int node = static_cast<int>(graph_.nodes.size()) - 1;
  for (auto step = std::ssize(selection.choices) - 1; step >= 0; --step) {
    const std::vector<Origin>& origins = guessed.groups[selection.choices[step].group].origins;
    if (!origins.empty()) node = std::stoi(origins.back().name);
    result.nodes[step] = node;
  }
  return result;
}

int64_t SplitPlanner::peak_within(const Cut& cut) {
  const auto [entry, is_new] = peaks_.try_emplace(cut, 0);
  if (!is_new) return entry->second;
  const Draft split = draft({cut}, false);
  for (size_t step = 0; step < split.nodes.size(); ++step) {
    if (split.nodes[step] >= cut.first && split.nodes[step] < cut.end)
      entry->second = std::max(entry->second, split.lifetimes.loads[step]);
  }
  return entry->second;
}

/// What enters and leaves a cut is whole, so a longer cut is worth trying only where it ends at a narrower place.
std::vector<int> SplitPlanner::ends_around(int node, int direction, const std::vector<Cut>& cuts, int64_t limit) const {
  std::vector<int> ends;
  int64_t widest = limit;
  const auto after = std::ranges::upper_bound(boundaries_, node, {}, &Boundary::position) - boundaries_.begin();
  for (auto i = direction > 0 ? after : after - 1; i >= 0 && i < std::ssize(boundaries_); i += direction) {
    const Boundary& boundary = boundaries_[i];
    const auto holds_it = [&](const Cut& cut) { return cut.first < boundary.position && boundary.position < cut.end; };
    if (boundary.bytes > widest || std::ranges::any_of(cuts, holds_it)) continue;
    ends.push_back(boundary.position);
    widest = boundary.bytes - boundary.bytes / 4 - 1;
  }
  return ends;
}

/// Tries ever more pieces: by batch, and then each sample in space.
void SplitPlanner::improve(std::optional<Offer>& best, int first, int end, int64_t limit) {
  const auto helped =
      std::count_if(loads_.begin() + first, loads_.begin() + end, [&](int64_t load) { return load > limit; });
  const int64_t batch = batch_of(graph_, first, end);
  int64_t lowest = *std::max_element(loads_.begin() + first, loads_.begin() + end);
  int stalls = 0;
  Cut previous{first, end};
  for (const int64_t count : kPieceCounts) {
    const Cut cut{first, end, std::min(count, batch), std::max<int64_t>(count / batch, 1)};
    if (count * (end - first) > kMostClones || stalls == 2) return;
    if (std::exchange(previous, cut) == cut) continue;
    const auto [time, is_new] = added_times_.try_emplace(cut);
    if (is_new) time->second = estimate_time(split_graph(traced_, {cut})) - estimate_time(graph_);
    const double price = time->second / static_cast<double>(helped);
    if (best && price >= best->price) return;
    const int64_t peak = peak_within(cut);
    if (peak <= limit) {
      best = {cut, price};
      return;
    }
    stalls = static_cast<double>(peak) < kLeastProgress * static_cast<double>(lowest) ? 0 : stalls + 1;
    lowest = std::min(lowest, peak);
  }
}

/// From the first node that is over the limit to the last. A later cut may swallow earlier ones.
std::optional<std::vector<Cut>> SplitPlanner::cut_peaks(int64_t limit) {
  std::vector<Cut> cuts;
  for (int node = 0; node < std::ssize(loads_); ++node) {
    if (loads_[node] <= limit) continue;
    std::optional<Offer> best;
    for (const int first : ends_around(node, -1, cuts, limit)) {
      for (const int end : ends_around(node, 1, cuts, limit)) improve(best, first, end, limit);
    }
    if (!best) return std::nullopt;
    std::erase_if(cuts, [&](const Cut& cut) { return cut.first >= best->cut.first; });
    cuts.push_back(best->cut);
    node = best->cut.end - 1;
  }
  return cuts;
}

std::optional<std::vector<Cut>> SplitPlanner::plan(int64_t limit) {
  if (unsplit_arena_ <= limit) return std::vector<Cut>();
  int64_t target = limit;
  for (int attempt = 0; attempt < kMostRepackings && target >= 0; ++attempt) {
    std::optional<std::vector<Cut>> cuts = cut_peaks(target);
    if (!cuts) break;
    const Lifetimes lifetimes = draft(*cuts, true).lifetimes;
    const int64_t arena = memory::pack(lifetimes.problem()).height;
    if (arena <= limit) return cuts;
    target = std::min(target - (arena - limit), lifetimes.peak - 1);
  }
  return std::nullopt;
}

std::string SplitPlanner::describe_peak(const std::vector<Cut>& cuts) const {
  const Draft least = draft(cuts, true);
  const auto step = std::ranges::max_element(least.lifetimes.loads) - least.lifetimes.loads.begin();
  std::vector<ArenaBuffer> live = least.lifetimes.buffers;
  std::erase_if(live, [&](const ArenaBuffer& buffer) { return buffer.first_step > step || buffer.last_step < step; });
  std::ranges::stable_sort(live, std::greater(), &ArenaBuffer::bytes);
  std::string text;
  for (size_t i = 0; i < std::min(live.size(), kMostTensorsNamed); ++i) {
    const Node& node = graph_.nodes[least.nodes[live[i].first_step]];
    const Value& value = graph_[node.output()];
    const std::string name =
        !value.name.empty()    ? quote(value.name)
        : node.origins.empty() ? "a converted tensor"
                               : "the result of " + node.origins.back().op_type + " " + quote(node.origins.back().name);
    text += fmt::format("\n{:>11}  {} {} ({})", format_bytes(live[i].bytes),
                        live[i].bytes == value.byte_size() ? "all of" : "for", name, format_shape(value.shape));
  }
  if (live.size() > kMostTensorsNamed) text += fmt::format("\n  and {} smaller ones", live.size() - kMostTensorsNamed);
  return text;
}

SplitPlanner::Refusal SplitPlanner::explain_refusal(int64_t limit) {
  int64_t too_small = limit;
  int64_t enough = unsplit_arena_;
  std::vector<Cut> least;
  while (enough - too_small > std::max(enough / 50, kBufferAlignment)) {
    const int64_t middle = round_up(too_small + (enough - too_small) / 2 - kBufferAlignment / 2, kBufferAlignment);
    if (middle <= too_small) break;
    if (std::optional<std::vector<Cut>> cuts = plan(middle)) {
      std::tie(enough, least) = std::pair(middle, std::move(*cuts));
    } else {
      too_small = middle;
    }
  }
  return {enough,
          fmt::format("the least that fits is {}: pass --max-memory {}\nthese tensors are then needed at once:{}",
                      format_bytes(enough), enough, describe_peak(least))};
}

}  // namespace smelt
