#include "compiler/backends/native/patch/tiling.h"

#include <algorithm>
#include <set>

#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr int64_t kChunk = PatchLayers::kChunk;
constexpr int64_t kPixelBytes = 80;
constexpr int64_t kTilePixels = 16;
constexpr int64_t kLargestBatch = 4;
constexpr int64_t kMostAccumulators = 112;
/// Without `expand`, a thread holds its share of the middle tile in registers on the way to shared memory.
constexpr int64_t kMostPasses = 16;
constexpr size_t kTilingsTried = 6;
/// Beyond this, an even spread over the multiprocessors matters more than an early start.
constexpr double kLongCycles = 9000;

int64_t core_pixels(const PatchTiling& tiling) { return tiling.axes[0].core * tiling.axes[1].core; }
int64_t patch_pixels(const PatchTiling& tiling) { return tiling.axes[0].size * tiling.axes[1].size; }
int64_t accumulators_per_thread(const PatchLayers& layers, const PatchTiling& tiling) {
  return tiling.tiles * layers.columns() / 2 +
         std::max(16 * tiling.tiles +
                      (layers.is_depthwise() ? 8 * (std::min(tiling.tiles, layers.middle_window().size[0]) - 1) : 0),
                  layers.expand ? 16 * tiling.batch : 0);
}

double estimated_cycles(const PatchLayers& layers, const PatchTiling& tiling, const GpuModel& gpu) {
  constexpr double kEpilogueInstructions = 100;
  const double steps = real(element_count(layers.expand_window().size) * layers.input_runs()) / 2;
  const double taps = layers.window ? real(element_count(layers.middle_window().size)) : 0;
  const double core_tiles = real(round_up(ceil_div(core_pixels(tiling), kTilePixels), tiling.batch));
  const double shared_tiles = real(tiling.tiles);
  const double tiles =
      layers.window ? real(ceil_div(tiling.strips * tiling.strip_width, kTilePixels)) * shared_tiles : 0;
  const Window window = layers.middle_window();
  const double loads =
      std::min(taps, real(((tiling.tiles - 1) * window.strides[0] + window.reach(0)) * window.size[1]) / shared_tiles);
  const double columns = real(layers.columns());

  // Per chunk: cycles of shared memory, of the four schedulers, and of the busiest warp on its own.
  const double shared = core_tiles * (steps * std::max(6.4, 4 + 8 / real(tiling.batch)) + 12) +
                        tiles * (8 * loads + 4 * taps / shared_tiles + columns / 2 / shared_tiles);
  const double issued = (core_tiles * (6 * steps + kEpilogueInstructions) +
                         tiles * (2 * loads + 4 * taps + columns / 4 + kEpilogueInstructions)) /
                        4;
  const double alone =
      250 +
      (layers.expand ? real(tiling.rounds) *
                           (steps * (30 + 16 * real(tiling.batch)) + 2 * real(tiling.batch) * kEpilogueInstructions)
                     : GpuModel::kLatencyCycles / 2) +
      (layers.window ? shared_tiles * (12 * taps + 2 * columns + 2 * kEpilogueInstructions) + 15 * taps : 0);

  const double chunks = real(tiling.chunks);
  const double input =
      layers.expand ? real(tiling.memory.weights - tiling.memory.input) : chunks * real(core_pixels(tiling) * 64);
  const double moved =
      (input + chunks * real(tiling.memory.stage_bytes) / 2) / gpu.loaded_bytes_per_cycle() +
      real(patch_pixels(tiling)) * 2 * (layers.project ? columns : chunks * kChunk) / gpu.stored_bytes_per_cycle();
  const double busy =
      chunks * (std::max(shared, issued) + std::min(shared, issued) / 2) + moved + 40 * real(tiling.warps);
  const int64_t turns = ceil_div(tiling.blocks, gpu.multiprocessors);
  const double waves = real(ceil_div(turns, tiling.resident)) * (chunks * alone + moved + GpuModel::kLatencyCycles);
  return std::max(real(turns) * busy, waves) + std::min(real(turns) * busy, waves) / 2;
}

/// The sizes up to `limit` that cut an extent most evenly.
std::set<int64_t> even_sizes(int64_t extent, std::initializer_list<int64_t> limits) {
  std::set<int64_t> sizes;
  for (const int64_t limit : limits) sizes.insert(ceil_div(extent, ceil_div(extent, limit)));
  return sizes;
}

bool is_possible(const PatchLayers& layers, const PatchTiling& tiling, const GpuModel& gpu) {
  return tiling.shared_bytes <= gpu.modest_shared_bytes() && tiling.tiles <= kLargestBatch &&
         accumulators_per_thread(layers, tiling) <= kMostAccumulators &&
         (layers.expand || core_pixels(tiling) <= kMostPasses * 8 * tiling.warps) && tiling.blocks <= INT32_MAX / 512;
}

}  // namespace

PatchTiling::PatchTiling(const PatchLayers& layers, const Knobs& knobs, const GpuModel& gpu)
    : chunks(knobs.at("chunks")), warps(knobs.at("warps")) {
  const Window first = layers.expand_window();
  const Window second = layers.middle_window();
  for (size_t i = 0; i < axes.size(); ++i) {
    Axis& axis = axes[i];
    axis.size = knobs.at(i == 0 ? "height" : "width");
    axis.patches = ceil_div(layers.result()[i + 2], axis.size);
    axis.tile = (axis.size - 1) * second.strides[i] + second.reach(i);
    axis.core = std::min(axis.tile, layers.middle[i + 2]);
    axis.input = (axis.core - 1) * first.strides[i] + first.reach(i);
  }
  slices = ceil_div(layers.middle[1], chunks * kChunk);
  blocks = layers.middle[0] * axes[0].patches * axes[1].patches * slices;
  divide_into_strips(layers);
  const int64_t core_tiles = ceil_div(core_pixels(*this), kTilePixels * warps);
  rounds = ceil_div(core_tiles, tiles * layers.columns() > 64 ? kLargestBatch / 2 : kLargestBatch);
  batch = ceil_div(core_tiles, rounds);

  // Rows of an odd number of 16-byte pieces are free of bank conflicts.
  pixel_bytes = layers.expand ? 16 * (layers.input_runs() + 1) : 0;
  row_bytes = layers.expand ? 16 * (layers.input_runs() * element_count(first.size) + 1) : 0;
  memory.input = layers.window ? (axes[0].tile + (strips * tiles - axes[0].size) * second.strides[0]) * tile_row_bytes +
                                     (strip_width - axes[1].size) * kPixelBytes
                               : 0;
  memory.weights = memory.input + axes[0].input * axes[1].input * pixel_bytes;
  memory.window = kChunk * row_bytes;
  memory.project = memory.window + (layers.is_depthwise() ? element_count(second.size) * 2 * kChunk : 0);
  memory.expand_bias = memory.project + layers.columns() * 2 * kChunk;
  memory.window_bias = memory.expand_bias + 2 * kChunk;
  memory.stage_bytes = memory.window_bias + 2 * kChunk;

  // A lone block fetches all its weights while the step before it runs. Among many, it is better to be small.
  const int64_t room = blocks <= gpu.multiprocessors ? gpu.modest_shared_bytes() : gpu.modest_shared_bytes() / 3;
  stages =
      gpu.shared_slack() + memory.weights + chunks * memory.stage_bytes <= room ? chunks : std::min<int64_t>(chunks, 2);
  shared_bytes = gpu.shared_slack() + memory.weights + stages * memory.stage_bytes;
  // Up to 128 registers, sixteen warps fit a multiprocessor, which is worth a tight fit.
  const int64_t accumulators = accumulators_per_thread(layers, *this);
  const int64_t registers = accumulators <= 88 ? std::clamp<int64_t>(accumulators + 56, 80, 128) : accumulators + 56;
  resident = std::max<int64_t>(
      std::min(gpu.multiprocessor_shared_bytes() / (shared_bytes + 1024), 2048 / (warps * registers)), 1);
  if (knobs.contains("sharing")) {
    resident = knobs.at("sharing");
    shared_bytes = std::max(shared_bytes, gpu.multiprocessor_shared_bytes() / (resident + 1));
  }
}

/// Eight places that go round the end of a strip must still lie in different banks. Padding the rows sees to that,
/// where need be with a wider strip.
void PatchTiling::divide_into_strips(const PatchLayers& layers) {
  constexpr int64_t kBankBytes = 128;
  const Window window = layers.middle_window();
  tile_phase = ceil_div(axes[1].tile, window.strides[1]);
  const int64_t least_bytes = window.strides[1] * tile_phase * kPixelBytes;
  for (;; ++tiles) {
    strips = ceil_div(axes[0].size, tiles);
    strip_width = axes[1].size;
    tile_row_bytes = least_bytes;
    if (!layers.is_depthwise()) return;
    while (strips > 1 && strip_width % 8 != 0 &&
           (tiles * window.strides[0] * tile_row_bytes - strip_width * kPixelBytes) % kBankBytes != 0) {
      tile_row_bytes += 16;
      if (tile_row_bytes < least_bytes + kBankBytes) continue;
      tile_row_bytes = least_bytes;
      ++strip_width;
    }
    if (strips * strip_width <= kTilePixels * warps || tiles > kLargestBatch) return;
  }
}

std::vector<Setting> patch_tilings(const PatchLayers& layers, const GpuModel& gpu) {
  const int64_t all_chunks = ceil_div(layers.middle[1], kChunk);
  std::vector<Setting> tilings;
  for (const int64_t height : even_sizes(layers.result()[2], {2, 4, 7, 8, 14, 16})) {
    for (const int64_t width : even_sizes(layers.result()[3], {4, 8, 14, 16, 28, 32})) {
      for (const int64_t chunks : layers.project ? std::set{all_chunks} : even_sizes(all_chunks, {1, 2, 3, 4, 6, 12})) {
        for (const int64_t warps : {4, 8}) {
          Knobs knobs{{"height", height}, {"width", width}, {"chunks", chunks}, {"warps", warps}};
          const PatchTiling tiling(layers, knobs, gpu);
          if (is_possible(layers, tiling, gpu))
            tilings.push_back({.knobs = std::move(knobs), .cycles = estimated_cycles(layers, tiling, gpu)});
        }
      }
    }
  }
  keep_cheapest(tilings, tilings.size());
  // The model is rough, so near twins of a better tiling give way to others.
  std::vector<Setting> chosen;
  for (const Setting& setting : tilings) {
    const auto is_twin = [&](const Setting& better) {
      const Knobs& knobs = setting.knobs;
      const Knobs& other = better.knobs;
      const auto [least, most] =
          std::minmax({knobs.at("height") * knobs.at("width"), other.at("height") * other.at("width")});
      return knobs.at("warps") == other.at("warps") && knobs.at("chunks") == other.at("chunks") && 4 * most < 5 * least;
    };
    if (chosen.size() < kTilingsTried && std::ranges::none_of(chosen, is_twin)) chosen.push_back(setting);
  }
  for (Setting& setting : chosen) {
    const PatchTiling tiling(layers, setting.knobs, gpu);
    const int64_t turns = ceil_div(tiling.blocks, gpu.multiprocessors);
    if (gpu.has_early_launch() && turns < tiling.resident && turns <= 2 && setting.cycles > kLongCycles)
      setting.knobs["sharing"] = turns;
  }
  return chosen;
}

}  // namespace smelt::native
