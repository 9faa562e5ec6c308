// Non-maximum suppression. With `head`, a first launch finds the overlaps among that many of each line's boxes.

#include <algorithm>

#include "compiler/backends/native/family.h"
#include "compiler/backends/native/kernel_writer.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr int64_t kLargestTile = 512;
constexpr int64_t kLargestTable = int64_t{8} << 20;

const Shape& boxes_of(const Task& task) { return task.graph[task.anchor().inputs[0]].shape; }
int64_t tile_of(const Task& task) { return std::min(round_up(boxes_of(task)[1], 32), kLargestTile); }
int64_t table_bytes(const Task& task, int64_t head) { return boxes_of(task)[0] * head * (head / 8); }

void describe(KernelWriter& writer, int64_t head) {
  const Node& node = writer.task().anchor();
  writer.op().constants(
      {{"kLength", boxes_of(writer.task())[1]}, {"kMost", node.as<Suppress>()->most}, {"kHead", head}});
  writer.define_tensor("boxes", node.inputs[0]);
  writer.define_tensor("counts", node.inputs[1]);
  writer.define_tensor("threshold", node.inputs[2]);
  writer.define_tensor("result", node.output());
}

/// The head is the boxes that a line is likely to get through before it has kept enough.
std::vector<Setting> offer(const Task& task, const GpuModel& gpu) {
  constexpr int64_t kFewestBoxes = 128;
  constexpr int64_t kBoxesPerKept = 16;
  if (!anchored_by<Suppress>(task) || boxes_of(task)[1] < kFewestBoxes || boxes_of(task)[0] > gpu.multiprocessors / 4)
    return {};
  const int64_t tile = tile_of(task);
  int64_t head = round_up(std::min(boxes_of(task)[1], kBoxesPerKept * task.anchor().as<Suppress>()->most), tile);
  while (head > tile && table_bytes(task, head) > kLargestTable) head -= tile;
  return settings_of({{{"head", head}}});
}

Kernel generate(const Task& task, const Knobs& knobs, const GpuModel& /*gpu*/) {
  const int64_t head = knob(knobs, "head", 0);
  const int64_t lines = boxes_of(task)[0];
  KernelWriter writer(task, {});
  describe(writer, head);
  Kernel kernel = writer.finish("suppress", {lines, tile_of(task), 0, table_bytes(task, head)});
  if (head == 0) return kernel;

  KernelWriter pairs(task, {});
  describe(pairs, head);
  Launch launch = pairs.share_out(lines * head * (head / 32));
  launch.workspace_bytes = kernel.workspace_bytes;
  return followed_by(pairs.finish("suppress_pairs", launch), kernel);
}

}  // namespace

const Family kSuppress{"suppress", anchored_by<Suppress>, offer, generate};

}  // namespace smelt::native
