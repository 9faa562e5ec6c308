// Products on the tensor cores from sm_80 on, with any epilogue. All threads gather the tiles into shared memory, so
// this kernel takes any convolution: grouped, transposed, or with few channels.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "compiler/backends/native/gemm/tiling.h"
#include "compiler/backends/native/reduction.h"
#include "compiler/support/checked.h"
#include "compiler/support/text.h"

namespace smelt::native {
namespace {

constexpr int64_t kChunksPerStep = Product::kRowBytes / kAccessAlignment;

class GemmKernel {
 public:
  GemmKernel(const Product& product, const Knobs& knobs)
      : product_(product),
        graph_(product.task.graph),
        tiling_(product, knobs),
        writer_(product, tiling_,
                {{"row", round_up(product.rows, tiling_.rows)},
                 {"column", round_up(product.columns, tiling_.columns)},
                 {"input_run", ceil_div(product.terms[0].channels, kRun)},
                 {"chunk", tiling_.steps * tiling_.split * kChunksPerStep}}) {}

  Kernel write() {
    nlohmann::json data = writer_.describe(tiling_.holding(), tiling_.slots());
    int64_t first = 0;
    bool constant_weights = true;
    for (const Product::Term& term : product_.terms) {
      const int64_t end = first + gemm_steps(product_, term);
      data["terms"].push_back(
          {{"first", first}, {"end", end}, {"copy_rows", copy_rows(term)}, {"copy_weights", copy_weights(term)}});
      first = end;
      constant_weights = constant_weights && is_weight(product_.task, term.node.inputs[1]);
    }
    const bool has_windows = product_.terms[0].taps > 1 || product_.terms.back().taps > 1;
    const int64_t input_bytes = product_.task.operand_span(product_.task.operand_of(product_.terms[0].node.inputs[0]));
    data.update(
        {{"mma", tiling_.wgmma ? "WarpgroupMma" : "WarpMma"},
         {"wgmma", tiling_.wgmma},
         {"stages", tiling_.stages},
         {"ahead", tiling_.ahead()},
         {"lag", tiling_.lag()},
         {"steps", tiling_.steps},
         {"reused", has_windows},
         {"plans", has_windows && tiling_.is_latency_bound() && product_.terms.size() == 1 && input_bytes < INT32_MAX},
         {"constant_weights", constant_weights}});
    if (product_.prologue)
      data["prologue"] = {{"runs", product_.terms[0].channels / kRun}, {"apply", apply_prologue(*product_.prologue)}};
    const Launch launch{.items = tiling_.blocks,
                        .team = 128 * tiling_.warpgroups,
                        .whole_blocks = true,
                        .shared_bytes = tiling_.shared_bytes(),
                        .header = tiling_.split > 1 ? "cluster.cuh" : "tensor_core.cuh",
                        .cluster = tiling_.split,
                        .uses_tensor_cores = true};
    return writer_.finish("gemm", launch, data);
  }

 private:
  Scalar depth() { return writer_.variable("chunk") * (product_.step_depth() / kChunksPerStep); }

  /// The taps of the chunk in hand, and then its first channel within the group.
  Index taps_and_channel(const Product::Term& term) {
    Shape shape = term.node.is<Conv>() ? term.node.as<Conv>()->window.size : Shape();
    if (!product_.cell.empty()) std::ranges::fill(shape, 1);
    shape.push_back(term.channels);
    return writer_.spread(depth(), shape);
  }

  /// `statement` has TENSOR for the pointer, and places for the offset and for whether there is anything to read.
  std::string copy(const Product::Term& term, ValueId tensor, const Index& index, Scalar exists,
                   const std::string& statement) {
    const Scalar offset = writer_.flatten(index, graph_[tensor].layout->strides);
    return writer_.compute({offset, exists && depth() < term.channels * term.taps},
                           replace_all(statement, "TENSOR", writer_.pointer(tensor)), false);
  }

  std::string copy_rows(const Product::Term& term) {
    const ValueId x = term.node.inputs[0];
    const Scalar row = writer_.variable("row");
    const Index step = taps_and_channel(term);
    Index index = writer_.result_position(row, writer_.integer(0));
    index[product_.inner] = writer_.variable("group") * term.channels + step.back();
    Scalar exists = row < product_.rows;
    if (const Conv* conv = term.node.as<Conv>())
      exists = exists && slide(writer_, conv->window, conv->transposed, graph_[x].shape, step, index);
    return copy(term, x, index, exists, "copy(pass, to, TENSOR, {}, {});");
  }

  std::string apply_prologue(const Node& map) {
    const Index position = writer_.result_position(writer_.variable("result_row"),
                                                   writer_.variable("input_run") * kRun + writer_.variable("lane"));
    const Scalar copied = writer_.given("widen(copied[lane])", DType::F32);
    return writer_.compute({writer_.apply_map(map, position, {{product_.terms[0].node.inputs[0], copied}})},
                           "x[pass][lane] = {};", true);
  }

  std::string copy_weights(const Product::Term& term) {
    const Conv* conv = term.node.as<Conv>();
    const Scalar exists = writer_.variable("column") < product_.columns;
    const Scalar group = writer_.variable("group");
    Index step = taps_and_channel(term);
    Scalar column = writer_.variable("column");
    if (!product_.cell.empty()) {
      const Index place = writer_.cell_position(column);
      std::copy(place.begin(), place.end() - 1, step.begin());
      column = place.back();
    }
    Index index(product_.inner - 1, writer_.integer(0));
    if (conv == nullptr || conv->transposed) {
      index.insert(index.end(), {group * term.channels + step.back(), column});
    } else {
      index.insert(index.end(), {group * product_.columns + column, step.back()});
    }
    index.insert(index.end(), step.begin(), step.end() - 1);
    return copy(term, term.node.inputs[1], index, exists, "copy_chunk<false>(to, TENSOR, {}, {});");
  }

  const Product& product_;
  const Graph& graph_;
  GemmTiling tiling_;
  ProductWriter writer_;
};

std::vector<Knobs> offer(const Task& task, int sm) {
  const std::optional<Product> product = sm >= 80 ? product_of(task) : std::nullopt;
  return product ? gemm_tilings(*product, sm) : std::vector<Knobs>();
}

Kernel generate(const Task& task, const Knobs& knobs) { return GemmKernel(product_of(task).value(), knobs).write(); }

}  // namespace

const Family kGemm{"gemm", never_plain, offer, generate};

}  // namespace smelt::native
