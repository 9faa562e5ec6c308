#include "compiler/import/attention.h"

#include <cmath>

#include "compiler/import/helpers.h"

namespace smelt::importer {
namespace {

/// Keys or values, repeated for each query head of their group.
ValueId per_query_head(Graph& graph, ValueId value, const Shape& queries) {
  Shape shape = graph[value].shape;
  require(shape[0] == queries[0] && shape[1] > 0 && queries[1] >= shape[1] && queries[1] % shape[1] == 0,
          "the keys or values {} do not fit the queries {}", format_shape(shape), format_shape(queries));
  const int64_t group = queries[1] / shape[1];
  if (group == 1) return value;
  shape[1] = queries[1];
  MapBuilder map(graph, shape);
  Index index = map.coords();
  index[1] = map.quotient(index[1], group);
  return map.add(map.read(value, index), graph[value].type);
}

}  // namespace

ValueId attend(Graph& graph, ValueId queries, ValueId keys, ValueId values, const AttentionForm& form) {
  require(form.softcap >= 0, "softcap must not be negative");
  const Shape shape = graph[queries].shape;
  const DType type = graph[queries].type;
  keys = per_query_head(graph, keys, shape);
  values = per_query_head(graph, values, shape);
  const auto expose = [&](AttentionForm::Stage stage, ValueId value) {
    if (form.expose) form.expose(stage, value);
  };
  const auto without_masked_rows = [&](ValueId rows) {
    if (!form.zeroes_masked_rows || form.bias == kNoValue) return rows;
    const ValueId largest = graph.add(Reduce{Combiner::Max, {3}}, {form.bias});
    return elementwise(graph, {rows, largest}, [](const auto& x) { return select(equal(x[1], -HUGE_VAL), 0, x[0]); });
  };

  ValueId scores = graph.add(MatMul{}, {queries, transpose(graph, keys, {0, 1, 3, 2})}, compute_type(type));
  scores = elementwise(graph, {scores}, [&](const auto& x) { return x[0] * form.scale; });
  expose(AttentionForm::kScaled, scores);
  if (const double cap = form.softcap; cap > 0)
    scores = elementwise(graph, {scores}, [&](const auto& x) { return unary(Op::Tanh, x[0] / cap) * cap; });
  expose(AttentionForm::kCapped, scores);
  if (form.bias != kNoValue)
    scores = elementwise(graph, {scores, form.bias}, [](const auto& x) { return x[0] + x[1]; });
  expose(AttentionForm::kMasked, scores);
  const ValueId weights = graph.add(Softmax{{3}}, {scores}, type);
  if (form.expose) expose(AttentionForm::kWeights, without_masked_rows(weights));
  return without_masked_rows(graph.add(MatMul{}, {weights, values}));
}

ValueId split_heads(Graph& graph, ValueId value, int64_t heads) {
  const Shape shape = graph[value].shape;
  require(shape.size() == 3 && heads > 0 && shape[2] % heads == 0, "the shape {} does not split into {} heads",
          format_shape(shape), heads);
  return transpose(graph, reshape(graph, value, {shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

ValueId merge_heads(Graph& graph, ValueId value) {
  const Shape shape = graph[value].shape;
  return reshape(graph, transpose(graph, value, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

}  // namespace smelt::importer
