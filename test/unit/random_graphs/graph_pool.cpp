#include "test/unit/random_graphs/graph_pool.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "compiler/ir/reference/evaluate.h"

namespace smelt {
namespace {

constexpr int64_t kMostElements = 3000;

Shape shrunk(Shape shape) {
  while (element_count(shape) > kMostElements) *std::ranges::max_element(shape) /= 2;
  return shape;
}

}  // namespace

GraphPool::GraphPool(uint64_t seed) : random_(seed) {
  type = one_in(6) ? one_of({DType::F16, DType::F16, DType::F64}) : DType::F32;
  Shape first(one_of({1, 2, 3, 4, 4, 4, 5}));
  for (int64_t& size : first) size = extent();
  const ValueId value = input(shrunk(first));
  pool_ = exact_ = {value};
}

Dims GraphPool::permutation(int64_t rank) {
  Dims order = identity_order(rank);
  for (int64_t i = 1; i < rank; ++i) std::swap(order[i], order[between(0, i)]);
  return order;
}

Dims GraphPool::axes(int64_t rank) {
  if (one_in(3)) return {rank - 1};
  Dims chosen = permutation(rank);
  chosen.resize(between(1, rank));
  std::ranges::sort(chosen);
  return chosen;
}

Shape GraphPool::factorise(int64_t size, int64_t rank) {
  Shape result(rank, 1);
  for (int64_t factor = 2; size > 1; ++factor) {
    for (; size % factor == 0; size /= factor) result[between(0, rank - 1)] *= factor;
  }
  return result;
}

Shape GraphPool::broadcastable(Shape shape) {
  for (int64_t& size : shape) size = one_in(2) ? 1 : size;
  return shape;
}

ValueId GraphPool::add_input(Tensor tensor) {
  const ValueId value = graph.add_input("x" + std::to_string(graph.inputs.size()), tensor.type(), tensor.shape());
  data_.resize(graph.values.size());
  data_[value] = std::move(tensor);
  return value;
}

ValueId GraphPool::input(const Shape& shape) {
  Tensor tensor(type, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_real(i, static_cast<double>(between(-32, 32)) / 16);
  return add_input(tensor);
}

ValueId GraphPool::indices(const Shape& shape, int64_t limit) {
  Tensor tensor(one_of({DType::I32, DType::I64}), shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_integer(i, between(0, limit - 1));
  return add_input(tensor);
}

ValueId GraphPool::weights(const Shape& shape, int64_t fan_in) {
  Tensor tensor(type, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    tensor.set_real(i, static_cast<double>(between(-1000, 1000)) / 700 / std::sqrt(fan_in));
  }
  return graph.add_constant(tensor);
}

ValueId GraphPool::pick() { return one_in(3) ? pool_[between(0, std::ssize(pool_) - 1)] : pool_.back(); }

ValueId GraphPool::pick(int64_t rank) {
  const ValueId value = pick();
  return graph[value].rank() == rank ? value : reshape(graph, value, factorise(graph[value].size(), rank));
}

ValueId GraphPool::pick_exact() { return exact_[between(0, std::ssize(exact_) - 1)]; }

ValueId GraphPool::shaped(const Shape& wanted) {
  std::vector<ValueId> fitting;
  std::ranges::copy_if(pool_, std::back_inserter(fitting), [&](ValueId value) { return shape(value) == wanted; });
  if (!fitting.empty() && !one_in(4)) return fitting[between(0, std::ssize(fitting) - 1)];
  if (one_in(2) || wanted.empty()) return one_in(2) ? weights(wanted) : input(wanted);
  return crop(graph, pick(std::ssize(wanted)), wanted, Dims(wanted.size()), {}, 0.5);
}

const Tensor& GraphPool::data(ValueId value) {
  data_.resize(graph.values.size());
  for (; evaluated_nodes_ < graph.nodes.size(); ++evaluated_nodes_) {
    const Node& node = graph.nodes[evaluated_nodes_];
    std::vector<Tensor> operands;
    for (const ValueId id : node.inputs) operands.push_back(graph[id].constant.value_or(data_[id]));
    const std::vector<Tensor> results = reference::evaluate(graph, node, operands);
    for (size_t i = 0; i < results.size(); ++i) data_[node.outputs[i]] = results[i];
  }
  return graph[value].constant ? *graph[value].constant : data_[value];
}

void GraphPool::offer(ValueId value, std::optional<ValueId> source) {
  if (graph[value].size() > kMostElements) value = crop(graph, value, shrunk(shape(value)), Dims(graph[value].rank()));
  double largest = 0;
  const Tensor tensor = data(value);
  for (int64_t i = 0; i < tensor.size(); ++i) largest = std::max(largest, std::abs(tensor.real(i)));
  if (largest > 6) {
    value = elementwise(graph, {value}, [&](const auto& x) { return x[0] * (2 / largest); });
  } else if (source && std::ranges::count(exact_, *source) > 0) {
    exact_.push_back(value);
  }
  pool_.push_back(value);
}

void GraphPool::output(ValueId value) { graph.outputs.push_back({"y" + std::to_string(graph.outputs.size()), value}); }

Sample GraphPool::finish() {
  const Uses uses(graph);
  for (const ValueId value : pool_) {
    if (uses.consumers(value).empty() || one_in(10)) output(value);
  }
  if (graph.outputs.empty() || one_in(10)) output(pool_.back());
  for (size_t id = 0; id < graph.values.size(); ++id) graph.values[id].name = "v" + std::to_string(id);

  Sample sample;
  for (const Port& port : graph.inputs) sample.inputs.push_back(data(port.value));
  for (const Port& port : graph.outputs) sample.outputs.push_back(data(port.value));
  graph = prune(std::move(graph));
  return sample;
}

}  // namespace smelt
