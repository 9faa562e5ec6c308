// Convolutions of volumes with few channels, on the tensor cores from sm_75 on. As a matrix product they would load
// each element once for every tap; here a block loads it once. The input may be any Map. The knobs are:
//
//   depth, height   of the brick of results that a block computes. Its width is 16.
//   rows            the lines of that brick that one warp takes
//   columns         result channels per block: 16 or 32

#include <algorithm>
#include <array>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/family.h"
#include "compiler/backends/native/kernel_writer.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr int64_t kWidth = 16;
constexpr int64_t kMostChannels = 64;
constexpr int64_t kLongestReach = 15;
constexpr int64_t kMostTapsInColumn = 7;
constexpr int64_t kMostUnrolledTurns = 18;
constexpr size_t kTilingsTried = 5;

bool suits(const Task& task) {
  const Node& node = task.anchor();
  const Conv* conv = node.as<Conv>();
  if (conv == nullptr || conv->transposed || conv->groups != 1 || conv->window.strides != Dims{1, 1, 1} ||
      task.is_chain())
    return false;
  const Graph& graph = task.graph;
  const Value& x = graph[node.inputs[0]];
  const Value& y = graph[node.output()];
  const Window& window = conv->window;
  const auto is_usable = [&](ValueId id) { return is_weight(task, id) && graph[id].type == x.type; };
  const size_t maps = (task.prologue(node.inputs[0]) != nullptr ? 1 : 0) + (task.epilogue() != nullptr ? 1 : 0);
  return graph.nodes.size() == 1 + maps && is_half(x.type) && x.size() > 0 && y.size() > 0 &&
         std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_usable) &&
         compute_type(task.operand_value(task.input_count()).type) == DType::F32 && y.shape[1] % kRun == 0 &&
         std::max(x.shape[1], y.shape[1]) <= kMostChannels && std::ranges::max(y.shape) < INT32_MAX / 2 &&
         element_count(window.size) > 1 && window.size[1] <= kMostTapsInColumn &&
         std::max({window.reach(0), window.reach(1), window.reach(2)}) <= kLongestReach;
}

struct BrickTiling {
  BrickTiling(const Task& task, const Knobs& knobs, const GpuModel& gpu)
      : gpu(gpu),
        window(task.anchor().as<Conv>()->window),
        result(task.graph[task.anchor().output()].shape),
        size{knobs.at("depth"), knobs.at("height"), kWidth},
        rows(knobs.at("rows")),
        columns(knobs.at("columns")),
        runs(round_up(task.graph[task.anchor().inputs[0]].shape[1], 2 * kRun) / kRun) {}

  int64_t bricks(size_t axis) const { return ceil_div(result[axis + 2], size[axis]); }
  int64_t input(size_t axis) const { return size[axis] + window.reach(axis) - 1; }
  int64_t slices() const { return ceil_div(result[1], columns); }
  int64_t blocks() const { return result[0] * bricks(0) * bricks(1) * bricks(2) * slices(); }
  int64_t warps() const { return size[0] * size[1] / rows; }
  /// Of a warp through the taps along the depth and the width, and through 16 channels.
  int64_t turns() const { return window.size[0] * window.size[2] * runs / 2; }

  /// The planes start in different banks, since neighbouring threads fill them together.
  int64_t plane_bytes(int64_t pieces) const { return (round_up(pieces, 8) + std::max<int64_t>(8 / runs, 1)) * 16; }
  int64_t input_plane() const { return plane_bytes(input(0) * input(1) * input(2)); }
  int64_t weights_plane() const { return plane_bytes(element_count(window.size) * columns); }
  int64_t shared_bytes() const { return gpu.shared_slack() + runs * (input_plane() + weights_plane()); }

  int64_t resident() const {
    const int64_t registers = (rows + window.size[1]) * columns / 2 + 48;
    return std::max<int64_t>(
        std::min(gpu.multiprocessor_shared_bytes() / (shared_bytes() + 1024), 2048 / (warps() * registers)), 1);
  }

  double estimated_cycles() const {
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const double products = real(rows * window.size[1] * columns) * 16 * 16 / gpu.products_per_cycle();
    const double loads =
        real(rows + window.reach(1) - 1 + window.size[1] * columns / 16) * 512 / GpuModel::kSharedBytesPerCycle;
    const double work = real(warps() * turns()) * std::max(products, loads) +
                        real(shared_bytes()) / gpu.loaded_bytes_per_cycle() +
                        real(size[0] * size[1] * kWidth * columns * 2) / gpu.stored_bytes_per_cycle();
    const int64_t each = ceil_div(blocks(), gpu.multiprocessors);
    return real(each) * work + real(ceil_div(each, resident())) * 2 * GpuModel::kLatencyCycles;
  }

  GpuModel gpu;
  Window window;
  Shape result;
  std::array<int64_t, 3> size;
  int64_t rows;
  int64_t columns;
  int64_t runs;  ///< Of the input's channels, padded to the K of one product.
};

Task with_arranged_weights(Task task) {
  arrange_weight(task, task.anchor().inputs[1], {2, 3, 4, 0, 1});
  return task;
}

class BrickKernel {
 public:
  BrickKernel(const Task& task, const Knobs& knobs, const GpuModel& gpu)
      : tiling_(task, knobs, gpu), writer_(with_arranged_weights(task), variables()), node_(task.anchor()) {}

  Kernel write() {
    const Graph& graph = writer_.task().graph;
    const Window& window = tiling_.window;
    const Index position{variable("image"), variable("out_run") * kRun + variable("lane"), variable("out_z"),
                         variable("out_y"), variable("out_x")};
    const Scalar run = writer_.given_lanes("x");
    const Scalar biased = node_.inputs.size() == 3 ? run + writer_.read(node_.inputs[2], {position[1]}) : run;
    const Index tap = writer_.unflatten(variable("tap"), window.size);
    writer_.op()
        .alias("T", storage_name(graph[node_.inputs[0]].type))
        .nested("Z", describe_axis(0))
        .nested("Y", describe_axis(1))
        .nested("X", describe_axis(2))
        .constants({{"kRows", tiling_.rows},
                    {"kColumns", tiling_.columns},
                    {"kSlices", tiling_.slices()},
                    {"kRuns", tiling_.runs},
                    {"kResultRuns", tiling_.result[1] / kRun},
                    {"kInputPlane", tiling_.input_plane()},
                    {"kWeightsPlane", tiling_.weights_plane()},
                    {"kUnroll", tiling_.turns() <= kMostUnrolledTurns ? tiling_.turns() : tiling_.runs / 2}});
    define_chunk("weight_chunk", {"column", "tap", "run"}, node_.inputs[1], variable("column"), tap);
    define_chunk("input_chunk", {"image", "in_z", "in_y", "in_x", "run"}, node_.inputs[0], variable("image"),
                 {variable("in_z") - window.pads_begin[0], variable("in_y") - window.pads_begin[1],
                  variable("in_x") - window.pads_begin[2]});
    writer_.define("void finish", {"f32* x", "image", "out_z", "out_y", "out_x", "out_run"},
                   writer_.fill("x", writer_.apply_epilogue(biased, position)));
    writer_.define("void store", {"const f32* x", "image", "out_z", "out_y", "out_x", "out_run"},
                   writer_.store(graph.outputs[0].value, position, run));
    return writer_.finish("brick", {.blocks = tiling_.blocks(),
                                    .threads = 32 * tiling_.warps(),
                                    .shared_bytes = tiling_.shared_bytes(),
                                    .resident = tiling_.resident(),
                                    .uses_tensor_cores = true});
  }

 private:
  KernelWriter::Variables variables() const {
    const Shape& result = tiling_.result;
    const auto padded = [&](size_t axis) {
      return (tiling_.bricks(axis) - 1) * tiling_.size[axis] + tiling_.input(axis);
    };
    return {{"image", result[0]},
            {"in_z", padded(0)},  // These three count from the start of the padding.
            {"in_y", padded(1)},
            {"in_x", padded(2)},
            {"run", tiling_.runs},
            {"column", tiling_.slices() * tiling_.columns},
            {"tap", element_count(tiling_.window.size)},
            {"out_z", result[2]},
            {"out_y", result[3]},
            {"out_x", result[4]},
            {"out_run", result[1] / kRun},
            {"lane", kRun}};
  }

  Scalar variable(const char* name) { return writer_.variable(name); }

  OpStruct describe_axis(size_t axis) const {
    return OpStruct().constants({{"kSize", tiling_.size[axis]},
                                 {"kBricks", tiling_.bricks(axis)},
                                 {"kInput", tiling_.input(axis)},
                                 {"kResults", tiling_.result[axis + 2]},
                                 {"kTaps", tiling_.window.size[axis]},
                                 {"kDilation", tiling_.window.dilations[axis]}});
  }

  /// A function that gives a run of the input or the weights, or zeros where there is none: to be copied, or computed.
  void define_chunk(const std::string& name, const std::vector<std::string>& parameters, ValueId id, Scalar outer,
                    const Index& spatial) {
    const Value& value = writer_.task().graph[id];
    const bool has_whole_runs = value.shape[1] % kRun == 0;
    Index index{outer, variable("run") * kRun, spatial[0], spatial[1], spatial[2]};
    if (!has_whole_runs) index[1] = index[1] + variable("lane");
    Scalar exists = writer_.integer(1, DType::Bool);
    for (size_t axis = 0; axis < index.size(); ++axis) exists = exists && in_range(index[axis], value.shape[axis]);
    if (has_whole_chunks(writer_.task(), id, 1))
      return writer_.define("Chunk<T> " + name, parameters, writer_.returning_chunk(id, index, exists));
    // The last run stands in for those past it, which keeps vector accesses possible.
    if (has_whole_runs) index[1] = minimum(variable("run"), value.shape[1] / kRun - 1) * kRun + variable("lane");
    writer_.define("Words " + name, parameters, writer_.returning_words(select(exists, writer_.read(id, index), 0)));
  }

  BrickTiling tiling_;
  KernelWriter writer_;
  const Node& node_;
};

std::vector<Setting> offer(const Task& task, const GpuModel& gpu) {
  if (!suits(task) || !gpu.multiplies(task.graph[task.anchor().inputs[0]].type)) return {};
  std::vector<Setting> tilings;
  for (const int64_t depth : {1, 2, 4}) {
    for (const auto& [height, rows] : {std::pair{4, 2}, {4, 4}, {8, 4}, {8, 8}, {16, 4}, {16, 8}}) {
      for (const int64_t columns : {16, 32}) {
        Knobs knobs{{"depth", depth}, {"height", height}, {"rows", rows}, {"columns", columns}};
        const BrickTiling tiling(task, knobs, gpu);
        if (tiling.warps() >= 4 && tiling.warps() <= 8 && rows * columns <= 128 && columns < tiling.result[1] + 16 &&
            tiling.shared_bytes() <= gpu.modest_shared_bytes() && tiling.blocks() <= INT32_MAX / 512)
          tilings.push_back({.knobs = std::move(knobs), .cycles = tiling.estimated_cycles()});
      }
    }
  }
  keep_cheapest(tilings, kTilingsTried);
  return tilings;
}

Kernel generate(const Task& task, const Knobs& knobs, const GpuModel& gpu) {
  return BrickKernel(task, knobs, gpu).write();
}

}  // namespace

const Family kBrick{"brick", never_plain, offer, generate};

}  // namespace smelt::native
