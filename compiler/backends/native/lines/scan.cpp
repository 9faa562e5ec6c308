// Scan: a thread for each line, or with `threads` a block for each of `parts` parts of it.

#include <algorithm>
#include <bit>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/family.h"
#include "compiler/backends/native/lines/line.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr int64_t kElementsEach = 4;

struct Lines {
  explicit Lines(const Task& task)
      : scan(*task.anchor().as<Scan>()),
        input(task.graph[task.anchor().inputs[0]]),
        length(input.shape[scan.axis]),
        count(input.size() / length),
        running(is_float(input.type) ? DType::F64 : input.type) {}

  KernelWriter::Variables variables() const { return {{"line", count}, {"position", length}}; }

  const Scan& scan;
  const Value& input;
  int64_t length;
  int64_t count;
  DType running;  ///< Wide, since a line may be long.
};

void describe(KernelWriter& writer, const Lines& lines) {
  const Node& node = writer.task().anchor();
  const Index index = on_line(writer, lines.input.shape, lines.scan.axis, "position");
  const std::string running = compute_name(lines.running);
  writer.op()
      .alias("Accumulator", accumulator_name(lines.scan.combiner, lines.running))
      .constants({{"kLength", lines.length}})
      .flags({{"kReverse", lines.scan.reverse}, {"kExclusive", lines.scan.exclusive}});
  writer.define(running + " read", {"line", "position"},
                writer.returning(cast(writer.read(node.inputs[0], index), lines.running)));
  const Scalar value = cast(writer.given("value", lines.running), compute_type(lines.input.type));
  writer.define("void store", {running + " value", "line", "position"}, writer.store(node.output(), index, value));
}

std::vector<Setting> offer(const Task& task, const GpuModel& gpu) {
  constexpr int64_t kShortest = 64;
  constexpr int64_t kManyLines = 2048;
  constexpr int64_t kShortestPart = 8192;
  if (!anchored_by<Scan>(task)) return {};
  const Lines lines(task);
  const bool is_contiguous = lines.input.layout->strides[lines.scan.axis] == 1;
  if (lines.length < kShortest || (!is_contiguous && lines.count >= kManyLines) || lines.count > INT32_MAX) return {};
  const auto fitting = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(lines.length, kElementsEach)));
  const int64_t parts = std::min(lines.length / kShortestPart, 8 * gpu.multiprocessors / lines.count);
  std::vector<Knobs> knobs;
  if (parts > 1) knobs.push_back({{"threads", 256}, {"parts", parts}});
  if (parts <= 8) knobs.push_back({{"threads", std::clamp<int64_t>(fitting, 32, 512)}});
  return settings_of(knobs);
}

Kernel generate(const Task& task, const Knobs& knobs, const GpuModel& /*gpu*/) {
  const Lines lines(task);
  if (knobs.empty()) {
    KernelWriter writer(task, lines.variables());
    describe(writer, lines);
    return writer.finish("scan", writer.share_out(lines.count));
  }
  const int64_t threads = knobs.at("threads");
  const int64_t part_length = round_up(ceil_div(lines.length, knob(knobs, "parts", 1)), threads * kElementsEach);
  const int64_t parts = ceil_div(lines.length, part_length);
  const auto launch = [&](bool stores_totals) {
    KernelWriter writer(task, lines.variables());
    describe(writer, lines);
    writer.op()
        .constants({{"kRun", kElementsEach}, {"kParts", parts}, {"kPartLength", part_length}})
        .flags({{"kStoresTotals", stores_totals}});
    const int64_t blocks = lines.count * parts;
    return writer.finish("prefix", {blocks, threads, 0, parts > 1 ? blocks * size_of(lines.running) : 0});
  };
  return parts > 1 ? followed_by(launch(true), launch(false)) : launch(false);
}

}  // namespace

const Family kScan{"scan", anchored_by<Scan>, offer, generate};

}  // namespace smelt::native
