#include "compiler/backends/native/gemv/layer.h"

#include <algorithm>

#include "compiler/backends/native/operands.h"
#include "compiler/ir/access.h"

namespace smelt::native::gemv {
namespace {

bool is_real(const Value& value) { return compute_type(value.type) == DType::F32; }

/// Follows the norm's result, element for element, to the product's first operand.
bool follow_norm(const Task& task, Layer& layer) {
  const Graph& graph = task.graph;
  const Value& x = graph[layer.norm->inputs[0]];
  const Dims& axes = layer.norm->as<Norm>()->axes;
  if (!is_real(x) || axes.empty() || axes.back() != x.rank() - 1 || element_count(permute(x.shape, axes)) != layer.k ||
      x.shape.back() != layer.k) {
    return false;
  }
  const Uses uses(graph);
  for (ValueId value = layer.norm->output();;) {
    const Node& reader = graph.nodes[uses.sole_consumer(value)];
    if (&reader == layer.product) return reader.inputs[0] == value && std::ranges::count(reader.inputs, value) == 1;
    if (&reader == layer.epilogue || !reads_elementwise(graph, reader, value)) return false;
    layer.after_norm.push_back(&reader);
    value = reader.output();
  }
}

}  // namespace

std::optional<Layer> layer_of(const Task& task) {
  const Graph& graph = task.graph;
  Layer layer;
  for (const Node& node : graph.nodes) {
    if (layer.product != nullptr && (layer.epilogue != nullptr || !node.is<Map>())) return std::nullopt;
    if (layer.product != nullptr) {
      layer.epilogue = &node;
    } else if (is_matrix_vector(graph, node)) {
      layer.product = &node;
    } else if (node.is<Norm>() && layer.norm == nullptr) {
      layer.norm = &node;
    } else if (!node.is<Map>()) {
      return std::nullopt;
    }
  }
  if (layer.product == nullptr) return std::nullopt;
  const ValueId matrix = layer.product->inputs[1];
  const Value& x = graph[layer.product->inputs[0]];
  layer.type = graph[matrix].type;
  layer.k = x.shape.back();
  layer.rows = x.size() / layer.k;
  layer.n = graph[matrix].shape.back();
  layer.reads.columns = layer.n;
  layer.reads.order = identity_order(graph[layer.product->output()].rank());
  if (const Node* map = task.operand_of(matrix) < 0 ? task.prologue(matrix) : nullptr) {
    layer.packed = packed_matrix(graph, *map);
    if (!layer.packed || layer.packed->block % layer.lanes() != 0 ||
        !std::ranges::all_of(map->inputs, [&](ValueId id) { return is_weight(task, id); })) {
      return std::nullopt;
    }
  }
  if (!(layer.packed || is_weight(task, matrix)) || !is_real(graph[matrix]) || !is_real(x) ||
      layer.k % layer.lanes() != 0 || std::max(layer.k, layer.n) >= INT32_MAX / 4 ||
      (layer.norm != nullptr && !follow_norm(task, layer))) {
    return std::nullopt;
  }
  if (layer.epilogue == nullptr) return layer;
  const std::optional<PairedReads> reads = paired_reads(graph, *layer.epilogue, layer.product->output());
  if (!reads || !reads->covers(layer.n)) return std::nullopt;
  layer.reads = *reads;
  return layer;
}

}  // namespace smelt::native::gemv
