// The general kernel: any Map, and any Conv, MatMul, Pool or Reduce with its prologues and epilogue. Its knobs:
//
//   lanes      adjacent elements per thread, along the output's innermost axis
//   along      1: the lanes run along the reduction instead, and a team's threads are neighbours
//   tile       results per thread along a second axis, which share what they read
//   team       threads that share one reduction
//   by_input   1: neighbouring threads follow the first input's memory order, not the output's

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/family.h"
#include "compiler/backends/native/product.h"
#include "compiler/backends/native/reduction.h"
#include "compiler/backends/native/skipping.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

/// About this many threads fill a large GPU.
constexpr int64_t kEnoughThreads = 131072;
/// Loops are unrolled whole while a thread's terms stay within this.
constexpr int64_t kMostUnrolledTerms = 1024;

/// The axes that the lanes and the tile run along, or -1.
std::pair<int64_t, int64_t> split_axes(const Task& task, bool along) {
  const Value& output = output_of(task);
  const Dims order = memory_order(output);
  if (order.empty()) return {-1, -1};
  const int64_t inner = order.back();
  const int64_t last = output.rank() - 1;
  if (task.anchor().is<MatMul>()) return {inner, along || inner == last ? last - 1 : last};
  if (task.anchor().is<Conv>() && inner != 1) return {inner, 1};
  return {inner, order.size() > 1 ? order.end()[-2] : -1};
}

/// The largest operand of a Map that has the output's rank, if any.
const Value* leading_input(const Task& task) {
  const Value* leading = nullptr;
  for (const Port& port : task.graph.inputs) {
    const Value& value = task.graph[port.value];
    if (value.rank() == output_of(task).rank() && (leading == nullptr || value.size() > leading->size()))
      leading = &value;
  }
  return leading;
}

int64_t largest_divisor(int64_t extent, int64_t limit) {
  int64_t divisor = std::min(extent, limit);
  while (extent % divisor != 0) --divisor;
  return divisor;
}

int64_t power_of_two_within(int64_t wanted, int64_t limit) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(wanted, 1, limit)));
}

/// Whether the innermost axis in memory is the last of the reduction's.
bool reduces_along_memory(const Task& task) {
  const Node& node = task.anchor();
  if (const Reduce* reduce = node.as<Reduce>()) {
    return !reduce->axes.empty() && std::ranges::binary_search(reduce->axes, input_order(task).back());
  }
  return node.is<MatMul>() || (node.is<Conv>() && task.graph[node.inputs[1]].shape[1] >= 8);
}

std::vector<Setting> offer(const Task& task, const GpuModel& gpu) {
  if (!kFold.is_plain_for(task)) return {};
  const Value& output = output_of(task);
  const auto extent = [&](int64_t axis) { return axis < 0 ? 1 : output.shape[axis]; };
  const auto [lane_axis, tile_axis] = split_axes(task, false);
  const int64_t lanes = widest_lanes(extent(lane_axis), lanes_per_access(task));
  const int64_t items = output.size() / lanes;
  const std::optional<Reduction> reduction = reduction_of(task);
  const int64_t terms = reduction ? element_count(reduction->extents) : 1;
  // Beyond this much arithmetic, nothing here comes near the tensor cores. A depthwise convolution gains least from
  // them.
  constexpr double kMostProducts = 1e7;
  const Conv* conv = task.anchor().as<Conv>();
  const bool is_depthwise = conv != nullptr && conv->groups == output.shape[1];
  if (static_cast<double>(output.size()) * static_cast<double>(terms) > kMostProducts && !is_depthwise &&
      fuses(task, gpu) && !is_tiled_by_fma(task, gpu))
    return {};
  std::vector<Knobs> settings;

  if (reduction && terms >= 32 && reduces_along_memory(task) &&
      (task.anchor().is<Reduce>() || items * 4 < kEnoughThreads)) {
    const int64_t width = widest_lanes(reduction->extents.back(), lanes_per_access(task));
    const int64_t tile = task.anchor().is<Reduce>() ? 1 : largest_divisor(extent(split_axes(task, true).second), 8);
    for (const int64_t chunks_each : {2, 8}) {
      const int64_t team = power_of_two_within(terms / width / chunks_each, tile > 1 ? 32 : 256);
      settings.push_back({{"along", 1}, {"lanes", width}, {"team", team}, {"tile", tile}});
    }
  } else if (reduction && terms >= 16 && items * 2 < kEnoughThreads) {
    for (const int64_t most : {8, 32}) {
      settings.push_back(
          {{"lanes", lanes}, {"team", power_of_two_within(std::min(terms / 2, kEnoughThreads / items), most)}});
    }
    // With very few results, each gets a block of its own.
    if (task.anchor().is<Reduce>() && terms >= 256 && items <= 256)
      settings.push_back({{"lanes", lanes}, {"team", power_of_two_within(terms / 2, 256)}});
  }
  if (reduction && !task.anchor().is<Reduce>()) {
    for (const int64_t most : {task.anchor().is<Pool>() ? 2 : 8, 2}) {
      settings.push_back({{"lanes", lanes}, {"tile", largest_divisor(extent(tile_axis), most)}});
    }
  }
  // Single elements leave too few loads in flight, and several vectors of parameters are worth sharing.
  constexpr int64_t kMapTile = 4;
  const bool tiles_map = !reduction && items >= 2 * kMapTile * kEnoughThreads && extent(tile_axis) >= 8 * kMapTile &&
                         output.limits.empty();
  if (tiles_map && lanes == 1) settings.push_back({{"tile", kMapTile}});
  settings.push_back({{"lanes", lanes}});
  if (tiles_map && lanes > 1 && task.input_count() > 1) settings.push_back({{"lanes", lanes}, {"tile", kMapTile}});
  const Value* leading = leading_input(task);
  if (!reduction && leading != nullptr && lane_axis >= 0 && memory_order(*leading).back() != lane_axis) {
    settings.push_back({{"lanes", lanes}, {"by_input", 1}});
  }
  for (Knobs& knobs : settings) {
    std::erase_if(knobs, [](const auto& entry) {
      return entry.second == 1 && entry.first != "along" && entry.first != "by_input";
    });
  }
  std::erase(settings, Knobs());
  return settings_of(std::move(settings));
}

/// With the result's channels innermost, so that neighbouring lanes and threads read neighbouring weights.
void arrange_across_channels(Task& task) {
  const Node& node = task.anchor();
  if (!node.is<Conv>() && !node.is<MatMul>()) return;
  Dims order = identity_order(task.graph[node.inputs[1]].rank());
  if (const Conv* conv = node.as<Conv>()) {
    if (!conv->transposed) std::swap(order[0], order[1]);
    std::rotate(order.begin(), order.begin() + 2, order.end());
  }
  arrange_weight(task, node.inputs[1], order);
}

class FoldKernel {
 public:
  FoldKernel(Task task, const Knobs& knobs)
      : along_(knob(knobs, "along", 0) == 1),
        lanes_(knob(knobs, "lanes", 1)),
        tile_(knob(knobs, "tile", 1)),
        team_(knob(knobs, "team", 1)),
        reduction_(reduction_of(task)),
        order_(memory_order(knob(knobs, "by_input", 0) == 1 ? *leading_input(task) : output_of(task))),
        groups_(output_of(task).shape) {
    std::tie(lane_axis_, tile_axis_) = split_axes(task, along_);
    if (!along_ && lanes_ > 1) groups_[lane_axis_] /= lanes_;
    if (tile_ > 1) groups_[tile_axis_] = ceil_div(groups_[tile_axis_], tile_);  // Only a Map may have a rest.
    if (!along_) arrange_across_channels(task);

    KernelWriter::Variables variables{{"item", element_count(groups_)}, {"tile", tile_}, {"lane", lanes_}};
    if (reduction_)
      loops_ = is_flat() ? Shape{element_count(reduction_->extents) / (along_ ? lanes_ : 1)} : reduction_->extents;
    for (size_t i = 0; i < loops_.size(); ++i) variables.emplace_back(fmt::format("step{}", i), loops_[i]);
    writer_.emplace(std::move(task), variables);
    if (knobs.empty()) writer_->keep_exact();
  }

  Kernel write() {
    KernelWriter& writer = *writer_;
    const Task& task = writer.task();
    const ValueId output = task.graph.outputs[0].value;
    const Index position = result_position();
    const Launch launch = writer.share_out(element_count(groups_), team_, along_ || team_ == 1);
    Units blocks{order_, launch.threads / team_};
    for (const int64_t axis : order_) {
      if (groups_[axis] > 0) blocks.steps[axis] = output_of(task).shape[axis] / groups_[axis];
    }
    define_skipping(writer, blocks);
    if (!reduction_ && tile_ > 1) return write_tiled_map(position, launch);
    if (!reduction_) {
      writer.define("void store", {"item"},
                    writer.store(output, position, writer.read(task.anchor().output(), position)));
      return writer.finish("map", launch);
    }
    writer.op()
        .constants({{"kTile", tile_}, {"kLanes", lanes_}})
        .flags({{"kLanesReduce", along_}})
        .alias("Accumulator", accumulator_name(reduction_->combiner, reduction_->type))
        .alias("Loops", loops());
    define_accumulate(position);
    Scalar result = writer.given("lanes[{}].value", task.graph[task.anchor().output()].type,
                                 along_ ? writer.integer(0) : writer.variable("lane"));
    const std::vector<ValueId>& operands = task.anchor().inputs;
    if (operands.size() == 3) result = result + writer.read(operands[2], {position[reduction_->bias_axis]});
    writer.define("void store", {"const Accumulator* lanes", "item", "tile"},
                  writer.store(output, position, writer.apply_epilogue(result, position)));
    return writer.finish("fold", launch);
  }

 private:
  /// Whether the reduction is one loop, which a team can share, rather than a nest, which needs no divisions.
  bool is_flat() const { return along_ || team_ > 1; }

  Kernel write_tiled_map(Index position, const Launch& launch) {
    KernelWriter& writer = *writer_;
    const Task& task = writer.task();
    const int64_t extent = output_of(task).shape[tile_axis_];
    const Scalar is_inside = position[tile_axis_] < extent;
    position[tile_axis_] = clamp(position[tile_axis_], 0, extent - 1);
    const Scalar result = writer.read(task.anchor().output(), position);
    writer.op().constants({{"kTile", tile_}, {"kLanes", lanes_}}).alias("Result", compute_name(result.type()));
    writer.define("void compute", {"Result* x", "item", "tile"}, writer.fill("x", result));
    writer.define("void store", {"const Result* x", "item", "tile"},
                  writer.returning_unless(is_inside) +
                      writer.store(task.graph.outputs[0].value, position, writer.given_lanes("x", result.type())));
    return writer.finish("tiled_map", launch);
  }

  Index result_position() {
    KernelWriter& writer = *writer_;
    const Index in_order = writer.unflatten(writer.variable("item"), permute(groups_, order_));
    Index position;
    for (const int64_t place : inverse_order(order_)) position.push_back(in_order[place]);
    if (tile_ > 1) position[tile_axis_] = position[tile_axis_] * tile_ + writer.variable("tile");
    if (!along_ && lanes_ > 1) position[lane_axis_] = position[lane_axis_] * lanes_ + writer.variable("lane");
    return position;
  }

  void define_accumulate(const Index& position) {
    KernelWriter& writer = *writer_;
    std::vector<std::string> parameters{"Accumulator* lanes", "item", "tile"};
    Index step;
    for (size_t i = 0; i < loops_.size(); ++i)
      step.push_back(writer.variable(parameters.emplace_back(fmt::format("step{}", i))));
    if (is_flat())
      step = writer.unflatten(along_ ? step[0] * lanes_ + writer.variable("lane") : step[0], reduction_->extents);
    const Reduction::Term term = reduction_->term(writer, position, step);
    std::string statement =
        gives_position(reduction_->combiner) ? "lanes[{3}].merge({{{0}, {2}, true}});" : "lanes[{3}].merge({{{0}}});";
    if (term.counts.instr().op != Op::Constant || term.counts.instr().integer == 0) statement = "if ({1}) " + statement;
    const Scalar place = gives_position(reduction_->combiner) ? term.position : writer.integer(0);
    writer.define("void accumulate", parameters,
                  writer.compute({term.value, term.counts, place, writer.variable("lane")}, statement));
  }

  std::string loops() const {
    std::vector<std::string> nest(loops_.size());
    int64_t inner_terms = lanes_ * tile_;
    for (auto i = std::ssize(loops_) - 1; i >= 0; --i) {
      inner_terms *= std::max<int64_t>(loops_[i] / team_, 1);
      const bool whole = !is_flat() && loops_[i] <= 8 && inner_terms <= kMostUnrolledTerms;
      const int64_t unroll = whole ? std::max<int64_t>(loops_[i], 1) : i + 1 == std::ssize(loops_) ? 4 : 1;
      nest[i] = fmt::format("Loop<{}, {}>", loops_[i], unroll);
    }
    return fmt::format("Nest<{}>", fmt::join(nest, ", "));
  }

  bool along_;
  int64_t lanes_;
  int64_t tile_;
  int64_t team_;
  std::optional<Reduction> reduction_;
  Dims order_;    ///< Of the items, outermost axis first.
  Shape groups_;  ///< The output's shape, counted in items.
  int64_t lane_axis_ = -1;
  int64_t tile_axis_ = -1;
  Shape loops_;
  std::optional<KernelWriter> writer_;
};

Kernel generate(const Task& task, const Knobs& knobs, const GpuModel& /*gpu*/) {
  return FoldKernel(task, knobs).write();
}

}  // namespace

const Family kFold{"fold", anchored_by<Map, Conv, MatMul, Pool, Reduce>, offer, generate};

}  // namespace smelt::native
