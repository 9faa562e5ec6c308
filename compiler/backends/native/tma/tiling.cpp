#include "compiler/backends/native/tma/tiling.h"

#include <algorithm>
#include <optional>

#include "compiler/ir/node_kinds.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr int64_t kMostStages = 12;
/// What the loops and an epilogue need.
constexpr int64_t kWorkingRegisters = 32;

int64_t all_steps(const Product& product) { return product.sum_over_terms(tma_steps); }

double estimated_cycles(const TmaTiling& tiling) {
  const GpuModel& gpu = tiling.gpu;
  const auto area = static_cast<double>(tiling.rows * tiling.columns);
  const auto loaded = static_cast<double>(tiling.stage_bytes());
  // Every 64 rows read all the weights of a stage.
  const double shared = loaded + static_cast<double>(tiling.rows * Product::kRowBytes) + area * 2;
  const double step = std::max(
      {area * 64 / gpu.products_per_cycle(), shared / GpuModel::kSharedBytesPerCycle,
       loaded / gpu.loaded_bytes_per_cycle(),
       GpuModel::kLatencyCycles / static_cast<double>(std::max<int64_t>(tiling.stages - 1, 1) * tiling.resident)});
  const double main = static_cast<double>(tiling.steps) * step;
  const double epilogue =
      area * 2 / gpu.stored_bytes_per_cycle() +
      (tiling.split > 1 ? area * 2 / gpu.stored_bytes_per_cycle() + GpuModel::kLatencyCycles / 2 : 0);
  const auto turns = static_cast<double>(ceil_div(tiling.pieces, gpu.multiprocessors));
  // Blocks that share a multiprocessor hide each other's epilogues.
  return tiling.resident > 1 ? turns * std::max(main, epilogue) + std::min(main, epilogue) : turns * (main + epilogue);
}

std::optional<Knobs> make_tiling(const Product& product, const ProductTile& tile, int64_t resident,
                                 const GpuModel& gpu) {
  Knobs knobs{{"rows", tile.rows}, {"columns", tile.columns}, {"warpgroups", tile.warps / 4}, {"stages", 0}};
  if (tile.split > 1) knobs["split"] = tile.split;
  if (resident > 1) knobs["resident"] = resident;
  const auto spare_registers = [&] {
    return TmaTiling(product, knobs, gpu).spare_registers() - tile.promotion_registers(product);
  };
  // ptxas wants each instruction to fit the registers that a thread starts with.
  const bool may_lend = tile.warps == 8 || (tile.warps == 12 && tile.columns <= 192);
  if (is_byte(product.type) && resident == 1 && may_lend && tile.split == 1 &&
      spare_registers() < 2 * kWorkingRegisters)
    knobs["lends"] = 1;
  const TmaTiling tiling(product, knobs, gpu);
  const bool wasteful =
      (tile.rows > 64 && tile.rows >= 2 * product.rows) || (tile.columns > 32 && tile.columns >= 2 * product.columns) ||
      (tile.split > 1 &&
       (tiling.pieces > gpu.multiprocessors || all_steps(product) % tile.split != 0 || tiling.steps < 3));
  if (wasteful || !tile.holds_pairs(product) || spare_registers() < kWorkingRegisters || tiling.pieces > INT32_MAX / 2)
    return std::nullopt;
  const int64_t room =
      (gpu.shared_bytes / resident - (resident > 1 ? 1024 : 0) - tiling.shared_bytes()) / tile.stage_bytes();
  const int64_t steps_in_all = tiling.steps * ceil_div(tiling.pieces, tiling.blocks);
  knobs["stages"] = std::min({room, steps_in_all, kMostStages});
  return knobs["stages"] >= std::min<int64_t>(steps_in_all, 3) ? std::optional(knobs) : std::nullopt;
}

std::vector<Setting> ranked_tilings(const Product& product, std::initializer_list<int64_t> widths, int64_t resident,
                                    size_t count, const GpuModel& gpu) {
  constexpr std::pair<int64_t, int64_t> kRowsAndWarpgroups[] = {{64, 1}, {128, 2}, {128, 1}, {192, 3}, {256, 2}};
  std::vector<Setting> tilings;
  for (const auto& [rows, warpgroups] : kRowsAndWarpgroups) {
    for (const int64_t columns : widths) {
      for (const int64_t split : {1, 2, 4}) {
        // One warpgroup takes 128 rows only where two would lack the registers.
        if (rows == 128 && warpgroups == 1 && (resident == 1 || columns != 128)) continue;
        if (const auto knobs = make_tiling(product, {rows, columns, 4 * warpgroups, split}, resident, gpu))
          tilings.push_back({*knobs, split > 1, estimated_cycles({product, *knobs, gpu})});
      }
    }
  }
  keep_cheapest(tilings, count);
  return tilings;
}

/// The same tiles with multicast. The estimates know nothing of the cache's bandwidth, which is all that it saves.
void add_multicasts(const Product& product, size_t count, const GpuModel& gpu, std::vector<Setting>& tilings) {
  for (Setting setting : std::vector(tilings)) {
    const TmaTiling plain(product, setting.knobs, gpu);
    if (plain.split > 1 || plain.columns % (2 * kColumnSet) != 0 || product.rows <= plain.rows) continue;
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
      stages(knobs.at("stages")),
      resident(knob(knobs, "resident", 1)),
      multicast(knob(knobs, "multicast", 1)),
      lends(knob(knobs, "lends", 0) != 0),
      steps(all_steps(product) / split),
      pieces(round_up(ceil_div(product.rows, rows), multicast) * ceil_div(product.columns, columns) * split),
      blocks(split > 1 ? pieces : std::min(pieces, resident * gpu.multiprocessors / multicast * multicast)) {
  slab = knob(knobs, "slab", 0);
}

int64_t TmaTiling::spare_registers() const {
  // Each quarter of a multiprocessor has 512 registers for every lane, and hands them out in eights.
  const int64_t limit = std::min<int64_t>(512 / ceil_div(resident * threads() / 32, int64_t{4}) / 8 * 8, 248);
  const int64_t with_loan = warps > 8 ? 160 : 232;  // See tma_kernel.
  return (lends ? with_loan : limit) - rows * columns / (32 * warps);
}

Holding TmaTiling::holding(const Product& product) const {
  const int64_t free = spare_registers() - promotion_registers(product) - kWorkingRegisters;
  if (product.scaling_vectors() == 0) return {.weights = 8 * slots() <= free, .activations = 4 * slots() <= free};
  // A thread's two rows share their scales, which come from the nearest cache if they are not held.
  return {.weights = 4 * slots() * (product.scaling_vectors() + 1) <= free, .activations = 4 * slots() <= free};
}

int64_t TmaTiling::shared_bytes() const { return gpu.shared_slack() + stages * stage_bytes() + exchange_bytes(); }

int64_t tma_steps(const Product& product, const Product::Term& term) {
  return term.taps * ceil_div(term.channels, product.k_per_step());
}

std::vector<Setting> tma_tilings(const Product& product, const GpuModel& gpu) {
  // TMA takes longer to start than `gemm` does, which one or two small steps cannot make up for.
  constexpr int64_t kFewRows = 8;
  constexpr double kLeastWork = 2e7;
  constexpr double kMuchWork = 1e9;
  const auto work = static_cast<double>(product.rows) * static_cast<double>(product.columns * all_steps(product) * 64);
  if (product.rows <= kFewRows || work < kLeastWork) return {};
  const bool is_large = work > kMuchWork;
  const bool skips = !product.task.operand_value(product.task.input_count()).limits.empty();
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
    // Blocks that skip tiles would leave their cluster waiting.
    if (is_large && !skips) add_multicasts(product, resident > 1 ? 1 : 2, gpu, some);
    if (is_large && skips) add_smaller_tiles(product, resident, gpu, some);
    std::ranges::copy(some, std::back_inserter(tilings));
  }
  add_slabs(product, tilings);
  return tilings;
}

}  // namespace smelt::native
