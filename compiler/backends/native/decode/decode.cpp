// Attention for a few queries against a cache, in fp16, bf16 and f32, where latency is what counts. Its knobs:
//
//   warps     per block
//   turns     keys that a team of lanes has in flight
//   heads     that a block takes, out of those that share their keys
//   split     blocks that share the keys of a query
//   cluster   1: those blocks are a cluster, and need no second launch

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "compiler/backends/native/attention/attention.h"
#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/family.h"
#include "compiler/ir/logit.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr int64_t kChunkBytes = 16;
constexpr int64_t kMostQueries = 4;
/// With fewer keys that are all seen, `flash` needs only a step or two.
constexpr int64_t kFewestKeys = 256;
/// The keys that are loaded before their range is known.
constexpr int64_t kMostSpeculated = 512;
/// Up to here, one block reads a head's keys and values in about the time of a second launch and the reads it leaves.
constexpr int64_t kBytesForOneBlock = 256 << 10;

struct Problem {
  explicit Problem(const Task& task) {
    const Node& node = task.anchor();
    const Value& result = task.graph[node.output()];
    const Shape& key_shape = task.graph[node.inputs[1]].shape;
    rows = result.shape[0] * result.shape[1] * result.shape[2];
    group = head_group_of(task.graph, node);
    keys = key_shape[2];
    width = result.shape[3];
    head_bytes = keys * (key_shape[3] + width) * size_of(result.type);
    team = static_cast<int64_t>(
        std::bit_ceil<uint64_t>(std::max(key_shape[3], width) * size_of(result.type) / kChunkBytes));
    has_ranges = node.as<Attention>()->has_key_ranges;
  }

  int64_t part_bytes() const { return (width + 2) * 4; }

  int64_t rows;  ///< The queries of all heads and samples.
  int64_t group;
  int64_t keys;
  int64_t width;
  int64_t head_bytes;
  int64_t team;  ///< The lanes that share a key.
  bool has_ranges;
};

bool can_run(const Task& task) {
  const Node& node = task.anchor();
  if (!node.is<Attention>()) return false;
  const Value& result = task.graph[node.output()];
  const auto has_whole_chunks = [&](ValueId id) {
    const Value& value = task.graph[id];
    return value.type == result.type && value.size() > 0 && row_lanes(task, id) * size_of(value.type) >= kChunkBytes;
  };
  if (compute_type(result.type) != DType::F32 || result.shape[2] > kMostQueries ||
      !std::all_of(node.inputs.begin(), node.inputs.begin() + Attention::kFirstTerm, has_whole_chunks)) {
    return false;
  }
  const Problem problem(task);
  return problem.team <= 32 && std::max(result.size(), problem.keys) < INT32_MAX / 2 &&
         (problem.keys >= kFewestKeys || problem.has_ranges || problem.group > 1);
}

/// Gives a grid its turns, and drops the blocks and warps for which there are no keys.
Setting fit(const Problem& problem, int64_t warps, int64_t heads, int64_t split, bool cluster) {
  const auto teams = [&] { return split * warps * 32 / problem.team; };
  while (split > 1 && teams() >= 2 * problem.keys) split /= 2;
  while (warps > 1 && teams() >= 2 * problem.keys) warps /= 2;
  const int64_t at_once = problem.has_ranges ? std::min(problem.keys, kMostSpeculated) : problem.keys;
  Setting setting{{{"warps", warps}, {"turns", std::min<int64_t>(ceil_div(at_once, teams()), 4)}},
                  cluster && split > 1};
  if (heads > 1) setting.knobs["heads"] = heads;
  if (split > 1) setting.knobs["split"] = split;
  if (setting.uses_clusters) setting.knobs["cluster"] = 1;
  return setting;
}

std::vector<Setting> offer(const Task& task, const GpuModel& gpu) {
  if (!can_run(task)) return {};
  const Problem problem(task);
  int64_t together = 4;
  while (problem.group % together != 0) --together;
  // The largest power of two, up to `most`, that leaves a multiprocessor about one block.
  const auto split_for = [&](int64_t heads, int64_t most) {
    const int64_t room = std::clamp<int64_t>(gpu.multiprocessors * heads / problem.rows, 1, most);
    return static_cast<int64_t>(std::bit_floor<uint64_t>(room));
  };
  if (problem.rows > gpu.multiprocessors) {
    return {fit(problem, 8, together, 1, false), fit(problem, 4, together, 1, false), fit(problem, 4, 1, 1, false),
            fit(problem, 4, together, std::max<int64_t>(split_for(together, 8), 2), gpu.has_clusters())};
  }
  std::vector<Setting> settings{fit(problem, 16, 1, 1, false), fit(problem, 8, 1, split_for(1, 16), false)};
  // A cache is half full on average.
  if (problem.head_bytes > kBytesForOneBlock * (problem.has_ranges ? 2 : 1)) std::swap(settings[0], settings[1]);
  settings.push_back(fit(problem, 4, together, split_for(together, 16), false));
  if (!gpu.has_clusters()) return settings;
  for (const int64_t heads : {int64_t{1}, together}) {
    for (const int64_t warps : {4, 8}) settings.push_back(fit(problem, warps, heads, split_for(heads, 8), true));
  }
  settings.push_back(fit(problem, 8, 1, split_for(1, 4), true));
  settings.push_back(fit(problem, 16, 1, split_for(1, 8), true));
  return settings;
}

/// Gives the Op what both launches need. Returns the names of the terms' tensors.
std::vector<std::string> describe(KernelWriter& writer, int64_t split) {
  const Task& task = writer.task();
  writer.op()
      .alias("T", storage_name(task.graph[task.anchor().output()].type))
      .alias("Real", "f32")
      .constants({{"kSplit", split}});
  define_element_store(writer);
  return describe_attention(writer);
}

/// The masks and biases, which a thread loads with their key, and the logit that they give a score.
void define_logit(KernelWriter& writer, const std::vector<std::string>& terms) {
  const Task& task = writer.task();
  const std::vector<ValueId> values = terms_of(task.anchor());
  OpStruct members;
  std::string loads;
  std::vector<std::string> elements;
  for (size_t i = 0; i < terms.size(); ++i) {
    members.add(fmt::format("{} {};", storage_name(task.graph[values[i]].type), terms[i]));
    loads += fmt::format("terms.{0} = {0}()(batch, head, row, key);\n", terms[i]);
    elements.push_back(fmt::format("widen(terms.{})", terms[i]));
  }
  writer.op().nested("Terms", members);
  writer.define("void load_terms", {"Terms& terms", "batch", "head", "row", "int key"}, loads);
  writer.define("f32 logit", {"f32 score", "const Terms& terms"}, returning_logit(writer, elements));
}

Kernel generate(const Task& task, const Knobs& knobs, const GpuModel& /*gpu*/) {
  const Problem problem(task);
  const int64_t warps = knobs.at("warps");
  const int64_t heads = knob(knobs, "heads", 1);
  const int64_t split = knob(knobs, "split", 1);
  const bool is_cluster = knobs.contains("cluster");
  const int64_t workspace_bytes = split > 1 && !is_cluster ? problem.rows * split * problem.part_bytes() : 0;

  KernelWriter writer(task, result_axes(task));
  define_logit(writer, describe(writer, split));
  writer.op()
      .constants({{"kRows", heads}, {"kTeam", problem.team}, {"kTurns", knobs.at("turns")}})
      .flags({{"kIsCluster", is_cluster}});
  const int64_t block_bytes = heads * problem.part_bytes();
  Kernel kernel =
      writer.finish("decode", {.blocks = problem.rows / heads * split,
                               .threads = 32 * warps,
                               .shared_bytes = warps * block_bytes + (is_cluster ? split * block_bytes + 8 : 0),
                               .workspace_bytes = workspace_bytes,
                               .cluster = is_cluster ? split : 1});
  if (workspace_bytes == 0) return kernel;

  KernelWriter merger(task, result_axes(task));
  describe(merger, split);
  Launch launch = merger.share_out(problem.rows * problem.width);
  launch.workspace_bytes = workspace_bytes;
  return followed_by(std::move(kernel), merger.finish("decode_merge", launch));
}

}  // namespace

const Family kDecode{"decode", never_plain, offer, generate};

}  // namespace smelt::native
