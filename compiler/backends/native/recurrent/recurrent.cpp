// RNN, GRU and LSTM. The plain kernel reads the weights anew in each time step. With the knob `split`, that many blocks
// of a cluster keep them in registers.

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/family.h"
#include "compiler/backends/native/kernel_writer.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

/// For each of f, g and h, its body in each direction.
nlohmann::json activations_of(KernelWriter& writer, const Recurrent& recurrent, DType type) {
  const Scalar x = writer.given("x", type);
  nlohmann::json activations = nlohmann::json::array();
  for (size_t i = 0; i < recurrent.directions[0].activations.size(); ++i) {
    std::vector<std::string> bodies;
    for (const Recurrent::Direction& direction : recurrent.directions) {
      const Scalar result =
          writer.splice(direction.activations[i], {}, [&](int64_t, const Index&) { return x; }).back();
      bodies.push_back(writer.compute({result}, "return {};", false));
    }
    activations.push_back({{"name", std::string(1, "fgh"[i])}, {"bodies", bodies}});
  }
  return activations;
}

/// The threads that share a hidden unit in a cluster, each of which sends its state to one block.
constexpr int64_t kSharers = 8;

int64_t cluster_threads(int64_t hidden, int64_t split) { return round_up(ceil_div(hidden, split) * kSharers, 32); }
int64_t chunks_per_thread(int64_t hidden) { return ceil_div(hidden, 4 * kSharers); }

std::vector<Knobs> offer(const Task& task, int sm) {
  constexpr int64_t kRegistersPerBlock = 65536;
  constexpr int64_t kOtherRegisters = 56;
  const Recurrent* recurrent = task.anchor().as<Recurrent>();
  if (sm != 90 || recurrent == nullptr || (recurrent->cell == Recurrent::Cell::Gru && !recurrent->linear_before_reset))
    return {};
  const Value& y = task.graph[task.anchor().output()];
  const int64_t registers = recurrent->gate_count() * 4 * chunks_per_thread(y.shape[3]) + kOtherRegisters;
  std::vector<Knobs> settings;
  for (const int64_t split : {8, 2}) {
    const int64_t threads = cluster_threads(y.shape[3], split);
    if (y.type != DType::F64 && registers <= 255 && threads <= 1024 && registers * threads <= kRegistersPerBlock) {
      settings.push_back({{"split", split}});
    }
  }
  return settings;
}

Kernel generate(const Task& original, const Knobs& knobs) {
  static constexpr const char* kCells[] = {"rnn", "gru", "lstm"};
  Task task = original;
  const Node& node = original.anchor();
  const Recurrent& recurrent = *node.as<Recurrent>();
  const int64_t split = knob(knobs, "split", 1);
  if (split == 1) arrange_weight(task, node.inputs[Recurrent::kWeights], {0, 2, 1});
  const Value& y = original.graph[node.output()];
  const int64_t hidden = y.shape[3];
  const int64_t gates = recurrent.gate_count();
  int64_t reversed = 0;
  for (size_t i = 0; i < recurrent.directions.size(); ++i) reversed |= int64_t{recurrent.directions[i].reverse} << i;

  Launch launch{.items = y.shape[1] * y.shape[2] * split, .whole_blocks = true, .cluster = split};
  if (split == 1) {
    launch.team = std::clamp<int64_t>(static_cast<int64_t>(std::bit_ceil<uint64_t>(gates * hidden)), 32, 1024);
    launch.workspace_bytes = launch.items * (gates + 2) * hidden * size_of(compute_type(y.type));
  } else {
    launch.team = cluster_threads(hidden, split);
    launch.header = "cluster.cuh";
  }
  KernelWriter writer(std::move(task), {});
  if (knobs.empty()) writer.keep_exact();
  const nlohmann::json activations = activations_of(writer, recurrent, y.type);
  return writer.finish(split == 1 ? "recurrent" : "recurrent_cluster", launch,
                       {{"operands", writer.strided(node.inputs)},
                        {"results", writer.strided(node.outputs)},
                        {"real", compute_name(y.type)},
                        {"cell", kCells[static_cast<size_t>(recurrent.cell)]},
                        {"activations", activations},
                        {"linear_before_reset", recurrent.linear_before_reset},
                        {"couple_input_forget", recurrent.couple_input_forget},
                        {"reversed", reversed},
                        {"times", y.shape[0]},
                        {"batch", y.shape[2]},
                        {"hidden", hidden},
                        {"gates", gates},
                        {"split", split},
                        {"sharers", kSharers},
                        {"chunks", chunks_per_thread(hidden)}});
}

}  // namespace

const Family kRecurrent{"recurrent", anchored_by<Recurrent>, offer, generate};

}  // namespace smelt::native
