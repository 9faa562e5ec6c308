#include "compiler/backends/native/gemv/tiling.h"

#include <algorithm>
#include <bit>

#include "compiler/support/checked.h"

namespace smelt::native::gemv {
namespace {

constexpr int64_t kWarp = 32;
constexpr int64_t kThreadsOfSmallTeams = 128;
/// So many threads fit a multiprocessor with 128 registers each. The three limits below keep within those.
constexpr int64_t kResidentThreads = 512;
constexpr int64_t kMostChunksInFlight = 16;
constexpr int64_t kMostVectorElements = 32;
constexpr int64_t kMostSums = 16;

struct Team {
  int64_t size;
  int64_t turns;
};

/// The fewest turns with which at most `threads` hold the vector, if that fits their registers.
std::optional<Team> team_for_whole_vector(const Layer& layer, int64_t threads) {
  const int64_t turns = ceil_div(layer.chunks(), threads);
  const int64_t members = ceil_div(layer.chunks(), turns);
  const bool has_more_registers = layer.packed && members <= kResidentThreads / 2;
  if (turns * layer.lanes() * layer.rows > kMostVectorElements * (has_more_registers ? 2 : 1)) return std::nullopt;
  return Team{members > kWarp ? round_up(members, kWarp) : static_cast<int64_t>(std::bit_ceil<uint64_t>(members)),
              turns};
}

std::vector<Team> teams_for(const Layer& layer, const GpuModel& gpu) {
  std::vector<Team> teams;
  for (const int64_t threads : {256, 512, 32, 128}) {
    const std::optional<Team> team = team_for_whole_vector(layer, threads);
    if (team && teams.size() < 2 && std::ranges::count(teams, team->size, &Team::size) == 0) teams.push_back(*team);
  }
  // A norm needs the whole vector at once. With few columns, a long K is better split among blocks.
  if (!teams.empty() || layer.norm != nullptr || layer.n < gpu.multiprocessors) return teams;
  if (layer.packed) return {{std::min<int64_t>(round_up(layer.chunks(), kWarp), 256), 1}};
  return {{256, layer.rows > 1 ? 1 : 2}, {512, 1}};
}

/// With at most `in_flight` chunks to a thread, and columns for `spread` blocks on each multiprocessor.
Knobs one_pass(const Layer& layer, const GpuModel& gpu, Team team, int64_t in_flight, int64_t spread) {
  Knobs knobs{{"team", team.size}, {"turns", team.turns}, {"columns", 1}};
  const int64_t teams = Tiling(layer, knobs).slots;
  // A norm's scales take as many registers as the vector.
  if (layer.packed ? team.size > kResidentThreads / 2 || layer.rows > 2
                   : layer.norm != nullptr && 2 * team.turns * layer.lanes() * layer.rows > kMostVectorElements)
    in_flight = std::min(in_flight, kMostChunksInFlight / 2);
  const int64_t most = std::min({in_flight / team.turns, kMostSums / layer.rows, team.size / layer.rows});
  const int64_t together = layer.reads.distance > 0 ? 2 : 1;
  const int64_t wanted = round_up(ceil_div(layer.n, teams * spread * gpu.multiprocessors), together);
  knobs["columns"] = std::max(together, std::min(wanted, static_cast<int64_t>(std::bit_floor<uint64_t>(most))));
  return knobs;
}

int64_t waves_of(const Tiling& tiling, const GpuModel& gpu) {
  return ceil_div(tiling.blocks, tiling.resident * gpu.multiprocessors);
}

/// Adds passes until all blocks are resident at once, or make as few full waves as they can.
Knobs persistent(const Layer& layer, const GpuModel& gpu, Knobs knobs) {
  const Tiling tiling(layer, knobs);
  const int64_t needed = waves_of(tiling, gpu);
  const int64_t passes = ceil_div(needed, ceil_div(needed, tiling.threads / (tiling.slots * layer.rows)));
  if (passes > 1) knobs["passes"] = passes;
  return knobs;
}

}  // namespace

Tiling::Tiling(const Layer& layer, const Knobs& knobs)
    : team(knobs.at("team")),
      turns(knobs.at("turns")),
      columns(knobs.at("columns")),
      passes(knob(knobs, "passes", 1)),
      prefetches(knob(knobs, "prefetch", 0) != 0),
      threads(team > kWarp ? team : kThreadsOfSmallTeams),
      stages(ceil_div(layer.chunks(), team * turns)),
      slots(passes * threads / team * columns),
      blocks(ceil_div(layer.n, slots)),
      // Packed weights take twice the registers: a chunk has a scale and a zero point, and meets more of the vector.
      resident(std::max<int64_t>(kResidentThreads / (layer.packed && !knobs.contains("crowded") ? 2 : 1) / threads, 1)),
      shared_bytes(size_of(DType::F32) * ceil_div(team, kWarp) * layer.rows * (2 + slots)) {}

std::vector<Knobs> tilings_of(const Layer& layer, const GpuModel& gpu) {
  std::vector<Knobs> tilings;
  const auto add = [&](const Knobs& knobs) {
    if (std::ranges::count(tilings, knobs) == 0) tilings.push_back(knobs);
  };
  const auto add_prefetching = [&](Knobs knobs) {
    const Tiling tiling(layer, knobs);
    knobs["prefetch"] = 1;
    if (gpu.has_early_launch() && tiling.passes * tiling.stages > 1) add(knobs);
  };
  for (const Team team : teams_for(layer, gpu)) {
    const Knobs wide = one_pass(layer, gpu, team, kMostChunksInFlight, 1);
    const Knobs looping = persistent(layer, gpu, wide);
    // A matrix that is in flight all at once is bound by latency, which is less where each thread has less to do.
    const Knobs narrow = one_pass(layer, gpu, team, kMostChunksInFlight / 2, 2);
    if (waves_of(Tiling(layer, narrow), gpu) == 1) add(narrow);
    for (const Knobs& knobs : {looping, wide, narrow}) add(knobs);
    add_prefetching(looping);
    if (!layer.packed) continue;
    // Unpacking takes so long that a multiprocessor needs other weights on their way meanwhile.
    Knobs halved = one_pass(layer, gpu, team, kMostChunksInFlight / 2, 1);
    add_prefetching(persistent(layer, gpu, halved));
    halved["crowded"] = 1;
    if (team.turns * layer.rows == 1) add(persistent(layer, gpu, halved));
  }
  return tilings;
}

}  // namespace smelt::native::gemv
