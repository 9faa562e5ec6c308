// Stems, depthwise convolutions and inverted residual blocks on the tensor cores, a patch of the image at a time.

#include <algorithm>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/kernel_writer.h"
#include "compiler/backends/native/patch/stem.h"
#include "compiler/backends/native/patch/tiling.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr int64_t kChunk = PatchLayers::kChunk;

KernelWriter::Variables variables_of(const PatchLayers& layers) {
  const Window first = layers.expand_window();
  const auto padded = [&](size_t axis) {
    return (layers.middle[axis + 2] - 1) * first.strides[axis] + first.reach(axis);
  };
  return {{"image", layers.middle[0]},
          {"in_y", padded(0)},  // These two count from the start of the padding.
          {"in_x", padded(1)},
          {"in_run", std::max<int64_t>(layers.input_runs(), 1)},
          {"mid_y", layers.middle[2]},
          {"mid_x", layers.middle[3]},
          {"chunk", ceil_div(layers.middle[1], kChunk)},
          {"quarter", 4},
          {"out_y", layers.result()[2]},
          {"out_x", layers.result()[3]},
          {"out_run", layers.result()[1] / kRun},
          {"lane", kRun}};
}

class PatchKernel {
 public:
  PatchKernel(const PatchLayers& layers, const Knobs& knobs, const GpuModel& gpu)
      : layers_(layers),
        graph_(layers.task.graph),
        tiling_(layers, knobs, gpu),
        writer_(layers.task, variables_of(layers)),
        run_(writer_.given_lanes("x")) {}

  Kernel write() {
    writer_.op()
        .alias("T", storage_name(layers_.type))
        .nested("Y", describe_axis(0))
        .nested("X", describe_axis(1))
        .constants({{"kChannels", layers_.middle[1]},
                    {"kChunks", tiling_.chunks},
                    {"kSlices", tiling_.slices},
                    {"kTiles", tiling_.tiles},
                    {"kTilePhase", tiling_.tile_phase},
                    {"kMiddleRowBytes", tiling_.tile_row_bytes},
                    {"kStrips", tiling_.strips},
                    {"kStripWidth", tiling_.strip_width},
                    {"kInputOffset", tiling_.memory.input},
                    {"kWeightsOffset", tiling_.memory.weights},
                    {"kStages", tiling_.stages},
                    {"kStageBytes", tiling_.memory.stage_bytes}})
        .flags({{"kHasExpand", layers_.expand.has_value()},
                {"kHasWindow", layers_.window.has_value()},
                {"kIsDepthwise", layers_.is_depthwise()},
                {"kHasProject", layers_.project.has_value()}});
    if (layers_.expand) describe_expand(*layers_.expand);
    if (layers_.window) describe_window(*layers_.window);
    if (layers_.project) describe_project(*layers_.project);
    writer_.define("void store", parameters("const f32* x"), writer_.store(graph_.outputs[0].value, position_, run_));
    return writer_.finish("patch", {.blocks = tiling_.blocks,
                                    .threads = 32 * tiling_.warps,
                                    .shared_bytes = tiling_.shared_bytes,
                                    .resident = tiling_.resident,
                                    .uses_tensor_cores = true});
  }

 private:
  Scalar variable(const char* name) { return writer_.variable(name); }

  OpStruct describe_axis(size_t i) const {
    const PatchTiling::Axis& axis = tiling_.axes[i];
    const Window first = layers_.expand_window();
    const Window second = layers_.middle_window();
    return OpStruct().constants({{"kSize", axis.size},
                                 {"kPatches", axis.patches},
                                 {"kTile", axis.tile},
                                 {"kCore", axis.core},
                                 {"kInput", axis.input},
                                 {"kExtent", layers_.middle[i + 2]},
                                 {"kResults", layers_.result()[i + 2]},
                                 {"kTaps", second.size[i]},
                                 {"kStride", second.strides[i]},
                                 {"kDilation", second.dilations[i]},
                                 {"kPad", second.pads_begin[i]},
                                 {"kExpandTaps", first.size[i]},
                                 {"kExpandStride", first.strides[i]},
                                 {"kExpandDilation", first.dilations[i]}});
  }

  std::vector<std::string> parameters(const char* run) const {
    std::vector<std::string> all{run, "image"};
    all.insert(all.end(), coordinates_.begin(), coordinates_.end());
    return all;
  }

  /// The tensors of a layer whose weights and bias go through shared memory.
  OpStruct describe_weights(const std::string& name, const Node& layer, int64_t bias_offset) {
    const bool has_bias = layer.inputs.size() == 3;
    writer_.define_tensor(name + "_weights", layer.inputs[1]);
    if (has_bias) writer_.define_tensor(name + "_bias", layer.inputs[2]);
    return OpStruct().flags({{"kHasBias", has_bias}}).constants({{"kBiasOffset", bias_offset}});
  }

  /// Channels past the last become 0 where a product reads them next, since its zero weights would not stop an
  /// infinity.
  void define_epilogue(const std::string& name, const Node& layer, std::optional<Scalar> exists) {
    Scalar value = writer_.apply_epilogue(run_, position_, &layer);
    if (exists) value = select(*exists, value, 0);
    writer_.define("void finish_" + name, parameters("f32* x"), writer_.fill("x", value));
  }

  Scalar run() { return variable("chunk") * (kChunk / kRun) + variable("quarter"); }

  /// The middle channel of a lane of the run in hand. See kernels/families/patch/geometry.cuh.
  Scalar middle_channel(bool interleaved) {
    const Scalar lane = variable("lane");
    if (interleaved)
      return variable("chunk") * kChunk + writer_.quotient(lane, 2) * kRun + variable("quarter") * 2 +
             writer_.remainder(lane, 2);
    // The last run stands in for those past it, which keeps vector accesses possible.
    return minimum(run(), layers_.middle[1] / kRun - 1) * kRun + lane;
  }

  void define_input(ValueId x) {
    const std::vector<std::string> parameters{"image", "in_y", "in_x", "in_run"};
    const Window window = layers_.expand_window();
    const Shape& shape = graph_[x].shape;
    Index index{variable("image"), variable("in_run") * kRun, variable("in_y") - window.pads_begin[0],
                variable("in_x") - window.pads_begin[1]};
    const Scalar exists = index[1] < shape[1] && in_range(index[2], shape[2]) && in_range(index[3], shape[3]);
    if (layers_.task.operand_of(x) >= 0)
      return writer_.define("Chunk<T> input_chunk", parameters, writer_.returning_chunk(x, index, exists));
    index[1] = index[1] + variable("lane");
    writer_.define("Words input_chunk", parameters, writer_.returning_words(select(exists, writer_.read(x, index), 0)));
  }

  void describe_expand(const Node& layer) {
    constexpr int64_t kMostUnrolledSlices = 18;
    const ValueId x = layer.inputs[0];
    const int64_t taps = element_count(layers_.expand_window().size);
    const int64_t slices = taps * layers_.input_runs() / 2;
    OpStruct expand = describe_weights("expand", layer, tiling_.memory.expand_bias);
    expand
        .constants({{"kChannels", graph_[x].shape[1]},
                    {"kRuns", layers_.input_runs()},
                    {"kTaps", taps},
                    {"kPixelBytes", tiling_.pixel_bytes},
                    {"kRowBytes", tiling_.row_bytes},
                    {"kRounds", tiling_.rounds},
                    {"kBatch", tiling_.batch},
                    {"kUnroll", slices <= kMostUnrolledSlices ? slices : slices / layers_.expand_window().size[0]}})
        .flags({{"kComputesInput", layers_.task.operand_of(x) < 0}});
    writer_.op().nested("Expand", expand);
    define_input(x);
    coordinates_ = {"mid_y", "mid_x", "chunk", "quarter"};
    position_ = {variable("image"), middle_channel(layers_.is_depthwise()), variable("mid_y"), variable("mid_x")};
    define_epilogue("expand", layer,
                    layers_.is_depthwise() ? std::optional(position_[1] < layers_.middle[1]) : std::nullopt);
  }

  void describe_window(const Node& layer) {
    if (!layers_.expand) {
      const Index index{variable("image"), run() * kRun, variable("mid_y"), variable("mid_x")};
      writer_.define("Chunk<T> middle_chunk", {"image", "mid_y", "mid_x", "chunk", "quarter"},
                     writer_.returning_chunk(layer.inputs[0], index, index[1] < layers_.middle[1]));
    }
    if (layer.is<Conv>()) {
      writer_.op().nested("Window", describe_weights("window", layer, tiling_.memory.window_bias)
                                        .constants({{"kWeightsOffset", tiling_.memory.window}}));
    }
    coordinates_ = {"out_y", "out_x", "chunk", "quarter"};
    position_ = {variable("image"), middle_channel(false), variable("out_y"), variable("out_x")};
    define_epilogue("window", layer, layers_.project ? std::optional(run() < layers_.middle[1] / kRun) : std::nullopt);
  }

  void describe_project(const Node& layer) {
    writer_.op().nested("Project", OpStruct().constants({{"kChannels", layers_.result()[1]},
                                                         {"kColumns", layers_.columns()},
                                                         {"kWeightsOffset", tiling_.memory.project}}));
    writer_.define_tensor("project_weights", layer.inputs[1]);
    coordinates_ = {"out_y", "out_x", "out_run"};
    position_[1] = variable("out_run") * kRun + variable("lane");
    const Scalar bias = layer.inputs.size() == 3 ? writer_.read(layer.inputs[2], {position_[1]}) : writer_.real(0);
    writer_.define("void project_bias", {"f32* x", "out_run"}, writer_.fill("x", bias));
    define_epilogue("project", layer, std::nullopt);
  }

  const PatchLayers& layers_;
  const Graph& graph_;
  PatchTiling tiling_;
  KernelWriter writer_;
  Scalar run_;                            ///< The values that the kernel has in hand.
  Index position_;                        ///< Of those, in the result of the layer that was described last.
  std::vector<std::string> coordinates_;  ///< The variables of that position, after the image.
};

std::vector<Setting> offer(const Task& task, const GpuModel& gpu) {
  const std::optional<PatchLayers> layers = patch_layers_of(task);
  if (!layers || !gpu.multiplies(layers->type)) return {};
  std::vector<Setting> settings = stem_tilings(*layers, gpu);
  std::ranges::copy(patch_tilings(*layers, gpu), std::back_inserter(settings));
  return settings;
}

Kernel generate(const Task& task, const Knobs& knobs, const GpuModel& gpu) {
  const PatchLayers layers = patch_layers_of(task).value();
  return knobs.contains("wgmma") ? stem_kernel(layers, knobs, gpu) : PatchKernel(layers, knobs, gpu).write();
}

}  // namespace

const Family kPatch{"patch", never_plain, offer, generate};

}  // namespace smelt::native
