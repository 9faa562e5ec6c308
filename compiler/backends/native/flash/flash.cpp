// Attention in fp16, bf16 and TF32 on the tensor cores, with a running softmax and any epilogue. Its knobs:
//
//   queries   per block
//   keys      that a warp takes in one step
//   parts     warps that share a query, each taking other keys; for grids that would leave the GPU idle
//   stages    steps of keys and values that shared memory holds
//   wgmma     1: Hopper's warpgroup instructions, rather than mma.sync

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "compiler/backends/native/attention/attention.h"
#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/family.h"
#include "compiler/backends/native/kernel_writer.h"
#include "compiler/backends/native/machine.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr int64_t kFragment = 16;
/// The rows of a warpgroup's product, and the most columns that it takes at once.
constexpr int64_t kSide = 64;
constexpr int64_t kPanelRowBytes = 128;
constexpr int64_t kMostPanels = 4;
/// With no more tiles of 64 queries than this, a multiprocessor has too few to hide their latencies.
constexpr int64_t kFewTiles = 2 * machine::kMultiprocessors;

struct Problem {
  explicit Problem(const Task& task) {
    const Shape& result = task.graph[task.anchor().output()].shape;
    const Shape& key_shape = task.graph[task.anchor().inputs[1]].shape;
    heads = result[0] * result[1];
    queries = result[2];
    keys = key_shape[2];
    depth = key_shape[3];
    width = result[3];
    panel = kPanelRowBytes / size_of(task.graph[task.anchor().output()].type);
  }

  int64_t key_panels() const { return ceil_div(depth, panel); }
  int64_t value_panels() const { return ceil_div(width, panel); }
  int64_t query_panels() const { return std::max(key_panels(), value_panels()); }
  int64_t depth_steps() const { return ceil_div(depth, panel / 4); }

  int64_t heads;  ///< Of the whole batch.
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t width;
  int64_t panel;  ///< Its columns.
};

struct Tiling {
  int64_t queries;
  int64_t keys;
  int64_t parts;
  bool wgmma;
  int64_t stages = 0;

  int64_t threads() const { return 2 * queries * parts; }
  int64_t steps(const Problem& problem) const { return ceil_div(problem.keys, keys * parts); }
  int64_t padded_width(const Problem& problem) const { return round_up(problem.width, wgmma ? kSide : kFragment); }

  int64_t shared_bytes(const Problem& problem) const {
    constexpr int64_t kAlignmentSlack = 1024;
    const int64_t stage = (problem.key_panels() + problem.value_panels()) * keys * parts * kPanelRowBytes;
    const int64_t mailboxes = (parts - 1) * 2 * queries * (padded_width(problem) / 2 + 4) * 4;
    return kAlignmentSlack + problem.query_panels() * queries * kPanelRowBytes + std::max(stages * stage, mailboxes);
  }
};

/// Fits a tiling to the problem and gives it stages. Nothing where it would be wasteful or too large.
std::optional<Knobs> fit(Tiling tiling, const Problem& problem, int sm) {
  tiling.keys = std::min(tiling.keys, round_up(ceil_div(problem.keys, tiling.parts), kFragment));
  const int64_t registers = tiling.padded_width(problem) / 2 + 4 * problem.depth_steps() + tiling.keys / 2 + 40;
  if ((tiling.queries > kSide && tiling.queries >= 2 * problem.queries) ||
      (tiling.parts - 1) * tiling.keys >= problem.keys || registers * tiling.threads() > 65536 ||
      (tiling.keys > kSide && problem.query_panels() > 2)) {
    return std::nullopt;
  }
  const int64_t steps = tiling.steps(problem);
  const int64_t room =
      sm == 90 && (tiling.parts > 1 || tiling.threads() > 256) ? machine::kSharedBytes : machine::kPortableSharedBytes;
  for (tiling.stages = steps <= 4 ? steps : 3; tiling.stages >= std::min<int64_t>(steps, 2); --tiling.stages) {
    if (tiling.shared_bytes(problem) > room) continue;
    Knobs knobs{{"queries", tiling.queries}, {"keys", tiling.keys}, {"stages", tiling.stages}};
    if (tiling.parts > 1) knobs["parts"] = tiling.parts;
    if (tiling.wgmma) knobs["wgmma"] = 1;
    return knobs;
  }
  return std::nullopt;
}

bool can_run(const Task& task) {
  const Node& node = task.anchor();
  if (!node.is<Attention>()) return false;
  const Problem problem(task);
  const DType type = task.graph[node.output()].type;
  const auto scale = static_cast<float>(node.as<Attention>()->scale);
  const auto has_whole_runs = [&](ValueId id) {
    const Value& value = task.graph[id];
    return value.type == type && value.size() > 0 && value.shape[3] % kRun == 0 &&
           row_lanes(task, id) == problem.panel / 8;
  };
  return (is_half(type) || (type == DType::F32 && task.allow_tf32)) &&
         std::all_of(node.inputs.begin(), node.inputs.begin() + 3, has_whole_runs) &&
         compute_type(task.operand_value(task.input_count()).type) == DType::F32 && scale > 0 && std::isnormal(scale) &&
         problem.query_panels() <= kMostPanels &&
         std::max(problem.heads * problem.queries, problem.keys) < INT32_MAX / 2;
}

std::vector<Knobs> offer(const Task& task, int sm) {
  if (sm < 80 || !can_run(task)) return {};
  const Problem problem(task);
  // wgmma cannot transpose floats, and would not round them.
  const bool hopper = sm == 90 && is_half(task.graph[task.anchor().output()].type);
  std::vector<Tiling> tilings;
  if (problem.heads * ceil_div(problem.queries, kSide) <= kFewTiles) {
    tilings = {{64, 128, 1, hopper}, {64, 128, 2, hopper}, {64, 64, 4, hopper}, {32, 64, 4, false}, {16, 64, 4, false}};
  } else {
    tilings = {{128, 64, 1, hopper}, {128, 128, 1, hopper}, {64, 128, 1, hopper}, {256, 64, 1, hopper}};
  }
  tilings.push_back({64, problem.query_panels() > 2 ? 32 : 64, 1, hopper});
  std::vector<Knobs> settings;
  for (const Tiling& tiling : tilings) {
    if (const std::optional<Knobs> knobs = fit(tiling, problem, sm)) settings.push_back(*knobs);
  }
  return settings;
}

Kernel generate(const Task& task, const Knobs& knobs) {
  const Node& node = task.anchor();
  const Value& result = task.graph[node.output()];
  const Problem problem(task);
  const Tiling tiling{knobs.at("queries"), knobs.at("keys"), knob(knobs, "parts", 1), knobs.contains("wgmma"),
                      knobs.at("stages")};
  KernelWriter writer(task, {{"batch", result.shape[0]},
                             {"head", result.shape[1]},
                             {"query", problem.queries},
                             {"run", problem.width / kRun},
                             {"lane", kRun}});
  const Index position{writer.variable("batch"), writer.variable("head"), writer.variable("query"),
                       writer.variable("run") * kRun + writer.variable("lane")};
  const Scalar finished = writer.apply_epilogue(writer.given("widen(attended[lane])", DType::F32), position);
  const std::string finish = writer.compute({finished}, "x[lane] = {};", true);
  const std::string store =
      writer.store(task.graph.outputs[0].value, position, writer.given("x[lane]", DType::F32), true);

  const Attention& attention = *node.as<Attention>();
  const std::vector<std::string> operands = writer.strided(node.inputs);
  nlohmann::json terms = nlohmann::json::array();
  std::vector<std::string> elements;
  for (size_t input = Attention::kFirstTerm; input < operands.size(); ++input) {
    const std::string name = fmt::format("term{}", terms.size());
    const int64_t lanes = std::min<int64_t>(row_lanes(task, node.inputs[input]), 2);
    terms.push_back({{"name", name},
                     {"tensor", operands[input]},
                     {"element", storage_name(task.graph[node.inputs[input]].type)},
                     {"lanes", lanes}});
    elements.push_back(fmt::format("widen({0}[i / {1}][i % {1}])", name, lanes));
  }

  Dims row_strides;
  for (const ValueId input : node.inputs) row_strides.push_back(task.graph[input].layout->strides[2]);
  const int64_t steps = tiling.steps(problem);
  const int64_t span = tiling.keys * tiling.parts;
  const int64_t query_blocks = ceil_div(problem.queries, tiling.queries);
  const Launch launch{.items = problem.heads * query_blocks,
                      .team = tiling.threads(),
                      .whole_blocks = true,
                      .shared_bytes = tiling.shared_bytes(problem),
                      .header = "flash.cuh",
                      .uses_tensor_cores = true};
  return writer.finish("flash", launch,
                       {{"products", tiling.wgmma ? "WarpgroupProducts" : "WarpProducts"},
                        {"element", storage_name(result.type)},
                        {"operands", operands},
                        {"row_strides", row_strides},
                        {"terms", terms},
                        {"has_logits", attention.logit || !terms.empty()},
                        {"logit", compute_logit(writer, "scores[i]", elements)},
                        {"guarded", attention.zeroes_nan_rows},
                        {"scale", literal(attention.scale, result.type)},
                        {"heads", result.shape[1]},
                        {"query_count", problem.queries},
                        {"key_count", problem.keys},
                        {"depth", problem.depth},
                        {"depth_steps", problem.depth_steps()},
                        {"width", problem.width},
                        {"padded_width", tiling.padded_width(problem)},
                        {"query_panels", problem.query_panels()},
                        {"key_panels", problem.key_panels()},
                        {"value_panels", problem.value_panels()},
                        {"runs_each", 4 * ceil_div(problem.width, 8 * kRun)},
                        {"query_blocks", query_blocks},
                        {"queries", tiling.queries},
                        {"keys", tiling.keys},
                        {"parts", tiling.parts},
                        {"stages", tiling.stages},
                        {"ahead", tiling.stages == steps ? steps : tiling.stages - 1},
                        {"steps", steps},
                        {"whole_steps", problem.keys / span},
                        {"last_keys", std::min(tiling.keys, round_up(problem.keys % span, kFragment))},
                        {"finish", finish},
                        {"store", store}});
}

}  // namespace

const Family kFlash{"flash", never_plain, offer, generate};

}  // namespace smelt::native
