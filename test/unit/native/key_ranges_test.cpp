// The attention kernels with key ranges and shared heads, against the reference evaluator.

#include <cmath>

#include "compiler/ir/reference/evaluate.h"
#include "compiler/tools/verify/compare.h"
#include "compiler/tools/verify/sample.h"
#include "test/unit/native/candidates.h"

namespace smelt {
namespace {

using RangeOf = std::function<std::pair<int64_t, int64_t>(int64_t sample, int64_t query)>;

struct Case {
  DType type;
  int64_t batch, heads, key_heads, queries, keys, depth, width;
  Shape ranges;  ///< Empty for none.
  Shape bias;    ///< Likewise.
  bool guarded = false;
};

Task task_of(const Case& c) {
  Graph graph;
  std::vector<ValueId> operands{graph.add_input("q", c.type, {c.batch, c.heads, c.queries, c.depth}),
                                graph.add_input("k", c.type, {c.batch, c.key_heads, c.keys, c.depth}),
                                graph.add_input("v", c.type, {c.batch, c.key_heads, c.keys, c.width})};
  if (!c.bias.empty()) operands.push_back(graph.add_input("bias", DType::F32, c.bias));
  if (!c.ranges.empty()) operands.push_back(graph.add_input("ranges", DType::I32, c.ranges));
  const Attention attention{.scale = 0.25, .zeroes_nan_rows = c.guarded, .has_key_ranges = !c.ranges.empty()};
  graph.outputs.push_back({"y", graph.add(attention, operands)});
  return task_around<Attention>(graph, true);
}

/// Random inputs with these ranges, and NaN in each key and value that no query of its sample sees.
std::vector<Tensor> inputs_for(const Task& task, const RangeOf& range_of) {
  std::vector<Tensor> inputs = seeded_sample(task.graph).inputs;
  const std::vector<ValueId>& operands = task.anchor().inputs;
  Tensor& ranges = inputs[task.operand_of(operands.back())];
  const Shape& shape = task.graph[operands[1]].shape;
  const int64_t queries = ranges.shape()[2];
  std::vector<bool> is_seen(shape[0] * shape[2]);
  for (int64_t row = 0; row < shape[0] * queries; ++row) {
    const auto [first, end] = range_of(row / queries % ranges.shape()[0], row % queries);
    ranges.set_integer(2 * row % ranges.size(), first);
    ranges.set_integer(2 * row % ranges.size() + 1, end);
    for (int64_t key = 0; key < shape[2]; ++key) {
      if (key >= first && key < end) is_seen[row / queries * shape[2] + key] = true;
    }
  }
  for (const size_t operand : {1, 2}) {
    Tensor& cache = inputs[task.operand_of(operands[operand])];
    for (int64_t i = 0; i < cache.size(); ++i) {
      const int64_t row = i / cache.shape()[3];
      if (!is_seen[row / shape[2] / shape[1] * shape[2] + row % shape[2]]) cache.set_real(i, NAN);
    }
  }
  return inputs;
}

Tensor run(HostDevice& device, const Runnable& kernel, const std::vector<Tensor>& inputs) {
  const Task& task = kernel.task;
  std::vector<Device::Memory> buffers;
  std::vector<void*> operands;
  for (size_t operand = 0; operand < task.operands.size(); ++operand) {
    operands.push_back(buffers.emplace_back(device.allocate(task.operand_span(operand))).get());
    device.fill(buffers.back().get(), 0x55, task.operand_span(operand));
    if (operand < inputs.size())
      inputs[operand].scatter(task.operand_value(operand).layout->strides, buffers.back().get());
  }
  const Device::Memory workspace = device.allocate(kernel.workspace_bytes);
  device.fill(workspace.get(), 0xff, kernel.workspace_bytes);
  kernel.enqueue(operands, workspace.get());
  const Value& result = task.operand_value(inputs.size());
  return Tensor::gather(result.type, result.shape, result.layout->strides, buffers.back().get());
}

/// Checks a family's candidates as the tuner does, and then they and the plain kernel meet each set of ranges.
void check(const std::string& family, const Case& c, const std::vector<RangeOf>& all_ranges, int sm = 90,
           std::vector<Candidate> candidates = {}) {
  const Task task = task_of(c);
  if (candidates.empty()) candidates = offered_by(family, task, sm);
  ASSERT_FALSE(candidates.empty());
  candidates.push_back(native::plain_candidate());
  check_on_host(task, candidates, sm);
  HostDevice device;
  const std::unique_ptr<Backend> backend = native::make_backend(device, GpuModel::typical(sm));
  const double tolerance = c.type == DType::BF16 ? 1e-2 : c.type == DType::F16 || family == "flash" ? 2e-3 : 2e-6;
  for (size_t set = 0; set < all_ranges.size(); ++set) {
    const std::vector<Tensor> inputs =
        c.ranges.empty() ? seeded_sample(task.graph).inputs : inputs_for(task, all_ranges[set]);
    const Tensor expected = reference::evaluate(task.graph, inputs).front();
    for (const Candidate& candidate : candidates) {
      const Comparison result = compare(run(device, backend->build(task, candidate), inputs), expected, {tolerance});
      EXPECT_TRUE(result.agrees) << candidate.describe() << ", set " << set << ": " << result.summary;
    }
  }
}

RangeOf all_see(int64_t first, int64_t end) {
  return [=](int64_t sample, int64_t /*query*/) { return std::pair(first, end - sample); };
}

/// It starts before the first key and ends after the last, so kernels must clamp it.
RangeOf window(int64_t past, int64_t size) {
  return [=](int64_t sample, int64_t query) { return std::pair(past + query + 1 - size, past + query + 1 + sample); };
}

/// Some are empty, and keys between the others are seen by none.
std::pair<int64_t, int64_t> islands(int64_t sample, int64_t query) {
  const int64_t first = query % 3 * 101 + 7 + sample;
  return {first, first + (query % 5 == 1 ? -3 : 40)};
}

TEST(KeyRanges, FlashTakesARangePerQuery) {
  check("flash", {DType::F16, 2, 2, 1, 70, 421, 24, 72, {2, 1, 70, 2}},
        {window(0, 1000), window(370, 1000), window(290, 9), islands, all_see(0, 0)});
}

TEST(KeyRanges, FlashTakesALengthAndABias) {
  check("flash", {DType::BF16, 2, 2, 2, 19, 302, 16, 16, {1, 1, 1, 2}, {2, 1, 19, 302}, true},
        {all_see(0, 302), all_see(0, 1), all_see(37, 297), all_see(9, 2)});
}

TEST(KeyRanges, FlashClearsWhatTmaLoadsOutsideThem) {
  const auto by_tma = [](int64_t keys) {
    return Candidate{BackendId::Native, "flash", {{"tma", 1}, {"keys", keys}, {"stages", 4}}};
  };
  check("flash", {DType::F16, 2, 2, 1, 135, 421, 24, 72, {2, 1, 135, 2}},
        {window(0, 1000), window(290, 9), islands, all_see(0, 0)}, 90, {by_tma(112), by_tma(48)});
  check("flash", {DType::BF16, 2, 1, 1, 70, 302, 16, 16, {1, 1, 1, 2}, {2, 1, 70, 302}, true},
        {all_see(0, 302), all_see(37, 297), all_see(9, 2)}, 90, {by_tma(96)});
}

TEST(KeyRanges, FlashTakesThemInTf32AndOnTuring) {
  check("flash", {DType::F32, 1, 4, 2, 35, 270, 8, 40, {1, 1, 35, 2}}, {window(200, 150), islands}, 80);
  check("flash", {DType::F16, 1, 1, 1, 35, 270, 8, 8, {1, 1, 35, 2}}, {window(200, 150), islands}, 75);
}

TEST(KeyRanges, ThreadsThatShareAQueryDivideItsRange) {
  check("attention", {DType::F32, 2, 6, 2, 7, 260, 5, 3, {2, 1, 7, 2}, {1, 6, 7, 260}, true},
        {window(255, 9), islands});
}

TEST(Decode, DividesAnyLengthOfASharedCache) {
  check("decode", {DType::F16, 1, 6, 2, 1, 1100, 64, 64, {1, 1, 1, 2}},
        {all_see(0, 0), all_see(0, 1), all_see(0, 513), all_see(0, 5000), all_see(701, 1003), all_see(900, 900)});
}

TEST(Decode, TakesSeveralQueriesABiasAndRaggedHeads) {
  check("decode", {DType::F32, 2, 2, 1, 3, 270, 12, 20, {2, 1, 3, 2}, {2, 2, 1, 270}, true},
        {window(268, 200), islands});
}

TEST(Decode, TakesAllKeysWithoutRanges) { check("decode", {DType::BF16, 1, 2, 2, 1, 300, 8, 256}, {{}}, 80); }

TEST(Decode, SplitsALongCacheUntunedAndLeavesShortAttentionToFlash) {
  const GpuModel gpu = GpuModel::typical(90);
  const auto guess = [&](int64_t keys) {
    return native::guess(task_of({DType::F16, 1, 6, 6, 1, keys, 64, 64}), gpu).value();
  };
  EXPECT_EQ(guess(197).engine, "flash");
  EXPECT_EQ(guess(512).engine, "decode");
  EXPECT_FALSE(guess(512).knobs.contains("split"));
  EXPECT_TRUE(guess(1500).knobs.contains("split"));
}

}  // namespace
}  // namespace smelt
