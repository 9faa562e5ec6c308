// Convolutions of volumes and large images to few channels, on the tensor cores from sm_75 on. As a matrix product they
// would load each element once for every tap; here a block loads it once. The input may be any Map. The knobs are:
//
//   depth, height   of the brick of results that a block computes. Its width is 16.
//   rows            the lines of that brick that one warp takes
//   columns         result channels per block: 16 or 32
//   channels        input channels in shared memory at once; the default is all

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
/// A smaller image has too few bricks for a GPU.
constexpr int64_t kFewestPixels = 65536;
constexpr int64_t kLongestReach = 15;
constexpr int64_t kMostTapsInColumn = 7;
constexpr int64_t kMostUnrolledTurns = 18;
constexpr size_t kTilingsTried = 5;

/// A Conv's window and result, with a depth of 1 where it has none.
std::pair<Window, Shape> as_volume(const Task& task) {
  Window window = task.anchor().as<Conv>()->window;
  Shape result = task.graph[task.anchor().output()].shape;
  if (window.size.size() == 2) {
    for (Dims* dims : {&window.size, &window.strides, &window.dilations}) dims->insert(dims->begin(), 1);
    for (Dims* dims : {&window.pads_begin, &window.pads_end}) dims->insert(dims->begin(), 0);
    result.insert(result.begin() + 2, 1);
  }
  return {window, result};
}

/// `patch` takes an image of very few channels, and only `gemm` skips what lies past a length.
bool suits_image(const Task& task, const Value& x, const Value& y) {
  return x.shape[1] >= 4 * kRun && y.size() / y.shape[1] >= kFewestPixels && y.shape[3] >= kWidth &&
         task.lengths_operand() < 0;
}

bool suits(const Task& task) {
  const Node& node = task.anchor();
  const Conv* conv = node.as<Conv>();
  if (conv == nullptr || conv->transposed || conv->groups != 1 || task.is_chain()) return false;
  const Window window = as_volume(task).first;
  const Graph& graph = task.graph;
  const Value& x = graph[node.inputs[0]];
  const Value& y = graph[node.output()];
  const auto is_usable = [&](ValueId id) { return is_weight(task, id) && graph[id].type == x.type; };
  const size_t maps = (task.prologue(node.inputs[0]) != nullptr ? 1 : 0) + (task.epilogue() != nullptr ? 1 : 0);
  return window.strides == Dims{1, 1, 1} && graph.nodes.size() == 1 + maps && is_half(x.type) && x.size() > 0 &&
         y.size() > 0 && std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_usable) &&
         compute_type(task.operand_value(task.input_count()).type) == DType::F32 && y.shape[1] % kRun == 0 &&
         y.shape[1] <= kMostChannels && (x.rank() == 4 ? suits_image(task, x, y) : x.shape[1] <= kMostChannels) &&
         std::ranges::max(y.shape) < INT32_MAX / 2 && element_count(window.size) > 1 &&
         window.size[1] <= kMostTapsInColumn &&
         std::max({window.reach(0), window.reach(1), window.reach(2)}) <= kLongestReach;
}

struct BrickTiling {
  BrickTiling(const Task& task, const Knobs& knobs, const GpuModel& gpu)
      : gpu(gpu),
        window(as_volume(task).first),
        result(as_volume(task).second),
        size{knobs.at("depth"), knobs.at("height"), kWidth},
        rows(knobs.at("rows")),
        columns(knobs.at("columns")),
        channels(task.graph[task.anchor().inputs[0]].shape[1]),
        runs(round_up(knob(knobs, "channels", channels), 2 * kRun) / kRun) {}

  int64_t bricks(size_t axis) const { return ceil_div(result[axis + 2], size[axis]); }
  int64_t input(size_t axis) const { return size[axis] + window.reach(axis) - 1; }
  int64_t slices() const { return ceil_div(result[1], columns); }
  int64_t blocks() const { return result[0] * bricks(0) * bricks(1) * bricks(2) * slices(); }
  int64_t steps() const { return ceil_div(channels, runs * kRun); }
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
    const double products = real(rows * window.size[1] * columns) * 16 * 16 / gpu.products_per_cycle();
    const double loads =
        real(rows + window.reach(1) - 1 + window.size[1] * columns / 16) * 512 / GpuModel::kSharedBytesPerCycle;
    const double step =
        real(warps() * turns()) * std::max(products, loads) + real(shared_bytes()) / gpu.loaded_bytes_per_cycle();
    const double work =
        real(steps()) * step + real(size[0] * size[1] * kWidth * columns * 2) / gpu.stored_bytes_per_cycle();
    const int64_t each = ceil_div(blocks(), gpu.multiprocessors);
    return real(each) * work + real(ceil_div(each, resident()) * (1 + steps())) * GpuModel::kLatencyCycles;
  }

  GpuModel gpu;
  Window window;
  Shape result;
  std::array<int64_t, 3> size;
  int64_t rows;
  int64_t columns;
  int64_t channels;
  int64_t runs;  ///< Of the input's channels in one step, padded to the K of one product.
};

Task with_arranged_weights(Task task) {
  const ValueId weights = task.anchor().inputs[1];
  Dims order = identity_order(task.graph[weights].rank());
  std::ranges::rotate(order, order.begin() + 2);
  arrange_weight(task, weights, order);
  return task;
}

class BrickKernel {
 public:
  BrickKernel(const Task& task, const Knobs& knobs, const GpuModel& gpu)
      : tiling_(task, knobs, gpu), writer_(with_arranged_weights(task), variables()), node_(task.anchor()) {}

  Kernel write() {
    const Graph& graph = writer_.task().graph;
    const Window& window = tiling_.window;
    const Index position = in_tensor({variable("image"), variable("out_run") * kRun + variable("lane"),
                                      variable("out_z"), variable("out_y"), variable("out_x")});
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
                    {"kSteps", tiling_.steps()},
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
            {"run", tiling_.runs * tiling_.steps()},
            {"column", tiling_.slices() * tiling_.columns},
            {"tap", element_count(tiling_.window.size)},
            {"out_z", result[2]},
            {"out_y", result[3]},
            {"out_x", result[4]},
            {"out_run", result[1] / kRun},
            {"lane", kRun}};
  }

  Scalar variable(const char* name) { return writer_.variable(name); }

  /// An index of the volume as one of the Conv's tensors.
  Index in_tensor(Index index) const {
    if (node_.as<Conv>()->window.size.size() == 2) index.erase(index.begin() + 2);
    return index;
  }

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
    Index index = in_tensor({outer, variable("run") * kRun, spatial[0], spatial[1], spatial[2]});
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

std::vector<Knobs> bricks_of_volume() {
  std::vector<Knobs> bricks;
  for (const int64_t depth : {1, 2, 4}) {
    for (const auto& [height, rows] : {std::pair{4, 2}, {4, 4}, {8, 4}, {8, 8}, {16, 4}, {16, 8}}) {
      for (int64_t columns = 16; columns <= (rows < 8 ? 32 : 16); columns *= 2)
        bricks.push_back({{"depth", depth}, {"height", height}, {"rows", rows}, {"columns", columns}});
    }
  }
  return bricks;
}

std::vector<Knobs> bricks_of_image(int64_t input_channels) {
  std::vector<Knobs> bricks;
  for (int64_t channels = 16; channels <= std::min(input_channels, kMostChannels); channels *= 2) {
    for (const auto& [height, rows] : {std::pair{16, 4}, {32, 4}, {32, 8}}) {
      for (const int64_t columns : {16, 32})
        bricks.push_back(
            {{"depth", 1}, {"height", height}, {"rows", rows}, {"columns", columns}, {"channels", channels}});
    }
  }
  return bricks;
}

std::vector<Setting> offer(const Task& task, const GpuModel& gpu) {
  if (!suits(task)) return {};
  const Value& x = task.graph[task.anchor().inputs[0]];
  if (!gpu.multiplies(x.type)) return {};
  std::vector<Setting> tilings;
  for (Knobs& knobs : x.rank() == 4 ? bricks_of_image(x.shape[1]) : bricks_of_volume()) {
    const BrickTiling tiling(task, knobs, gpu);
    if (tiling.warps() >= 4 && tiling.warps() <= 8 && tiling.columns < tiling.result[1] + 16 &&
        tiling.shared_bytes() <= gpu.modest_shared_bytes() && tiling.blocks() <= INT32_MAX / 512)
      tilings.push_back({.knobs = std::move(knobs), .cycles = tiling.estimated_cycles()});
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
