// Products on Hopper whose tiles come through TMA, so that the warpgroups only multiply. It takes constant
// weights, and a matrix or a convolution that is not transposed.

#include <fmt/format.h>

#include <algorithm>

#include "compiler/backends/native/tma/chain.h"
#include "compiler/backends/native/tma/copies.h"
#include "compiler/backends/native/tma/maps.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

class TmaKernel {
 public:
  TmaKernel(const Product& product, const Knobs& knobs, const GpuModel& gpu)
      : tiling_(product, knobs, gpu),
        product_(tiling_.in_patches(product)),
        writer_(product_, tiling_,
                {{"row", product_.rows},
                 {"column", round_up(product.columns, tiling_.columns)},
                 {"step", tiling_.all_steps},
                 {"tap", tiling_.taps()}}) {}

  Kernel write() {
    writer_.describe_tile(tiling_.gpu);
    writer_.op()
        .constants({{"kSteps", tiling_.steps},
                    {"kFirstTermSteps", tiling_.steps_of(product_.terms[0])},
                    {"kStages", tiling_.stages},
                    {"kMulticast", tiling_.multicast},
                    {"kBlocks", tiling_.blocks}})
        .flags({{"kKeepsWeights", tiling_.keeps}});
    TmaCopies copies(writer_, product_, tiling_, maps_);
    copies.describe_inputs();
    define_skipping_in_turns(writer_, writer_.skipped_units());
    for (size_t i = 0; i < product_.terms.size(); ++i) {
      const auto parameters = [&](const std::vector<std::string>& position) {
        std::vector<std::string> all = TmaCopies::parameters(position);
        all.insert(all.begin(), fmt::format("Number<{}>", i));
        return all;
      };
      const Product::Term& term = product_.terms[i];
      writer_.define("void copy_inputs", parameters({"group", "row", "step"}), copies.inputs(term));
      writer_.define("void copy_weights", parameters({"group", "column", "step", "tap"}),
                     copies.weights(term, copies.first_term(term)));
    }
    writer_.define_epilogue(tiling_.holding(product_),
                            tiling_.spare_registers() / (8 + 8 * product_.scaling_vectors()));
    return writer_.finish("tma", {.blocks = tiling_.blocks,
                                  .threads = tiling_.threads(),
                                  .shared_bytes = tiling_.shared_bytes(),
                                  .cluster = tiling_.split * tiling_.multicast,
                                  .resident = tiling_.resident,
                                  .uses_tensor_cores = true,
                                  .tensor_maps = maps_});
  }

 private:
  TmaTiling tiling_;
  Product product_;
  ProductWriter writer_;
  std::vector<TensorLayout> maps_;
};

bool suits(const Product& product) {
  const Task& task = product.task;
  const auto suits_term = [&](const Product::Term& term) {
    const Conv* conv = term.node.as<Conv>();
    return task.operands[task.operand_of(term.node.inputs[0])].kind == Operand::Kind::Arena &&
           is_weight(task, term.node.inputs[1]) && (conv == nullptr || !conv->transposed) &&
           (product.groups == 1 || term.channels * size_of(product.type) % usual_row_bytes(product) == 0);
  };
  return !product.by_fma && !product.prologue && !product.is_batched() &&
         std::max(product.rows, product.groups * product.columns) < kLargestExtent / 2 &&
         std::ranges::all_of(product.terms, suits_term);
}

bool has_rows(const Product& product) {
  const auto has_layout = [&](const Product::Term& term) {
    return rows_layout(product, term, usual_row_bytes(product), 64).has_value();
  };
  return std::ranges::all_of(product.terms, has_layout);
}

bool has_patches(const Product& product) {
  return Halo::suits(product) && patch_layout(product, usual_row_bytes(product), {1, 1});
}

std::vector<Setting> offer(const Task& task, const GpuModel& gpu) {
  if (!gpu.has_wgmma()) return {};
  if (const std::optional<ProductChain> chain = product_chain_of(task); chain && suits(chain->first))
    return chain_tilings(*chain, has_rows(chain->first), has_patches(chain->first), gpu);
  const std::optional<Product> product = product_of(task, gpu);
  if (!product || !suits(*product)) return {};
  std::vector<Setting> settings;
  if (product->groups * product->columns >= kColumnSet && has_rows(*product)) settings = tma_tilings(*product, gpu);
  if (has_patches(*product)) std::ranges::copy(halo_tilings(*product, gpu), std::back_inserter(settings));
  return settings;
}

Kernel generate(const Task& task, const Knobs& knobs, const GpuModel& gpu) {
  if (knobs.contains("middle")) return chain_kernel(product_chain_of(task).value(), knobs, gpu);
  return TmaKernel(product_of(task, gpu).value(), knobs, gpu).write();
}

/// Where the two time alike, this kernel is about 0.5 us faster than `gemm` within a model, on an H100. Its code is
/// much shorter, and timing one kernel over and over hides what fetching that costs.
double head_start_us(const Knobs& /*knobs*/) { return 0.15; }

}  // namespace

const Family kTma{"tma", never_plain, offer, generate, head_start_us};

}  // namespace smelt::native
