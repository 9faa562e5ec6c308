#pragma once

#include <optional>

#include "compiler/passes/recognise/formula.h"

namespace smelt {

/// Attention weights of the form `softmax(f(scale * matmul(q, kt) + bias, ...))`, where f works element by element. The
/// Scalars belong to the Formula that matched them.
struct AttentionWeights {
  /// An operation of f: it is applied to the result of the one before, and to operands that do not come from the
  /// scores.
  struct Stage {
    Op op = Op::Add;
    std::vector<std::optional<Scalar>> operands;  ///< Nothing stands for the result so far.
  };

  Node product;  ///< `matmul(q, kt)`.
  double scale = 1;
  std::optional<Scalar> bias;
  std::vector<Stage> stages;
  DType logit_type = DType::F32;
  bool nan_becomes_zero = false;
  std::optional<Scalar> key_count;  ///< From this key on, the logits are -infinity and the weights then set to 0.
};

/// `select(position < length, kept, fill)`, where the I64 `length` is the same throughout the domain.
struct Truncated {
  Scalar kept;
  Scalar length;
};

/// Matches `term`, for the position along `axis` of the formula's domain.
std::optional<Truncated> match_truncated(Recogniser& recogniser, Formula& formula, Scalar term, int64_t axis,
                                         double fill);

/// Matches the value `weights`, of which the formula's domain is a reshape to [B, H, Q, S].
std::optional<AttentionWeights> match_attention_weights(Recogniser& recogniser, Formula& formula, ValueId weights);

}  // namespace smelt
