// Products on Hopper whose tiles come through TMA, so that the warpgroups only multiply. It takes constant
// weights, and a matrix or a convolution that is not transposed.

#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/backends/native/tma/maps.h"
#include "compiler/backends/native/tma/tiling.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

class TmaKernel {
 public:
  TmaKernel(const Product& product, const Knobs& knobs, const GpuModel& gpu)
      : tiling_(product, knobs, gpu),
        product_(tiling_.halo ? tiling_.halo->applied_to(product) : product),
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
    describe_inputs();
    define_skipping_in_turns(writer_, writer_.skipped_units());
    for (size_t i = 0; i < product_.terms.size(); ++i) {
      const auto parameters = [&](std::vector<std::string> position) {
        position.insert(position.begin(), {fmt::format("Number<{}>", i), "SharedAddress to", "SharedAddress barrier",
                                           "TensorMapRef map", "group"});
        return position;
      };
      writer_.define("void copy_inputs", parameters({"row", "step"}), copy_inputs(product_.terms[i]));
      writer_.define("void copy_weights", parameters({"column", "step", "tap"}), copy_weights(product_.terms[i]));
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
  /// How a stage's inputs lie.
  void describe_inputs() {
    const std::optional<Halo>& halo = tiling_.halo;
    const int64_t bytes = tiling_.row_bytes;
    writer_.op().constants(
        {{"kRowBytes", bytes},
         {"kInputBytes", tiling_.input_bytes()},
         {"kTaps", tiling_.taps()},
         {"kEightRowsBytes", bytes * (halo ? halo->between_eights() : 8)},
         {"kTileBytes", bytes * (halo ? halo->between_tiles() : 64)},
         {"kWarpgroupBytes", bytes * (halo ? halo->between_warpgroups() : 4 * tiling_.warp_rows())}});
    Scalar pixels = writer_.integer(0);
    if (halo) {
      const Index tap = writer_.unflatten(writer_.variable("tap"), halo->size);
      pixels = tap[0] * (halo->dilations[0] * halo->input[1]) + tap[1] * halo->dilations[1];
    }
    writer_.define("int tap_offset", {"tap"}, writer_.returning(pixels * bytes));
  }

  /// The first of a step's taps.
  Scalar tap(const Product::Term& term) {
    if (term.taps == tiling_.taps()) return writer_.integer(0);
    return writer_.quotient(writer_.variable("step"), tiling_.steps_per_tap(term)) * tiling_.taps();
  }
  /// The first of its channels, within the group.
  Scalar channel(const Product::Term& term) {
    const Scalar step = writer_.variable("step");
    return (term.taps == tiling_.taps() ? step : writer_.remainder(step, tiling_.steps_per_tap(term))) *
           tiling_.k_per_step;
  }

  /// A call that takes the map, and then each list of coordinates as an array.
  std::string copy(const std::string& function, const std::vector<Index>& lists, int64_t offset = 0) {
    std::string call = fmt::format("{}(to{}, barrier, map", function, offset > 0 ? fmt::format(" + {}", offset) : "");
    Index values;
    for (const Index& list : lists) {
      call += fmt::format(", {{{{{}}}}}", fmt::join(std::vector<std::string>(list.size(), "int({})"), ", "));
      values.insert(values.end(), list.begin(), list.end());
    }
    return writer_.compute(values, call + ");");
  }

  std::string copy_inputs(const Product::Term& term) {
    const int64_t rows = writer_.skipped_units().items_each;
    maps_.push_back((tiling_.halo ? patch_layout(product_, tiling_.row_bytes, tiling_.halo->input)
                                  : rows_layout(product_, term, tiling_.row_bytes, rows))
                        .value());
    Index start{writer_.variable("group") * term.channels + channel(term)};
    if (maps_.back().rank == 2) return copy("copy_box", {{start[0], writer_.variable("row")}});
    const Window& window = term.node.as<Conv>()->window;
    const Index position = writer_.result_position(writer_.variable("row"), writer_.integer(0));
    const Index taps = writer_.unflatten(tap(term), window.size);
    Index offsets;
    for (auto axis = std::ssize(taps) - 1; axis >= 0; --axis) {
      start.push_back(position[axis + 2] * window.strides[axis] - window.pads_begin[axis]);
      offsets.push_back(taps[axis] * window.dilations[axis]);
    }
    start.push_back(position[0]);
    if (!tiling_.halo) return copy("copy_windows", {start, offsets});
    for (size_t i = 0; i < offsets.size(); ++i) start[i + 1] = start[i + 1] + offsets[i];
    start.resize(maps_.back().rank, writer_.integer(0));
    return copy("copy_box", {start});
  }

  /// Where a tap's last step runs on into the next tap's weights, they meet zeros.
  std::string copy_weights(const Product::Term& term) {
    const Scalar zero = writer_.integer(0);
    const int64_t share = tiling_.columns / tiling_.multicast;
    const bool in_sets = has_whole_sets(product_);
    const bool are_neighbours = !product_.pairs || product_.pairs->distance == kColumnSet;
    const int64_t columns = in_sets && are_neighbours ? share : kColumnSet;
    const std::string function =
        tiling_.multicast > 1 ? fmt::format("multicast_box<{}>", tiling_.multicast) : "copy_box";
    maps_.push_back(weights_layout(product_, term, tiling_.row_bytes, columns));
    const Scalar k = (tap(term) + writer_.variable("tap")) * term.channels + channel(term);
    std::string copies;
    for (int64_t first = 0; first < share; first += columns) {
      const Scalar column =
          writer_.variable("group") * product_.columns + writer_.column_at(writer_.variable("column") + first);
      const Index corner{k, zero, in_sets ? zero : writer_.quotient(column, kRun), zero,
                         in_sets ? writer_.quotient(column, kColumnSet) : zero};
      const std::string one = copy(function, {corner}, first * tiling_.row_bytes);
      copies += columns == share ? one : fmt::format("{{\n{}}}\n", one);
    }
    return copies;
  }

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

std::vector<Setting> offer(const Task& task, const GpuModel& gpu) {
  const std::optional<Product> product = gpu.has_wgmma() ? product_of(task, gpu) : std::nullopt;
  if (!product || !suits(*product)) return {};
  const int64_t bytes = usual_row_bytes(*product);
  const auto has_rows = [&](const Product::Term& term) { return rows_layout(*product, term, bytes, 64).has_value(); };
  std::vector<Setting> settings;
  if (product->groups * product->columns >= kColumnSet && std::ranges::all_of(product->terms, has_rows))
    settings = tma_tilings(*product, gpu);
  if (Halo::suits(*product) && patch_layout(*product, bytes, {1, 1}))
    std::ranges::copy(halo_tilings(*product, gpu), std::back_inserter(settings));
  return settings;
}

Kernel generate(const Task& task, const Knobs& knobs, const GpuModel& gpu) {
  return TmaKernel(product_of(task, gpu).value(), knobs, gpu).write();
}

/// Where the two time alike, this kernel is about 0.5 us faster than `gemm` within a model, on an H100. Its code is
/// much shorter, and timing one kernel over and over hides what fetching that costs.
double head_start_us(const Knobs& /*knobs*/) { return 0.15; }

}  // namespace

const Family kTma{"tma", never_plain, offer, generate, head_start_us};

}  // namespace smelt::native
