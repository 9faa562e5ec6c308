// Gates and rotary embeddings as epilogues of the tensor-core kernels.

#include "compiler/ir/paired_reads.h"
#include "test/unit/native/network.h"

namespace smelt {
namespace {

constexpr int64_t kRows = 200;

/// A product with a bias, between two steps that keep it off the caller's buffers. `function` takes the sums of the
/// column and of its pair, and an element of another tensor.
Task paired_task(int64_t k, int64_t n, int64_t distance, int64_t columns, const ElementFunction& function) {
  Graph graph;
  const auto weight = [&](const Shape& shape) { return graph.add_constant(Tensor(DType::F16, shape)); };
  const ValueId x = graph.add(Softmax{{1}}, {graph.add_input("x", DType::F16, {kRows, k})});
  const ValueId other = graph.add_input("other", DType::F16, {kRows, columns});
  const ValueId product = graph.add(MatMul{}, {x, weight({k, n}), weight({n})});
  MapBuilder map(graph, {kRows, columns});
  Index elements;
  for (const Partner partner : kPartners)
    elements.push_back(map.read(product, {map.coord(0), partner_of(map.coord(1), partner, distance)}));
  elements.push_back(map.read(other));
  graph.outputs = {{"y", graph.add(Softmax{{0}}, {map.add(function(elements), DType::F16)})}};
  Task largest;
  for (const Group& group :
       groups_to_measure(run_passes(graph, pipeline(graph, {})), false, {}, GpuModel::typical(90))) {
    if (group.task.anchor().is<MatMul>() && group.nodes.size() > largest.graph.nodes.size()) largest = group.task;
  }
  return largest;
}

Scalar gate(const Index& e) { return unary(Op::Sigmoid, e[1]) * e[2] + e[3]; }
Scalar rotation(const Index& e) { return e[0] * e[3] + 2 * e[1] - 4 * e[2]; }

TEST(Pairs, AGateHasHalfTheColumns) {
  const Task task = paired_task(136, 192, 96, 96, gate);
  ASSERT_TRUE(task.is_chain());
  check("gemm", task, "matmul 200x136 -> 200x96", {}, {75, 90});
  check_on_host(task,
                {{BackendId::Native, "tma", {{"rows", 128}, {"columns", 128}, {"warpgroups", 2}, {"stages", 3}}}});
}

TEST(Pairs, ARotationHasAll) {
  for (const int64_t distance : {32, 64}) {
    const Task task = paired_task(72, 384, distance, 384, rotation);
    ASSERT_TRUE(task.is_chain());
    std::map<std::string, int64_t> tile{{"rows", 64}, {"columns", 256}, {"warpgroups", 1}, {"stages", 2}};
    check_on_host(task, {offered_by("gemm", task).at(0), {BackendId::Native, "tma", tile}});
    tile["multicast"] = 2;
    check_on_host(task, {{BackendId::Native, "tma", tile}});
    check_on_host(task, {offered_by("gemm", task, 86).at(0)}, 86);
  }
}

TEST(Pairs, ThatNoThreadHoldsStayApart) { EXPECT_FALSE(paired_task(72, 96, 48, 48, gate).is_chain()); }

}  // namespace
}  // namespace smelt
