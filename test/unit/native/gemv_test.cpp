#include "test/unit/native/network.h"

namespace smelt {
namespace {

/// Builds a layer on a few rows.
class Layer {
 public:
  Layer(int64_t rows, int64_t k, DType type) : type_(type), x(graph.add_input("x", type, {rows, k})) {}

  ValueId weight(const Shape& shape) {
    Tensor tensor(type_, shape);
    tensor.set_real(0, static_cast<double>(graph.values.size()));
    return graph.add_constant(tensor);
  }
  ValueId product(ValueId rows, int64_t n) {
    return graph.add(MatMul{}, {rows, weight({graph[rows].shape[1], n}), weight({n})});
  }
  /// With a shift, so that a chunk past K which went through it would show.
  ValueId norm(bool centred) {
    const Shape shape{graph[x].shape[1]};
    return elementwise(graph, {graph.add(Norm{{1}, 1e-5, centred}, {x}), weight(shape), weight(shape)},
                       [](const Index& e) { return e[0] * e[1] + e[2]; });
  }
  /// function(own, low, high) for the first `columns`, with pairs at a distance.
  ValueId pairs(ValueId product, int64_t distance, int64_t columns, const ElementFunction& function) {
    MapBuilder map(graph, {graph[product].shape[0], columns});
    const Scalar column = map.coord(1);
    const Scalar low = map.quotient(column, 2 * distance) * (2 * distance) + map.remainder(column, distance);
    const auto read = [&](Scalar at) { return map.read(product, {map.coord(0), at}); };
    return map.add(function({read(column), read(low), read(low + distance)}), type_);
  }

  /// The largest task with the product.
  Task task(ValueId result, int sm = 90) {
    graph.outputs = {{"y", result}};
    Task largest;
    for (const Group& group :
         groups_to_measure(run_passes(graph, pipeline(graph, {})), false, {}, GpuModel::typical(sm))) {
      if (group.task.flops() > 0 && group.nodes.size() > largest.graph.nodes.size()) largest = group.task;
    }
    return largest;
  }

 private:
  DType type_;

 public:
  Graph graph;
  ValueId x;
};

TEST(Gemv, TakesEachTypeWithABiasAndAResidual) {
  for (const DType type : {DType::F16, DType::BF16, DType::F32}) {
    Layer layer(1, 296, type);
    const ValueId residual = layer.graph.add_input("residual", type, {1, 271});
    const ValueId sum =
        elementwise(layer.graph, {layer.product(layer.x, 271), residual}, [](const Index& e) { return e[0] + e[1]; });
    check("gemv", layer.task(sum), "matmul", {{{"team", 8}, {"turns", 2}, {"columns", 3}, {"passes", 2}}});
  }
}

TEST(Gemv, RecomputesANorm) {
  for (const bool centred : {false, true}) {
    Layer layer(centred ? 3 : 1, centred ? 72 : 584, DType::F16);
    check("gemv", layer.task(layer.product(layer.norm(centred), 141)), "norm + matmul",
          {{{"team", 96}, {"turns", 1}, {"columns", 5}, {"passes", 3}, {"prefetch", 1}}});
  }
}

TEST(Gemv, TakesALongRowInStagesThroughAPrologue) {
  Layer layer(4, 8208, DType::F16);
  const ValueId gated = layer.pairs(layer.x, 4104, 4104, [](const Index& e) { return unary(Op::Tanh, e[1]) * e[2]; });
  const Task task = layer.task(layer.product(gated, 43), 75);
  EXPECT_TRUE(task.graph.nodes.front().is<Map>());
  const Candidate guess = offered_by("gemv", task, 75).at(0);
  EXPECT_LT(guess.knobs.at("team") * guess.knobs.at("turns") * 8, 4104);
  check_on_host(task, {guess, {BackendId::Native, "gemv", {{"team", 64}, {"turns", 2}, {"columns", 4}, {"passes", 2}}}},
                75);
}

TEST(Gemv, FinishesAGate) {
  Layer layer(2, 136, DType::F16);
  const Task task = layer.task(layer.pairs(layer.product(layer.norm(false), 166), 83, 83,
                                           [](const Index& e) { return unary(Op::Sigmoid, e[1]) * e[1] * e[2]; }));
  EXPECT_EQ(task.summary(), "norm + matmul 2x136 -> 2x83 f16");
  check("gemv", task, "norm", {{{"team", 64}, {"turns", 1}, {"columns", 6}, {"passes", 5}}});
}

TEST(Gemv, FinishesPairsOfColumns) {
  for (const int64_t distance : {1, 6}) {
    Layer layer(1, 264, DType::F32);
    const Task task = layer.task(layer.pairs(layer.product(layer.x, 300), distance, 300,
                                             [](const Index& e) { return e[0] + 2 * e[1] - 4 * e[2]; }));
    EXPECT_TRUE(task.is_chain());
    check("gemv", task, "matmul");
  }
}

TEST(Gemv, LeavesOtherProductsAlone) {
  for (const auto& [rows, k] : {std::pair(5, 64), std::pair(1, 56), std::pair(1, 68)}) {
    Layer layer(rows, k, DType::F16);
    EXPECT_TRUE(offered_by("gemv", layer.task(layer.product(layer.x, 16))).empty()) << rows << " x " << k;
  }
}

TEST(Gemv, LeavesOutANormThatOnlyTheEpilogueReads) {
  Layer layer(1, 64, DType::F16);
  const ValueId normed = layer.norm(true);
  const ValueId sum =
      elementwise(layer.graph, {normed, layer.product(layer.x, 64)}, [](const Index& e) { return e[0] + e[1]; });
  EXPECT_FALSE(layer.task(sum).is_chain());
}

TEST(Gemv, SpreadsASmallMatrixOverTheMultiprocessors) {
  Layer layer(1, 576, DType::F16);
  const Task task = layer.task(layer.product(layer.norm(false), 576));
  const GpuModel gpu = GpuModel::typical(90);
  const KernelCode code = native::generate(task, native::guess(task, gpu).value(), gpu).launches.at(0);
  EXPECT_EQ(code.header, "kernels/families/gemv.cuh");
  EXPECT_GE(code.blocks, gpu.multiprocessors * 3 / 4);
}

}  // namespace
}  // namespace smelt
