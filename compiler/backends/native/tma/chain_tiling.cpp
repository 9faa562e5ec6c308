#include <algorithm>
#include <cmath>

#include "compiler/backends/native/tma/chain.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr int64_t kWarpgroupRows = 64;
constexpr int64_t kWidestMiddle = 128;
constexpr int64_t kWidestResult = 192;
/// Of each ring. Their mbarriers must fit the slack.
constexpr int64_t kMostStages = 9;
constexpr int64_t kFewestWeightStages = 3;
/// What the loops and the two epilogues need.
constexpr int64_t kWorkingRegisters = 40;
constexpr double kCyclesPerWait = 100;
constexpr size_t kTilingsTried = 6;

Knobs first_knobs(Knobs knobs) {
  knobs["columns"] = knobs.at("middle");
  knobs["lends"] = 1;
  return knobs;
}

Knobs second_knobs(Knobs knobs) {
  knobs.erase("halo");
  knobs["lends"] = 1;
  return knobs;
}

int64_t second_piece_bytes(const ChainTiling& tiling) { return tiling.panels() * tiling.second.weight_bytes(); }

double estimated_cycles(const ChainTiling& tiling) {
  const TmaTiling& first = tiling.first;
  const GpuModel& gpu = first.gpu;
  const double middle = real(tiling.chunks * first.columns);
  const double depth = real(first.steps * first.taps() * first.k_per_step);
  // A narrow product waits for shared memory, which gives it the same inputs for each chunk.
  const double width = std::max(middle, real(tiling.chunks) * (real(kWarpgroupRows + first.columns) / 2));
  const double products = real(first.rows) * (depth * width + middle * real(tiling.across * tiling.second.columns)) /
                          gpu.products_per_cycle();
  const double loads = real(first.steps * first.input_bytes() + (first.keeps ? 0 : tiling.all_weight_bytes())) /
                       gpu.loaded_bytes_per_cycle();
  // While one warpgroup waits or finishes its sums, only the others multiply.
  const double warpgroups = real(first.warps * first.teams) / 4;
  const double idle = (real(tiling.chunks * (first.steps + tiling.across)) * kCyclesPerWait + 4 * middle +
                       real(tiling.across) * GpuModel::kLatencyCycles) *
                      real(first.rows / kWarpgroupRows) / warpgroups;
  return real(ceil_div(tiling.tiles, tiling.blocks())) * (std::max(products, loads) + idle / warpgroups);
}

/// Adds the stages. Nothing where the tiling would be wasteful or too large.
std::optional<Setting> complete(const ProductChain& chain, Knobs knobs, const GpuModel& gpu) {
  const ChainTiling tiling(chain, knobs, gpu);
  const TmaTiling& first = tiling.first;
  if (first.spare_registers() < first.columns / 4 + kWorkingRegisters ||
      tiling.second.spare_registers() < kWorkingRegisters || ceil_div(tiling.tiles, tiling.blocks()) < first.teams ||
      (first.halo && (!first.halo->fits_a_box() || first.halo->is_wasteful_for(chain.first)))) {
    return std::nullopt;
  }
  const int64_t room = gpu.shared_bytes - gpu.shared_slack();
  const int64_t fewest =
      tiling.chunks > 1 ? std::max<int64_t>(first.steps * first.teams, 2) : std::max<int64_t>(first.teams, 3);
  if (!first.keeps) {
    const int64_t evenly = room / (tiling.weight_stage_bytes() + first.input_stage_bytes());
    knobs["weight_stages"] =
        std::min({evenly, (room - fewest * first.input_stage_bytes()) / tiling.weight_stage_bytes(), kMostStages});
    if (knobs["weight_stages"] < kFewestWeightStages) return std::nullopt;
  }
  knobs["stages"] = std::min(
      (room - knob(knobs, "weight_stages", 1) * tiling.weight_stage_bytes()) / first.input_stage_bytes(), kMostStages);
  if (knobs["stages"] < fewest) return std::nullopt;
  return Setting{.knobs = knobs, .cycles = estimated_cycles(tiling)};
}

/// The knobs `middle` and `columns`.
std::vector<Knobs> widths_of(const ProductChain& chain) {
  const int64_t middle = round_up(chain.first.columns, kColumnSet);
  const int64_t result = round_up(chain.second.columns, kColumnSet);
  std::vector<Knobs> widths;
  for (const int64_t width : {64, 96, 128}) {
    if (middle <= kWidestMiddle && result > kWidestMiddle && result % width == 0)
      widths.push_back({{"middle", middle}, {"columns", width}});
    if (middle > kWidestMiddle && result <= kWidestResult && 8 * round_up(middle, width) <= 9 * middle)
      widths.push_back({{"middle", width}, {"columns", result}});
  }
  if (middle <= kWidestMiddle && result <= kWidestResult) widths.push_back({{"middle", middle}, {"columns", result}});
  return widths;
}

}  // namespace

ChainTiling::ChainTiling(const ProductChain& chain, const Knobs& knobs, const GpuModel& gpu)
    : first(chain.first, first_knobs(knobs), gpu),
      second(chain.second, second_knobs(knobs), gpu),
      chunks(ceil_div(chain.first.columns, first.columns)),
      across(ceil_div(chain.second.columns, second.columns)),
      tiles(ceil_div(first.halo ? first.halo->row_count : chain.first.rows, first.rows)),
      weight_stages(knob(knobs, "weight_stages", 1)) {
  second.reserved_registers = first.columns / 4 + (chunks > 1 ? first.columns / 2 : 0);
}

int64_t ChainTiling::panels() const { return ceil_div(first.columns, second.k_per_step); }

int64_t ChainTiling::all_weight_bytes() const {
  return chunks * (first.steps * first.weight_bytes() + across * second_piece_bytes(*this));
}

int64_t ChainTiling::weight_stage_bytes() const {
  return first.keeps ? all_weight_bytes() : std::max(first.weight_bytes(), second_piece_bytes(*this));
}

std::vector<Setting> chain_tilings(const ProductChain& chain, bool usual, bool halo, const GpuModel& gpu) {
  // With fewer rows, each product alone spreads its columns over the multiprocessors too.
  if (chain.first.rows < kWarpgroupRows * gpu.multiprocessors || !output_of(chain.first.task).limits.empty()) return {};
  const Knobs crews[] = {{{"warpgroups", 1}, {"teams", 3}, {"keeps", 1}},
                         {{"warpgroups", 1}, {"teams", 2}, {"keeps", 1}},
                         {{"warpgroups", 3}},
                         {{"warpgroups", 2}}};
  std::vector<Setting> tilings;
  const auto add = [&](const Knobs& knobs) {
    if (const std::optional<Setting> setting = complete(chain, knobs, gpu)) tilings.push_back(*setting);
  };
  for (const Knobs& crew : crews) {
    for (Knobs knobs : widths_of(chain)) {
      knobs.insert(crew.begin(), crew.end());
      knobs["rows"] = kWarpgroupRows * knobs.at("warpgroups");
      if (usual) add(knobs);
      for (int64_t bytes = usual_row_bytes(chain.first); halo && bytes >= kShortestRowBytes; bytes /= 2) {
        knobs["halo"] = bytes;
        add(knobs);
      }
    }
  }
  keep_cheapest(tilings, kTilingsTried);
  return tilings;
}

}  // namespace smelt::native
