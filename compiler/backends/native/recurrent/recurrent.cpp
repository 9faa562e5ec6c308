// RNN, GRU and LSTM. The plain kernel reads the weights anew in each time step. With the knob `split`, that many blocks
// of a cluster keep them in registers. With `mma` they multiply on the tensor cores, for eight samples at once.

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/family.h"
#include "compiler/backends/native/kernel_writer.h"
#include "compiler/ir/recurrent_sizes.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

/// ONNX's f, g and h, each with a body per direction.
void define_activations(KernelWriter& writer, const Recurrent& recurrent, DType type) {
  const Scalar x = writer.given("x", type);
  for (size_t i = 0; i < recurrent.directions[0].activations.size(); ++i) {
    const auto body_of = [&](const Recurrent::Direction& direction) {
      return writer.returning(
          writer.splice(direction.activations[i], {}, [&](int64_t, const Index&) { return x; }).back());
    };
    const std::string first = body_of(recurrent.directions.front());
    const std::string last = body_of(recurrent.directions.back());
    writer.define(fmt::format("Real {}", "fgh"[i]), {"Real x", "int direction"},
                  first == last ? last : fmt::format("if (direction == 0) {{\n{}}}\n{}", first, last));
  }
}

/// The threads that share a hidden unit in a cluster, each of which sends its state to one block.
constexpr int64_t kSharers = 8;
constexpr int64_t kRegistersPerBlock = 65536;

int64_t cluster_threads(int64_t hidden, int64_t split) { return round_up(ceil_div(hidden, split) * kSharers, 32); }
int64_t chunks_per_thread(int64_t hidden) { return ceil_div(hidden, 4 * kSharers); }

/// See kernels/families/recurrent_mma.cuh.
struct MmaTiling {
  MmaTiling(const Task& task, int64_t split) {
    constexpr int64_t kOtherRegisters = 76;
    const Shape& y = task.graph[task.anchor().output()].shape;
    const int64_t piece_registers = 4 * round_up(task.anchor().as<Recurrent>()->gate_count(), 2);
    pieces = ceil_div(y[3], 32);
    const int64_t threads = round_up(4 * ceil_div(y[3], split), 32);
    const int64_t registers = std::min<int64_t>(kRegistersPerBlock / round_up(threads, 128), 255);
    kept_pieces = std::min((registers - kOtherRegisters) / piece_registers, pieces);
    const int64_t words_per_thread = 1 + (pieces - kept_pieces) * piece_registers;
    launch = {
        .blocks = y[1] * ceil_div(y[2], 8) * split,
        .threads = threads,
        .shared_bytes = (2 * round_up(split * threads / 4, 32) + 1) * kAccessAlignment + 4 * words_per_thread * threads,
        .cluster = split,
        .resident = 1,
        .uses_tensor_cores = true};
  }

  int64_t pieces;
  int64_t kept_pieces;
  Launch launch;
};

std::vector<Setting> offer(const Task& task, const GpuModel& gpu) {
  constexpr int64_t kOtherRegisters = 56;
  const Recurrent* recurrent = task.anchor().as<Recurrent>();
  if (!gpu.has_clusters() || recurrent == nullptr ||
      (recurrent->cell == Recurrent::Cell::Gru && !recurrent->linear_before_reset))
    return {};
  const Value& y = task.graph[task.anchor().output()];
  const int64_t registers = recurrent->gate_count() * 4 * chunks_per_thread(y.shape[3]) + kOtherRegisters;
  std::vector<Setting> settings;
  for (const int64_t split : {8, 2}) {
    const int64_t threads = cluster_threads(y.shape[3], split);
    if (y.type != DType::F64 && registers <= 255 && threads <= 1024 && registers * threads <= kRegistersPerBlock) {
      settings.push_back({.knobs = {{"split", split}}, .uses_clusters = true});
    }
  }
  if (!fits_a_cluster_in_halves(task.graph, task.anchor()) ||
      !is_weight(task, task.anchor().inputs[Recurrent::kWeights]))
    return settings;
  for (const int64_t split : {8, 4, 2}) {
    const Launch launch = MmaTiling(task, split).launch;
    if (launch.threads <= 256 && launch.shared_bytes <= gpu.shared_bytes)
      settings.push_back({.knobs = {{"split", split}, {"mma", 1}}, .uses_clusters = true});
  }
  return settings;
}

Kernel generate(const Task& original, const Knobs& knobs, const GpuModel& /*gpu*/) {
  static constexpr const char* kInputs[] = {"projected",   "weights",    "bias",     "lengths",
                                            "first_state", "first_cell", "peepholes"};
  static constexpr const char* kOutputs[] = {"y", "last_state", "last_cell"};
  Task task = original;
  const Node& node = original.anchor();
  const Recurrent& recurrent = *node.as<Recurrent>();
  const int64_t split = knob(knobs, "split", 1);
  if (split == 1) arrange_weight(task, node.inputs[Recurrent::kWeights], {0, 2, 1});
  if (knobs.contains("mma")) arrange_weight(task, node.inputs[Recurrent::kWeights], {0, 1, 2});
  const Value& y = original.graph[node.output()];
  const int64_t hidden = y.shape[3];
  const int64_t gates = recurrent.gate_count();
  int64_t reversed = 0;
  for (size_t i = 0; i < recurrent.directions.size(); ++i) reversed |= int64_t{recurrent.directions[i].reverse} << i;

  KernelWriter writer(std::move(task), {});
  if (knobs.empty()) writer.keep_exact();
  writer.op()
      .alias("Real", compute_name(y.type))
      .constants({{"kTimes", y.shape[0]},
                  {"kBatch", y.shape[2]},
                  {"kHidden", hidden},
                  {"kGates", gates},
                  {"kReversed", reversed}})
      .flags({{"kLinearBeforeReset", recurrent.linear_before_reset},
              {"kCoupleInputForget", recurrent.couple_input_forget},
              {"kHasPeepholes", node.inputs.size() == std::size(kInputs)}});
  for (size_t i = 0; i < node.inputs.size(); ++i) writer.define_tensor(kInputs[i], node.inputs[i]);
  for (size_t i = 0; i < node.outputs.size(); ++i) writer.define_tensor(kOutputs[i], node.outputs[i]);
  define_activations(writer, recurrent, y.type);

  if (knobs.contains("mma")) {
    const MmaTiling tiling(original, split);
    writer.op()
        .alias("T", storage_name(y.type))
        .constants({{"kSplit", split}, {"kPieces", tiling.pieces}, {"kKeptPieces", tiling.kept_pieces}});
    return writer.finish("recurrent_mma", tiling.launch);
  }
  const int64_t blocks = y.shape[1] * y.shape[2] * split;
  if (split == 1) {
    const auto threads = static_cast<int64_t>(std::bit_ceil<uint64_t>(gates * hidden));
    return writer.finish("recurrent",
                         {.blocks = blocks,
                          .threads = std::clamp<int64_t>(threads, 32, 1024),
                          .workspace_bytes = blocks * (gates + 2) * hidden * size_of(compute_type(y.type))});
  }
  writer.op().constants({{"kSplit", split}, {"kSharers", kSharers}, {"kChunks", chunks_per_thread(hidden)}});
  return writer.finish("recurrent_cluster",
                       {.blocks = blocks,
                        .threads = cluster_threads(hidden, split),
                        .shared_bytes = 2 * kSharers * chunks_per_thread(hidden) * kAccessAlignment,
                        .cluster = split});
}

}  // namespace

const Family kRecurrent{"recurrent", anchored_by<Recurrent>, offer, generate};

}  // namespace smelt::native
