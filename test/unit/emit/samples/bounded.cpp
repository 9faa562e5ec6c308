#include <fmt/format.h>

#include "compiler/ir/lengths.h"
#include "compiler/ir/scalar.h"
#include "test/unit/emit/samples/samples.h"

namespace smelt::samples {
namespace {

using Space = Address::Space;
using Update = Lengths::State::Update;

constexpr const char* kKernel = R"(SMELT_KERNEL(1) {name}(const float* x, const float* gain, const float* sum,
    const int* lengths, float* y, float* cache, float* next_sum) {{
  const int past = lengths[0], width = lengths[1], seq = {seq};
  float factor = 1, total = *sum;
  for (int i = 0; i < width; ++i) factor += gain[i] + 10 * gain[3 + i];
  for (int i = 0; i < seq; ++i) total += cache[past + i] = x[i];
  for (int i = 0; i < past + seq; ++i) y[i] = factor * cache[i] + *sum;
  if ({sums}) *next_sum = total;
}}
)";

Variant variant_of(const std::string& name, int64_t longest, bool sums) {
  auto lengths = std::make_shared<Lengths>();
  lengths->dimensions = {{"past", 8}, {"width", 3}};
  if (longest > 1) lengths->dimensions.push_back({"seq", longest});
  ExprBuilder builder({9, 4, longest + 1});
  const Scalar past = builder.coord(0);
  const Scalar seq = longest > 1 ? builder.coord(2) : builder.integer(1);
  const Expr total = builder.finish(past + seq);
  lengths->inputs = {{builder.finish(seq)},
                     {builder.finish(past)},
                     {builder.finish(builder.integer(2)), builder.finish(builder.coord(1))},
                     {}};
  lengths->outputs = {{total}, {total}};
  lengths->states = {{1, 1, Update::Append, {12}}, {2, {}, Update::Keep, {2, 3}}, {3, {}, Update::Keep, {}}};
  lengths->conditions = {{builder.finish(builder.apply(Op::Less, {past + seq, builder.integer(11)})), "too many"}};

  Program program = native(name);
  program.inputs = {{"x", DType::F32, {longest}},
                    {"cache", DType::F32, {12}},
                    {"gain", DType::F32, {2, 3}},
                    {"sum", DType::F32, {}},
                    {std::string(kLengthsInput), DType::I32, {std::ssize(lengths->dimensions)}}};
  program.outputs = {{"y", DType::F32, {8 + longest}}, {"next_cache", DType::F32, {12}}};
  if (sums) {
    lengths->outputs.emplace_back();
    lengths->states[2] = {3, 2, Update::Replace, {}};
    program.outputs.push_back({"next_sum", DType::F32, {}});
  }
  program.lengths = lengths;

  program.steps.resize(1);
  program.buffers.clear();
  Step& step = program.steps[0];
  step.addresses = {{Space::Input, 0},
                    {Space::Input, 2},
                    {Space::Input, 3},
                    {Space::Input, 4},
                    {Space::Output, 0},
                    {Space::Output, 1},
                    {Space::Output, sums ? 2 : 1}};
  Graph& graph = step.task.graph;
  graph.inputs.resize(4, graph.inputs[0]);
  graph.outputs.resize(3, graph.outputs[0]);
  step.task.operands.resize(step.addresses.size());
  const std::string kernel = fmt::format("append_{}", longest);
  step.code = Launches{{.name = kernel,
                        .source = fmt::format(kKernel, fmt::arg("name", kernel), fmt::arg("sums", sums),
                                              fmt::arg("seq", longest > 1 ? "lengths[2]" : "1")),
                        .header = "kernels/device/common.cuh"}};
  return {.dims = {{"seq", longest}}, .program = program};
}

}  // namespace

std::vector<Variant> with_state(const std::string& name) {
  return {variant_of(name, 4, true), variant_of(name, 1, false)};
}

}  // namespace smelt::samples
