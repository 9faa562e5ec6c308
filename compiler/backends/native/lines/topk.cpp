// TopK: by counting, or with `chunk` by sorting chunks of that many and merging their best.

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/family.h"
#include "compiler/backends/native/lines/line.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr int64_t kLargestChunk = 2048;
constexpr int64_t kLargestFanIn = 16;

struct Lines {
  explicit Lines(const Task& task)
      : top(*task.anchor().as<TopK>()),
        input(task.graph[task.anchor().inputs[0]]),
        length(input.shape[top.axis]),
        count(input.size() / length) {}

  KernelWriter::Variables variables() const { return {{"line", count}, {"position", length}, {"rank", top.count}}; }

  const TopK& top;
  const Value& input;
  int64_t length;
  int64_t count;
};

void describe(KernelWriter& writer, const Lines& lines) {
  const Node& node = writer.task().anchor();
  const Index source = on_line(writer, lines.input.shape, lines.top.axis, "position");
  const Index target = on_line(writer, lines.input.shape, lines.top.axis, "rank");
  writer.op()
      .alias("Real", compute_name(lines.input.type))
      .constants({{"kLength", lines.length}, {"kCount", lines.top.count}})
      .flags({{"kLargest", lines.top.largest}});
  writer.define("Real read", {"line", "position"}, writer.returning(writer.read(node.inputs[0], source)));
  writer.define("void store_value", {"Real value", "line", "rank"},
                writer.store(node.outputs[0], target, writer.given("value", lines.input.type)));
  writer.define("void store_position", {"i64 place", "line", "rank"},
                writer.store(node.outputs[1], target, writer.given("place", DType::I64)));
}

/// The sorted runs that one launch leaves of each line.
struct Level {
  int64_t runs;
  int64_t length;
  int64_t last_length;
  int64_t first_entry;  ///< In the workspace.
};

/// As few as the largest fan-in allows, with the smallest fan-in that then does.
int64_t fan_in_for(int64_t chunks) {
  int64_t merges = 0;
  for (int64_t runs = chunks; runs > 1; runs = ceil_div(runs, kLargestFanIn)) ++merges;
  int64_t fan_in = 2;
  while (std::pow(fan_in, merges) < static_cast<double>(chunks)) ++fan_in;
  return fan_in;
}

Kernel generate_sort(const Task& task, const Lines& lines, int64_t chunk) {
  const int64_t padded = round_up(lines.length, chunk);
  const int64_t fan_in = fan_in_for(padded / chunk);
  std::vector<Level> levels;
  int64_t entries = 0;
  for (int64_t span = chunk; levels.empty() || levels.back().runs > 1; span *= fan_in) {
    const int64_t runs = ceil_div(padded, span);
    const int64_t length = std::min(span, lines.top.count);
    levels.push_back({runs, length, std::min(padded - (runs - 1) * span, length), entries});
    if (runs > 1) entries += lines.count * runs * length;
  }
  const int64_t workspace_bytes = entries * (size_of(lines.input.type) > 4 ? 16 : 8);
  const auto launch = [&](size_t at) {
    KernelWriter writer(task, lines.variables());
    describe(writer, lines);
    const Level& level = levels[at];
    writer.op().constants({{"kRuns", level.runs}, {"kRunLength", level.length}, {"kTarget", level.first_entry}});
    if (at == 0) return writer.finish("sort", {lines.count * level.runs, chunk / 2, 0, workspace_bytes});
    const Level& old = levels[at - 1];
    writer.op().constants({{"kFanIn", fan_in},
                           {"kOldRuns", old.runs},
                           {"kOldLength", old.length},
                           {"kLastLength", old.last_length},
                           {"kSource", old.first_entry}});
    Launch grid = writer.share_out(lines.count * old.runs * old.length);
    grid.workspace_bytes = workspace_bytes;
    return writer.finish("sort_merge", grid);
  };
  Kernel kernel = launch(0);
  for (size_t at = 1; at < levels.size(); ++at) kernel = followed_by(std::move(kernel), launch(at));
  return kernel;
}

std::vector<Setting> offer(const Task& task, const GpuModel& /*gpu*/) {
  constexpr int64_t kShortest = 128;
  if (!anchored_by<TopK>(task)) return {};
  const Lines lines(task);
  if (lines.length < kShortest || lines.length > INT32_MAX / 2 || lines.input.type == DType::Bool) return {};
  const int64_t chunk = std::min(static_cast<int64_t>(std::bit_ceil<uint64_t>(lines.length)), kLargestChunk);
  std::vector<Knobs> knobs{{{"chunk", chunk}}};
  if (chunk >= 1024) knobs.push_back({{"chunk", 256}});
  return settings_of(knobs);
}

Kernel generate(const Task& task, const Knobs& knobs, const GpuModel& /*gpu*/) {
  const Lines lines(task);
  if (!knobs.empty()) return generate_sort(task, lines, knobs.at("chunk"));
  KernelWriter writer(task, lines.variables());
  describe(writer, lines);
  return writer.finish("topk", writer.share_out(lines.input.size()));
}

}  // namespace

const Family kTopK{"topk", anchored_by<TopK>, offer, generate};

}  // namespace smelt::native
