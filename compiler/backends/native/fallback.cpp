#include "compiler/backends/native/fallback.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/backends/native/family.h"
#include "compiler/backends/native/operands.h"
#include "compiler/backends/native/product.h"
#include "compiler/ir/head_sizes.h"
#include "compiler/ir/node_kinds.h"

namespace smelt::native {

bool is_heavy(const Task& task) {
  // A fallback kernel takes several microseconds for this much, which is more than its launch.
  constexpr int64_t kHeavyFlops = 20'000'000;
  // With fewer operations than this per byte that it moves, a step waits for memory on any kernel.
  constexpr int64_t kLeastIntensity = 16;
  return !task.anchor().is<Recurrent>() && task.flops() >= kHeavyFlops &&
         task.flops() / kLeastIntensity >= task.bytes();
}

bool is_untiled(const Candidate& candidate) {
  return candidate == plain_candidate() || (candidate.backend == BackendId::Native && candidate.engine == kFold.name);
}

std::optional<std::string> why_fallback(const Task& task, const GpuModel& gpu, Precision precision) {
  if ((fuses(task, gpu) && !is_tiled_by_fma(task, gpu)) || !kFlash.offer(task, gpu).empty()) return std::nullopt;
  const Node& node = task.anchor();
  if (multiplies_bytes(task.graph, node)) return "their 8-bit channels, per group, do not lie in aligned runs of 16";
  const DType type = task.graph[node.output()].type;
  if (compute_type(type) != DType::F32) return fmt::format("smelt has no tensor-core kernels for {}", name_of(type));
  if (precision == Precision::FP32) return "--precision fp32 rules them out; tf32, fp16 and bf16 allow them";
  if (!gpu.multiplies(type) && precision != Precision::FP16)
    return fmt::format("the tensor cores of sm_{} take only fp16, which --precision fp16 gives", gpu.sm);
  if (type == DType::F32 && !task.allow_tf32)
    return "their values stay in f32, for --keep-fp32 or because 16 bits cannot hold them";
  if (node.is<Attention>())
    return fmt::format("a head's size must be a multiple of 8, up to {}", largest_fused_head(type));
  if (node.is<MatMul>() && !is_worth_tiling(task.graph, node)) return "their matrices are too small to fill a tile";
  if (node.is<Conv>() && !is_weight(task, node.inputs[1])) return "the second factor is no weight";
  if (std::ranges::any_of(node.inputs, [&](ValueId id) { return task.operand_of(id) < 0; }))
    return "an operand is rearranged as it is read";
  return "their channels, per group, do not lie in aligned runs of 8";
}

}  // namespace smelt::native
