#include "compiler/backends/native/gemm/tiling.h"

#include <algorithm>
#include <optional>

#include "compiler/backends/native/machine.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

using namespace machine;

constexpr size_t kTilingsTried = 5;

int64_t all_steps(const Product& product) { return product.sum_over_terms(gemm_steps); }

double estimated_cycles(const GemmTiling& tiling) {
  const auto area = static_cast<double>(tiling.rows * tiling.columns);
  const double step =
      std::max(area * 64 / kProductsPerCycle, static_cast<double>(tiling.stage_bytes()) / kLoadedBytesPerCycle);
  const double work =
      static_cast<double>(tiling.steps) * step + area * (tiling.split > 1 ? 4 : 2) / kStoredBytesPerCycle;
  const auto turns = static_cast<double>(ceil_div(tiling.blocks, kMultiprocessors));
  return turns * work + kLatencyCycles * (1 + turns / 4 + (tiling.split > 1 ? 0.4 : 0));
}

std::optional<Knobs> make_tiling(const Product& product, int64_t rows, int64_t columns, int64_t split, bool wgmma) {
  Knobs knobs{{"rows", rows}, {"columns", columns}, {"stages", 0}};
  if (split > 1) knobs["split"] = split;
  if (wgmma) knobs["wgmma"] = 1;
  const GemmTiling tiling(product, knobs);
  const bool wasteful = (rows > 64 && rows >= 2 * product.rows) || (columns > 32 && columns >= 2 * product.columns) ||
                        (split > 1 && (tiling.blocks > 2 * kMultiprocessors || rows * columns > int64_t{64} * 128 ||
                                       tiling.steps * (split - 1) >= all_steps(product)));
  if (wasteful || rows * columns > int64_t{128} * 128 || (!wgmma && rows > 128) || tiling.blocks > INT32_MAX)
    return std::nullopt;
  const int64_t room = (kPortableSharedBytes - tiling.shared_bytes()) / tiling.stage_bytes();
  // A grid of many turns gains more from blocks that share a multiprocessor than from a deep pipeline.
  knobs["stages"] = std::min({tiling.steps, room, tiling.blocks > 3 * kMultiprocessors ? int64_t{3} : room});
  return knobs["stages"] >= std::min<int64_t>(tiling.steps, 2) ? std::optional(knobs) : std::nullopt;
}

std::vector<Knobs> ranked_tilings(const Product& product, bool wgmma, bool has_clusters) {
  std::vector<Knobs> tilings;
  for (const int64_t rows : {64, 128, 256}) {
    for (const int64_t columns : {32, 64, 128}) {
      for (int64_t split = 1; split <= (has_clusters ? 8 : 1); split *= 2) {
        if (const std::optional<Knobs> knobs = make_tiling(product, rows, columns, split, wgmma))
          tilings.push_back(*knobs);
      }
    }
  }
  keep_cheapest(tilings, kTilingsTried, [&](const Knobs& knobs) { return estimated_cycles({product, knobs}); });
  return tilings;
}

}  // namespace

GemmTiling::GemmTiling(const Product& product, const Knobs& knobs)
    : ProductTile{knobs.at("rows"), knobs.at("columns"), knobs.contains("wgmma") && knobs.at("rows") > 64 ? 2 : 1,
                  knob(knobs, "split", 1)},
      stages(knobs.at("stages")),
      wgmma(knobs.contains("wgmma")),
      steps(ceil_div(all_steps(product), split)),
      blocks(ceil_div(product.rows, rows) * ceil_div(product.columns, columns) * product.groups * split) {}

int64_t GemmTiling::lag() const {
  return wgmma && (stages == steps || (stages >= 4 && blocks <= kMultiprocessors)) ? 1 : 0;
}
int64_t GemmTiling::ahead() const { return stages == steps ? steps : stages - 1 - lag(); }

bool GemmTiling::is_latency_bound() const { return blocks <= 2 * kMultiprocessors; }

Holding GemmTiling::holding() const {
  const bool has_registers = slots() <= (is_latency_bound() ? 8 : 4);
  return {has_registers, has_registers};
}

int64_t GemmTiling::shared_bytes() const { return kSharedSlack + stages * stage_bytes() + mailbox_bytes(); }

int64_t gemm_steps(const Product& product, const Product::Term& term) {
  return ceil_div(term.channels * term.taps, product.step_depth());
}

std::vector<Knobs> gemm_tilings(const Product& product, int sm) {
  // wgmma would cut floats down to TF32, where mma.sync gets them rounded.
  const bool wgmma = sm == 90 && is_half(product.type);
  std::vector<Knobs> tilings = ranked_tilings(product, wgmma, sm == 90);
  // On shallow products, which are short of bandwidth and not of arithmetic, mma.sync can win on Hopper too.
  if (const std::vector<Knobs> older = ranked_tilings(product, false, false);
      wgmma && all_steps(product) <= 3 && !older.empty())
    tilings.push_back(older.front());
  return tilings;
}

}  // namespace smelt::native
