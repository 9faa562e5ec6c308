#pragma once

#include "compiler/backends/native/product.h"
#include "compiler/ir/map_builder.h"
#include "compiler/plan/lower/chains.h"
#include "compiler/plan/selection.h"
#include "test/unit/native/candidates.h"

namespace smelt {

/// Builds a network on an input that a first step has brought into the arena, channels last.
class Network {
 public:
  explicit Network(const Shape& shape) : caller(graph_.add_input("x", DType::F32, shape)) {}

  ValueId inner() { return pool(caller, 1, 1, 0); }

  ValueId conv(ValueId x, int64_t channels, const Dims& size, int64_t stride = 1, int64_t groups = 1,
               int64_t dilation = 1) {
    Shape shape{channels, graph_[x].shape[1] / groups};
    shape.insert(shape.end(), size.begin(), size.end());
    Window window{size, Dims(size.size(), stride), Dims(size.size(), dilation)};
    for (const int64_t extent : size) {
      window.pads_begin.push_back((extent - 1) / 2 * dilation);
      window.pads_end.push_back(extent / 2 * dilation);
    }
    return graph_.add(Conv{window, groups}, {x, weight(shape), weight({channels})});
  }
  ValueId upsample(ValueId x, int64_t channels, const Dims& size, int64_t extra = 0) {
    Shape shape{graph_[x].shape[1], channels};
    shape.insert(shape.end(), size.begin(), size.end());
    const Window window{size, size, Dims(size.size(), 1), Dims(size.size(), 0), Dims(size.size(), -extra)};
    return graph_.add(Conv{window, 1, true}, {x, weight(shape), weight({channels})});
  }
  ValueId depthwise(ValueId x, const Dims& size, int64_t stride = 1, int64_t dilation = 1) {
    return conv(x, graph_[x].shape[1], size, stride, graph_[x].shape[1], dilation);
  }
  ValueId pool(ValueId x, int64_t size, int64_t stride, int64_t pad) {
    const size_t rank = graph_[x].rank() - 2;
    return graph_.add(
        Pool{Combiner::Max, {Dims(rank, size), Dims(rank, stride), Dims(rank, 1), Dims(rank, pad), Dims(rank, pad)}},
        {x});
  }
  ValueId mean(ValueId x) {
    const ValueId sum = graph_.add(Reduce{Combiner::Sum, {2, 3}}, {x});
    return elementwise(graph_, {sum}, [&](const Index& e) { return e[0] / (graph_[x].shape[2] * graph_[x].shape[3]); });
  }
  /// It is not 0 at 0, so that padding which went through it would show.
  ValueId activate(ValueId x) {
    return elementwise(graph_, {x}, [](const Index& e) { return unary(Op::Sigmoid, e[0]) * e[0] + 0.25; });
  }
  ValueId add(ValueId a, ValueId b) {
    return elementwise(graph_, {a, b}, [](const Index& e) { return maximum(e[0] + e[1], -1); });
  }
  ValueId subtract(ValueId a, ValueId b) {
    return elementwise(graph_, {a, b}, [](const Index& e) { return e[0] - e[1]; });
  }
  ValueId multiply(ValueId a, ValueId b) {
    return elementwise(graph_, {a, b}, [](const Index& e) { return e[0] * e[1]; });
  }

  /// The largest task that leads up to `result`, short of the steps that `inner` and the output add.
  Task largest_task(ValueId result, Precision precision = Precision::FP16) const {
    Task largest;
    for (const Group& group :
         groups_to_measure(lowered(result, precision), precision == Precision::TF32, {}, GpuModel::typical(90))) {
      if (!group.task.anchor().is<Pool>() && group.nodes.size() > largest.graph.nodes.size()) largest = group.task;
    }
    return largest;
  }

  /// The largest chain of two products, though the network is too small for any kernel to ask for it.
  Task chain(ValueId result, Precision precision = Precision::FP16) const {
    const Graph graph = lowered(result, precision);
    std::vector<Group> groups = propose_groups(graph, false);
    add_chains(graph, groups, [](const Task& task) { return native::product_chain_of(task).has_value(); });
    std::erase_if(groups, [](const Group& group) { return !group.task.is_chain(); });
    return std::ranges::max(groups, {}, [](const Group& group) { return group.nodes.size(); }).task;
  }

 private:
  Graph lowered(ValueId result, Precision precision) const {
    Graph graph = graph_;
    const Dims ones(graph[result].rank() - 2, 1);
    const Dims zeros(ones.size(), 0);
    graph.outputs = {{"y", graph.add(Pool{Combiner::Sum, {ones, ones, ones, zeros, zeros}}, {result})}};
    return run_passes(graph, pipeline(graph, {precision}));
  }

  /// Each differs from the others, so that none are merged.
  ValueId weight(const Shape& shape) {
    Tensor tensor(DType::F32, shape);
    tensor.set_real(0, static_cast<double>(graph_.values.size()));
    return graph_.add_constant(tensor);
  }

  Graph graph_;

 public:
  ValueId caller;
};

/// Checks all that a family offers for a task on each GPU, and some settings more.
inline void check(const std::string& family, const Task& task, const std::string& layers,
                  const std::vector<std::map<std::string, int64_t>>& more = {},
                  std::initializer_list<int> architectures = {90}) {
  EXPECT_TRUE(task.summary().starts_with(layers)) << task.summary();
  for (const int sm : architectures) {
    SCOPED_TRACE(sm);
    std::vector<Candidate> candidates = offered_by(family, task, sm);
    EXPECT_FALSE(candidates.empty());
    for (const auto& knobs : more) candidates.push_back({BackendId::Native, family, knobs});
    check_on_host(task, candidates, sm);
  }
}

}  // namespace smelt
