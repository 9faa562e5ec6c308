#pragma once

#include "compiler/ir/graph.h"

namespace smelt {

/// Turns a product whose second factor is a transposed Softmax round, which is the form that recognise_attention knows.
/// Networks for images have such products, since they keep the channels first.
///
///   matmul(v, softmax(s)^T)   =>   matmul(softmax(s), v^T)^T
Graph turn_weighted_sums(Graph graph);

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
/// A length n of the key axis becomes the key ranges, where all three of these use the same:
///
///   p = softmax(key < n ? s : -infinity)
///   y = matmul(key < n ? p : 0, key < n ? v : 0)
///
/// Runs after constants are folded and before Maps are fused. Fold constants again afterwards, for a constant mask.
/// Without `is_current` the scores may only be added to, or replaced by at most `kMaskingFill`, and heads that are
/// merged with the batch stay so, as in smelt 0.1.
Graph recognise_attention(Graph graph, bool is_current = true);
constexpr double kMaskingFill = -1e4;

/// Has an Attention read its keys and values from before the Maps that repeat each head for a group of queries' heads.
/// With shared heads or key ranges it also reads past Maps that move nothing, so that a cache is not copied.
///
///   attention(q, map{k[b,h/4,s,d]}, map{v[b,h/4,s,d]})   =>   attention(q, k, v)
Graph share_key_heads(Graph graph);

/// Solves a mask that compares positions for the key, which gives key ranges without any reduction. Only what else the
/// mask says stays a term. The mask must hide with -infinity, since a row of finite fills would keep all its keys.
///
///   bias = key <= past + query && valid[key] ? 0 : -infinity   =>   bias = valid[key] ? 0 : -infinity, and ranges
Graph solve_masks(Graph graph);

/// Gives a long Attention the range of keys that its masks leave each query, so that kernels skip the others. A key is
/// hidden where the terms put its logit more than 60,000 below the query's best, so a wholly masked row keeps all keys.
///
/// Constant masks give constant ranges, and are dropped if they say no more than those. Others cost two reductions,
/// which layers share. Terms that differ between heads are taken for biases, and left alone. Runs on folded constants.
Graph derive_key_ranges(Graph graph);

}  // namespace smelt
