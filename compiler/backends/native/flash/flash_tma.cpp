#include "compiler/backends/native/flash/flash_tma.h"

#include <algorithm>

#include "compiler/backends/native/flash/problem.h"
#include "compiler/ir/logit.h"

namespace smelt::native {
namespace {

/// Two warpgroups, with the registers that take_roles gives them.
constexpr int64_t kQueries = 2 * kSide;
constexpr int64_t kRegisters = 232;
constexpr int64_t kMostKeys = 128;
constexpr int64_t kMostStages = 12;
/// One each for the keys and the values in hand, and as many that fill meanwhile.
constexpr int64_t kFewestStages = 4;
constexpr int64_t kWorkingRegisters = 36;

/// Nothing for a tensor that is broadcast.
std::optional<TensorLayout> layout_of(const Task& task, size_t input, int64_t rows) {
  const ValueId id = task.anchor().inputs[input];
  const Value& value = task.graph[id];
  if (value.shape[0] != task.graph[task.anchor().output()].shape[0]) return std::nullopt;
  TensorLayout layout{task.operand_of(id), 2, 5};
  std::ranges::copy(Dims{value.shape[3], value.shape[2], value.shape[1], value.shape[0], 1}, layout.extents);
  std::ranges::copy(Dims{kSide, rows, 1, 1, 1}, layout.box);
  for (int place = 1; place < layout.rank; ++place) {
    const int64_t stride = layout.extents[place] > 1 ? value.layout->strides[3 - place] : value.shape[3];
    if (stride < value.shape[3] || stride > kLargestMapStride) return std::nullopt;
    layout.strides[place - 1] = stride * layout.element_bytes;
  }
  return layout;
}

struct Tiling {
  int64_t stage_bytes() const {
    return std::max(kQueries * problem.key_panels(), keys * problem.query_panels()) * kPanelRowBytes;
  }
  int64_t bytes_beside_stages(const GpuModel& gpu) const {
    return gpu.shared_slack() + kQueries * problem.value_panels() * kPanelRowBytes;
  }
  int64_t query_blocks() const { return problem.heads * ceil_div(problem.queries, kQueries); }

  const FlashProblem& problem;
  int64_t keys;
};

/// What a thread holds of the masks and biases for every eight keys.
int64_t term_registers(const Task& task) {
  int64_t registers = 0;
  for (const ValueId id : terms_of(task.anchor())) {
    const Value& term = task.graph[id];
    const bool differs_by_query = term.shape[2] > 1 && term.layout->strides[2] != 0;
    registers += (differs_by_query ? 2 : 1) * ceil_div(2 * size_of(term.type), int64_t{4});
  }
  return registers;
}

}  // namespace

std::vector<Knobs> flash_tma_tilings(const Task& task, const GpuModel& gpu) {
  const FlashProblem problem(task);
  if (problem.queries <= kSide || !layout_of(task, 0, 1) || !layout_of(task, 1, 1) || !layout_of(task, 2, 1)) return {};
  const int64_t free = kRegisters - kWorkingRegisters - problem.value_panels() * kSide / 2 - 4 * problem.depth_slices();
  // Eight keys take four registers as scores, and two as weights.
  const int64_t most_keys = std::min(free / (6 + term_registers(task)) * 8 / kFragment * kFragment, kMostKeys);
  if (most_keys < kSide) return {};
  const Tiling tiling{problem, round_up(ceil_div(problem.keys, ceil_div(problem.keys, most_keys)), kFragment)};
  const int64_t stages =
      std::min((gpu.shared_bytes - tiling.bytes_beside_stages(gpu)) / tiling.stage_bytes(), kMostStages);
  if (stages < kFewestStages || 2 * tiling.query_blocks() < gpu.multiprocessors) return {};
  return {{{"tma", 1}, {"keys", tiling.keys}, {"stages", stages}}};
}

Kernel flash_tma_kernel(const Task& task, const Knobs& knobs, const GpuModel& gpu) {
  const FlashProblem problem(task);
  const Tiling tiling{problem, knobs.at("keys")};
  const int64_t blocks = std::min(tiling.query_blocks(), gpu.multiprocessors);
  FlashWriter writer(task, kQueries);
  writer.op().constants({{"kKeys", tiling.keys},
                         {"kStages", knobs.at("stages")},
                         {"kStageBytes", tiling.stage_bytes()},
                         {"kPaddedWidth", problem.value_panels() * kSide},
                         {"kQueryBlocks", tiling.query_blocks()},
                         {"kBlocks", blocks}});
  return writer.finish("flash_tma",
                       {.blocks = blocks,
                        .threads = 2 * kQueries + 128,
                        .shared_bytes = tiling.bytes_beside_stages(gpu) + knobs.at("stages") * tiling.stage_bytes(),
                        .resident = 1,
                        .uses_tensor_cores = true,
                        .tensor_maps = {layout_of(task, 0, kQueries).value(), layout_of(task, 1, tiling.keys).value(),
                                        layout_of(task, 2, tiling.keys).value()}});
}

}  // namespace smelt::native
