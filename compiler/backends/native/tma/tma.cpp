// Products on Hopper whose tiles come through TMA, so that the warpgroups only multiply. It takes constant
// weights, and a matrix or a convolution that is neither grouped nor transposed.

#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/backends/native/tma/tiling.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

/// The limits of a tensor map.
constexpr int64_t kLargestExtent = INT32_MAX / 2;
constexpr int64_t kLargestStride = int64_t{1} << 38;
constexpr int64_t kLargestWindowStep = 8;
/// The range of a window's corners, by the number of spatial axes. Its taps may reach twice as far.
constexpr int64_t kLargestCorner[] = {0, 32767, 127, 15};
/// Some drivers make faulty maps with windows for a smaller tensor.
constexpr int64_t kLeastWindowedBytes = int64_t{128} << 10;

TensorLayout start_layout(const Product& product, ValueId id, int rank) {
  TensorLayout layout{product.task.operand_of(id), static_cast<int>(size_of(product.type)), rank};
  layout.box[0] = product.k_per_step();
  return layout;
}

/// The weights' rows are permuted within each set of columns. See permuted_column in kernels/device/mma.cuh.
TensorLayout weights_layout(const Product& product, const Product::Term& term, int64_t columns) {
  const int64_t k = term.channels * term.taps;
  TensorLayout layout = start_layout(product, term.node.inputs[1], 5);
  std::ranges::copy(Dims{k, 2, 4, 4, product.columns / kColumnSet}, layout.extents);
  std::ranges::transform(Dims{1, 8, 2, kColumnSet}, layout.strides,
                         [&](int64_t rows) { return rows * k * layout.element_bytes; });
  std::ranges::copy(Dims{2, 4, 4, columns / kColumnSet}, layout.box + 1);
  return layout;
}

/// For an input whose rows are the result's, and evenly spaced.
std::optional<TensorLayout> matrix_layout(const Product& product, const Product::Term& term, int64_t rows) {
  const Value& x = product.task.graph[term.node.inputs[0]];
  const Conv* conv = term.node.as<Conv>();
  if (conv != nullptr && !is_pointwise(*conv)) return std::nullopt;
  int64_t stride = 0;
  int64_t count = 1;
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    if (axis == product.inner || x.shape[axis] == 1) continue;
    if (count == 1) stride = x.layout->strides[axis];
    if (x.layout->strides[axis] != stride * count) return std::nullopt;
    count *= x.shape[axis];
  }
  if (stride < term.channels || stride > kLargestStride) return std::nullopt;
  TensorLayout layout = start_layout(product, term.node.inputs[0], 2);
  std::ranges::copy(Dims{term.channels, count}, layout.extents);
  layout.strides[0] = stride * layout.element_bytes;
  layout.box[1] = rows;
  return layout;
}

std::optional<TensorLayout> windows_layout(const Product& product, const Product::Term& term, int64_t rows) {
  const Value& x = product.task.graph[term.node.inputs[0]];
  const Conv* conv = term.node.as<Conv>();
  // A tap's last step is filled up with zeros, which must not be most of the work.
  if (conv == nullptr || x.byte_size() < kLeastWindowedBytes ||
      3 * term.channels < 2 * round_up(term.channels, product.k_per_step()))
    return std::nullopt;
  const Window& window = conv->window;
  const int64_t spatial = x.rank() - 2;
  TensorLayout layout = start_layout(product, term.node.inputs[0], static_cast<int>(x.rank()));
  layout.has_windows = true;
  layout.extents[0] = term.channels;
  layout.box[1] = rows;
  int64_t least_stride = term.channels;
  for (int64_t place = 1; place < x.rank(); ++place) {
    const int64_t axis = place <= spatial ? x.rank() - place : 0;
    const int64_t stride = x.shape[axis] > 1 ? x.layout->strides[axis] : least_stride;
    if (stride < least_stride || stride > kLargestStride || x.shape[axis] > kLargestExtent) return std::nullopt;
    least_stride = stride * x.shape[axis];
    layout.extents[place] = x.shape[axis];
    layout.strides[place - 1] = stride * layout.element_bytes;
    if (axis == 0) continue;
    const int64_t first = -window.pads_begin[axis - 2];
    const int64_t last = window.pads_end[axis - 2] - (window.reach(axis - 2) - 1);
    if (std::max({std::abs(first), std::abs(last), window.reach(axis - 2) / 2}) > kLargestCorner[spatial] ||
        window.strides[axis - 2] > kLargestWindowStep)
      return std::nullopt;
    layout.steps[place] = window.strides[axis - 2];
    layout.first[place - 1] = static_cast<int>(first);
    layout.last[place - 1] = static_cast<int>(last);
  }
  return layout;
}

std::optional<TensorLayout> rows_layout(const Product& product, const Product::Term& term, int64_t rows) {
  const std::optional<TensorLayout> matrix = matrix_layout(product, term, rows);
  return matrix ? matrix : windows_layout(product, term, rows);
}

/// A map holds its tensor's address, so the tensor cannot be the caller's.
bool has_maps(const Product& product, const Product::Term& term) {
  const Task& task = product.task;
  const Conv* conv = term.node.as<Conv>();
  return task.operands[task.operand_of(term.node.inputs[0])].kind == Operand::Kind::Arena &&
         is_weight(task, term.node.inputs[1]) && (conv == nullptr || !conv->transposed) &&
         rows_layout(product, term, 64);
}

class TmaKernel {
 public:
  TmaKernel(const Product& product, const Knobs& knobs, const GpuModel& gpu)
      : product_(product),
        tiling_(product, knobs, gpu),
        writer_(product, tiling_,
                {{"row", product.rows},
                 {"column", round_up(product.columns, tiling_.columns)},
                 {"step", tiling_.steps * tiling_.split}}) {}

  Kernel write() {
    writer_.describe_tile(tiling_.gpu);
    writer_.op().constants({{"kSteps", tiling_.steps},
                            {"kFirstTermSteps", tma_steps(product_, product_.terms[0])},
                            {"kStages", tiling_.stages},
                            {"kMulticast", tiling_.multicast},
                            {"kBlocks", tiling_.blocks}});
    define_skipping_in_turns(writer_, writer_.skipped_units());
    for (size_t i = 0; i < product_.terms.size(); ++i) {
      const auto parameters = [&](const char* position) -> std::vector<std::string> {
        return {fmt::format("Number<{}>", i), "SharedAddress to", "SharedAddress barrier",
                "TensorMapRef map",           position,           "step"};
      };
      writer_.define("void copy_inputs", parameters("row"), copy_rows(product_.terms[i]));
      writer_.define("void copy_weights", parameters("column"), copy_weights(product_.terms[i]));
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
  int64_t steps_per_tap(const Product::Term& term) const { return ceil_div(term.channels, product_.k_per_step()); }
  Scalar tap(const Product::Term& term) {
    return term.taps > 1 ? writer_.quotient(writer_.variable("step"), steps_per_tap(term)) : writer_.integer(0);
  }
  Scalar channel(const Product::Term& term) {
    return (writer_.variable("step") - tap(term) * steps_per_tap(term)) * product_.k_per_step();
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

  std::string copy_rows(const Product::Term& term) {
    const TensorLayout layout = rows_layout(product_, term, writer_.skipped_units().items_each).value();
    maps_.push_back(layout);
    if (!layout.has_windows) return copy("copy_box", {{channel(term), writer_.variable("row")}});
    const Window& window = term.node.as<Conv>()->window;
    const Index position = writer_.result_position(writer_.variable("row"), writer_.integer(0));
    const Index taps = writer_.unflatten(tap(term), window.size);
    Index start{channel(term)};
    Index offsets;
    for (auto axis = std::ssize(taps) - 1; axis >= 0; --axis) {
      start.push_back(position[axis + 2] * window.strides[axis] - window.pads_begin[axis]);
      offsets.push_back(taps[axis] * window.dilations[axis]);
    }
    start.push_back(position[0]);
    return copy("copy_windows", {start, offsets});
  }

  /// Where a tap's last step runs on into the next tap's weights, they meet zeros.
  std::string copy_weights(const Product::Term& term) {
    const Scalar zero = writer_.integer(0);
    // Sets that are not neighbours in the weights take a copy each.
    const int64_t share = tiling_.columns / tiling_.multicast;
    const int64_t columns = product_.pairs && product_.pairs->distance > kColumnSet ? kColumnSet : share;
    const std::string function =
        tiling_.multicast > 1 ? fmt::format("multicast_box<{}>", tiling_.multicast) : "copy_box";
    maps_.push_back(weights_layout(product_, term, columns));
    std::string copies;
    for (int64_t first = 0; first < share; first += columns) {
      const Scalar column = writer_.column_at(writer_.variable("column") + first);
      const Index corner{tap(term) * term.channels + channel(term), zero, zero, zero,
                         writer_.quotient(column, kColumnSet)};
      const std::string one = copy(function, {corner}, first * Product::kRowBytes);
      copies += columns == share ? one : fmt::format("{{\n{}}}\n", one);
    }
    return copies;
  }

  const Product& product_;
  TmaTiling tiling_;
  ProductWriter writer_;
  std::vector<TensorLayout> maps_;
};

std::vector<Setting> offer(const Task& task, const GpuModel& gpu) {
  const std::optional<Product> product = gpu.has_wgmma() ? product_of(task, gpu) : std::nullopt;
  const bool suits =
      product && !product->by_fma && !product->prologue && product->groups == 1 && product->columns % kColumnSet == 0 &&
      product->rows < kLargestExtent &&
      std::ranges::all_of(product->terms, [&](const Product::Term& term) { return has_maps(*product, term); });
  return suits ? tma_tilings(*product, gpu) : std::vector<Setting>();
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
