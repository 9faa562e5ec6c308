// ONNX Runtime's GroupQueryAttention and RotaryEmbedding, of which onnxruntime-genai builds its decoders.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/import/attention.h"
#include "compiler/import/bounded/tracker.h"
#include "compiler/import/helpers.h"
#include "compiler/import/normalisation.h"
#include "compiler/import/operators.h"

namespace smelt::importer {
namespace {

struct Rotation {
  ValueId cosines = kNoValue;  ///< [positions, pairs]
  ValueId sines = kNoValue;
  bool interleaved = false;  ///< Whether a pair lies side by side, rather than in two halves.
  std::function<Scalar(MapBuilder& map, Scalar sample, Scalar token)> position;
};

/// Turns the first pairs of each head of x [batch, heads, sequence, width], and leaves the rest.
ValueId rotate(Graph& graph, ValueId x, const Rotation& rotation) {
  const Shape table = graph[rotation.cosines].shape;
  const Shape shape = graph[x].shape;
  require(
      table.size() == 2 && graph[rotation.sines].shape == table && element_count(table) > 0 && 2 * table[1] <= shape[3],
      "the caches {} and {} do not fit heads of {}", format_shape(table), format_shape(graph[rotation.sines].shape),
      shape[3]);
  const int64_t pairs = table[1];
  MapBuilder map(graph, shape);
  const Index at = map.coords();
  const int64_t apart = rotation.interleaved ? 1 : pairs;
  const Scalar is_second = map.remainder(map.quotient(at[3], apart), 2);
  const Scalar position = map.check_index(rotation.position(map, at[0], at[2]), table[0]);
  const Index angle{position, rotation.interleaved ? map.quotient(at[3], 2) : map.remainder(at[3], pairs)};
  const Scalar own = map.read(x);
  const Scalar kept = own * map.read(rotation.cosines, angle);
  const Scalar partner = map.read(x, {at[0], at[1], at[2], at[3] + apart - is_second * (2 * apart)});
  const Scalar turned = partner * map.read(rotation.sines, angle);
  const Scalar result = kept + select(equal(is_second, 0), -turned, turned);
  return map.add(select(at[3] < 2 * pairs, result, own), graph[x].type);
}

ValueId import_rotary_embedding(NodeContext& node) {
  Graph& graph = node.graph;
  require(!node.flag("is_packed_batching"), "is_packed_batching is not supported");
  require(node.real("scale", 1) == 1, "a scale other than 1 is not supported");
  require((node.rank(0) == 3 || node.rank(0) == 4) && node.rank(2) == 2,
          "the input {} must have three or four axes, and cos_cache {} two", format_shape(node.shape(0)),
          format_shape(node.shape(2)));
  const int64_t width = 2 * node.shape(2)[1];
  const int64_t turned = node.integer("rotary_embedding_dim", 0);
  require(width > 0 && (turned == 0 || turned == width), "rotary_embedding_dim {} does not fit cos_cache {}", turned,
          format_shape(node.shape(2)));
  const int64_t heads = node.integer("num_heads", 0);
  const ValueId x = node.rank(0) == 4 ? node.input(0)
                                      : split_heads(graph, node.input(0), heads > 0 ? heads : node.shape(0)[2] / width);
  const Shape shape = graph[x].shape;
  require(turned > 0 || shape[3] == width, "cos_cache {} does not fit heads of {}", format_shape(node.shape(2)),
          shape[3]);
  const bool is_offset = node.rank(1) <= 1;
  if (!is_offset) node.require_shape(1, {shape[0], shape[2]}, "position_ids");
  const auto position = [&](MapBuilder& map, Scalar sample, Scalar token) {
    return is_offset ? cast(read_scalar(map, node, 1), DType::I64) + token : map.read(node.input(1), {sample, token});
  };
  const ValueId result = rotate(graph, x, {node.input(2), node.input(3), node.flag("interleaved"), position});
  return node.rank(0) == 4 ? result : merge_heads(graph, result);
}

/// Each sample has its own number of keys, which `seqlens_k` gives at run time. The new tokens are the last of those,
/// except in a first prompt that is padded at its end.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(NodeContext& node) : node_(node), graph_(node.graph), lengths_(node.lengths) {}

  ValueId import() {
    refuse_other_caches();
    std::vector<ValueId> heads = unpack_heads();
    const Shape shape = graph_[heads[kQuery]].shape;
    tokens_ = shape[2];
    require(element_count(node_.shape(kLastKeys)) == shape[0], "seqlens_k {} must have an entry per sample",
            format_shape(node_.shape(kLastKeys)));
    last_keys_ = reshaped(graph_, node_.input(kLastKeys), {shape[0]});
    find_lengths(graph_[heads[kKey]].shape);

    for (const Input input : {kQuery, kKey})
      heads[input] = rotated(normalised(heads[input], input == kQuery ? kQueryNorm : kKeyNorm));
    const bool has_sink = node_.flag("smooth_softmax") || node_.has_input(kSink);
    for (const Input input : {kKey, kValue}) {
      heads[input] = cached(heads[input], input == kKey ? kPastKey : kPastValue);
      node_.set_output(input, heads[input]);
      // A sink is one more key, whose score is the sink and whose value is 0.
      require(!has_sink || LengthSpace::number(cache_length_), "a sink is not supported with a bounded cache");
      if (has_sink)
        heads[input] =
            crop(graph_, heads[input], {shape[0], graph_[heads[input]].shape[1], length_ + 1, shape[3]}, Dims(4));
    }
    const double scale = node_.real("scale", 0);
    const AttentionForm form{.scale = scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(shape[3])),
                             .softcap = node_.real("softcap", 0),
                             .bias = score_bias(shape, has_sink)};
    return merge_heads(graph_, attend(graph_, heads[kQuery], heads[kKey], heads[kValue], form));
  }

 private:
  enum Input {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastKeys,
    kTotal,
    kCosines,
    kSines,
    kPositions,
    kBias,
    kSink,
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm
  };

  void refuse_other_caches() {
    node_.ignore({"kv_cache_bit_width"});
    for (const char* name : {"k_quant_type", "v_quant_type"}) node_.choice(name, {"NONE"});
    require(!node_.has_input(kKeyScale) && !node_.has_input(kValueScale), "a quantised cache is not supported");
    require(!node_.flag("sliding_window_cache"),
            "sliding_window_cache is not supported\nexport the model with a cache of the full length");
    require(node_.integer("qk_output", 0) == 0, "qk_output is not supported");
  }

  std::vector<ValueId> unpack_heads() {
    const Dims counts{node_.integer("num_heads"), node_.integer("kv_num_heads"), node_.integer("kv_num_heads")};
    require(counts[0] > 0 && counts[1] > 0, "num_heads and kv_num_heads must be positive");
    require(node_.has_input(kKey) == node_.has_input(kValue), "key and value go together");
    if (!node_.has_input(kKey)) {
      return split_axis(graph_,
                        split_heads(graph_, node_.input(kQuery), checked_add(counts[0], checked_mul(counts[1], 2))), 1,
                        counts);
    }
    std::vector<ValueId> heads;
    for (const Input input : {kQuery, kKey, kValue}) {
      heads.push_back(split_heads(graph_, node_.input(input), counts[input]));
      Shape expected = graph_[heads[kQuery]].shape;
      expected[1] = counts[input];
      require(graph_[heads[input]].shape == expected, "the key or value {} does not fit the query {}",
              format_shape(node_.shape(input)), format_shape(node_.shape(kQuery)));
    }
    return heads;
  }

  void find_lengths(const Shape& fresh) {
    LengthSpace& space = lengths_.space;
    require(element_count(node_.shape(kTotal)) == 1, "its total sequence length must be one number");
    total_ = space.settle(lengths_.elements(node_.input(kTotal), "total sequence length")[0]);
    token_count_ = lengths_.length(node_.input(kQuery), 1);
    const Scalar past = past_length(fresh);
    space.require(total_ >= token_count_ && total_ - token_count_ <= past,
                  fmt::format("a total sequence length that fits its {} new tokens and its past of {}", tokens_,
                              LengthSpace::bound(past)));
    is_prompt_ = equal(total_, token_count_);
    cache_length_ = space.settle(maximum(total_, past));
    length_ = LengthSpace::bound(cache_length_);
  }

  Scalar past_length(Shape fresh) const {
    require(node_.has_input(kPastKey) == node_.has_input(kPastValue), "past_key and past_value go together");
    if (!node_.has_input(kPastKey)) return lengths_.space.integer(0);
    if (node_.rank(kPastKey) == 4) fresh[2] = node_.shape(kPastKey)[2];
    for (const Input input : {kPastKey, kPastValue}) node_.require_shape(input, fresh, "the past");
    return lengths_.length(node_.input(kPastKey), 2);
  }

  /// A run reports a sample with more keys than the total, or with none.
  Scalar last_key(MapBuilder& map, Scalar sample) const {
    const Scalar given = cast(map.read(last_keys_, {sample}), DType::I64);
    return map.check_index(select(given < lengths_.in(map, total_), given, -1), LengthSpace::bound(total_));
  }

  /// Where the new tokens begin.
  Scalar start(MapBuilder& map, Scalar sample) const {
    const Scalar later = maximum(last_key(map, sample) + 1 - lengths_.in(map, token_count_), 0);
    return select(lengths_.in(map, is_prompt_), 0, later);
  }

  ValueId normalised(ValueId x, Input weights) {
    const Norm norm{{3}, node_.real("qk_norm_epsilon", 1e-6), false};
    return node_.has_input(weights) ? layer_norm(graph_, x, norm, node_.input(weights), kNoValue) : x;
  }

  ValueId rotated(ValueId x) {
    const bool interleaved = node_.flag("rotary_interleaved");
    if (!node_.flag("do_rotary")) return x;
    require(node_.has_input(kCosines) && node_.has_input(kSines), "do_rotary needs cos_cache and sin_cache");
    if (node_.has_input(kPositions)) node_.require_shape(kPositions, {graph_[x].shape[0], tokens_}, "position_ids");
    const auto position = [&](MapBuilder& map, Scalar sample, Scalar token) {
      if (!node_.has_input(kPositions)) return start(map, sample) + token;
      const Scalar given = cast(map.read(node_.input(kPositions), {sample, token}), DType::I64);
      // The operator's definition has a first prompt count on from the very first id.
      const Scalar first = cast(map.read(node_.input(kPositions), Index(2, map.integer(0))), DType::I64);
      return select(lengths_.in(map, is_prompt_), first + token, given);
    };
    const Index shape = lengths_.shape_of(x);
    return lengths_.declare(rotate(graph_, x, {node_.input(kCosines), node_.input(kSines), interleaved, position}),
                            shape);
  }

  /// The sample's past, then the new tokens, then zeros, whatever the rest of the past holds.
  ValueId cached(ValueId fresh, Input past) {
    if (cache_length_.id == token_count_.id) return fresh;
    Index shape = lengths_.shape_of(fresh);
    shape[2] = cache_length_;
    if (node_.has_input(past)) shape[0] = lengths_.space.unify(shape[0], lengths_.length(node_.input(past), 0));
    MapBuilder map(graph_, Tracker::bounds_of(shape));
    const Index at = map.coords();
    const Scalar token = at[2] - start(map, at[0]);
    Scalar element = select(token < lengths_.in(map, token_count_), map.read(fresh, {at[0], at[1], token, at[3]}), 0);
    if (node_.has_input(past)) element = select(token < 0, map.read(node_.input(past), at), element);
    return lengths_.declare(map.add(element, graph_[fresh].type), shape);
  }

  ValueId score_bias(const Shape& queries, bool has_sink) {
    const bool causal = node_.flag("causal", true);
    const int64_t window = node_.integer("local_window_size", -1);
    require(window == -1 || (causal && window > 0),
            "local_window_size must be -1, or positive where the attention is causal");
    const Shape rows = part(queries, 0, 3);
    Shape shape{queries[0], node_.has_input(kSink) ? queries[1] : 1, tokens_};
    if (node_.has_input(kSink)) node_.require_shape(kSink, {queries[1]}, "head_sink");
    if (node_.has_input(kBias)) {
      const Shape bias = node_.shape(kBias);
      require(
          bias.size() == 4 && broadcast_shapes(part(bias, 0, 3), rows) == rows && bias[3] >= LengthSpace::bound(total_),
          "attention_bias {} does not fit the queries {} and their keys", format_shape(bias), format_shape(queries));
      shape = *broadcast_shapes(shape, part(bias, 0, 3));
    }
    MapBuilder map(graph_, joined({shape, {length_ + (has_sink ? 1 : 0)}}));
    const Index at = map.coords();
    const DType type = compute_type(node_.type(kQuery));
    // Padding takes the last token's place, so that it has keys.
    Scalar last = last_key(map, at[0]);
    if (causal) last = minimum(last, start(map, at[0]) + at[2]);
    Scalar visible = at[3] <= last;
    if (window > 0) visible = visible && last - at[3] < window;
    Scalar bias =
        select(visible, node_.has_input(kBias) ? map.read(node_.input(kBias), at) : map.real(0, type), -HUGE_VAL);
    if (has_sink)
      bias = select(at[3] < length_, bias,
                    node_.has_input(kSink) ? map.read(node_.input(kSink), {at[1]}) : map.real(0, type));
    return map.add(bias, type);
  }

  NodeContext& node_;
  Graph& graph_;
  Tracker& lengths_;
  ValueId last_keys_ = kNoValue;  ///< [batch]
  Scalar token_count_;            ///< Of the new ones.
  int64_t tokens_ = 0;            ///< Its bound.
  Scalar cache_length_;           ///< Of the cache that the node gives.
  int64_t length_ = 0;            ///< Its bound.
  Scalar total_;                  ///< The most keys that a sample has.
  Scalar is_prompt_;              ///< Whether all tokens are new.
};

constexpr Operator kOperators[] = {
    {"GroupQueryAttention", [](NodeContext& node) { return GroupQueryAttention(node).import(); },
     "`total_sequence_length` is constant, or follows from shapes. No quantised cache, `sliding_window_cache` or "
     "`qk_output`.",
     "query:T key?:T value?:T past_key?:T past_value?:T seqlens_k:I total_sequence_length:I cos_cache?:T sin_cache?:T "
     "position_ids?:I attention_bias?:T head_sink?:T k_scale?:F v_scale?:F q_norm_weight?:T k_norm_weight?:T -> 4 | "
     "causal:int do_rotary:int k_quant_type:string kv_cache_bit_width:int kv_num_heads:int local_window_size:int "
     "num_heads:int qk_norm_epsilon:float qk_output:int rotary_interleaved:int scale:float sliding_window_cache:int "
     "smooth_softmax:int softcap:float v_quant_type:string"},
    {"RotaryEmbedding", import_rotary_embedding, "No `is_packed_batching`, and no `scale` but 1.",
     "input:T position_ids:I cos_cache:T sin_cache:T -> 1 | interleaved:int is_packed_batching:int num_heads:int "
     "rotary_embedding_dim:int scale:float"},
};

}  // namespace

Family contrib_decoder_operators() { return {"ONNX Runtime's decoders", kOperators, kContribDomain}; }

}  // namespace smelt::importer
