// ONNX Runtime's norms, each with the additions before it.

#include "compiler/import/activations.h"
#include "compiler/import/bounded/tracker.h"
#include "compiler/import/helpers.h"
#include "compiler/import/normalisation.h"
#include "compiler/import/operators.h"

namespace smelt::importer {
namespace {

using Elements = std::vector<Scalar>;

constexpr double kBertEpsilon = 1e-12;

ValueId add_all(Graph& graph, const std::vector<ValueId>& terms) {
  return elementwise(graph, terms, [](const Elements& e) {
    Scalar sum = e[0];
    for (size_t i = 1; i < e.size(); ++i) sum = sum + e[i];
    return sum;
  });
}

/// An optional input with a number per channel, or kNoValue.
ValueId per_channel(NodeContext& node, int index, int64_t channels) {
  if (!node.has_input(index)) return kNoValue;
  node.require_shape(index, {channels}, "each of gamma, beta and bias");
  return node.input(index);
}

/// SkipLayerNormalization, and SkipSimplifiedLayerNormalization, which has no beta.
template <bool Centred>
ValueId import_skip_layer_normalization(NodeContext& node) {
  Graph& graph = node.graph;
  const Shape shape = node.shape(0);
  require(!shape.empty() && broadcast_shapes(shape, node.shape(1)) == shape, "skip {} does not fit the input {}",
          format_shape(node.shape(1)), format_shape(shape));
  const int64_t channels = shape.back();
  ValueId x = node.input(0);
  // The bias belongs to the product before it, so it is added first.
  if (const ValueId bias = per_channel(node, Centred ? 4 : 3, channels); bias != kNoValue)
    x = add_all(graph, {x, bias});
  const ValueId sum = add_all(graph, {x, node.input(1)});
  const Norm norm{{node.rank(0) - 1}, node.real("epsilon", kBertEpsilon), Centred};
  if (node.wants_output(1) || node.wants_output(2)) {
    const NormStatistics statistics = norm_statistics(graph, sum, norm);
    node.set_output(1, statistics.mean);
    node.set_output(2, statistics.inverse_deviation);
  }
  node.set_output(3, sum);
  return layer_norm(graph, sum, norm, per_channel(node, 2, channels),
                    Centred ? per_channel(node, 3, channels) : kNoValue);
}

ValueId import_embed_layer_normalization(NodeContext& node) {
  enum Input { kWords, kSegments, kWordTable, kPositionTable, kSegmentTable, kGamma, kBeta, kMask, kPositions };
  Graph& graph = node.graph;
  const Shape tokens = node.shape(kWords);
  require(tokens.size() == 2, "input_ids must be [batch, sequence], not {}", format_shape(tokens));
  require(node.has_input(kSegments) == node.has_input(kSegmentTable), "segment_ids and segment_embedding go together");
  node.ignore({"mask_index_type"});  // It only guides ONNX Runtime's shape inference.
  const int64_t width = element_count(node.shape(kGamma));
  const auto table = [&](Input input) {
    require(node.rank(input) == 2 && node.shape(input)[1] == width, "the embedding {} does not have {} columns",
            format_shape(node.shape(input)), width);
    return node.input(input);
  };
  const auto look_up = [&](Input ids, Input embedding) {
    require(broadcast_shapes(tokens, node.shape(ids)) == tokens, "the ids {} do not fit input_ids {}",
            format_shape(node.shape(ids)), format_shape(tokens));
    return gather(graph, table(embedding), node.input(ids), 0);
  };
  std::vector<ValueId> terms{look_up(kWords, kWordTable)};
  if (node.has_input(kPositions)) {
    terms.push_back(look_up(kPositions, kPositionTable));
  } else {
    const int64_t positions = graph[table(kPositionTable)].shape[0];
    require(tokens[1] <= positions, "a sequence of {} is longer than the {} positions of the embedding", tokens[1],
            positions);
    terms.push_back(slice_axis(graph, table(kPositionTable), 0, 0, tokens[1]));
  }
  if (node.has_input(kSegments)) terms.push_back(look_up(kSegments, kSegmentTable));
  const ValueId sum = add_all(graph, terms);
  node.set_output(2, sum);

  if (node.has_input(kMask)) {
    node.require_shape(kMask, tokens, "the mask");
    const ValueId kept =
        elementwise(graph, {node.input(kMask)}, [](const Elements& e) { return equal(e[0], 1); }, DType::I32);
    node.set_output(1, reshape(graph, sum_over(graph, kept, {1}), {tokens[0]}));
  } else {
    const Scalar batch = node.lengths.length(node.input(kWords), 0);
    node.set_output(1, node.lengths.declare(filled(graph, DType::I32, {tokens[0]}, 0), {batch}));
  }
  return layer_norm(graph, sum, {{2}, node.real("epsilon", kBertEpsilon)}, per_channel(node, kGamma, width),
                    per_channel(node, kBeta, width));
}

/// GroupNorm, and SkipGroupNorm, which has the inputs skip and bias too.
ValueId import_group_norm(NodeContext& node) {
  Graph& graph = node.graph;
  require(node.rank(0) == 4, "the input must have four axes, not {}", format_shape(node.shape(0)));
  const Dims to_first = node.flag("channels_last", true) ? Dims{0, 3, 1, 2} : identity_order(4);
  ValueId x = transposed(graph, node.input(0), to_first);
  const Shape shape = graph[x].shape;
  if (node.has_input(3)) {
    const ValueId skip = node.rank(3) == 4 ? transposed(graph, node.input(3), to_first)
                                           : reshape(graph, node.input(3), {shape[0], shape[1], 1, 1});
    require(broadcast_shapes(shape, graph[skip].shape) == shape, "skip {} does not fit the input {}",
            format_shape(node.shape(3)), format_shape(node.shape(0)));
    std::vector<ValueId> terms{x, skip};
    if (node.has_input(4)) terms.push_back(reshape(graph, per_channel(node, 4, shape[1]), {shape[1], 1, 1}));
    x = add_all(graph, terms);
    node.set_output(1, transposed(graph, x, inverse_order(to_first)));
  }
  const ValueId normalised =
      reshape(graph, normalise_groups(graph, x, node.integer("groups"), node.real("epsilon", 1e-5)), shape);
  ValueId result =
      scale_channels(graph, normalised, per_channel(node, 1, shape[1]), per_channel(node, 2, shape[1]), node.type(0));
  if (node.flag("activation")) result = elementwise(graph, {result}, [](const Elements& e) { return swish(e[0], 1); });
  return transposed(graph, result, inverse_order(to_first));
}

constexpr Operator kOperators[] = {
    {"EmbedLayerNormalization", import_embed_layer_normalization, "",
     "input_ids:I segment_ids?:I word_embedding:T position_embedding:T segment_embedding?:T gamma:T beta:T mask?:I "
     "position_ids?:I -> 3 | epsilon:float mask_index_type:int"},
    {"GroupNorm", import_group_norm, "",
     "X:T gamma:F beta:F -> 1 | activation:int channels_last:int epsilon:float groups:int"},
    {"SkipGroupNorm", import_group_norm, "",
     "X:T gamma:F beta:F skip:T bias?:T -> 2 | activation:int channels_last:int epsilon:float groups:int"},
    {"SkipLayerNormalization", import_skip_layer_normalization<true>, "",
     "input:T skip:T gamma:T beta?:T bias?:T -> 4 | epsilon:float"},
    {"SkipSimplifiedLayerNormalization", import_skip_layer_normalization<false>, "",
     "input:T skip:T gamma:T bias?:T -> 4 | epsilon:float"},
};

}  // namespace

Family contrib_normalisation_operators() { return {"ONNX Runtime's norms", kOperators, kContribDomain}; }

}  // namespace smelt::importer
