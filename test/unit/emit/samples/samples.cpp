#include "test/unit/emit/samples/samples.h"

#include <fmt/format.h>

#include "compiler/ir/map_builder.h"

namespace smelt::samples {
namespace {

using Space = Address::Space;

/// The task only describes the step. What the step computes is in its kernel's source.
Step step_of(const std::string& name, const std::string& source, std::vector<Address> addresses, int64_t size) {
  Step step;
  Graph& graph = step.task.graph;
  const std::vector inputs{graph.add_input("a", DType::F32, {size}), graph.add_input("b", DType::F32, {size})};
  graph.outputs = {{"c", elementwise(graph, inputs, [](const auto& elements) { return elements[0] + elements[1]; })}};
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) graph[id].layout = Layout{{1}, id, 0};
  step.task.operands.resize(3);
  step.origins = {{"Op", name}};
  step.choice = {.candidate = {BackendId::Native, name, {{"lanes", 1}}}, .time_us = 1.5};
  step.reason = "the fastest of 3";
  step.others = {{.candidate = {BackendId::Native, "slow"}, .time_us = 9},
                 {.candidate = {BackendId::Native, "wrong"}, .rejection = "wrong output"}};
  step.code = Launches{{.name = name, .source = source, .threads = size}};
  step.addresses = std::move(addresses);
  return step;
}

}  // namespace

Program native(const std::string& name) {
  Program program{.name = name, .target = GpuModel::typical(90)};
  program.inputs = {{"x", DType::F32, {2, 4}}, {"i", DType::I64, {4}}};
  program.outputs = {{"y", DType::F32, {4}}};
  program.steps = {
      step_of("scale",
              "__global__ void scale(const float* x, const float* w, float* y) {\n"
              "  y[threadIdx.x] = x[threadIdx.x] * w[threadIdx.x];\n"
              "}\n",
              {{Space::Input, 0, 0}, {Space::Weights, 0, 0}, {Space::Arena, 0, 0}}, 8),
      step_of("shift",
              "__global__ void shift(const float* x, const float* w, float* y, float* workspace) {\n"
              "  workspace[threadIdx.x] = 2 * w[threadIdx.x];\n"
              "  y[threadIdx.x] = x[threadIdx.x] + workspace[threadIdx.x];\n"
              "}\n",
              {{Space::Arena, 0, 0}, {Space::Weights, 0, 0}, {Space::Arena, 0, 256}}, 8),
      step_of("pick",
              "__global__ void pick(const float* x, const long long* i, float* y, int* fault) {\n"
              "  const bool valid = i[threadIdx.x] >= 0 && i[threadIdx.x] < 8;\n"
              "  if (!valid) *fault = 1;\n"
              "  y[threadIdx.x] = valid ? x[i[threadIdx.x]] : 0;\n"
              "}\n",
              {{Space::Arena, 0, 256}, {Space::Input, 1, 0}, {Space::Output, 0, 0}}, 4),
  };
  program.steps[1].choice.workspace_bytes = 32;
  program.steps[1].workspace_offset = 512;
  program.steps[1].after = {0};
  program.steps[2].after = {1};
  std::get<Launches>(program.steps[2].code)[0].reports_faults = true;

  const Tensor weights = Tensor::of_reals(DType::F32, {8}, {1, 2, 3, 4, 5, 6, 7, 8});
  program.weights = Tensor::gather(DType::U8, {weights.byte_size()}, {1}, weights.bytes());
  program.buffers = {{"scaled", 0, 32, 0, 1}, {"shifted", 256, 32, 1, 2}, {"workspace", 512, 32, 1, 1, true}};
  program.arena_bytes = 768;
  program.arena_lower_bound_bytes = 96;
  return program;
}

Program with_cudnn(const std::string& name, const std::string& library_directory) {
  Program program = native(name);
  program.gpu = "Mock GPU";
  program.cudnn_set = CudnnSet::Jit;
  program.cudnn.version = 91900;
  program.cudnn.library_directory = library_directory;
  Step& step = program.steps[1];
  step.choice.candidate = {BackendId::Cudnn, "engine 7"};
  step.choice.libraries = {"libcudnn.so.9", "libcudnn_engines_runtime_compiled.so.9", "libcudnn_graph.so.9"};
  step.code = PlanCode{.json = R"({"axpy": 8})", .arguments = {{0}, {1}, {2}}, .scalars = {2}};
  return program;
}

Program with_odd_names(const std::string& name) {
  using namespace std::string_literals;
  const std::string odd = "*/ \"quoted\"\n#error ${x} {{ y }} \xff\xfe \xc3\xa9 \0 ?\?/ \\"s;
  Program program = native(name);
  program.inputs[0].name = "a=b";
  program.inputs[1].name = odd;
  program.outputs[0].name = "../y";
  program.outputs.push_back({"_._y", DType::BF16, {0, 3}});
  program.outputs.push_back({"", DType::Bool, {0}});
  program.steps[0].origins = {{odd, odd}};
  program.steps[0].reason = "a line\nthat ends in \\";
  program.steps[0].task.graph[0].name = odd;
  program.buffers[0].label = odd;
  return program;
}

std::vector<Variant> with_variants(const std::string& name, const std::string& library_directory) {
  Program one_row = native(name);
  one_row.inputs[0].shape = {1, 4};
  for (Step& step : one_row.steps) std::get<Launches>(step.code)[0].threads = 4;
  Program two_rows = with_cudnn(name, library_directory);
  two_rows.arena_bytes = 1024;
  return {{{{"rows", 1}}, one_row}, {{{"rows", 2}}, two_rows}};
}

std::vector<Variant> with_batches(const std::string& name, float gain) {
  std::vector<Variant> variants;
  for (const auto& [rows, width] : {std::pair<int64_t, int64_t>{16, 4}, {1, 4}, {4, 4}, {2, 8}}) {
    Program program = native(name);
    program.inputs = {{"x", DType::F32, {rows, width}}, {"i", DType::I64, {rows}}};
    program.outputs = {{"y", DType::F32, {rows, width}}, {"factor", DType::F32, {rows}}};
    const std::string scale = fmt::format("scale_{}", width);
    program.steps = {
        step_of("pick",
                "__global__ void pick(const float* w, const long long* i, float* factor, int* fault) {\n"
                "  const bool valid = i[threadIdx.x] >= 1 && i[threadIdx.x] <= 8;\n"
                "  if (!valid) *fault = 1;\n"
                "  factor[threadIdx.x] = valid ? w[i[threadIdx.x] - 1] : 0;\n"
                "}\n",
                {{Space::Weights, 0, 0}, {Space::Input, 1, 0}, {Space::Output, 1, 0}}, rows),
        step_of(scale,
                fmt::format("__global__ void {}(const float* x, const float* factor, float* y) {{\n"
                            "  y[threadIdx.x] = x[threadIdx.x] * factor[threadIdx.x / {}];\n"
                            "}}\n",
                            scale, width),
                {{Space::Input, 0, 0}, {Space::Output, 1, 0}, {Space::Output, 0, 0}}, rows * width),
    };
    program.steps[1].after = {0};
    std::get<Launches>(program.steps[0].code)[0].reports_faults = true;
    program.buffers.clear();
    program.weights = Tensor(DType::U8, {8 * sizeof(float)});
    for (int at = 0; at < 8; ++at) program.weights.data<float>()[at] = gain * static_cast<float>(at + 1);
    variants.push_back({.dims = {{"rows", rows}, {"width", width}}, .program = program, .row_dependence = ""});
  }
  return variants;
}

Program empty(const std::string& name) {
  Program program{.name = name, .target = GpuModel::typical(90)};
  program.outputs = {{"y", DType::F32, {0}}};
  return program;
}

}  // namespace smelt::samples
