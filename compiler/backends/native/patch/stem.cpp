#include "compiler/backends/native/patch/stem.h"

#include <algorithm>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/kernel_writer.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr int64_t kThreads = 128;
constexpr int64_t kBlockChannels = 64;
constexpr int64_t kPixelChannels = 16;
/// Each takes four registers.
constexpr int64_t kMostTaps = 16;
constexpr int64_t kResident = 2;
constexpr size_t kTilingsTried = 4;

bool suits(const PatchLayers& layers) {
  const Window conv = layers.expand_window();
  const Window pool = layers.middle_window();
  const Dims ones{1, 1};
  return layers.expand && layers.window && !layers.is_depthwise() && layers.input_runs() * kRun == kPixelChannels &&
         2 * layers.middle[1] > kBlockChannels && element_count(conv.size) <= kMostTaps && conv.size[0] <= 4 &&
         conv.strides == ones && conv.dilations == ones && pool.size == Dims{3, 3} && pool.strides == Dims{2, 2} &&
         pool.dilations == ones;
}

struct StemTiling {
  StemTiling(const PatchLayers& layers, const Knobs& knobs)
      : columns(knobs.at("columns")),
        lost(layers.middle_window().pads_begin[1] > 0 && 2 * layers.result()[3] <= columns ? 0 : 1),
        size{knobs.at("height"), columns / 2 - lost},
        patches{ceil_div(layers.result()[2], size[0]), ceil_div(layers.result()[3], size[1])},
        slices(ceil_div(layers.middle[1], kBlockChannels)),
        blocks(layers.middle[0] * element_count(patches) * slices) {}

  int64_t columns;
  int64_t lost;  ///< Results at the start of a line, which lack their left pixel.
  Shape size;    ///< Of a block's results.
  Shape patches;
  int64_t slices;  ///< Blocks per patch.
  int64_t blocks;
};

double estimated_cycles(const PatchLayers& layers, const StemTiling& tiling, const GpuModel& gpu) {
  const double lines = real(2 * tiling.size[0] + 1);
  const double products = real(tiling.columns * kBlockChannels * kPixelChannels) *
                          real(element_count(layers.expand_window().size)) / gpu.products_per_cycle();
  const double alone = lines * (products + GpuModel::kLatencyCycles / 2 + 4 * real(tiling.columns));
  const int64_t turns = ceil_div(tiling.blocks, gpu.multiprocessors);
  const double waves = real(ceil_div(turns, kResident));
  return std::max(real(turns) * lines * products, waves * alone) + real(turns) * 2 * GpuModel::kLatencyCycles;
}

class StemKernel {
 public:
  StemKernel(const PatchLayers& layers, const Knobs& knobs)
      : layers_(layers),
        conv_(layers.expand.value()),
        window_(layers.expand_window()),
        tiling_(layers, knobs),
        writer_(layers.task, {{"image", layers.middle[0]},
                              {"in_y", layers.middle[2] + window_.size[0] - 1},
                              {"in_x", layers.middle[3] + window_.size[1] - 1},
                              {"in_pair", kPixelChannels / 2},
                              {"mid_y", layers.middle[2]},
                              {"mid_x", layers.middle[3]},
                              {"out_y", layers.result()[2]},
                              {"out_x", layers.result()[3]},
                              {"pair", layers.middle[1] / 2},
                              {"lane", 2}}) {}

  Kernel write(const GpuModel& gpu) {
    const Graph& graph = layers_.task.graph;
    const bool has_bias = conv_.inputs.size() == 3;
    writer_.op()
        .alias("T", storage_name(layers_.type))
        .nested("Y", describe_axis(0))
        .nested("X", describe_axis(1))
        .constants({{"kInputChannels", graph[conv_.inputs[0]].shape[1]},
                    {"kChannels", layers_.middle[1]},
                    {"kSlices", tiling_.slices},
                    {"kColumns", tiling_.columns},
                    {"kLostColumns", tiling_.lost}})
        .flags({{"kHasBias", has_bias}});
    writer_.define_tensor("weights", conv_.inputs[1]);
    if (has_bias) writer_.define_tensor("bias", conv_.inputs[2]);
    define_input(graph[conv_.inputs[0]].shape);
    const Scalar pair = writer_.given_lanes("x");
    const Index middle = position("pair", "mid_y", "mid_x");
    const Index result = position("pair", "out_y", "out_x");
    writer_.define("void finish_conv", {"f32* x", "image", "mid_y", "mid_x", "pair"},
                   writer_.fill("x", writer_.apply_epilogue(pair, middle, &conv_)));
    writer_.define("void finish_pool", {"f32* x", "image", "out_y", "out_x", "pair"},
                   writer_.fill("x", writer_.apply_epilogue(pair, result, &layers_.window.value())));
    writer_.define("void store", {"const f32* x", "image", "out_y", "out_x", "pair"},
                   writer_.store(graph.outputs[0].value, result, pair));
    const int64_t pixels = (window_.size[0] + 1) * (tiling_.columns + window_.size[1] - 1);
    return writer_.finish("stem", {.blocks = tiling_.blocks,
                                   .threads = kThreads,
                                   .shared_bytes = gpu.shared_slack() + pixels * kPixelChannels * 2,
                                   .resident = kResident,
                                   .uses_tensor_cores = true});
  }

 private:
  OpStruct describe_axis(size_t i) const {
    return OpStruct().constants({{"kSize", tiling_.size[i]},
                                 {"kPatches", tiling_.patches[i]},
                                 {"kExtent", layers_.middle[i + 2]},
                                 {"kResults", layers_.result()[i + 2]},
                                 {"kTaps", window_.size[i]},
                                 {"kPad", layers_.middle_window().pads_begin[i]}});
  }

  Index position(const char* pair, const char* y, const char* x) {
    return {writer_.variable("image"), writer_.variable(pair) * 2 + writer_.variable("lane"), writer_.variable(y),
            writer_.variable(x)};
  }

  void define_input(const Shape& shape) {
    Index index = position("in_pair", "in_y", "in_x");
    for (const size_t axis : {2, 3}) index[axis] = index[axis] - window_.pads_begin[axis - 2];
    const Scalar exists = index[1] < shape[1] && in_range(index[2], shape[2]) && in_range(index[3], shape[3]);
    writer_.define("void read_input", {"f32* x", "image", "in_y", "in_x", "in_pair"},
                   writer_.fill("x", select(exists, writer_.read(conv_.inputs[0], index), 0)));
  }

  const PatchLayers& layers_;
  const Node& conv_;
  Window window_;
  StemTiling tiling_;
  KernelWriter writer_;
};

}  // namespace

std::vector<Setting> stem_tilings(const PatchLayers& layers, const GpuModel& gpu) {
  if (!gpu.has_wgmma() || !suits(layers)) return {};
  std::vector<Setting> tilings;
  for (const int64_t columns : {32, 48, 64, 80, 96, 112}) {
    std::vector<Setting> heights;
    for (int64_t height = 1; height <= std::min<int64_t>(layers.result()[2], 64); ++height) {
      const Knobs knobs{{"wgmma", 1}, {"columns", columns}, {"height", height}};
      heights.push_back({.knobs = knobs, .cycles = estimated_cycles(layers, StemTiling(layers, knobs), gpu)});
    }
    keep_cheapest(heights, 1);
    tilings.push_back(heights.front());
  }
  keep_cheapest(tilings, kTilingsTried);
  return tilings;
}

Kernel stem_kernel(const PatchLayers& layers, const Knobs& knobs, const GpuModel& gpu) {
  return StemKernel(layers, knobs).write(gpu);
}

}  // namespace smelt::native
