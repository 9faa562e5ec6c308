#include "compiler/passes/pipeline.h"

#include <algorithm>

#include "compiler/ir/verify.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/recognise/attention.h"
#include "compiler/passes/recognise/norms.h"

namespace smelt {

std::optional<DType> storage_type(Precision precision) {
  switch (precision) {
    case Precision::FP32: return DType::F32;
    case Precision::FP16: return DType::F16;
    case Precision::BF16: return DType::BF16;
    default: return std::nullopt;
  }
}

std::vector<Pass> pipeline(const Graph& graph, const PipelineOptions& options) {
  const Strategy strategy = options.strategy;
  const std::optional<DType> type = storage_type(options.precision);
  const bool uses_tensor_cores = options.precision != Precision::FP32 && strategy.channels_last;
  const bool has_halves = type ? is_half(*type) : std::ranges::any_of(graph.values, is_half, &Value::type);
  const int64_t channels_per_store = uses_tensor_cores ? 8 : 1;
  const int64_t channels_per_load = has_halves ? 8 : 4;
  const OperandRules rules{.channels_last = strategy.channels_last, .fills_concats_early = strategy.spends_memory};
  const auto unless = [](bool skip, const std::function<Graph(Graph)>& pass) { return skip ? std::identity() : pass; };

  return {
      {"isolate-outputs", isolate_outputs},
      {"merge-duplicates", merge_duplicates},  // Before each layer that shares a weight folds a copy of it.
      {"inline-scatters", inline_scatters},
      {"keep-quantised",
       [=](Graph g) { return keep_quantised(std::move(g), strategy.multiplies_fp8, strategy.multiplies_codes); }},
      {"fold-constants", fold_constants},
      {"merge-duplicates", merge_duplicates},
      {"recognise-norms", recognise_norms},
      {"turn-weighted-sums", turn_weighted_sums},
      {"recognise-attention", [](Graph g) { return recognise_attention(std::move(g)); }},
      {"share-key-heads", share_key_heads},
      {"solve-masks", solve_masks},
      {"fold-constants", fold_constants},
      {"derive-key-ranges", derive_key_ranges},
      {"fold-padding", fold_padding},
      {"fold-affine", [=](Graph g) { return fold_affine(std::move(g), type); }},
      {"merge-branches", unless(options.precision == Precision::FP32, merge_branches)},
      {"narrow-to-demand", narrow_to_demand},
      {"space-to-depth", unless(!uses_tensor_cores, space_to_depth)},
      {"unfold-taps", unless(!uses_tensor_cores || !strategy.spends_memory, unfold_taps)},
      {"convolve-by-phases", convolve_by_phases},
      {"detach-transposed-bias", detach_transposed_bias},
      {"merge-groups", unless(!uses_tensor_cores, merge_groups)},
      {"pad-channels",
       unless(!strategy.channels_last,
              [=](Graph g) { return pad_channels(std::move(g), channels_per_store, channels_per_load); })},
      {"pad-heads", unless(options.precision == Precision::FP32, pad_heads)},
      {"pad-matrices", [=](Graph g) { return pad_matrices(std::move(g), channels_per_load); }},
      {"split-image-norms", unless(!strategy.channels_last, split_image_norms)},
      {"split-reductions", split_reductions},
      {"split-searches", split_searches},
      {"nest-concats", nest_concats},
      {"separate-vectors", separate_vectors},
      {"inline-concats", inline_concats},
      {"inline-halves", inline_halves},
      {"join-slices", join_slices},
      {"sink-permutations", sink_permutations},
      {"fuse-maps", fuse_maps},
      {"invert-scatters", invert_scatters},
      {"merge-siblings", merge_siblings},
      {"merge-gates", merge_gates},
      {"fuse-maps", fuse_maps},
      {"merge-rotations", merge_rotations},
      {"reorder-rows", reorder_rows},
      {"fuse-maps", fuse_maps},
      {"gather-before-norms", gather_before_norms},
      {"align-epilogues", align_epilogues},
      {"merge-byte-products", merge_byte_products},
      {"fuse-maps", fuse_maps},
      {"fold-scales", unless(options.precision == Precision::FP32, fold_scales)},
      {"fold-constants", fold_constants},
      {"assign-precision", [=](Graph g) { return assign_precision(std::move(g), type, options.keep_fp32); }},
      {"unroll-recurrent",
       [=](Graph g) { return unroll_recurrent(std::move(g), strategy.unrolls_recurrent, strategy.keeps_recurrent); }},
      {"spell-out-wide-heads", unless(!strategy.spends_memory, spell_out_wide_heads)},
      {"unify-operand-types", unify_operand_types},
      {"separate-concat-inputs", [=](Graph g) { return separate_concat_inputs(std::move(g), rules); }},
      {"guard-stores", guard_stores},
      {"assign-layouts", [=](Graph g) { return assign_layouts(std::move(g), rules); }},
      {"view-offsets", view_offsets},
      {"place-appends", place_appends},
      {"find-limits", find_limits},
  };
}

Graph run_passes(Graph graph, const std::vector<Pass>& passes) {
  verify(graph, "import");
  for (const Pass& pass : passes) {
    graph = pass.run(std::move(graph));
    verify(graph, pass.name);
  }
  return graph;
}

}  // namespace smelt
