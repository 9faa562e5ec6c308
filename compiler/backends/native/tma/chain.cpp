#include "compiler/backends/native/tma/chain.h"

#include "compiler/backends/native/tma/copies.h"

namespace smelt::native {
namespace {

class ChainKernel {
 public:
  ChainKernel(const ProductChain& chain, const Knobs& knobs, const GpuModel& gpu)
      : tiling_(chain, knobs, gpu),
        first_(tiling_.first.in_patches(chain.first)),
        second_(tiling_.first.in_patches(chain.second)),
        writer_(second_, tiling_.second,
                {{"row", second_.rows},
                 {"column", tiling_.across * tiling_.second.columns},
                 {"step", tiling_.first.steps},
                 {"tap", tiling_.first.taps()},
                 {"chunk", tiling_.chunks},
                 {"panel", tiling_.panels()},
                 {"set", tiling_.chunks * tiling_.first.columns / kColumnSet},
                 {"quarter", 4}}) {}

  Kernel write() {
    const GpuModel& gpu = tiling_.first.gpu;
    writer_.describe_tile(gpu);
    writer_.op()
        .constants({{"kMiddle", tiling_.first.columns},
                    {"kChunks", tiling_.chunks},
                    {"kSteps", tiling_.first.steps},
                    {"kStages", tiling_.first.stages},
                    {"kWeightStages", tiling_.weight_stages},
                    {"kWeightStageBytes", tiling_.weight_stage_bytes()},
                    {"kSecondRowBytes", tiling_.second.row_bytes},
                    {"kBarriersOffset", tiling_.stage_bytes()},
                    {"kBlocks", tiling_.blocks()}})
        .flags({{"kKeepsWeights", tiling_.first.keeps}});
    define_copies();
    define_middle();
    writer_.define_epilogue(tiling_.second.holding(second_), tiling_.second.spare_registers() / 8);
    return writer_.finish("tma_chain", {.blocks = tiling_.blocks(),
                                        .threads = tiling_.first.threads(),
                                        .shared_bytes = gpu.shared_slack() + tiling_.stage_bytes(),
                                        .resident = 1,
                                        .uses_tensor_cores = true,
                                        .tensor_maps = maps_});
  }

 private:
  void define_copies() {
    TmaCopies first(writer_, first_, tiling_.first, maps_);
    TmaCopies second(writer_, second_, tiling_.second, maps_);
    const Scalar middle = writer_.variable("chunk") * tiling_.first.columns;
    first.describe_inputs();
    writer_.define("void copy_inputs", TmaCopies::parameters({"group", "row", "step"}), first.inputs(first_.terms[0]));
    writer_.define("void copy_first_weights", TmaCopies::parameters({"chunk", "step", "tap"}),
                   first.unpermuted_weights(first_.terms[0], middle));
    writer_.define("void copy_second_weights", TmaCopies::parameters({"group", "column", "chunk", "panel"}),
                   second.weights(second_.terms[0], middle + writer_.variable("panel") * tiling_.second.k_per_step));
  }

  /// Columns past the last become 0, since the second product's zero weights would not stop an infinity.
  void define_middle() {
    const Node& node = first_.terms[0].node;
    const Scalar lane = writer_.variable("lane");
    const Scalar column = writer_.variable("set") * kColumnSet + writer_.quotient(lane, 2) * kRun +
                          writer_.variable("quarter") * 2 + writer_.remainder(lane, 2);
    const Scalar bias = node.inputs.size() == 3 ? writer_.read(node.inputs[2], {column}) : writer_.real(0);
    writer_.define("void start_middle", {"f32* x", "set", "quarter"}, writer_.fill("x", bias));
    const Index position = writer_.result_position(writer_.variable("result_row"), minimum(column, first_.columns - 1));
    const Scalar finished = writer_.apply_epilogue(writer_.given_lanes("x"), position, &node);
    writer_.define("void finish_middle", {"f32* x", "result_row", "set", "quarter"},
                   writer_.fill("x", select(column < first_.columns, finished, 0)));
  }

  ChainTiling tiling_;
  Product first_;
  Product second_;
  ProductWriter writer_;
  std::vector<TensorLayout> maps_;
};

}  // namespace

Kernel chain_kernel(const ProductChain& chain, const Knobs& knobs, const GpuModel& gpu) {
  return ChainKernel(chain, knobs, gpu).write();
}

}  // namespace smelt::native
