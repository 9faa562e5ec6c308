#pragma once

#include "compiler/ir/graph.h"

namespace smelt {

/// Turns MatMul, Softmax over the last axis and MatMul into one Attention, where nothing else reads the scores.
///
///   s = matmul(q * 0.5, kt * 0.5) + mask
///   y = matmul(softmax(s), v)                =>     y = attention(q, transpose(kt), v, mask) scale=0.25
///
/// Any rank is accepted, with reshapes of the batch axes and float casts in between. Constant factors on q, k and the
/// scores become the scale. Terms added to the scores become the bias, which gets extent 1 on the axes that it does not
/// depend on, and is shared between layers.
///
/// Whatever else is done to the scores element by element, such as a mask that replaces them or a soft cap, becomes the
/// Attention's `logit` as it stands. PyTorch's guard, which turns NaN weights into 0, becomes `zeroes_nan_rows`.
///
/// Runs after constants are folded and before Maps are fused. Fold constants again afterwards, for a constant mask.
Graph recognise_attention(Graph graph);

}  // namespace smelt
