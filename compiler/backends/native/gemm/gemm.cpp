// Products on the tensor cores from sm_75 on, with any epilogue. All threads gather the tiles into shared memory, so
// this kernel takes any convolution: grouped, transposed, or with few channels. It also takes batches of matrices, and
// floats that the tensor cores may not round.

#include <fmt/format.h>

#include <algorithm>

#include "compiler/backends/native/gemm/tiling.h"
#include "compiler/backends/native/reduction.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr int64_t kChunksPerStep = Product::kRowBytes / kAccessAlignment;

class GemmKernel {
 public:
  GemmKernel(const Product& product, const Knobs& knobs, const GpuModel& gpu)
      : product_(product),
        graph_(product.task.graph),
        tiling_(product, knobs, gpu),
        writer_(product, tiling_,
                {{"row", round_up(product.rows, tiling_.rows)},
                 {"column", round_up(product.columns, tiling_.columns)},
                 {"input_run", ceil_div(product.terms[0].channels, kRun)},
                 {"chunk", tiling_.steps * tiling_.split * kChunksPerStep}}) {}

  Kernel write() {
    writer_.describe_tile(tiling_.gpu);
    describe_pipeline();
    (tiling_.slab > 0 ? define_skipping_in_turns : define_skipping)(writer_, writer_.skipped_units());
    for (size_t i = 0; i < product_.terms.size(); ++i) {
      const std::string term = fmt::format("Number<{}>", i);
      writer_.define("Chunk<T> input_chunk", {term, "group", "row", "chunk"}, input_chunk(product_.terms[i]));
      writer_.define("Chunk<WeightOf<T>> weight_chunk", {term, "group", "column", "chunk"},
                     weight_chunk(product_.terms[i]));
    }
    if (product_.prologue) define_prologue(*product_.prologue);
    tiling_.has_partials ? writer_.define_partial_store()
                         : writer_.define_epilogue(tiling_.holding(), tiling_.runs_in_flight());
    const int64_t workspace_bytes = tiling_.has_partials ? tiling_.split * run_count() * kRun * 4 : 0;
    Kernel kernel = writer_.finish(tiling_.fma ? "gemm_fma" : "gemm", {.blocks = tiling_.blocks,
                                                                       .threads = 32 * tiling_.warps,
                                                                       .shared_bytes = tiling_.shared_bytes(),
                                                                       .workspace_bytes = workspace_bytes,
                                                                       .cluster = tiling_.cluster(),
                                                                       .uses_tensor_cores = !tiling_.fma});
    if (tiling_.has_partials) kernel.launches.push_back(add_partials(workspace_bytes));
    return kernel;
  }

 private:
  int64_t run_count() const { return product_.rows * product_.groups * product_.columns / kRun; }

  KernelCode add_partials(int64_t workspace_bytes) const {
    ProductWriter writer(product_, tiling_, {});
    writer.define_epilogue({.weights = true, .activations = true}, 1);
    Launch launch = writer.share_out(run_count());
    launch.workspace_bytes = workspace_bytes;
    Units blocks = row_units(product_, launch.threads);
    blocks.axes.push_back(product_.inner);
    blocks.steps[product_.inner] = kRun;
    // The runs of a cell or of a batch do not lie in the order of the result's axes.
    if (product_.cell.empty() && !product_.is_batched()) define_skipping(writer, blocks);
    return writer.finish("partials", launch).launches.front();
  }

  void describe_pipeline() {
    const std::vector<Product::Term>& terms = product_.terms;
    const bool has_windows = terms.front().taps > 1 || terms.back().taps > 1;
    const int64_t input_bytes = product_.task.operand_span(product_.task.operand_of(terms[0].node.inputs[0]));
    const bool plans = tiling_.gpu.has_early_launch() && has_windows && tiling_.is_latency_bound() &&
                       terms.size() == 1 && input_bytes < INT32_MAX;
    const auto has_weights = [&](const Product::Term& term) { return is_weight(product_.task, term.node.inputs[1]); };
    writer_.op()
        .constants({{"kSteps", tiling_.steps},
                    {"kFirstTermSteps", gemm_steps(product_, terms[0])},
                    {"kStages", tiling_.stages},
                    {"kAhead", tiling_.ahead()},
                    {"kLag", tiling_.lag()}})
        .flags({{"kHasAsyncCopy", tiling_.gpu.has_async_copy()},
                {"kReusesInput", has_windows},
                {"kPlans", plans},
                {"kConstantWeights", std::ranges::all_of(terms, has_weights)},
                {"kHasPrologue", product_.prologue.has_value()}});
  }

  Scalar k() { return writer_.variable("chunk") * (product_.k_per_step() / kChunksPerStep); }

  /// The taps of the chunk in hand, and then its first channel within the group.
  Index taps_and_channel(const Product::Term& term) {
    Shape shape = term.node.is<Conv>() ? term.node.as<Conv>()->window.size : Shape();
    if (!product_.cell.empty()) std::ranges::fill(shape, 1);
    shape.push_back(term.channels);
    return writer_.spread(k(), shape);
  }

  /// The first channel of the group in hand, where each has so many.
  Scalar first_of_group(int64_t channels) { return writer_.variable("group") * (product_.is_batched() ? 0 : channels); }

  std::string chunk(const Product::Term& term, ValueId tensor, Index index, Scalar exists) {
    for (int64_t axis = 0; axis < product_.inner - 1 && product_.is_batched(); ++axis) {
      if (graph_[tensor].shape[axis] == 1) index[axis] = writer_.integer(0);
    }
    return writer_.returning_chunk(tensor, index, exists && k() < term.channels * term.taps);
  }

  std::string input_chunk(const Product::Term& term) {
    const ValueId x = term.node.inputs[0];
    const Scalar row = writer_.variable("row");
    const Index step = taps_and_channel(term);
    Index index = writer_.result_position(row, writer_.integer(0));
    index[product_.inner] = first_of_group(term.channels) + step.back();
    Scalar exists = row < product_.rows;
    if (const Conv* conv = term.node.as<Conv>())
      exists = exists && slide(writer_, conv->window, conv->transposed, graph_[x].shape, step, index);
    return chunk(term, x, index, exists);
  }

  void define_prologue(const Node& map) {
    const Index position = writer_.result_position(writer_.variable("result_row"),
                                                   writer_.variable("input_run") * kRun + writer_.variable("lane"));
    const Scalar adjusted =
        writer_.apply_map(map, position, {{product_.terms[0].node.inputs[0], writer_.given_lanes("x")}});
    writer_.op().constants({{"kInputRuns", product_.terms[0].channels / kRun}});
    writer_.define("void prologue", {"f32* x", "result_row", "input_run"}, writer_.fill("x", adjusted));
  }

  std::string weight_chunk(const Product::Term& term) {
    const Conv* conv = term.node.as<Conv>();
    const Scalar exists = writer_.variable("column") < product_.columns;
    Index step = taps_and_channel(term);
    Scalar column = writer_.column_at(writer_.variable("column"));
    if (!product_.cell.empty()) {
      const Index place = writer_.cell_position(column);
      std::copy(place.begin(), place.end() - 1, step.begin());
      column = place.back();
    }
    Index index(product_.inner - 1, writer_.integer(0));
    if (product_.is_batched())
      std::copy_n(writer_.result_position(column, column).begin(), index.size(), index.begin());
    if (conv == nullptr || conv->transposed) {
      index.insert(index.end(), {first_of_group(term.channels) + step.back(), column});
    } else {
      index.insert(index.end(), {first_of_group(product_.columns) + column, step.back()});
    }
    index.insert(index.end(), step.begin(), step.end() - 1);
    return chunk(term, term.node.inputs[1], index, exists);
  }

  const Product& product_;
  const Graph& graph_;
  GemmTiling tiling_;
  ProductWriter writer_;
};

std::vector<Setting> offer(const Task& task, const GpuModel& gpu) {
  const std::optional<Product> product = product_of(task, gpu);
  return product ? gemm_tilings(*product, gpu) : std::vector<Setting>();
}

Kernel generate(const Task& task, const Knobs& knobs, const GpuModel& gpu) {
  return GemmKernel(product_of(task, gpu).value(), knobs, gpu).write();
}

/// Where the two time alike on an H100, the step after one with `mma` takes up to 2.5 us longer than after one with
/// `wgmma`. Timing a kernel by itself does not show that.
double head_start_us(const Knobs& knobs) { return knob(knobs, "wgmma", 0) != 0 ? 0 : -0.15; }

}  // namespace

const Family kGemm{"gemm", never_plain, offer, generate, head_start_us};

}  // namespace smelt::native
