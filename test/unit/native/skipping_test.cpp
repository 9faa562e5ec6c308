// Runs the kernels of models with bounded dimensions at short lengths, with NaN past the limits of their inputs.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "compiler/backends/native/host_runner.h"
#include "compiler/ir/lengths.h"
#include "compiler/ir/print.h"
#include "compiler/ir/reference/true_shapes.h"
#include "compiler/plan/selection.h"
#include "compiler/tools/verify/compare.h"
#include "test/unit/import/text_model.h"
#include "test/unit/native/candidates.h"

namespace smelt {
namespace {

using testing::IsSupersetOf;
using Body = std::pair<const std::string, bool>;

/// No NaN, which a kernel might also compute.
constexpr std::byte kUnwritten{0x7b};

Tensor random_tensor(DType type, const Shape& shape, double scale) {
  static uint64_t seed = 0;
  std::mt19937_64 random(++seed);
  Tensor tensor(type, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_real(i, std::normal_distribution(0.0, scale)(random));
  return tensor;
}

Tensor filled(DType type, const Shape& shape, std::byte byte = reference::kGarbage) {
  Tensor tensor(type, shape);
  std::fill_n(tensor.bytes(), tensor.byte_size(), byte);
  return tensor;
}

/// A model in fp16, and all its values at some lengths. Inputs whose names start with `w` become weights.
class Bounded {
 public:
  Bounded(const std::string& text, const std::map<std::string, int64_t>& bounds, const Dims& lengths)
      : lengths_(Tensor::of_integers(DType::I32, {std::ssize(lengths)}, lengths)) {
    const TextModel model(text, 23);
    ImportOptions options{.dims = bounds};
    for (const auto& [name, bound] : bounds) options.bounded.insert(name);
    const Graph bare = model.import(options);
    for (const auto& [name, value] : bare.inputs) {
      if (name.starts_with('w')) options.constants[name] = random_tensor(DType::F32, bare[value].shape, 0.1);
    }
    const Graph imported = model.import(options);
    graph = run_passes(imported, pipeline(imported, {Precision::FP16}));
    std::vector<Tensor> inputs;
    for (const auto& [name, value] : graph.inputs) {
      values_[value] =
          inputs.emplace_back(name == kLengthsInput ? lengths_ : random_tensor(DType::F32, graph[value].shape, 1));
    }
    reference::evaluate(graph, inputs, [&](ValueId id, const Tensor& tensor) { values_[id] = tensor; });
  }

  /// The share of the result of the first `Operation` that is within its limits.
  template <typename Operation>
  double needed_share() const {
    const Node& node = *std::ranges::find_if(graph.nodes, &Node::is<Operation>);
    const Tensor mask = reference::mask_of_limits(graph, graph[node.output()], [&](ValueId) { return lengths_; });
    return static_cast<double>(std::ranges::count(mask.byte_view(), 1)) / static_cast<double>(mask.size());
  }

  /// Checks a few candidates of each family for each group. Gives their bodies, and whether any left results out.
  std::map<std::string, bool> check_kernels(int sm) const {
    const GpuModel gpu = GpuModel::typical(sm);
    const std::vector<Group> groups = groups_to_measure(graph, false, {}, gpu);
    std::vector<std::pair<const Group*, native::Kernel>> kernels;
    for (const Group& group : groups) {
      if (group.task.operands.back().kind != Operand::Kind::Arena || graph[group.operands.back()].limits.empty())
        continue;
      std::set<std::string> kinds;
      for (const Candidate& candidate : native::offer(group.task, gpu)) {
        const std::string kind = fmt::format("{} {} {}", candidate.engine, candidate.knobs.contains("split"),
                                             candidate.knobs.contains("slab") ? candidate.knobs.at("slab") : 0);
        if (kinds.insert(kind).second && candidate.engine != "plain")
          kernels.emplace_back(&group, native::generate(group.task, candidate, gpu));
      }
    }
    std::vector<const KernelCode*> codes;
    for (const auto& [group, kernel] : kernels) {
      for (const KernelCode& code : kernel.launches) codes.push_back(&code);
    }
    const HostKernels host(codes);
    std::map<std::string, bool> skipping;
    for (const auto& [group, kernel] : kernels) {
      SCOPED_TRACE(kernel.launches[0].name);
      skipping[fs::path(kernel.launches.back().header).stem()] |= leaves_some_out(host, *group, kernel);
    }
    return skipping;
  }

  Graph graph;

 private:
  Tensor within_limits(ValueId id, const Tensor& inside, const Tensor& outside) const {
    return reference::overlay(outside, inside,
                              reference::mask_of_limits(graph, graph[id], [&](ValueId) { return lengths_; }));
  }

  bool leaves_some_out(const HostKernels& host, const Group& group, const native::Kernel& kernel) const {
    const Task& task = kernel.task;
    std::vector<Tensor> buffers;
    for (size_t operand = 0; operand < task.operands.size(); ++operand) {
      const ValueId id = group.operands[operand];
      const Value& value = task.operand_value(operand);
      std::byte* bytes = buffers.emplace_back(filled(DType::U8, {task.operand_span(operand)}, kUnwritten)).bytes();
      if (operand == task.input_count()) break;
      within_limits(id, graph[id].constant ? *graph[id].constant : values_.at(id), filled(value.type, value.shape))
          .scatter(value.layout->strides, bytes);
    }
    if (kernel.workspace_bytes > 0) buffers.push_back(filled(DType::U8, {kernel.workspace_bytes}));
    std::vector<void*> arguments;
    for (Tensor& buffer : buffers) arguments.push_back(buffer.bytes());
    for (const KernelCode& code : kernel.launches) host.run(code, arguments);

    const ValueId id = group.operands.back();
    const Value& value = task.operand_value(task.input_count());
    const Tensor actual =
        Tensor::gather(value.type, value.shape, value.layout->strides, buffers[task.input_count()].bytes());
    const Tensor zeros(value.type, value.shape);
    const Comparison result =
        compare(within_limits(id, actual, zeros), within_limits(id, values_.at(id), zeros), {4e-3});
    EXPECT_TRUE(result.agrees) << result.summary;
    return actual.byte_view().find(std::string(64, static_cast<char>(kUnwritten))) != std::string_view::npos;
  }

  Tensor lengths_;
  std::map<ValueId, Tensor> values_;
};

constexpr const char* kEncoder = R"(
  encoder (float[batch, seq, 64] x, float[64, 64] wq, float[64, 64] wk, float[64, 64] wv, float[64, 1024] wu,
           float[1024, 64] wd, float[64] wn) => (float[batch, seq, 64] y) {
    n = LayerNormalization(x, wn)
    q = MatMul(n, wq)
    k = MatMul(n, wk)
    v = MatMul(n, wv)
    a = Attention<q_num_heads = 2, kv_num_heads = 2>(q, k, v)
    u = MatMul(a, wu)
    r = Relu(u)
    d = MatMul(r, wd)
    y = LayerNormalization(d, wn)
  })";

constexpr const char* kPicture = R"(
  picture (float[batch, 16, height, width] x, float[64, 16, 3, 3] wa, float[64, 1, 3, 3] wb, float[64, 64, 1, 1] wc,
           float[64, 64, 3, 3] wd, float[64, 32, 2, 2] we) => (float[batch, 32, h, w] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, wa)
    b = Conv<pads = [1, 1, 1, 1], group = 64>(a, wb)
    r = Relu(b)
    c = Conv(r, wc)
    d = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(c, wd)
    e = ConvTranspose<strides = [2, 2]>(d, we)
    y = MaxPool<kernel_shape = [2, 2]>(e)
  })";

TEST(Limits, ReachBackThroughAttentionToTheFirstStep) {
  const Bounded model(kEncoder, {{"batch", 4}, {"seq", 32}}, {3, 8});
  EXPECT_DOUBLE_EQ(model.needed_share<Norm>(), 3.0 / 4 * 8 / 32);
  EXPECT_DOUBLE_EQ(model.needed_share<MatMul>(), 3.0 / 4 * 8 / 32);
  EXPECT_DOUBLE_EQ(model.needed_share<Attention>(), 3.0 / 4 * 8 / 32);
}

TEST(Limits, AreTheSameInEveryLayer) {
  const Bounded model(kEncoder, {{"batch", 4}, {"seq", 32}}, {3, 8});
  std::set<std::string> texts;
  for (const Node& node : model.graph.nodes) {
    const std::string text = print(model.graph, node);
    if (node.is<Norm>() || node.is<MatMul>())
      texts.insert(text.substr(text.find(" limit("), text.find(" = ") - text.find(" limit(")));
  }
  EXPECT_THAT(texts, testing::SizeIs(1));
}

TEST(Limits, LeaveNothingOutAtTheBounds) {
  const Bounded model(kPicture, {{"batch", 2}, {"height", 9}, {"width", 8}}, {2, 9, 8});
  const auto bounds = [](ValueId) { return Tensor::of_integers(DType::I32, {3}, {2, 9, 8}); };
  for (const Value& value : model.graph.values)
    EXPECT_EQ(reference::mask_of_limits(model.graph, value, bounds).byte_view().find('\0'), std::string_view::npos);
}

TEST(Skipping, AnEncoderLeavesOutRowsAndSamples) {
  const Bounded model(kEncoder, {{"batch", 3}, {"seq", 256}}, {2, 70});
  EXPECT_THAT(model.check_kernels(90), IsSupersetOf({Body{"flash", true}, Body{"gemm", true}, Body{"map", true},
                                                     Body{"rows", true}, Body{"tma", true}}));
  EXPECT_THAT(model.check_kernels(75), IsSupersetOf({Body{"flash", true}, Body{"gemm", true}, Body{"partials", true}}));
}

TEST(Skipping, ATileTakesTheRowsOfSeveralSamples) {
  for (const Dims& lengths : {Dims{7, 1}, Dims{5, 33}, Dims{7, 49}, Dims{6, 96}}) {
    const Bounded model(kEncoder, {{"batch", 7}, {"seq", 96}}, lengths);
    EXPECT_THAT(model.check_kernels(90), IsSupersetOf({Body{"gemm", true}, Body{"tma", true}}));
  }
}

TEST(Skipping, ATileTakesThePixelsOfSeveralLines) {
  const Bounded model(kPicture, {{"batch", 1}, {"height", 24}, {"width", 128}}, {11, 37});
  EXPECT_THAT(model.check_kernels(90), IsSupersetOf({Body{"gemm", true}, Body{"tma", true}}));
}

TEST(Skipping, ConvolutionsLeaveOutLinesAndImages) {
  const Bounded model(kPicture, {{"batch", 2}, {"height", 48}, {"width", 32}}, {1, 11, 13});
  EXPECT_THAT(model.check_kernels(90),
              IsSupersetOf({Body{"patch", false}, Body{"fold", true}, Body{"gemm", true}, Body{"tma", true}}));
}

}  // namespace
}  // namespace smelt
