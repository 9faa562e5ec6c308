// Stems, depthwise convolutions and inverted residual blocks on the tensor cores, a patch of the image at a time.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/kernel_writer.h"
#include "compiler/backends/native/patch/tiling.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

using nlohmann::json;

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
  PatchKernel(const PatchLayers& layers, const Knobs& knobs)
      : layers_(layers),
        graph_(layers.task.graph),
        tiling_(layers, knobs),
        writer_(layers.task, variables_of(layers)),
        run_(writer_.given("x[lane]", DType::F32)) {}

  Kernel write() {
    data_ = {{"element", storage_name(layers_.type)},
             {"channels", layers_.middle[1]},
             {"dealt", layers_.is_depthwise()},
             {"y", describe_axis(0)},
             {"x", describe_axis(1)},
             {"chunks", tiling_.chunks},
             {"slices", tiling_.slices},
             {"ragged_slices", ceil_div(layers_.middle[1], kChunk) % tiling_.chunks != 0},
             {"tiles", tiling_.tiles},
             {"tile_phase", tiling_.tile_phase},
             {"tile_row_bytes", tiling_.tile_row_bytes},
             {"strips", tiling_.strips},
             {"strip_width", tiling_.strip_width},
             {"stages", tiling_.stages},
             {"stage_bytes", tiling_.memory.stage_bytes},
             {"resident", tiling_.resident},
             {"offsets", {{"input", tiling_.memory.input}, {"weights", tiling_.memory.weights}}},
             {"per_channel", json::array()}};
    if (layers_.expand) describe_expand(*layers_.expand);
    if (layers_.window) describe_window(*layers_.window);
    if (layers_.project) describe_project(*layers_.project);
    data_["store"] = writer_.store(graph_.outputs[0].value, position_, run_, true);
    const Launch launch{.items = tiling_.blocks,
                        .team = 32 * tiling_.warps,
                        .whole_blocks = true,
                        .shared_bytes = tiling_.shared_bytes,
                        .header = "patch.cuh",
                        .uses_tensor_cores = true};
    return writer_.finish("patch", launch, data_);
  }

 private:
  Scalar variable(const char* name) { return writer_.variable(name); }

  json describe_axis(size_t i) const {
    const PatchTiling::Axis& axis = tiling_.axes[i];
    const Window first = layers_.expand_window();
    const Window second = layers_.middle_window();
    return {{"size", axis.size},
            {"patches", axis.patches},
            {"tile", axis.tile},
            {"core", axis.core},
            {"input", axis.input},
            {"extent", layers_.middle[i + 2]},
            {"results", layers_.result()[i + 2]},
            {"taps", second.size[i]},
            {"stride", second.strides[i]},
            {"dilation", second.dilations[i]},
            {"pad", second.pads_begin[i]},
            {"expand_taps", first.size[i]},
            {"expand_stride", first.strides[i]},
            {"expand_dilation", first.dilations[i]}};
  }

  /// Has `count` rows of a weight, each with an element per middle channel, copied for every chunk.
  void copy_per_channel(const char* name, int64_t offset, ValueId weight, int64_t count, bool permuted = false) {
    data_["offsets"][name] = offset;
    data_["per_channel"].push_back(
        {{"offset", offset}, {"weights", writer_.pointer(weight)}, {"count", count}, {"permuted", permuted}});
  }

  /// Applies a layer's epilogue to the run in hand. Channels past the last become 0 where a product reads them next,
  /// since its zero weights would not stop an infinity.
  std::string finish(const Node& layer, std::optional<Scalar> exists) {
    Scalar value = writer_.apply_epilogue(run_, position_, &layer);
    if (exists) value = select(*exists, value, 0);
    return writer_.compute({value}, "x[lane] = {};", true);
  }

  Scalar run() { return variable("chunk") * (kChunk / kRun) + variable("quarter"); }

  /// The middle channel of a lane of the run in hand. See patch.cuh.
  Scalar middle_channel(bool dealt) {
    const Scalar lane = variable("lane");
    if (dealt)
      return variable("chunk") * kChunk + writer_.quotient(lane, 2) * kRun + variable("quarter") * 2 +
             writer_.remainder(lane, 2);
    // The last run stands in for those past it, which keeps vector accesses possible.
    return minimum(run(), layers_.middle[1] / kRun - 1) * kRun + lane;
  }

  std::string fill_input(ValueId x) {
    const Window window = layers_.expand_window();
    const Shape& shape = graph_[x].shape;
    Index index{variable("image"), variable("in_run") * kRun, variable("in_y") - window.pads_begin[0],
                variable("in_x") - window.pads_begin[1]};
    const Scalar exists = index[1] < shape[1] && in_range(index[2], shape[2]) && in_range(index[3], shape[3]);
    if (layers_.task.operand_of(x) >= 0) {
      // Kept in L1 where a residual will read it again.
      return writer_.compute(
          {writer_.flatten(index, graph_[x].layout->strides), exists},
          fmt::format("copy_chunk<{}>(to, {}, {{}}, {{}});", layers_.project.has_value(), writer_.pointer(x)), false);
    }
    index[1] = index[1] + variable("lane");
    return writer_.compute({select(exists, writer_.read(x, index), 0)}, "x[lane] = {};", true);
  }

  void describe_expand(const Node& layer) {
    constexpr int64_t kMostUnrolledSteps = 18;
    const ValueId x = layer.inputs[0];
    const int64_t taps = element_count(layers_.expand_window().size);
    if (layer.inputs.size() == 3) copy_per_channel("expand_bias", tiling_.memory.expand_bias, layer.inputs[2], 1);
    position_ = {variable("image"), middle_channel(layers_.is_depthwise()), variable("mid_y"), variable("mid_x")};
    const int64_t steps = taps * layers_.input_runs() / 2;
    data_["expand"] = {{"weights", writer_.pointer(layer.inputs[1])},
                       {"channels", graph_[x].shape[1]},
                       {"runs", layers_.input_runs()},
                       {"taps", taps},
                       {"pixel_bytes", tiling_.pixel_bytes},
                       {"row_bytes", tiling_.row_bytes},
                       {"rounds", tiling_.rounds},
                       {"batch", tiling_.batch},
                       {"unroll", steps <= kMostUnrolledSteps ? steps : steps / layers_.expand_window().size[0]},
                       {"computes_input", layers_.task.operand_of(x) < 0},
                       {"input", fill_input(x)},
                       {"finish", finish(layer, layers_.is_depthwise() ? std::optional(position_[1] < layers_.middle[1])
                                                                       : std::nullopt)}};
  }

  void describe_window(const Node& layer) {
    const ValueId x = layer.inputs[0];
    if (!layers_.expand) data_["source"] = {{"pointer", writer_.pointer(x)}, {"strides", graph_[x].layout->strides}};
    if (layer.is<Conv>())
      copy_per_channel("window", tiling_.memory.window, layer.inputs[1], element_count(layers_.middle_window().size));
    if (layer.inputs.size() == 3) copy_per_channel("window_bias", tiling_.memory.window_bias, layer.inputs[2], 1);
    position_ = {variable("image"), middle_channel(false), variable("out_y"), variable("out_x")};
    data_["window"] = {
        {"finish", finish(layer, layers_.project ? std::optional(run() < layers_.middle[1] / kRun) : std::nullopt)}};
  }

  void describe_project(const Node& layer) {
    copy_per_channel("project", tiling_.memory.project, layer.inputs[1], layers_.columns(), true);
    position_[1] = variable("out_run") * kRun + variable("lane");
    const Scalar bias = layer.inputs.size() == 3 ? writer_.read(layer.inputs[2], {position_[1]}) : writer_.real(0);
    data_["project"] = {{"channels", layers_.result()[1]},
                        {"columns", layers_.columns()},
                        {"bias", writer_.compute({bias}, "x[lane] = {};", true)},
                        {"finish", finish(layer, std::nullopt)}};
  }

  const PatchLayers& layers_;
  const Graph& graph_;
  PatchTiling tiling_;
  KernelWriter writer_;
  Scalar run_;      ///< The values that the template has in hand.
  Index position_;  ///< Of those, in the result of the layer that was described last.
  json data_;
};

std::vector<Knobs> offer(const Task& task, int sm) {
  const std::optional<PatchLayers> layers = sm >= 80 ? patch_layers_of(task) : std::nullopt;
  return layers ? patch_tilings(*layers, sm) : std::vector<Knobs>();
}

Kernel generate(const Task& task, const Knobs& knobs) {
  return PatchKernel(patch_layers_of(task).value(), knobs).write();
}

}  // namespace

const Family kPatch{"patch", never_plain, offer, generate};

}  // namespace smelt::native
