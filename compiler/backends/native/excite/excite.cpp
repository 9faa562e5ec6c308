// Squeeze-and-excite in one step: a sum over each channel of an image, two 1x1 convolutions on those sums, and perhaps
// the Map that applies the resulting gates to an image. Each has any epilogue. The knobs:
//
//   split     blocks of one cluster that share an image, each taking a slice of the channels
//   threads   per block

#include <algorithm>
#include <bit>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/family.h"
#include "compiler/backends/native/kernel_writer.h"
#include "compiler/ir/access.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

/// The runs of each layer's weights that a thread can hold in registers.
constexpr int64_t kMostPasses = 10;
/// A block that had to go through more of an image than this would take longer than the steps apart.
constexpr int64_t kMostElementsPerBlock = int64_t{1} << 18;

struct Excitation {
  const Node* sum = nullptr;
  const Node* layers[2] = {};
  const Node* scale = nullptr;  ///< The Map that applies the gates.
  ValueId gates = 0;
  Shape summed;
  int64_t units = 0;
};

bool is_dense_layer(const Task& task, const Node& node, ValueId input) {
  const Conv* conv = node.as<Conv>();
  const Value& result = task.graph[node.output()];
  return conv != nullptr && !conv->transposed && conv->groups == 1 && node.inputs[0] == input &&
         result.shape[1] % kRun == 0 && result.size() == result.shape[0] * result.shape[1] && is_pointwise(*conv) &&
         is_half(task.graph[node.inputs[1]].type) &&
         std::all_of(node.inputs.begin() + 1, node.inputs.end(), [&](ValueId id) { return is_weight(task, id); });
}

/// Whether a Map over images reads the gates only at the image and channel in hand.
bool applies_gates(const Task& task, const Node& map, ValueId gates) {
  const Value& result = task.graph[map.output()];
  const Shape& shape = task.graph[gates].shape;
  if (!map.is<Map>() || result.rank() != std::ssize(shape) || result.shape[0] != shape[0] ||
      result.shape[1] != shape[1] || result.layout->strides[1] != 1 || compute_type(result.type) != DType::F32) {
    return false;
  }
  Dims strides(shape.size());
  strides[0] = shape[0] > 1 ? shape[1] : 0;
  strides[1] = 1;
  return std::ranges::all_of(loads_of(map, gates), [&](const Instr* load) {
    const std::optional<StridedAccess> access = strided_access(map.as<Map>()->expr, result.shape, *load, strides);
    return access && access->offset == 0 && access->strides == strides;
  });
}

std::optional<Excitation> excitation_of(const Task& task) {
  const std::vector<Node>& nodes = task.graph.nodes;
  const Reduce* reduce = nodes[0].as<Reduce>();
  if (reduce == nullptr || reduce->combiner != Combiner::Sum || !task.is_chain()) return std::nullopt;
  const Value& x = task.graph[nodes[0].inputs[0]];
  if (x.rank() < 3 || x.size() >= INT32_MAX / 2 || compute_type(x.type) != DType::F32 || x.layout->strides[1] != 1 ||
      x.shape[1] % kRun != 0 || reduce->axes.empty() || reduce->axes[0] < 2 ||
      task.graph[nodes[0].output()].size() != x.shape[0] * x.shape[1]) {
    return std::nullopt;
  }
  Excitation found{.sum = nodes.data(), .summed = x.shape};
  size_t next = 0;
  const auto pass_layer = [&] {
    const Node& node = nodes[next++];
    found.gates = task.epilogue(node) == &node + 1 ? nodes[next++].output() : node.output();
  };
  pass_layer();
  for (const Node*& layer : found.layers) {
    if (next == nodes.size() || !is_dense_layer(task, nodes[next], found.gates)) return std::nullopt;
    layer = &nodes[next];
    pass_layer();
  }
  found.units = task.graph[found.layers[0]->output()].shape[1];
  if (next < nodes.size() && applies_gates(task, nodes[next], found.gates)) found.scale = &nodes[next++];
  const bool suits = next == nodes.size() && task.graph[found.gates].shape[1] == x.shape[1] &&
                     compute_type(task.graph[found.gates].type) == DType::F32 &&
                     task.graph[found.layers[0]->inputs[1]].type == task.graph[found.layers[1]->inputs[1]].type;
  return suits ? std::optional(found) : std::nullopt;
}

/// How a block's threads share out the work.
struct Shares {
  Shares(const Excitation& excitation, const Knobs& knobs)
      : split(knob(knobs, "split", 1)),
        threads(knobs.at("threads")),
        runs(ceil_div(excitation.summed[1] / kRun, split)),
        channel_team(team_for(runs * kRun)),
        unit_team(team_for(excitation.units)),
        first_passes(ceil_div(runs, unit_team)),
        second_passes(ceil_div(excitation.units / kRun, channel_team)) {}

  int64_t team_for(int64_t items) const {
    return static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(threads / items, 1, 32)));
  }

  int64_t split;
  int64_t threads;
  int64_t runs;  ///< Of channels, per block.
  int64_t channel_team;
  int64_t unit_team;
  int64_t first_passes;
  int64_t second_passes;
};

int64_t pixels_of(const Shape& shape) { return element_count({shape.begin() + 2, shape.end()}); }

std::vector<Setting> offer(const Task& task, const GpuModel& gpu) {
  const std::optional<Excitation> excitation = excitation_of(task);
  if (!excitation) return {};
  const int64_t all_runs = excitation->summed[1] / kRun;
  const int64_t pixels =
      std::max(pixels_of(excitation->summed), pixels_of(task.operand_value(task.input_count()).shape));
  std::vector<Setting> settings;
  for (const int64_t most : {8, 4, 1}) {
    // A slice has an even number of runs, which are whole sectors of memory.
    const int64_t split = ceil_div(all_runs, round_up(ceil_div(all_runs, most), 2));
    for (const int64_t threads : {512, 256}) {
      Knobs knobs{{"threads", threads}};
      if (split > 1) knobs["split"] = split;
      const Shares shares(*excitation, knobs);
      if ((split == 1 || gpu.has_clusters()) && std::max(shares.runs * kRun, excitation->units) <= threads &&
          std::max(shares.first_passes, shares.second_passes) <= kMostPasses &&
          shares.runs * kRun * pixels <= kMostElementsPerBlock) {
        settings.push_back({.knobs = std::move(knobs), .uses_clusters = split > 1});
      }
    }
  }
  return settings;
}

Kernel generate(const Task& original, const Knobs& knobs, const GpuModel& gpu) {
  constexpr int64_t kPixelsInFlight = 4;
  const Excitation excitation = excitation_of(original).value();
  const Shares shares(excitation, knobs);
  const Shape& summed = excitation.summed;
  const ValueId output = original.graph.outputs[0].value;
  const Shape& result = original.graph[output].shape;
  Task task = original;
  for (const Node* layer : excitation.layers) arrange_weight(task, layer->inputs[1], identity_order(summed.size()));
  KernelWriter writer(task, {{"image", summed[0]},
                             {"run", summed[1] / kRun},
                             {"channel", summed[1]},
                             {"unit", excitation.units},
                             {"term", pixels_of(summed)},
                             {"pixel", pixels_of(result)},
                             {"lane", kRun}});

  const auto position = [&](Scalar channel, Scalar pixel, const Shape& shape) {
    Index index = writer.unflatten(pixel, {shape.begin() + 2, shape.end()});
    index.insert(index.begin(), {writer.variable("image"), channel});
    return index;
  };
  const auto single = [&](const char* channel) {
    return position(writer.variable(channel), writer.integer(0), Shape(summed.size(), 1));
  };
  const auto define_epilogue = [&](const std::string& name, const Node* node, const char* channel) {
    writer.define("f32 " + name, {"f32 sum", "image", channel},
                  writer.returning(writer.apply_epilogue(writer.given("sum", DType::F32), single(channel), node)));
  };
  const auto define_layer = [&](const std::string& name, const Node* layer, const char* channel) {
    const bool has_bias = layer->inputs.size() == 3;
    writer.define_tensor(name + "_weights", layer->inputs[1]);
    writer.define(
        "f32 " + name + "_bias", {channel},
        writer.returning(has_bias ? writer.read(layer->inputs[2], {writer.variable(channel)}) : writer.real(0)));
  };
  writer.op()
      .alias("T", storage_name(task.graph[excitation.layers[0]->inputs[1]].type))
      .constants({{"kChannels", summed[1]},
                  {"kUnits", excitation.units},
                  {"kSummed", pixels_of(summed)},
                  {"kSplit", shares.split},
                  {"kRuns", shares.runs},
                  {"kChannelTeam", shares.channel_team},
                  {"kUnitTeam", shares.unit_team},
                  {"kFirstPasses", shares.first_passes},
                  {"kSecondPasses", shares.second_passes}})
      .flags({{"kScales", excitation.scale != nullptr}});
  const Scalar in_run = writer.variable("run") * kRun + writer.variable("lane");
  writer.define(
      "void read", {"f32* x", "image", "term", "run"},
      writer.fill("x", writer.read(excitation.sum->inputs[0], position(in_run, writer.variable("term"), summed))));
  define_epilogue("pooled", excitation.sum, "channel");
  define_layer("first", excitation.layers[0], "unit");
  define_epilogue("hidden", excitation.layers[0], "unit");
  define_layer("second", excitation.layers[1], "channel");
  define_epilogue("gate", excitation.layers[1], "channel");
  if (excitation.scale != nullptr) {
    const Index index = position(in_run, writer.variable("pixel"), result);
    const int64_t batch = std::min(kPixelsInFlight, ceil_div(pixels_of(result), shares.threads / shares.runs));
    writer.op().constants({{"kPixels", pixels_of(result)}, {"kBatch", batch}});
    writer.define("void scale", {"f32* x", "const f32* gates", "image", "pixel", "run"},
                  writer.fill("x", writer.apply_map(*excitation.scale, index,
                                                    {{excitation.gates, writer.given_lanes("gates")}})));
    writer.define("void store", {"const f32* x", "image", "pixel", "run"},
                  writer.store(output, index, writer.given_lanes("x")));
  } else {
    writer.define("void store", {"f32 value", "image", "channel"},
                  writer.store(output, single("channel"), writer.given("value", DType::F32)));
  }
  const int64_t floats = kRun * (shares.threads + shares.runs) + (1 + shares.split) * excitation.units;
  return writer.finish("excite", {.blocks = summed[0] * shares.split,
                                  .threads = shares.threads,
                                  .shared_bytes = gpu.shared_slack() + 4 * floats,
                                  .cluster = shares.split});
}

}  // namespace

const Family kExcite{"excite", never_plain, offer, generate};

}  // namespace smelt::native
