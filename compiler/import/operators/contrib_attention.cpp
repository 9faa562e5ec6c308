// ONNX Runtime's Attention and MultiHeadAttention. As there, a mask adds a large negative number to a score, so a query
// whose keys are all masked still attends to them.

#include <algorithm>
#include <cmath>

#include "compiler/import/attention.h"
#include "compiler/import/bounded/tracker.h"
#include "compiler/import/helpers.h"
#include "compiler/import/operators.h"

namespace smelt::importer {
namespace {

/// Each is [batch, heads, sequence, width].
struct Heads {
  ValueId queries = kNoValue;
  ValueId keys = kNoValue;
  ValueId values = kNoValue;
  int64_t past = 0;  ///< How many of the keys come before the first query.
  ValueId past_keys = kNoValue;
};

/// The smallest shape that holds what a mask says about these scores. Refuses a mask that has none of the forms.
Shape mask_reach(const Shape& mask, const Shape& scores, int64_t past) {
  const int64_t batch = scores[0];
  const bool is_lengths = mask.size() == 1 && (mask[0] == batch || mask[0] == 2 * batch || mask[0] == 3 * batch + 2);
  const bool is_per_key = mask.size() == 2 && broadcast_shapes(mask, {batch, scores[3]}) == Shape{batch, scores[3]};
  if (is_lengths || is_per_key) return {batch, 1, 1, scores[3]};
  const bool is_longest =
      mask.size() == 4 && mask[0] == batch && mask[1] == 1 && mask[2] >= past + scores[2] && mask[3] >= scores[3];
  require(is_longest || mask == Shape{batch, scores[2], scores[3]},
          "the mask {} does not fit a batch of {} with {} queries and {} keys", format_shape(mask), batch, scores[2],
          scores[3]);
  return {batch, 1, scores[2], scores[3]};
}

/// Whether a mask keeps the score in hand. A list has each sample's number of keys, and then perhaps its first key.
Scalar mask_keeps(MapBuilder& map, ValueId mask, const Shape& shape, int64_t past) {
  const Index at = map.coords();
  const int64_t batch = map.domain()[0];
  const auto entry = [&](const Index& index) { return cast(map.read(mask, index), DType::I64); };
  if (shape.size() == 2) return entry({at[0], at[3]}) > 0;
  if (shape.size() == 3) return entry({at[0], at[2], at[3]}) > 0;
  if (shape.size() == 4) return entry({at[0], at[1], at[2] + past, at[3]}) > 0;
  const Scalar before_end = at[3] < entry({at[0]});
  return shape[0] == 2 * batch ? before_end && at[3] >= entry({at[0] + batch}) : before_end;
}

/// All that is added to the scores, or kNoValue.
ValueId score_bias(NodeContext& node, const Heads& heads, int mask, int bias) {
  Graph& graph = node.graph;
  const Shape scores = joined({part(graph[heads.queries].shape, 0, 3), {graph[heads.keys].shape[2]}});
  const bool causal = node.flag("unidirectional") && scores[2] > 1;
  require(!causal || heads.past + scores[2] == scores[3], "it is unidirectional, but its {} queries have {} new keys",
          scores[2], scores[3] - heads.past);
  const double filter = node.real("mask_filter_value", -10000);
  if (!causal && !node.has_input(mask) && !node.has_input(bias)) return kNoValue;
  Shape shape{1, 1, causal ? scores[2] : 1, scores[3]};
  if (node.has_input(mask)) shape = *broadcast_shapes(shape, mask_reach(node.shape(mask), scores, heads.past));
  if (node.has_input(bias)) {
    require(broadcast_shapes(node.shape(bias), scores) == scores, "attention_bias {} does not fit the scores {}",
            format_shape(node.shape(bias)), format_shape(scores));
    shape = *broadcast_shapes(shape, node.shape(bias));
  }
  MapBuilder map(graph, shape);
  const DType type = compute_type(node.type(0));
  Scalar sum = map.real(0, type);
  const Scalar past = heads.past > 0 ? node.lengths.length_in(map, heads.past_keys, 2) : map.integer(0);
  require(past.instr().op == Op::Constant || !node.has_input(mask) || node.rank(mask) < 4,
          "a mask of four axes is not supported with a bounded past");
  if (node.has_input(mask)) sum = select(mask_keeps(map, node.input(mask), node.shape(mask), heads.past), sum, filter);
  if (node.has_input(bias)) sum = sum + map.read(node.input(bias));
  if (causal) sum = select(map.coord(3) - past <= map.coord(2), sum, -HUGE_VAL);
  return map.add(sum, type);
}

void prepend_past(Graph& graph, Heads& heads, ValueId keys, ValueId values) {
  heads.keys = concatenate(graph, {keys, heads.keys}, 2);
  heads.values = concatenate(graph, {values, heads.values}, 2);
  heads.past = graph[keys].shape[2];
  heads.past_keys = keys;
}

ValueId attend_heads(NodeContext& node, const Heads& heads, AttentionForm form) {
  const double scale = node.real("scale", 0);
  form.scale = scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(node.graph[heads.queries].shape[3]));
  return merge_heads(node.graph, attend(node.graph, heads.queries, heads.keys, heads.values, form));
}

ValueId import_attention(NodeContext& node) {
  enum Input { kInput, kWeights, kBias, kMask, kPast, kScoreBias };
  Graph& graph = node.graph;
  require(!node.flag("do_rotary"), "do_rotary is not supported\nuse RotaryEmbedding and MultiHeadAttention");
  require(!node.flag("past_present_share_buffer"),
          "past_present_share_buffer is not supported\nexport the model without it");
  node.ignore({"rotary_embedding_dim"});
  require(node.rank(kInput) == 3 && node.rank(kWeights) == 2,
          "the input {} must have three axes, and the weights {} two", format_shape(node.shape(kInput)),
          format_shape(node.shape(kWeights)));
  const Dims widths = node.integers("qkv_hidden_sizes", Dims(3, node.shape(kWeights)[1] / 3));
  require(widths.size() == 3, "qkv_hidden_sizes must have three entries, not {}", format_dims(widths));
  std::vector<ValueId> operands{node.input(kInput), with_rank(graph, node.input(kWeights), 3)};
  if (node.has_input(kBias)) operands.push_back(node.input(kBias));
  std::vector<ValueId> parts = split_axis(graph, graph.add(MatMul{}, operands), 2, widths);
  for (ValueId& value : parts) value = split_heads(graph, value, node.integer("num_heads"));
  Heads heads{parts[0], parts[1], parts[2]};
  if (node.has_input(kPast)) {
    require(node.rank(kPast) == 5 && node.shape(kPast)[0] == 2,
            "past must be [2, batch, heads, sequence, width], not {}", format_shape(node.shape(kPast)));
    const ValueId keys = pick(graph, node.input(kPast), 0, 0);
    prepend_past(graph, heads, keys, pick(graph, node.input(kPast), 0, 1));
  }
  if (node.wants_output(1)) node.set_output(1, stack(graph, {heads.keys, heads.values}, 0));
  return attend_heads(node, heads, {.bias = score_bias(node, heads, kMask, kScoreBias)});
}

/// MultiHeadAttention's query, key and value, in any of their forms.
Heads unpack_heads(NodeContext& node, int64_t count) {
  Graph& graph = node.graph;
  const auto packed = [&](int input, int64_t size, int64_t which) {
    const Shape shape = node.shape(input);
    require(shape.size() == 5 && shape[2] == count && shape[3] == size,
            "the packed input {} must be [batch, sequence, {}, {}, width]", format_shape(shape), count, size);
    return transpose(graph, pick(graph, node.input(input), 3, which), {0, 2, 1, 3});
  };
  const auto plain = [&](int input) {
    return input > 0 && node.rank(input) == 4 ? node.input(input) : split_heads(graph, node.input(input), count);
  };
  if (!node.has_input(1)) return {packed(0, 3, 0), packed(0, 3, 1), packed(0, 3, 2)};
  if (!node.has_input(2)) return {plain(0), packed(1, 2, 0), packed(1, 2, 1)};
  return {plain(0), plain(1), plain(2)};
}

/// Keys and values that come as heads are a cache, and have their bias already.
void add_projection_bias(NodeContext& node, Heads& heads, ValueId bias) {
  Graph& graph = node.graph;
  const std::vector<ValueId*> all{&heads.queries, &heads.keys, &heads.values};
  Dims widths;
  for (const ValueId* value : all) widths.push_back(checked_mul(graph[*value].shape[1], graph[*value].shape[3]));
  require(graph[bias].rank() == 1, "the bias must be a vector, not {}", format_shape(graph[bias].shape));
  const std::vector<ValueId> parts = split_axis(graph, bias, 0, widths);
  const bool is_cached = node.has_input(1) && node.rank(1) == 4;
  for (size_t i = 0; i < (is_cached ? 1 : all.size()); ++i) {
    const Shape shape = graph[*all[i]].shape;
    *all[i] = elementwise(graph, {*all[i], reshape(graph, parts[i], {shape[1], 1, shape[3]})},
                          [](const auto& x) { return x[0] + x[1]; });
  }
}

ValueId import_multi_head_attention(NodeContext& node) {
  enum Input { kBias = 3, kMask, kScoreBias, kPastKey, kPastValue, kPastLength, kBeams };
  require(!node.has_input(kPastLength) && !node.has_input(kBeams),
          "past_sequence_length and cache_indirection are not supported\nexport the model without a shared buffer for "
          "past and present");
  require(node.has_input(kPastKey) == node.has_input(kPastValue), "past_key and past_value go together");
  Heads heads = unpack_heads(node, node.integer("num_heads"));
  if (node.has_input(kBias)) add_projection_bias(node, heads, node.input(kBias));
  if (node.has_input(kPastKey)) prepend_past(node.graph, heads, node.input(kPastKey), node.input(kPastValue));
  node.set_output(1, heads.keys);
  node.set_output(2, heads.values);
  AttentionForm form{.bias = score_bias(node, heads, kMask, kScoreBias)};
  if (node.wants_output(3)) {
    form.expose = [&](AttentionForm::Stage stage, ValueId scores) {
      if (stage == AttentionForm::kMasked) node.set_output(3, stored_as(node.graph, scores, node.type(0)));
    };
  }
  return attend_heads(node, heads, form);
}

/// T5's: half of the buckets hold one distance each, and the others grow geometrically up to `farthest`.
int64_t distance_bucket(int64_t distance, int64_t buckets, int64_t farthest) {
  const int64_t exact = buckets / 2;
  if (distance < exact) return distance;
  const auto log_ratio = [&](int64_t value) { return std::log(static_cast<float>(value) / static_cast<float>(exact)); };
  const float steps = log_ratio(distance) / log_ratio(farthest) * static_cast<float>(buckets - exact);
  return std::min(exact + static_cast<int64_t>(steps), buckets - 1);
}

ValueId import_relative_position_bias(NodeContext& node) {
  Graph& graph = node.graph;
  require(node.rank(0) == 2, "bias_table must be [buckets, heads], not {}", format_shape(node.shape(0)));
  const int64_t length = node.constant_scalar(1, "query length").integer(0);
  require(length >= 0 && node.constant_scalar(2, "key length").integer(0) == length,
          "the query and key lengths must be equal");
  const bool both_ways = node.flag("is_bidirectional");
  const int64_t buckets = node.shape(0)[0] / (both_ways ? 2 : 1);
  const int64_t farthest = node.integer("max_distance");
  require(buckets >= 2 && farthest > buckets / 2, "max_distance {} does not fit {} buckets", farthest,
          node.shape(0)[0]);
  Tensor by_offset = node.make_table(DType::I32, {checked_mul(length, 2)});
  for (int64_t offset = 1 - length; offset < length; ++offset) {
    const int64_t ahead = both_ways && offset > 0 ? buckets + distance_bucket(offset, buckets, farthest) : 0;
    by_offset.set_integer(offset + length, offset > 0 ? ahead : distance_bucket(-offset, buckets, farthest));
  }
  // Despite its shape, the table holds one head after another.
  const ValueId table = reshape(graph, node.input(0), {node.shape(0)[1], node.shape(0)[0]});
  const ValueId chosen = graph.add_constant(std::move(by_offset));
  MapBuilder map(graph, {1, node.shape(0)[1], length, length});
  const Index at = map.coords();
  return map.add(map.read(table, {at[1], cast(map.read(chosen, {at[3] - at[2] + length}), DType::I64)}), node.type(0));
}

constexpr Operator kOperators[] = {
    {"Attention", import_attention, "No `do_rotary` or `past_present_share_buffer`.",
     "input:T weights:T bias?:T mask_index?:I past?:T attention_bias?:T past_sequence_length?:I -> 2 | do_rotary:int "
     "mask_filter_value:float num_heads:int past_present_share_buffer:int qkv_hidden_sizes:ints "
     "rotary_embedding_dim:int scale:float unidirectional:int"},
    {"MultiHeadAttention", import_multi_head_attention,
     "No `past_sequence_length` or `cache_indirection`. With `unidirectional`, one new key per query.",
     "query:T key?:T value?:T bias?:T key_padding_mask?:I attention_bias?:T past_key?:T past_value?:T "
     "past_sequence_length?:I cache_indirection?:I -> 4 | mask_filter_value:float num_heads:int scale:float "
     "unidirectional:int"},
    {"RelativePositionBias", import_relative_position_bias, "Constant lengths.",
     "bias_table:T query_length:I key_length:I -> 1 | is_bidirectional:int max_distance:int"},
};

}  // namespace

Family contrib_attention_operators() { return {"ONNX Runtime's attention", kOperators, kContribDomain}; }

}  // namespace smelt::importer
