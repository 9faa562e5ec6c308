// fake-records MODEL FILE GPU NATIVE JIT FULL: writes tuning records and placeholder plans, as if MODEL had been tuned
// in fp16 on an sm_90 of that name. The last three are the microseconds that each contraction takes on a native kernel,
// a runtime-compiled engine and a precompiled one, which is not deterministic. Any other step takes 1,
// but for a chain, which is no match for its parts.
#include "compiler/backends/cudnn/cudnn_backend.h"
#include "compiler/backends/gpu/cudnn_install.h"
#include "compiler/backends/native/native.h"
#include "compiler/import/import.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/passes/pipeline.h"
#include "compiler/plan/selection.h"
#include "compiler/tune/records.h"

namespace smelt {
namespace {

const GpuModel kGpu = GpuModel::typical(90);

Record native_record(const Task& task, double time_us) {
  const Candidate candidate = native::guess(task, kGpu).value();
  return {kGpu,
          task.summary(),
          {{.candidate = candidate,
            .time_us = task.is_chain() || &task.anchor() != task.graph.nodes.data() ? 4 * time_us
                       : is_contraction(task.anchor())                              ? time_us
                                                                                    : 1,
            .workspace_bytes = native::generate(task, candidate, kGpu).workspace_bytes}}};
}

Record cudnn_record(const Task& task, double jit_us, double full_us) {
  const auto with = [](const char* engines) {
    return std::vector<std::string>{"libcudnn.so.9", engines, "libcudnn_graph.so.9"};
  };
  return {kGpu,
          task.summary(),
          {{.candidate = {BackendId::Cudnn, "eng1", {{"jit", 1}}},
            .time_us = jit_us,
            .libraries = with("libcudnn_engines_runtime_compiled.so.9")},
           {.candidate = {BackendId::Cudnn, "eng2"},
            .time_us = full_us,
            .workspace_bytes = 4096,
            .libraries = with("libcudnn_engines_precompiled.so.9"),
            .deterministic = false},
           {.candidate = {BackendId::Cudnn, "eng3"}, .rejection = "wrote <past> its output"}}};
}

void write_records(const std::vector<std::string>& words) {
  const Graph graph = import_model(words.at(0));
  Records records(words.at(1));
  const std::string& gpu = words.at(2);
  const std::string cudnn_version = cudnn_version_text(cudnn::query_version(find_cudnn("").value()));
  for (const Group& group : groups_to_measure(run_passes(graph, pipeline(graph, {Precision::FP16})), false, {}, kGpu)) {
    const Task& task = group.task;
    records.put({gpu, task.signature(), BackendId::Native, native::source_version(task, kGpu)},
                native_record(task, std::stod(words.at(3))));
    if (!cudnn::may_run(task)) continue;
    const RecordKey key{gpu, task.signature(), BackendId::Cudnn, cudnn_version};
    records.put(key, cudnn_record(task, std::stod(words.at(4)), std::stod(words.at(5))));
    for (const Measurement& measurement : records.find(key)->candidates) {
      write_file(records.plan_path(key, measurement.candidate), R"({"placeholder": true})");
    }
  }
  records.save();
}

}  // namespace
}  // namespace smelt

int main(int argc, char** argv) { smelt::write_records({argv + 1, argv + argc}); }
