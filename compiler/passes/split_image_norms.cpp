// The sums of a run of pixels are taken about its first, so that little cancels in f32 however large the mean is. They
// are then moved to the origin and added up in f64, where the variance can be the difference of two moments.

#include <algorithm>

#include "compiler/ir/access.h"
#include "compiler/ir/map_builder.h"
#include "compiler/passes/axis_orders.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"
#include "compiler/passes/split_reductions.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

/// A smaller image gains less than the further steps cost.
constexpr int64_t kFewestElements = int64_t{1} << 19;
/// A row up to this long stays in the registers of the threads that read it, however it lies.
constexpr int64_t kShortRow = 1024;
constexpr int64_t kShortestRun = 64;
constexpr int64_t kLongestRun = 256;
constexpr int64_t kEnoughRuns = 256;

bool is_reshape(Graph& graph, const Node& node) {
  const Shape from = graph[node.inputs[0]].shape;
  const Shape to = graph[node.output()].shape;
  if (element_count(from) != element_count(to)) return false;
  MapBuilder map(graph, to);
  return map.inline_map(node, map.coords()).id == map.read(node.inputs[0], map.reshaped_coords(from)).id;
}

/// Sums are [sample, run, pixel within it, power, 1, channel], and at last have groups of channels as those two axes.
/// The powers are 1 and 2.
class Moments {
 public:
  Moments(Graph& graph, ValueId image, int64_t groups)
      : graph_(graph),
        image_(image),
        shape_(graph[image].shape),
        groups_(groups),
        width_(shape_[1] / groups),
        pixels_(graph[image].size() / shape_[0] / shape_[1]),
        run_(std::min(pixels_,
                      std::clamp(pixels_ / kEnoughRuns / kShortestRun * kShortestRun, kShortestRun, kLongestRun))) {}

  /// [sample, group, 2]: the mean, and the reciprocal of the standard deviation.
  ValueId statistics(double epsilon) {
    const ValueId sums = of_groups(about_origin(of_runs()));
    MapBuilder map(graph_, {shape_[0], groups_, 2});
    const Scalar zero = map.integer(0);
    const auto moment = [&](int64_t power) {
      return map.read(sums, {map.coord(0), zero, zero, map.integer(power - 1), map.coord(1), zero}) /
             (pixels_ * width_);
    };
    const Scalar variance = cast(maximum(moment(2) - moment(1) * moment(1), 0), DType::F32);
    return map.add(select(map.coord(2) < 1, cast(moment(1), DType::F32), 1 / unary(Op::Sqrt, variance + epsilon)),
                   DType::F32);
  }

 private:
  Scalar read(MapBuilder& map, Scalar pixel) const {
    Index index = map.unflatten(minimum(pixel, pixels_ - 1), {shape_.begin() + 2, shape_.end()});
    index.insert(index.begin(), {map.coord(0), map.coord(5)});
    return map.read(image_, index);
  }

  ValueId of_runs() {
    MapBuilder map(graph_, {shape_[0], ceil_div(pixels_, run_), run_, 2, 1, shape_[1]});
    const Scalar pixel = map.coord(1) * run_ + map.coord(2);
    const Scalar difference = read(map, pixel) - read(map, map.coord(1) * run_);
    const Scalar term = select(pixel < pixels_, select(map.coord(3) < 1, difference, difference * difference), 0);
    return graph_.add(Reduce{Combiner::Sum, {2}}, {map.add(term, DType::F32)});
  }

  ValueId about_origin(ValueId sums) {
    MapBuilder map(graph_, graph_[sums].shape);
    const auto sum = [&](int64_t power) {
      Index index = map.coords();
      index[3] = map.integer(power - 1);
      return cast(map.read(sums, index), DType::F64);
    };
    const Scalar first = cast(read(map, map.coord(1) * run_), DType::F64);
    const Scalar plain = sum(1) + cast(minimum(pixels_ - map.coord(1) * run_, run_), DType::F64) * first;
    return map.add(select(map.coord(3) < 1, plain, sum(2) + first * (sum(1) + plain)), DType::F64);
  }

  /// Many runs are first added channel by channel, which reads them in the order in which they lie.
  ValueId of_groups(ValueId sums) {
    if (width_ > 1 && graph_[sums].shape[1] * width_ > kEnoughRuns)
      sums = graph_.add(Reduce{Combiner::Sum, {1}}, {sums});
    const Shape by_group{shape_[0], graph_[sums].shape[1], 1, 2, groups_, width_};
    return graph_.add(Reduce{Combiner::Sum, {1, 5}}, {reshape(graph_, sums, by_group)});
  }

  Graph& graph_;
  ValueId image_;
  Shape shape_;
  int64_t groups_;
  int64_t width_;
  int64_t pixels_;
  int64_t run_;
};

std::vector<ValueId> split(Rewriter& rewriter, const Node& node, const std::vector<Dims>& orders) {
  Graph& graph = rewriter.graph();
  const Norm* norm = node.as<Norm>();
  if (norm == nullptr || !norm->centred) return {};
  const ValueId x = node.inputs[0];
  const Value result = graph[node.output()];
  Dims trailing = identity_order(result.rank());
  std::erase_if(trailing, [](int64_t axis) { return axis < 2; });
  if (norm->axes != trailing || trailing.empty() || compute_type(result.type) != DType::F32 ||
      result.size() < kFewestElements || result.size() / result.shape[0] / result.shape[1] <= kShortRow) {
    return {};
  }
  const Node* producer = rewriter.producer(x);
  const ValueId image =
      producer != nullptr && is_movement(*producer) && is_reshape(graph, *producer) ? producer->inputs[0] : x;
  const Shape shape = graph[image].shape;
  // With a group per channel, split_reductions' stage along the last axis reads the image as it lies.
  if (image >= std::ssize(orders) || shape.size() < 3 || orders[image].back() != 1 || shape[0] != result.shape[0] ||
      shape[1] % result.shape[1] != 0 || (shape == result.shape && is_staged_by_axis(shape, trailing))) {
    return {};
  }
  const ValueId statistics = Moments(graph, image, result.shape[1]).statistics(norm->epsilon);
  MapBuilder map(graph, result.shape);
  const auto statistic = [&](int64_t which) {
    return map.read(statistics, {map.coord(0), map.coord(1), map.integer(which)});
  };
  return {map.add((map.read(x) - statistic(0)) * statistic(1), result.type)};
}

}  // namespace

Graph split_image_norms(Graph graph) {
  const std::vector<Dims> orders = choose_axis_orders(graph, {});
  return Rewriter::run(std::move(graph), [&](Rewriter& rewriter, Node& node) { return split(rewriter, node, orders); });
}

}  // namespace smelt
