#include <cmath>

#include "compiler/import/attention.h"
#include "compiler/import/bounded/tracker.h"
#include "compiler/import/helpers.h"
#include "compiler/import/operators.h"

namespace smelt::importer {
namespace {

enum Input { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

/// An input as [batch, heads, sequence, width].
ValueId by_heads(NodeContext& node, Input input, std::string_view heads_attribute) {
  const Shape shape = node.shape(input);
  if (shape.size() == 3) return split_heads(node.graph, node.input(input), node.integer(heads_attribute));
  require(node.integer(heads_attribute, shape[1]) == shape[1], "{} contradicts the shape {}", heads_attribute,
          format_shape(shape));
  return node.input(input);
}

/// Keys or values after those of the past, which is also an output.
ValueId keys_or_values(NodeContext& node, Input input, Input past) {
  ValueId all = by_heads(node, input, "kv_num_heads");
  if (node.has_input(past)) all = concatenate(node.graph, {node.input(past), all}, 2);
  all = node.lengths.trimmed(all, node.lengths.shape_of(all));
  node.set_output(input, all);
  return all;
}

/// All that is added to the scores, in the smallest shape that broadcasts to them. kNoValue where there is nothing.
ValueId score_bias(NodeContext& node, const Shape& scores) {
  const bool causal = node.flag("is_causal");
  if (!causal && !node.has_input(kMask) && !node.has_input(kKeyCounts)) return kNoValue;
  Shape shape{node.has_input(kKeyCounts) ? scores[0] : 1, 1, causal ? scores[2] : 1, scores[3]};
  const ValueId mask = node.has_input(kMask) ? with_rank(node.graph, node.input(kMask), 4) : kNoValue;
  const Shape mask_shape = mask != kNoValue ? node.graph[mask].shape : shape;
  // A mask that is shorter than the keys hides the rest.
  const Shape padded = joined({part(mask_shape, 0, 3), {std::max(mask_shape[3], scores[3])}});
  require(broadcast_shapes(padded, scores) == scores, "the mask {} does not fit the scores {}",
          format_shape(mask_shape), format_shape(scores));
  MapBuilder map(node.graph, *broadcast_shapes(shape, padded));
  const Index at = map.coords();
  const DType type = compute_type(node.type(kQuery));
  // Opset 23 has no padding, so there an extent of 1 broadcasts.
  Scalar visible = at[3] < (node.version < 24 && mask_shape[3] == 1 ? scores[3] : mask_shape[3]);
  Scalar bias = map.real(0, type);
  if (mask != kNoValue && node.type(kMask) == DType::Bool) {
    visible = visible && map.read(mask, at);
  } else if (mask != kNoValue) {
    bias = cast(map.read(mask, at), type);
  }
  // The queries are the last of the keys where there is a cache, and otherwise the first.
  Scalar first_query = node.has_input(kPastKey) ? node.lengths.length_in(map, node.input(kPastKey), 2) : map.integer(0);
  if (node.has_input(kKeyCounts)) {
    require(node.shape(kKeyCounts) == Shape{scores[0]}, "nonpad_kv_seqlen must have an entry per sample");
    const Scalar count = map.read(node.input(kKeyCounts), {at[0]});
    visible = visible && at[3] < count;
    if (!node.has_input(kPastKey))
      first_query = count - node.lengths.length_in(map, node.input(kQuery), node.rank(kQuery) - 2);
  }
  if (causal) visible = visible && at[3] - at[2] <= first_query;
  return map.add(select(visible, bias, -HUGE_VAL), type);
}

ValueId import_attention(NodeContext& node) {
  Graph& graph = node.graph;
  const int64_t rank = node.rank(kQuery);
  require((rank == 3 || rank == 4) && node.rank(kKey) == rank && node.rank(kValue) == rank,
          "Q, K and V must all have three axes, or all four");
  require(node.has_input(kPastKey) == node.has_input(kPastValue), "past_key and past_value go together");
  require(is_float(node.element_type("softmax_precision", DType::F32)), "softmax_precision must be a float type");
  const int64_t exposed = node.integer("qk_matmul_output_mode", 0);
  require(exposed >= 0 && exposed <= 3, "qk_matmul_output_mode must be 0 to 3, not {}", exposed);
  const ValueId query = by_heads(node, kQuery, "q_num_heads");
  const Shape shape = graph[query].shape;
  const ValueId keys = keys_or_values(node, kKey, kPastKey);
  const ValueId values = keys_or_values(node, kValue, kPastValue);
  AttentionForm form{.scale = node.real("scale", 1 / std::sqrt(static_cast<double>(shape[3]))),
                     .softcap = node.real("softcap", 0),
                     .bias = score_bias(node, {shape[0], shape[1], shape[2], graph[keys].shape[2]}),
                     .zeroes_masked_rows = node.has_input(kMask) || node.has_input(kKeyCounts)};
  if (node.wants_output(3)) {
    form.expose = [&](AttentionForm::Stage stage, ValueId scores) {
      if (stage == exposed) node.set_output(3, stored_as(graph, scores, node.type(kQuery)));
    };
  }
  const ValueId result = attend(graph, query, keys, values, form);
  return rank == 4 ? result : merge_heads(graph, result);
}

constexpr Operator kOperators[] = {
    {"Attention", import_attention, "The softmax is computed in f32, or in f64 for f64 data."},
    {"LinearAttention", import_by_function_body, "Unrolled over time."},
    {"RotaryEmbedding", import_by_function_body},
};

}  // namespace

Family attention_operators() { return {"Attention", kOperators}; }

}  // namespace smelt::importer
