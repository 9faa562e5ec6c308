// Attention in fp16, bf16 and TF32 on the tensor cores, with an online softmax and any epilogue. Its knobs:
//
//   queries   per block
//   keys      that a warp takes in one step
//   parts     warps that share a query, each taking other keys; for grids that would leave the GPU idle
//   stages    steps of keys and values that shared memory holds
//   wgmma     1: Hopper's warpgroup instructions, rather than mma.sync
//   tma       1: the kernel of flash_tma.h instead

#include <algorithm>
#include <cmath>

#include "compiler/backends/native/attention/attention.h"
#include "compiler/backends/native/flash/flash_tma.h"
#include "compiler/backends/native/flash/problem.h"
#include "compiler/ir/head_sizes.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

struct Tiling {
  int64_t queries;
  int64_t keys;
  int64_t parts;
  bool wgmma;
  int64_t stages = 0;

  int64_t threads() const { return 2 * queries * parts; }
  int64_t steps(const FlashProblem& problem) const { return ceil_div(problem.keys, keys * parts); }
  int64_t padded_width(const FlashProblem& problem) const { return round_up(problem.width, wgmma ? kSide : kFragment); }

  int64_t shared_bytes(const FlashProblem& problem, const GpuModel& gpu) const {
    const int64_t alignment = gpu.has_wgmma() ? 1024 : 0;
    const int64_t stage = (problem.key_panels() + problem.value_panels()) * keys * parts * kPanelRowBytes;
    const int64_t exchange = (parts - 1) * 2 * queries * (padded_width(problem) / 2 + 4) * 4;
    return alignment + problem.query_panels() * queries * kPanelRowBytes + std::max(stages * stage, exchange);
  }
};

/// Fits a tiling to the problem and gives it stages. Nothing where it would be wasteful or too large.
std::optional<Knobs> fit(Tiling tiling, const FlashProblem& problem, const GpuModel& gpu) {
  tiling.keys = std::min(tiling.keys, round_up(ceil_div(problem.keys, tiling.parts), kFragment));
  const int64_t registers = tiling.padded_width(problem) / 2 + 4 * problem.depth_slices() + tiling.keys / 2 + 40;
  if ((tiling.queries > kSide && tiling.queries >= 2 * problem.queries) ||
      (tiling.parts - 1) * tiling.keys >= problem.keys || registers * tiling.threads() > 65536 ||
      (tiling.keys > kSide && problem.query_panels() > 2)) {
    return std::nullopt;
  }
  const int64_t steps = tiling.steps(problem);
  const int64_t room = tiling.parts > 1 || tiling.threads() > 256 ? gpu.shared_bytes : gpu.modest_shared_bytes();
  for (tiling.stages = steps <= 4 ? steps : 3; tiling.stages >= std::min<int64_t>(steps, 2); --tiling.stages) {
    if (tiling.shared_bytes(problem, gpu) > room) continue;
    Knobs knobs{{"queries", tiling.queries}, {"keys", tiling.keys}, {"stages", tiling.stages}};
    if (tiling.parts > 1) knobs["parts"] = tiling.parts;
    if (tiling.wgmma) knobs["wgmma"] = 1;
    return knobs;
  }
  return std::nullopt;
}

bool can_run(const Task& task, const GpuModel& gpu) {
  const Node& node = task.anchor();
  if (!node.is<Attention>()) return false;
  const FlashProblem problem(task);
  const DType type = task.graph[node.output()].type;
  const DType result = task.operand_value(task.input_count()).type;
  const auto scale = static_cast<float>(node.as<Attention>()->scale);
  const auto has_whole_runs = [&](ValueId id) {
    const Value& value = task.graph[id];
    return value.type == type && value.size() > 0 && value.shape[3] % kRun == 0 &&
           row_lanes(task, id) == problem.panel / 8;
  };
  return gpu.multiplies(type) && (is_half(type) || task.allow_tf32) &&
         std::all_of(node.inputs.begin(), node.inputs.begin() + 3, has_whole_runs) &&
         (compute_type(result) == DType::F32 || is_byte(result)) && scale > 0 && std::isnormal(scale) &&
         std::max(problem.depth, problem.width) <= largest_fused_head(type) &&
         std::max(problem.heads * problem.queries, problem.keys) < INT32_MAX / 2;
}

std::vector<Setting> offer(const Task& task, const GpuModel& gpu) {
  if (!can_run(task, gpu)) return {};
  const FlashProblem problem(task);
  // wgmma cannot transpose floats, and would not round them.
  const bool hopper = gpu.has_wgmma() && is_half(task.graph[task.anchor().output()].type);
  std::vector<Tiling> tilings;
  // With so few tiles, a multiprocessor has none to hide their latencies with.
  if (problem.heads * ceil_div(problem.queries, kSide) <= 2 * gpu.multiprocessors) {
    tilings = {{64, 128, 1, hopper}, {64, 128, 2, hopper}, {64, 64, 4, hopper}, {32, 64, 4, false}, {16, 64, 4, false}};
  } else {
    tilings = {{128, 64, 1, hopper}, {128, 128, 1, hopper}, {64, 128, 1, hopper}, {256, 64, 1, hopper}};
  }
  tilings.push_back({64, problem.query_panels() > 2 ? 32 : 64, 1, hopper});
  std::vector<Knobs> settings;
  for (const Tiling& tiling : tilings) {
    if (const std::optional<Knobs> knobs = fit(tiling, problem, gpu)) settings.push_back(*knobs);
  }
  // Large heads need fewer keys at a time to fit 64 KiB.
  for (int64_t keys = 32; settings.empty() && keys >= kFragment; keys /= 2) {
    if (const std::optional<Knobs> knobs = fit({kSide, keys, 1, false}, problem, gpu)) settings.push_back(*knobs);
  }
  if (hopper) std::ranges::copy(flash_tma_tilings(task, gpu), std::back_inserter(settings));
  return settings_of(std::move(settings));
}

Kernel generate(const Task& task, const Knobs& knobs, const GpuModel& gpu) {
  if (knobs.contains("tma")) return flash_tma_kernel(task, knobs, gpu);
  const FlashProblem problem(task);
  const Tiling tiling{knobs.at("queries"), knobs.at("keys"), knob(knobs, "parts", 1), knobs.contains("wgmma"),
                      knobs.at("stages")};
  FlashWriter writer(task, tiling.queries);
  writer.op()
      .constants(
          {{"kKeys", tiling.keys},
           {"kParts", tiling.parts},
           {"kStages", tiling.stages},
           {"kLastKeys", std::min(tiling.keys, round_up(problem.keys % (tiling.keys * tiling.parts), kFragment))},
           {"kPaddedWidth", tiling.padded_width(problem)},
           {"kQueryPanels", problem.query_panels()}})
      .flags({{"kWgmma", tiling.wgmma}});
  return writer.finish("flash", {.blocks = problem.heads * ceil_div(problem.queries, tiling.queries),
                                 .threads = tiling.threads(),
                                 .shared_bytes = tiling.shared_bytes(problem, gpu),
                                 .uses_tensor_cores = true});
}

}  // namespace

const Family kFlash{"flash", never_plain, offer, generate};

}  // namespace smelt::native
