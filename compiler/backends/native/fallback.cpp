#include "compiler/backends/native/fallback.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/backends/native/family.h"
#include "compiler/backends/native/operands.h"
#include "compiler/ir/node_kinds.h"

namespace smelt::native {

std::optional<std::string> why_fallback(const Task& task, const GpuModel& gpu, Precision precision) {
  if (fuses(task, gpu) || !kFlash.offer(task, gpu).empty()) return std::nullopt;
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
    return fmt::format("a head's size must be a multiple of 8, up to {}", is_half(type) ? 256 : 128);
  if (!is_weight(task, node.inputs[1])) return "the second factor is no weight";
  if (node.is<MatMul>() && !has_shared_weights(task.graph, node)) return "their weights differ along the batch";
  if (std::ranges::any_of(node.inputs, [&](ValueId id) { return task.operand_of(id) < 0; }))
    return "an operand is rearranged as it is read";
  return "their channels, per group, do not lie in aligned runs of 8";
}

}  // namespace smelt::native
