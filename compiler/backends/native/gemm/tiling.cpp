#include "compiler/backends/native/gemm/tiling.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr double kLatencyCycles = GpuModel::kLatencyCycles;
constexpr int64_t kMostRegisters = 255;

int64_t all_steps(const Product& product) { return product.sum_over_terms(gemm_steps); }

ProductTile tile_of(const Knobs& knobs) {
  ProductTile tile{.rows = knobs.at("rows"),
                   .columns = knobs.at("columns"),
                   .split = knob(knobs, "split", knob(knobs, "partials", 1)),
                   .has_partials = knobs.contains("partials"),
                   .wgmma = knobs.contains("wgmma"),
                   .fma = knobs.contains("fma")};
  tile.warps = knob(knobs, "warps", tile.wgmma && tile.rows > 64 ? 8 : 4);
  return tile;
}

bool is_wasteful(const Product& product, const GemmTiling& tiling) {
  return !tiling.holds_pairs(product) || (tiling.rows > 64 && tiling.rows >= 2 * product.rows) ||
         (tiling.columns > 32 && tiling.columns >= 2 * product.columns) || tiling.blocks > INT32_MAX ||
         (tiling.split > 1 && (!tiling.is_latency_bound() || tiling.steps * (tiling.split - 1) >= all_steps(product)));
}

/// Where `tma` takes the large products, and this kernel mostly those that wait for memory.
class TilingsBesideTma {
 public:
  TilingsBesideTma(const Product& product, const GpuModel& gpu) : product_(product), gpu_(gpu) {}

  std::vector<Setting> ranked(bool wgmma, int64_t largest_split) const {
    constexpr size_t kTried = 5;
    std::vector<Setting> settings;
    for (const int64_t rows : {64, 128, 256}) {
      for (const int64_t columns : {32, 64, 128}) {
        for (int64_t split = 1; split <= largest_split; split *= 2) {
          if (const std::optional<Knobs> knobs = make(rows, columns, split, wgmma))
            settings.push_back({*knobs, split > 1, cycles({product_, *knobs, gpu_})});
        }
      }
    }
    keep_cheapest(settings, kTried);
    return settings;
  }

 private:
  double cycles(const GemmTiling& tiling) const {
    const double area = real(tiling.rows * tiling.columns);
    const double step =
        std::max(area * 64 / gpu_.products_per_cycle(), real(tiling.stage_bytes()) / gpu_.loaded_bytes_per_cycle());
    const double work = real(tiling.steps) * step + area * (tiling.split > 1 ? 4 : 2) / gpu_.stored_bytes_per_cycle();
    const double turns = real(ceil_div(tiling.blocks, gpu_.multiprocessors));
    return turns * work + kLatencyCycles * (1 + turns / 4 + (tiling.split > 1 ? 0.4 : 0));
  }

  std::optional<Knobs> make(int64_t rows, int64_t columns, int64_t split, bool wgmma) const {
    Knobs knobs{{"rows", rows}, {"columns", columns}, {"stages", 0}};
    if (split > 1) knobs["split"] = split;
    if (wgmma) knobs["wgmma"] = 1;
    const GemmTiling tiling(product_, knobs, gpu_);
    if (is_wasteful(product_, tiling) || rows * columns > (split > 1 ? 64 : 128) * int64_t{128} ||
        (!wgmma && rows > 128))
      return std::nullopt;
    const int64_t room = (gpu_.modest_shared_bytes() - tiling.shared_bytes()) / tiling.stage_bytes();
    // A grid of many turns gains more from blocks that share a multiprocessor than from a deep pipeline.
    knobs["stages"] = std::min({tiling.steps, room, tiling.blocks > 3 * gpu_.multiprocessors ? int64_t{3} : room});
    return knobs["stages"] >= std::min<int64_t>(tiling.steps, 2) ? std::optional(knobs) : std::nullopt;
  }

  const Product& product_;
  const GpuModel& gpu_;
};

/// Where mma.sync is all that there is, or the ordinary cores.
class WarpTilings {
 public:
  WarpTilings(const Product& product, const GpuModel& gpu) : product_(product), gpu_(gpu) {}

  std::vector<Setting> ranked() const {
    constexpr size_t kTried = 10;
    std::vector<Setting> settings;
    for (const auto& [rows, columns, warps] : product_.by_fma ? std::span<const Block>(kFmaBlocks) : kMmaBlocks) {
      Knobs knobs{{"rows", rows}, {"columns", columns}, {"stages", 0}};
      if (product_.by_fma) knobs["fma"] = 1;
      if (warps != 4) knobs["warps"] = warps;
      // The estimates tell shapes apart worst, so each has one setting without split-K and at most one with it.
      const std::optional<Setting> whole = cheapest(knobs, {1});
      const std::optional<Setting> split = cheapest(knobs, {2, 3, 4, 6, 8});
      if (whole) settings.push_back(*whole);
      if (whole && split && split->cycles < whole->cycles) settings.push_back(*split);
    }
    keep_cheapest(settings, settings.size());
    // One that needs no workspace must be among them, for --max-memory.
    const auto frugal = std::ranges::find_if(settings, [](const Setting& s) { return !tile_of(s.knobs).has_partials; });
    if (frugal - settings.begin() >= int64_t{kTried} && frugal != settings.end()) settings[kTried - 1] = *frugal;
    settings.resize(std::min(settings.size(), kTried));
    return settings;
  }

 private:
  using Block = std::array<int64_t, 3>;  ///< Rows, columns and warps.
  /// Those with 48 rows to a warp can fill the last wave of blocks where the others cannot.
  static constexpr Block kMmaBlocks[] = {{64, 32, 4},   {128, 32, 4},  {64, 64, 4},   {128, 64, 4},
                                         {64, 128, 4},  {128, 128, 4}, {128, 128, 8}, {256, 64, 4},
                                         {256, 128, 8}, {128, 256, 8}, {96, 64, 4},   {48, 128, 4},
                                         {96, 128, 4},  {192, 64, 4},  {192, 128, 8}, {96, 256, 8}};
  static constexpr Block kFmaBlocks[] = {{64, 32, 4},  {128, 32, 4}, {32, 64, 4},  {64, 64, 4},  {96, 64, 4},
                                         {128, 64, 4}, {64, 128, 4}, {48, 128, 4}, {128, 128, 8}};

  std::optional<Setting> cheapest(const Knobs& shape, std::initializer_list<int64_t> splits) const {
    constexpr int64_t kMostStages = 6;
    std::optional<Setting> best;
    for (const int64_t split : splits) {
      Knobs knobs = shape;
      if (split > 1) knobs[gpu_.has_clusters() ? "split" : "partials"] = split;
      const GemmTiling bare(product_, knobs, gpu_);
      if (is_wasteful(product_, bare) || bare.registers() > kMostRegisters || !bare.shares_out_evenly()) continue;
      const int64_t most = std::min(bare.steps, gpu_.has_async_copy() ? (bare.fma ? 3 : kMostStages) : 2);
      for (int64_t stages = std::min<int64_t>(most, 2); stages <= most; ++stages) {
        knobs["stages"] = stages;
        const GemmTiling tiling(product_, knobs, gpu_);
        if (tiling.shared_bytes() > gpu_.shared_bytes) break;
        const double estimate = cycles(tiling);
        if (!best || estimate < best->cycles) best = Setting{knobs, tiling.cluster() > 1, estimate};
      }
    }
    return best;
  }

  double cycles(const GemmTiling& tiling) const {
    // mma.sync reaches about this share of the peak where that is meant for newer instructions.
    const double rate = gpu_.products_per_cycle() * (gpu_.hardware() >= 90 && gpu_.hardware() < 120 ? 0.6 : 1);
    const int64_t turns = ceil_div(tiling.blocks, gpu_.multiprocessors);
    const int64_t resident =
        std::clamp<int64_t>(std::min(gpu_.multiprocessor_shared_bytes() / (tiling.shared_bytes() + 1024),
                                     2048 / (tiling.warps * round_up(tiling.registers(), 8))),
                            1, turns);
    const double area = real(tiling.rows * tiling.columns);
    // By FMA, a load of a warp brings 8 rows or 4 columns, and takes shared memory two cycles.
    const int64_t lines =
        tiling.fma ? 2 * (tiling.warp_rows() + 2 * tiling.warp_columns()) : tiling.warp_rows() + tiling.warp_columns();
    const double fragments = real(tiling.warps * lines * Product::kRowBytes);
    const double arithmetic =
        tiling.fma ? area * real(product_.k_per_step()) / gpu_.scalar_products_per_cycle() + fragments / 1024
                   : area * 64 / rate;
    const double busiest =
        std::max({arithmetic, (fragments + real(tiling.stage_bytes())) / GpuModel::kSharedBytesPerCycle,
                  real(tiling.stage_bytes()) / gpu_.loaded_bytes_per_cycle()});
    // A lone warp leaves its scheduler idle at each barrier, and a shallow pipeline waits for its loads.
    const double step = busiest * (1 + (tiling.fma ? 0.2 : 0.8) / real(resident * tiling.warps)) +
                        kLatencyCycles / 4 / real(resident * std::max<int64_t>(tiling.stages - 1, 1));
    const double main = real(tiling.steps) * step + 2 * kLatencyCycles / real(resident);
    const double epilogue = area * (tiling.split > 1 ? 4 : 2) / gpu_.stored_bytes_per_cycle();
    // Blocks that share a multiprocessor hide each other's epilogues.
    const double turn = std::max(main, epilogue) + std::min(main, epilogue) / real(resident);
    const double second_launch = 3 * kLatencyCycles + real(turns) * area * 4 / gpu_.loaded_bytes_per_cycle();
    return real(turns) * turn + (tiling.has_partials ? second_launch : 0);
  }

  const Product& product_;
  const GpuModel& gpu_;
};

}  // namespace

GemmTiling::GemmTiling(const Product& product, const Knobs& knobs, const GpuModel& gpu)
    : ProductTile(tile_of(knobs)),
      gpu(gpu),
      stages(knobs.at("stages")),
      steps(ceil_div(all_steps(product), split)),
      blocks(ceil_div(product.rows, rows) * ceil_div(product.columns, columns) * product.groups * split) {
  constexpr int64_t kSlab = 16;  // The rows of one mma.
  if (cluster() == 1 && has_slabs(product, kSlab)) slab = kSlab;
}

int64_t GemmTiling::lag() const {
  return wgmma && (stages == steps || (stages >= 4 && blocks <= gpu.multiprocessors)) ? 1 : 0;
}

int64_t GemmTiling::ahead() const {
  if (!gpu.has_async_copy()) return 1;
  return stages == steps || !(wgmma || fma) ? stages : stages - 1 - lag();
}

bool GemmTiling::is_latency_bound() const { return blocks <= 2 * gpu.multiprocessors; }

int64_t GemmTiling::registers() const {
  constexpr int64_t kOthers = 32;
  const int64_t chunks = (rows + columns) / (4 * warps);
  return warp_rows() * warp_columns() / 32 + (fma ? 48 : (warp_rows() + warp_columns()) / 2) + kOthers +
         chunks * (gpu.has_async_copy() ? 1 : 5);
}

Holding GemmTiling::holding() const {
  if (fma) return {};
  const bool has_registers = slots() <= (is_latency_bound() ? 8 : 4);
  if (gpu.has_wgmma()) return {has_registers, has_registers};
  // A residual that is read only after the main loop costs a trip to memory, with nothing to hide it.
  const bool fits = registers() + 4 * slots() <= kMostRegisters - 32;
  return {.weights = has_registers && registers() + 8 * slots() <= kMostRegisters - 32, .activations = fits};
}

int64_t GemmTiling::shared_bytes() const { return gpu.shared_slack() + stages * stage_bytes() + exchange_bytes(); }

int64_t gemm_steps(const Product& product, const Product::Term& term) {
  return ceil_div(term.channels * term.taps, product.k_per_step());
}

std::vector<Setting> gemm_tilings(const Product& product, const GpuModel& gpu) {
  if (!gpu.has_wgmma() || product.by_fma) return WarpTilings(product, gpu).ranked();
  const TilingsBesideTma tilings(product, gpu);
  // wgmma would truncate floats to TF32, where mma.sync gets them rounded.
  const bool wgmma = product.type != DType::F32;
  std::vector<Setting> settings = tilings.ranked(wgmma, 8);
  // On shallow products, which are short of bandwidth and not of arithmetic, mma.sync can win on Hopper too.
  if (const std::vector<Setting> older = tilings.ranked(false, 1); wgmma && all_steps(product) <= 3 && !older.empty())
    settings.push_back(older.front());
  return settings;
}

}  // namespace smelt::native
