#include "compiler/backends/native/tma/tiling.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "compiler/ir/node_kinds.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr int64_t kMostStages = 12;
/// What the loops and an epilogue need.
constexpr int64_t kWorkingRegisters = 32;
constexpr double kCyclesPerStep = 80;
constexpr double kCyclesPerTurn = 120;

/// In multiply-adds. TMA takes longer to start than `gemm` does, which one or two small steps cannot make up for.
constexpr double kLeastWork = 2e7;
constexpr double kLeastWorkForHalo = 2e8;
constexpr double kMuchWork = 1e9;

struct Crew {
  int64_t rows;
  int64_t warpgroups;
  int64_t teams = 1;
};

constexpr Crew kLoneTeams[] = {{64, 1}, {128, 2}, {128, 1}, {192, 3}, {256, 2}};
constexpr Crew kSeveralTeams[] = {{64, 1, 3}, {64, 1, 2}, {128, 1, 3}, {128, 1, 2}, {192, 1, 2}};
constexpr Crew kHaloCrews[] = {{64, 1, 3}, {64, 1, 2}, {128, 1, 3}, {128, 1, 2}, {256, 2, 2},
                               {128, 2},   {192, 3},   {256, 2},    {384, 3},    {512, 2}};

double work_of(const Product& product, const GpuModel& gpu) {
  const TmaTiling any(product, {{"rows", 64}, {"columns", 32}, {"warpgroups", 1}}, gpu);
  return real(product.rows) * real(product.groups) * real(product.columns) * real(any.all_steps * any.row_bytes / 2);
}

bool skips_rows(const Product& product) { return !output_of(product.task).limits.empty(); }

double estimated_cycles(const TmaTiling& tiling) {
  const GpuModel& gpu = tiling.gpu;
  const double area = real(tiling.rows * tiling.columns);
  const double row_bytes = real(tiling.taps() * tiling.row_bytes);
  const double loaded = real(tiling.input_bytes() + (tiling.keeps ? 0 : tiling.weight_bytes()));
  // Every 64 rows read all the weights of a stage.
  const double shared = loaded + (real(tiling.rows) + area / 64) * row_bytes;
  // Short rows make less of each request to the cache.
  const double load_rate = gpu.loaded_bytes_per_cycle() * std::sqrt(real(tiling.row_bytes) / Product::kRowBytes);
  const double step = std::max(
      {area * row_bytes / 2 / gpu.products_per_cycle(), shared / GpuModel::kSharedBytesPerCycle, loaded / load_rate,
       GpuModel::kLatencyCycles / real(std::max<int64_t>(tiling.stages - 1, 1) * tiling.resident)});
  // Of patches that are otherwise alike, the one with the fewest steps and barriers is the fastest.
  const double main =
      real(tiling.steps) * (step + (tiling.halo ? kCyclesPerStep : 0)) + (tiling.teams > 1 ? kCyclesPerTurn : 0);
  const double epilogue =
      area * 2 / gpu.stored_bytes_per_cycle() +
      (tiling.split > 1 ? area * 2 / gpu.stored_bytes_per_cycle() + GpuModel::kLatencyCycles / 2 : 0);
  const double turns = real(ceil_div(tiling.pieces, std::min(tiling.blocks, gpu.multiprocessors)));
  // Teams, and blocks that share a multiprocessor, hide each other's epilogues.
  return tiling.resident * tiling.teams > 1 ? turns * std::max(main, epilogue) + std::min(main, epilogue)
                                            : turns * (main + epilogue);
}

/// Adds `lends` and `stages`. Nothing where the tiling would be wasteful or too large.
std::optional<Knobs> complete(const Product& product, Knobs knobs, const GpuModel& gpu) {
  const auto spare_registers = [&](const TmaTiling& t) { return t.spare_registers() - t.promotion_registers(product); };
  TmaTiling tiling(product, knobs, gpu);
  // ptxas wants each instruction to fit the registers that a thread starts with.
  const int64_t warps = tiling.warps * tiling.teams;
  const bool may_lend = warps == 8 || (warps == 12 && tiling.columns <= 192);
  if (tiling.resident == 1 && may_lend && tiling.split == 1 && spare_registers(tiling) < 3 * kWorkingRegisters) {
    knobs["lends"] = 1;
    tiling.lends = true;
  }
  if (tiling.blocks == 0 || tiling.pieces > INT32_MAX / 2 || !tiling.holds_pairs(product) ||
      spare_registers(tiling) < kWorkingRegisters || (tiling.halo && !tiling.halo->fits_a_box()))
    return std::nullopt;
  const int64_t tiles_each = ceil_div(tiling.pieces, tiling.blocks);
  const bool wasteful = (tiling.rows > 64 && tiling.rows >= 2 * product.rows) ||
                        (tiling.columns > 32 && tiling.columns >= 2 * product.columns) || tiles_each < tiling.teams ||
                        (tiling.keeps && tiles_each < 2) ||
                        (tiling.split > 1 && (tiling.pieces > gpu.multiprocessors ||
                                              tiling.all_steps % tiling.split != 0 || tiling.steps < 3));
  if (wasteful) return std::nullopt;
  const int64_t room = gpu.shared_bytes / tiling.resident - (tiling.resident > 1 ? 1024 : 0) - tiling.shared_bytes();
  const int64_t steps_in_all = tiling.steps * tiles_each;
  knobs["stages"] = std::min({room / tiling.ring_stage_bytes(), steps_in_all, kMostStages});
  return knobs["stages"] >= std::min<int64_t>(steps_in_all, 3) ? std::optional(knobs) : std::nullopt;
}

Knobs knobs_of(const Crew& crew, int64_t columns) {
  Knobs knobs{{"rows", crew.rows}, {"columns", columns}, {"warpgroups", crew.warpgroups}};
  if (crew.teams > 1) knobs["teams"] = crew.teams;
  return knobs;
}

/// Gives whether it fits.
bool add_tiling(const Product& product, const Knobs& knobs, const GpuModel& gpu, std::vector<Setting>& tilings) {
  const std::optional<Knobs> all = complete(product, knobs, gpu);
  if (all) tilings.push_back({*all, all->contains("split"), estimated_cycles({product, *all, gpu})});
  return all.has_value();
}

/// With the weights kept, if they fit.
void add_keeping(const Product& product, const Knobs& knobs, const GpuModel& gpu, std::vector<Setting>& tilings) {
  Knobs keeping = knobs;
  keeping["keeps"] = 1;
  if (!add_tiling(product, keeping, gpu, tilings)) add_tiling(product, knobs, gpu, tilings);
}

std::vector<Setting> ranked_tilings(const Product& product, std::initializer_list<int64_t> widths, int64_t resident,
                                    size_t count, const GpuModel& gpu) {
  std::vector<Setting> tilings;
  for (const Crew& crew : kLoneTeams) {
    for (const int64_t columns : widths) {
      for (const int64_t split : {1, 2, 4}) {
        // One warpgroup takes 128 rows only where two would lack the registers.
        if (crew.rows == 128 && crew.warpgroups == 1 && (resident == 1 || columns != 128)) continue;
        Knobs knobs = knobs_of(crew, columns);
        if (split > 1) knobs["split"] = split;
        if (resident > 1) knobs["resident"] = resident;
        add_tiling(product, knobs, gpu, tilings);
      }
    }
  }
  keep_cheapest(tilings, count);
  return tilings;
}

/// Teams gain where their tiles are large, or where they keep the weights and so need less of the cache.
std::vector<Setting> ranked_teams(const Product& product, bool keeps, size_t count, const GpuModel& gpu) {
  constexpr int64_t kLargeTile = int64_t{128} * 128;
  std::vector<Setting> tilings;
  for (const Crew& crew : kSeveralTeams) {
    for (const int64_t columns : {32, 64, 96, 128, 192}) {
      Knobs knobs = knobs_of(crew, columns);
      if (keeps) knobs["keeps"] = 1;
      if (keeps || crew.rows * columns >= kLargeTile) add_tiling(product, knobs, gpu, tilings);
    }
  }
  keep_cheapest(tilings, count);
  return tilings;
}

/// The same tiles with multicast. The estimates know nothing of the cache's bandwidth, which is all that it saves.
void add_multicasts(const Product& product, size_t count, const GpuModel& gpu, std::vector<Setting>& tilings) {
  // Blocks that skip tiles would leave their cluster waiting.
  if (skips_rows(product) || product.groups > 1) return;
  for (Setting setting : std::vector(tilings)) {
    const TmaTiling plain(product, setting.knobs, gpu);
    if (plain.split > 1 || plain.keeps || plain.columns % (2 * kColumnSet) != 0 || product.rows <= plain.rows) continue;
    if (count-- == 0) return;
    setting.knobs["multicast"] = 2;
    setting.uses_clusters = true;
    tilings.push_back(setting);
  }
}

/// Tiles that suit the product where most rows lie past its limits. A run then takes as long as one tile does.
void add_smaller_tiles(const Product& product, int64_t resident, const GpuModel& gpu, std::vector<Setting>& tilings) {
  for (const int64_t share : {4, 16}) {
    Product shorter = product;
    shorter.rows = ceil_div(product.rows, share);
    std::vector<Setting> all = ranked_tilings(product, {32, 64, 96, 128, 192}, resident, SIZE_MAX, gpu);
    for (Setting& setting : all) setting.cycles = estimated_cycles({shorter, setting.knobs, gpu});
    keep_cheapest(all, 2);
    for (const Setting& setting : all) {
      if (std::ranges::count(tilings, setting.knobs, &Setting::knobs) == 0) tilings.push_back(setting);
    }
  }
}

/// Smaller slabs waste fewer rows, and take more copies. They come first, since they do less at most lengths.
void add_slabs(const Product& product, std::vector<Setting>& tilings) {
  std::vector<Setting> with_slabs;
  for (const int64_t slab : {32, 16}) {
    if (!has_slabs(product, slab)) continue;
    for (Setting setting : tilings) {
      setting.knobs["slab"] = slab;
      if (!setting.uses_clusters) with_slabs.push_back(setting);
    }
  }
  tilings.insert(tilings.begin(), with_slabs.begin(), with_slabs.end());
}

}  // namespace

TmaTiling::TmaTiling(const Product& product, const Knobs& knobs, const GpuModel& gpu)
    : ProductTile{knobs.at("rows"), knobs.at("columns"), 4 * knobs.at("warpgroups"), knob(knobs, "split", 1)},
      gpu(gpu),
      stages(knob(knobs, "stages", 0)),
      resident(knob(knobs, "resident", 1)),
      multicast(knob(knobs, "multicast", 1)),
      lends(knobs.contains("lends")),
      keeps(knobs.contains("keeps")),
      row_bytes(knob(knobs, "halo", usual_row_bytes(product))),
      k_per_step(row_bytes / size_of(product.type)) {
  slab = knob(knobs, "slab", 0);
  teams = knob(knobs, "teams", 1);
  if (knobs.contains("halo")) halo.emplace(product, rows, warps / 4);
  for (const Product::Term& term : product.terms) all_steps += steps_of(term);
  steps = all_steps / split;
  const int64_t across = ceil_div(product.columns, columns) * product.groups;
  pieces = round_up(ceil_div(halo ? halo->row_count : product.rows, rows), multicast) * across * split;
  const int64_t together = keeps ? across : multicast;
  blocks = split > 1 ? pieces : std::min(pieces, resident * gpu.multiprocessors / together * together);
}

int64_t TmaTiling::spare_registers() const {
  // Each quarter of a multiprocessor has 512 registers for every lane, and hands them out in eights.
  const int64_t limit = std::min<int64_t>(512 / ceil_div(resident * threads() / 32, int64_t{4}) / 8 * 8, 248);
  const int64_t with_loan = warps * teams > 8 ? 160 : 232;  // See take_roles.
  return (lends ? with_loan : limit) - rows * columns / (32 * warps) - reserved_registers;
}

Holding TmaTiling::holding(const Product& product) const {
  const int64_t free = spare_registers() - promotion_registers(product) - kWorkingRegisters;
  const int64_t activations = slots() * kRun * product.epilogue_activation_bytes() / 4;
  // A thread's two rows share their scales, which come from the nearest cache if they are not held.
  const int64_t weights = 4 * slots() * std::max<int64_t>(product.scaling_vectors() + 1, 2);
  return {.weights = weights <= free - (activations <= free ? activations / 2 : 0), .activations = activations <= free};
}

int64_t TmaTiling::steps_per_tap(const Product::Term& term) const { return ceil_div(term.channels, k_per_step); }

int64_t TmaTiling::input_stage_bytes() const { return round_up(input_bytes(), int64_t{1024}); }

int64_t TmaTiling::ring_stage_bytes() const { return input_stage_bytes() + (keeps ? 0 : weight_bytes()); }

int64_t TmaTiling::shared_bytes() const {
  return gpu.shared_slack() + (keeps ? steps * weight_bytes() : 0) + stages * ring_stage_bytes() + exchange_bytes();
}

int64_t usual_row_bytes(const Product& product) {
  int64_t bytes = Product::kRowBytes;
  // What follows a group's channels is the next group's, and not zeros.
  const auto wants_shorter = [&](const Product::Term& term) {
    const int64_t own = term.channels * size_of(product.type);
    return product.groups > 1 ? own % bytes != 0 : own <= bytes / 2;
  };
  while (!is_fp8(product.type) && bytes > kShortestRowBytes && std::ranges::all_of(product.terms, wants_shorter))
    bytes /= 2;
  return bytes;
}

std::vector<Setting> tma_tilings(const Product& product, const GpuModel& gpu) {
  constexpr int64_t kFewRows = 8;
  const double work = work_of(product, gpu);
  if (product.rows <= kFewRows || work < kLeastWork) return {};
  const bool is_large = work > kMuchWork;
  std::vector<Setting> tilings;
  for (const int64_t resident : {2, 1}) {
    const size_t count = is_large ? (resident > 1 ? 3 : 4) : resident;
    std::vector<Setting> some = ranked_tilings(product, {32, 64, 128, 192, 256}, resident, count, gpu);
    // This width can fill the multiprocessors where the others cannot. It is tried beside them, not in their place.
    if (!some.empty() && product.columns % 96 == 0) {
      const double best = std::ranges::min(some, {}, &Setting::cycles).cycles;
      std::ranges::copy_if(ranked_tilings(product, {96}, resident, 2, gpu), std::back_inserter(some),
                           [&](const Setting& setting) { return setting.cycles < 1.1 * best; });
    }
    if (is_large) add_multicasts(product, resident > 1 ? 1 : 2, gpu, some);
    if (is_large && skips_rows(product)) add_smaller_tiles(product, resident, gpu, some);
    std::ranges::copy(some, std::back_inserter(tilings));
  }
  if (is_large) {
    std::vector<Setting> teams = ranked_teams(product, false, 2, gpu);
    add_multicasts(product, 2, gpu, teams);
    std::ranges::copy(teams, std::back_inserter(tilings));
  }
  std::ranges::copy(ranked_teams(product, true, 2, gpu), std::back_inserter(tilings));
  add_slabs(product, tilings);
  return tilings;
}

std::vector<Setting> halo_tilings(const Product& product, const GpuModel& gpu) {
  if (skips_rows(product) || work_of(product, gpu) < kLeastWorkForHalo) return {};
  std::vector<Setting> tilings;
  for (int64_t bytes = usual_row_bytes(product); bytes >= kShortestRowBytes; bytes /= 2) {
    for (const Crew& crew : kHaloCrews) {
      if (Halo(product, crew.rows, crew.warpgroups).is_wasteful_for(product)) continue;
      for (const int64_t columns : {32, 64, 96, 128}) {
        Knobs knobs = knobs_of(crew, columns);
        knobs["halo"] = bytes;
        add_keeping(product, knobs, gpu, tilings);
      }
    }
  }
  keep_cheapest(tilings, 4);
  return tilings;
}

}  // namespace smelt::native
