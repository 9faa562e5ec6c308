#pragma once

#include "compiler/passes/axis_orders.h"
#include "compiler/passes/node_filter.h"

/// The passes, one per file of this folder, in the order in which they first run. Each keeps the graph's results, up to
/// rounding, and takes time linear in its size.
namespace smelt {

/// Gives every output a Map of its own, which nothing else reads. Later passes may then change the type and layout of
/// any other value, and only native kernels ever write the caller's buffers. A Map that updates a state stays the
/// output, so that its readers need no copy of a cache.
///
///   output conv(x)   ->   output map{conv(x)}
Graph isolate_outputs(Graph graph);

/// Turns a Scatter to constant, evenly spaced places into a Map. That is how an assignment to a slice is exported.
///
///   scatter(x, 3 4 5, u)   ->   map{3 <= i && i < 6 ? u[i-3] : x[i]}
Graph inline_scatters(Graph graph);

/// Finds the products with quantised weights, before those fold into floats. One whose input is quantised too
/// multiplies the codes, and leaves zero points and scales to a Map. Any other MatMul gets a PackedMatrix.
/// Without `multiplies_codes`, the former kind multiplies floats after all.
///
///   conv(dequantise(x), dequantise(w))   ->   map{(conv(x, w) - offsets) * scale}
Graph keep_quantised(Graph graph, bool multiplies_fp8, bool multiplies_codes = true);

/// Where the Map after a product of codes quantises, gives each sum or code that goes into that one factor, and all one
/// offset. A zero point of 0 goes. Run fuse_maps before.
///
///   u8(round((f32(sum) * scale + bias) * reciprocal) + 0)   ->   u8(round(f32(sum) * factor + offset))
Graph fold_scales(Graph graph);

/// As merge_siblings, for MatMuls of codes whose epilogues differ only in their constants. Run align_epilogues before.
Graph merge_byte_products(Graph graph);

/// Computes the nodes that read only constants, and those whose results are empty. A Map that would only blow a
/// constant up is left for its readers to fuse, unless one of them is no Map and cannot (expanded_term.h). Arithmetic
/// on 16-bit constants is rounded once, at its end, and a small result not at all. A PackedMatrix and a quantised
/// lookup table stay narrow.
Graph fold_constants(Graph graph);
/// The same, but it widens no 8-bit integers.
Graph fold_around_bytes(Graph graph);
/// As fold_constants, but it leaves no term for an Attention to compute, as smelt 0.1 did not.
Graph fold_expanded_terms_too(Graph graph);

/// Keeps one of any nodes that do the same to the same inputs.
Graph merge_duplicates(Graph graph);

/// Has a Conv pad its input itself, where a Map before it only adds zeros. TensorFlow's models pad that way.
///
///   conv(pad(x))   ->   conv(x) with more padding
Graph fold_padding(Graph graph);

/// Moves a constant scale and shift per channel, such as a batch norm, into the Conv or MatMul before it. It leaves a
/// scale that would take a channel's weights out of the range of `storage`, or without that of their own type, and a
/// shift so large that it would round the product away.
///
///   conv(x, w, b) * scale + shift   ->   conv(x, w * scale, b * scale + shift)
Graph fold_affine(Graph graph, std::optional<DType> storage = {});

/// Makes one Conv of two that read the same image and are added, where one's window lies within the other's. Likewise
/// of a Conv and a batch norm of its input. RepVGG and its kin are trained with such branches.
///
///   conv 3x3(x, v) + conv 1x1(x, w) + x * scale   ->   conv 3x3(x, v + centred(w + diagonal(scale)))
Graph merge_branches(Graph graph);

/// Computes only a block of a value, where its readers leave at least half of it unread. Run fuse_maps afterwards.
///
///   t = matmul(x, w), map{t[0,j]}   ->   u = map{x[0,k]}, matmul(u, w)
Graph narrow_to_demand(Graph graph);

/// Runs a large transposed Conv as an ordinary one on its input, which multiplies none of the zeros between the pixels.
/// Likewise a 3x3 Conv after nearest upsampling, with 4/9 of the products.
///
///   transposed conv 4x4 stride 2 to C   ->   conv 2x2 to 4C, map that interleaves those
Graph convolve_by_phases(Graph graph);

/// Turns the bias of a transposed Conv into a Map, since few of cuDNN's engines for it take one.
Graph detach_transposed_bias(Graph graph);

/// Rewrites a strided Conv on a few channels, a network's stem, as an unstrided one on blocks of pixels, so that it
/// fills the tensor cores. The padding becomes part of the Map that regroups the input.
///
///   7x7 stride 2 on 3x224x224   ->   4x4 stride 1 on 12x115x115
Graph space_to_depth(Graph graph);

/// Likewise moves the taps along the last axis of a large unstrided stem into its channels, where its window is wide.
///
///   7x7 on 3x224x224   ->   7x1 on 21x230x224
Graph unfold_taps(Graph graph);

/// Makes one group of several in a large Conv whose groups are too narrow for the tensor cores. The weights between
/// them are 0.
///
///   conv with 32 groups of 4   ->   conv with 4 groups of 32
Graph merge_groups(Graph graph);

/// Widens the channels of each ungrouped Conv to a multiple, and keeps them wide through the per-channel nodes that
/// follow. An extra output channel repeats the last real one, so it is finite whenever that is, and the next Conv gives
/// it zero weights. An input that is not wide yet is widened to `input_multiple`, with zeros, which is exact. With a
/// `multiple` of 1 only that happens, and only to a large Conv.
///
///   conv 3->10, relu, conv 10->16   ->   pad, conv 8->16, relu, conv 16->16
Graph pad_channels(Graph graph, int64_t multiple, int64_t input_multiple);

/// Fills the heads of an Attention up with zeros to a multiple of 8, which the tensor cores need. The scale stays.
///
///   attention with heads of 36   ->   pad, attention with heads of 40, crop
Graph pad_heads(Graph graph);

/// Fills the operands of a large MatMul up with zeros, as tiled kernels need: to a multiple of 8 columns, and to one of
/// `k_multiple` terms.
///
///   matmul 196 -> 91   ->   pad, matmul 200 -> 96, crop
Graph pad_matrices(Graph graph, int64_t k_multiple);

/// Spells out a group or instance norm of a large image that lies channels last. Its statistics then take one pass,
/// which reads whole pixels.
///
///   norm per group   ->   sums per channel and run of pixels, sums per group, map{(x - mean) * scale}
Graph split_image_norms(Graph graph);

/// Takes long reductions in stages, and spells out a Norm or Softmax over long rows with them. That keeps float sums
/// accurate, and gives the GPU enough independent work.
///
///   sum over 1048576   ->   sum over 1024, sum over 1024
Graph split_reductions(Graph graph);

/// Takes an ArgMax or ArgMin over a few long rows, such as a vocabulary's logits, in two steps: within parts, and then
/// among the parts' winners.
Graph split_searches(Graph graph);

/// Builds a Concat on an earlier one that it extends, so that a growing feature stack is never copied.
///
///   concat(a, b), concat(a, b, c)   ->   t = concat(a, b), concat(t, c)
Graph nest_concats(Graph graph);

/// Gives each reader of a trained vector, such as a bias, its own copy. Exporters merge the vectors that happen to be
/// equal, and the program must not depend on which those were.
///
///   conv(x, v, b), conv(y, w, b)   ->   conv(x, v, b), conv(y, w, b')
Graph separate_vectors(Graph graph);

/// Turns a Concat of constants and one moved value, such as a class token and the patches, into a Map. Each of those
/// parts would need a step to copy it.
Graph inline_concats(Graph graph);

/// Turns a Concat of two halves of the last axis into a Map, where both come from one value and only arithmetic reads
/// the result. That is how a rotary embedding is spelled. Likewise any Concat that interleaves single elements.
///
///   concat(map{-x[j+n]}, map{x[j]})   ->   map{j < n ? -x[j%n+n] : x[j%n]}
Graph inline_halves(Graph graph);

/// Turns a Concat whose parts are all moved from one value into a single movement, where each part would need a step.
/// That is how a roll is exported, and the merging of neighbouring patches. Parts that put a split value back together
/// become that value, which can then be written in place.
///
///   concat(map{x[i+3]}, map{x[i]})   ->   map{x[(i+3)%n]}
///   concat(map{x[i]}, map{x[i+n]}, y)   ->   concat(x, y)
Graph join_slices(Graph graph);

/// As align_epilogues, for a run of reshapes, transposes and rolls that no strides can express, such as the one that
/// puts windows back together. It inverts them one by one, so it comes before fuse_maps.
///
///   t = matmul(a, b), map{unwindow(t) + x}   ->   t = matmul(a, b), u = map{t + window(x)}, unwindow(u)
Graph sink_permutations(Graph graph);

/// Inlines Maps into the Maps that read them. Movement is always inlined; arithmetic only where little is recomputed,
/// and where it does not lose its place as the epilogue of the node before it.
///
///   t = map{a[i] + b[i]}, map{max(t[i], 0)}   ->   map{max(a[i] + b[i], 0)}
Graph fuse_maps(Graph graph);

/// Turns a large Scatter that replaces into a search for the last update of each place, and a Map that fetches it. Both
/// are parallel. Run fuse_maps before and after.
///
///   scatter(x, i, u)   ->   w = scatter_max(-1, i, 0 1 2 ...), map{w[n] >= 0 ? u[w[n]] : x[n]}
Graph invert_scatters(Graph graph);

/// Makes one MatMul of neighbours that multiply the same value by constants, and have no epilogue to lose. Their
/// results become slices. Convs stay apart: the Conv that reads a slice of channels would need a copy.
///
///   matmul(x, wq), matmul(x, wk)   ->   t = matmul(x, [wq wk]), map{t[i,j]}, map{t[i,j+n]}
Graph merge_siblings(Graph graph);

/// The same for two products of a decoder that one Map joins, as in a gated MLP. The product's kernel takes that Map
/// as its epilogue.
///
///   a = matmul(x, v), b = matmul(x, w), map{silu(a[j]) * b[j]}   ->   t = matmul(x, [v w]), map{silu(t[j]) * t[j+n]}
Graph merge_gates(Graph graph);

/// Makes one Map of those that each read a slice of a MatMul, some in pairs of columns, as the rotary embeddings of
/// queries and keys do. The product's kernel takes it as its epilogue, and the results become slices.
///
///   map{rotate(t[j])}, map{t[j+n]}   ->   u = map{j < n ? rotate(t[j]) : t[j]}, map{u[j]}, map{u[j+n]}
Graph merge_rotations(Graph graph);

/// Multiplies rows by constant weights in the order in which they lie, where that spares the operand a copy and the
/// readers of the result need none. Run fuse_maps before and after.
///
///   matmul(map{x[j,i,k]}, w)   ->   t = matmul(x, w), map{t[j,i,n]}
Graph reorder_rows(Graph graph);

/// Rearranges whole rows before their Norm, which reads them in any order, where a copy after it would. Run fuse_maps
/// before and after.
///
///   window(norm(x) * scale)   ->   norm(window(x)) * scale
Graph gather_before_norms(Graph graph);

/// Moves a Map in front of the reshape or transpose through which it reads another node's result, so that it can be
/// that node's epilogue. Run fuse_maps afterwards.
///
///   t = matmul(a, b), map{t[j,i] + c[i,j]}   ->   t = matmul(a, b), u = map{t[i,j] + c[j,i]}, map{u[j,i]}
Graph align_epilogues(Graph graph);

/// Chooses the storage type of each F16, BF16 and F32 value but the inputs and outputs. With `type` F32 all are F32.
/// With a 16-bit type, the operands and results of Conv, MatMul and Attention take it, as does what follows from them,
/// except for sums, for values that may not fit (magnitudes.h) and for those that need more bits (precise_values.h).
/// Arithmetic stays F32 throughout. Without a type, the values keep their own. In any case, the results of the nodes in
/// `keep_fp32` are F32. Without `by_purpose` it guards only against overflow, as smelt 0.1 did.
Graph assign_precision(Graph graph, std::optional<DType> type, const NodeFilter& keep_fp32 = {},
                       bool by_purpose = true);

/// Spells out a Recurrent turn by turn, where its weights or its batch are too large for the recurrent kernel. Each
/// turn then has the whole GPU and its tensor cores. No fusion may follow, or each turn would need kernels of its own.
///
///   lstm over 100 times   ->   100 times: gates = conv(h, r), c = map{gates, c}, h = map{gates, c}
/// `eagerly` takes all layers of which `may_gain_from_unrolling` holds as well. `sparing_clusters` leaves those that
/// fit a cluster's tensor cores.
Graph unroll_recurrent(Graph graph, bool eagerly = false, bool sparing_clusters = false);
/// Whether a Recurrent is so wide that a block which reads all its weights at each time is slower than a step per time.
bool may_gain_from_unrolling(const Graph& graph, const Node& node);

/// Spells out an Attention whose heads are too wide for a fused kernel, so that the tensor cores run its products.
/// The scores are stored in F32, for a band of queries at a time.
///
///   attention with heads of 512   ->   matmul, map{logit}, softmax, matmul
Graph spell_out_wide_heads(Graph graph);

/// Converts the operands of each Conv, MatMul and Attention to the type of its result, as tensor cores need, and those
/// of a plugin's kernel to the types that it was planned for.
Graph unify_operand_types(Graph graph);

/// Makes each input of a Concat something that can be written straight into its part of the result, by adding a copy
/// where it is not. If it can, the copy is the epilogue of the node that gives the input.
Graph separate_concat_inputs(Graph graph, OperandRules rules);

/// Keeps the Map of each output with a bounded axis within the true size of the caller's buffer. Where the next value
/// of a state keeps a part of the old one, only the rest is stored, in place.
///
///   map{select(t < past, cache[t], new[t-past])}   ->   map{new[t-past]} where {past <= t && t < total}
Graph guard_stores(Graph graph);

/// Gives every value but the constants a layout: channels-last around convolutions, row-major for the caller, views for
/// movement that needs no copy, and a part of the result for the inputs of a Concat. Adds a copy where a Conv, MatMul
/// or Attention could not read an operand as it lies. Constants get their layout from the step that reads them.
Graph assign_layouts(Graph graph, OperandRules rules);

/// Where many Maps read like blocks of one value, as the turns of an unrolled loop do, each gets a view of its block.
/// The offset is then in the operand's address, so their tasks are equal and they share a kernel.
///
///   map{x[7,j] + h[j]}   ->   v = view{x[7,j]}, map{v[j] + h[j]}
Graph view_offsets(Graph graph);

/// Where rows are copied from a step's result to the end of a cache, has that step store them there too.
///
///   qkv = matmul(x, w), k = map{qkv[t-past]} where {...}   ->   qkv = matmul(x, w) append(k), k = placed{...}
Graph place_appends(Graph graph);

/// Gives values their limits: the parts, in terms of the true lengths, that any output depends on. It works back from
/// the guards and masks in the Maps, so it holds whatever the earlier passes did.
///
///   y = map{select(t < n, x[t], 0)}   ->   x has the limit t < n
Graph find_limits(Graph graph);

}  // namespace smelt
