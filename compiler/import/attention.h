#pragma once

#include <functional>

#include "compiler/import/node_context.h"

/// What the attention operators of ONNX and of ONNX Runtime share.
namespace smelt::importer {

struct AttentionForm {
  /// What `expose` is shown.
  enum Stage { kScaled, kCapped, kMasked, kWeights };

  double scale = 1;
  double softcap = 0;  ///< If not 0, a score x becomes `softcap * tanh(x / softcap)`.
  /// Added to the scores, to which it broadcasts. It has four axes, and the compute type of the queries.
  ValueId bias = kNoValue;
  /// Whether a query whose bias is -infinity for all keys gives zeros, rather than NaN.
  bool zeroes_masked_rows = false;
  /// If set, it is called with the scores [batch, heads, queries, keys] after each stage.
  std::function<void(Stage, ValueId)> expose;
};

/// Spells attention out, in a form that the recogniser fuses. All three operands are [batch, heads, sequence, width],
/// as is the result. Consecutive query heads may share a head of keys and values.
ValueId attend(Graph& graph, ValueId queries, ValueId keys, ValueId values, const AttentionForm& form);

/// [batch, sequence, heads * width] as [batch, heads, sequence, width], and the reverse.
ValueId split_heads(Graph& graph, ValueId value, int64_t heads);
ValueId merge_heads(Graph& graph, ValueId value);

}  // namespace smelt::importer
