#include "compiler/backends/cudnn/cudnn_backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "compiler/backends/cudnn/api.h"
#include "compiler/backends/cudnn/knobs.h"
#include "compiler/backends/gpu/cudnn_install.h"
#include "compiler/backends/gpu/nvrtc.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt::cudnn {
namespace {

constexpr Form kForms[] = {{false, false}, {false, true}, {true, false}, {true, true}};

/// How many of the heuristic's suggestions are tried per form. A runtime-compiled one takes most of a second to build.
constexpr int kPrecompiledTried = 12;
constexpr int kRuntimeCompiledTried = 10;
constexpr int kRecastRuntimeCompiledTried = 4;
constexpr int64_t kMostSuggestions = 128;

Api load_api(const CudnnInstall& install) {
  return {SharedLibrary(fs::path(install.library_directory) / kCudnnSoname)};
}

/// cuDNN and its handles, which are never destroyed: they live in a child process that ends without cleaning up.
class Library {
 public:
  Library(Device& device, const CudnnInstall& install) : api_(load_api(install)) {
    api_.check(api_.cudnnCreate(&launching_handle_));
    api_.check(api_.cudnnSetStream(launching_handle_, static_cast<cudaStream_t>(device.stream())));
  }

  const Api& api() const { return api_; }

  /// A handle serves one thread at a time.
  std::shared_ptr<cudnnContext> borrow_handle() {
    const std::scoped_lock lock(mutex_);
    cudnnHandle_t handle = nullptr;
    if (idle_handles_.empty()) {
      api_.check(api_.cudnnCreate(&handle));
    } else {
      handle = idle_handles_.back();
      idle_handles_.pop_back();
    }
    return {handle, [this](cudnnHandle_t returned) {
              const std::scoped_lock inner(mutex_);
              idle_handles_.push_back(returned);
            }};
  }

  void execute(const Descriptor& plan, const OpGraph& graph, const std::vector<void*>& operands,
               void* workspace) const {
    std::vector<const void*> pointers;
    for (const PlanCode::Argument& argument : graph.arguments) {
      pointers.push_back(static_cast<std::byte*>(operands[argument.operand]) + argument.offset);
    }
    for (const float& scalar : graph.scalars) pointers.push_back(&scalar);
    Dims ids = identity_order(pointers.size());
    for (int64_t& id : ids) ++id;
    Descriptor pack(api_, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(pointers),
             static_cast<const void*>(pointers.data()))
        .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
        .finalize();
    api_.check(api_.cudnnBackendExecute(launching_handle_, plan.get(), pack.get()));
  }

 private:
  Api api_;
  cudnnHandle_t launching_handle_ = nullptr;
  std::mutex mutex_;
  std::vector<cudnnHandle_t> idle_handles_;
};

Runnable restore_plan(const std::shared_ptr<Library>& library, const Task& task, const OpGraph& graph,
                      const std::string& json) {
  const auto handle = library->borrow_handle();
  Descriptor plan(library->api(), CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(json) + 1, json.c_str())
      .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle.get())
      .finalize();
  return {.task = task,
          .workspace_bytes = plan.read_integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE),
          .plan = json,
          .enqueue = [=](const std::vector<void*>& operands, void* workspace) {
            library->execute(plan, graph, operands, workspace);
          }};
}

bool has_note(const Descriptor& engine, cudnnBackendNumericalNote_t note) {
  const auto notes = engine.read<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  return std::ranges::count(notes, note) > 0;
}

bool has_note(const Descriptor& engine, cudnnBackendBehaviorNote_t note) {
  const auto notes = engine.read<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                                             CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  return std::ranges::count(notes, note) > 0;
}

bool keeps_precision(const Descriptor& engine, const Task& task) {
  const bool strict = task.graph[task.anchor().inputs[0]].type == DType::F32 && !task.allow_tf32;
  return !has_note(engine, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) &&
         !has_note(engine, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) &&
         !(strict && has_note(engine, CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
}

class CudnnBackend : public Backend {
 public:
  CudnnBackend(Device& device, const CudnnInstall& install) : library_(std::make_shared<Library>(device, install)) {}

  std::vector<Candidate> offer(const Task& task) override {
    std::vector<Candidate> candidates;
    for (const Form form : kForms) {
      // Where the graph matched no precompiled pattern as it was, an identity would only list the same engines again.
      const auto is_generic_already = [&](const Candidate& c) {
        return form_of(c).recast == form.recast && is_runtime_compiled(c);
      };
      if (form.generic && std::ranges::any_of(candidates, is_generic_already)) continue;
      const std::optional<OpGraph> graph = translate(task, form);
      if (graph) add_suggestions(task, *graph, form, candidates);
    }
    return candidates;
  }

  Runnable build(const Task& task, const Candidate& candidate) override {
    const Api& api = library_->api();
    const OpGraph graph = translate(task, form_of(candidate)).value();
    const auto handle = library_->borrow_handle();
    Descriptor engine(api, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    engine.set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, make_operation_graph(api, handle.get(), graph))
        .set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, parse_integer(candidate.engine.substr(kEnginePrefix.size()), "engine"))
        .finalize();
    std::vector<Descriptor> choices;
    for (const auto& [name, value] : candidate.knobs) {
      if (const std::optional<int> type = knob_type(name)) {
        choices.push_back(Descriptor(api, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
                              .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, *type)
                              .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, value)
                              .finalize());
      }
    }
    Descriptor config(api, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    config.set(CUDNN_ATTR_ENGINECFG_ENGINE, engine).set(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, choices).finalize();
    Descriptor plan(api, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle.get())
        .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)
        .finalize();

    // What is checked and timed is the restored plan, since that is what will ship.
    Runnable runnable =
        restore_plan(library_, task, graph, plan.read_text(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION));
    runnable.deterministic = !has_note(engine, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
    return runnable;
  }

 private:
  static constexpr std::string_view kEnginePrefix = "eng";

  static std::optional<Candidate> describe(const Task& task, Form form, const Descriptor& config) {
    const Descriptor engine =
        config.read_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
    if (!keeps_precision(engine, task)) return std::nullopt;
    Candidate candidate{BackendId::Cudnn,
                        fmt::format("{}{}", kEnginePrefix, engine.read_integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX))};
    for (const Descriptor& choice : config.read_descriptors(
             CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, CUDNN_KNOB_TYPE_COUNTS)) {
      const int type = choice.read<int>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1).at(0);
      candidate.knobs[knob_name(type)] = choice.read_integer(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
    }
    if (form.recast) candidate.knobs["recast"] = 1;
    if (form.generic) candidate.knobs["generic"] = 1;
    if (has_note(engine, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)) candidate.knobs["jit"] = 1;
    return candidate;
  }

  void add_suggestions(const Task& task, const OpGraph& graph, Form form, std::vector<Candidate>& candidates) {
    const Api& api = library_->api();
    const auto handle = library_->borrow_handle();
    int precompiled_left = kPrecompiledTried;
    int compiled_left = form.recast ? kRecastRuntimeCompiledTried : kRuntimeCompiledTried;
    const size_t before = candidates.size();
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      try {
        Descriptor heuristic(api, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
        heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, make_operation_graph(api, handle.get(), graph))
            .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
            .finalize();
        for (const Descriptor& config : heuristic.read_descriptors(
                 CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostSuggestions)) {
          std::optional<Candidate> candidate = describe(task, form, config);
          if (!candidate || std::ranges::count(candidates, *candidate) > 0) continue;
          if (--(is_runtime_compiled(*candidate) ? compiled_left : precompiled_left) >= 0)
            candidates.push_back(std::move(*candidate));
        }
      } catch (const EnvironmentError& declined) {
        trace(fmt::format("cuDNN declines {}: {}\n{}", task.summary(), declined.what(), graph.describe()));
      }
      if (candidates.size() >= before + kRecastRuntimeCompiledTried) break;
    }
  }

  std::shared_ptr<Library> library_;
};

}  // namespace

bool may_run(const Task& task) {
  return std::ranges::any_of(kForms, [&](Form form) { return translate(task, form).has_value(); });
}

Form form_of(const Candidate& candidate) {
  return {candidate.knobs.contains("recast"), candidate.knobs.contains("generic")};
}
bool is_runtime_compiled(const Candidate& candidate) { return candidate.knobs.contains("jit"); }

bool can_build(const Task& task, const Candidate& candidate) { return translate(task, form_of(candidate)).has_value(); }

std::string engine_identity(const Task& task, const Candidate& candidate) {
  const OpGraph graph = translate(task, form_of(candidate)).value();
  const bool compiled = is_runtime_compiled(candidate);
  return fmt::format("{} {} {} {}", static_cast<int>(graph.ops[0].kind),
                     compiled ? task.anchor().is<Attention>() : graph.ops.size() > 1, candidate.engine, compiled);
}

PlanCode plan_code(const Task& task, const Candidate& candidate, std::string plan) {
  const OpGraph graph = translate(task, form_of(candidate)).value();
  return {std::move(plan), graph.arguments, graph.scalars};
}

int64_t query_version(const CudnnInstall& install) { return static_cast<int64_t>(load_api(install).cudnnGetVersion()); }

std::unique_ptr<Backend> make_backend(Device& device, const CudnnInstall& install) {
  unsetenv("CUDNN_LIB_CONFIG");  // Records must not depend on the user's setting.
  preload_nvrtc(install.library_directory);
  return std::make_unique<CudnnBackend>(device, install);
}

Runnable restore(Device& device, const CudnnInstall& install, const Task& task, const Candidate& candidate,
                 const std::string& plan) {
  // Left to itself, cuDNN loads its precompiled engines whether or not a plan uses them.
  setenv("CUDNN_LIB_CONFIG", is_runtime_compiled(candidate) ? "GRAPH_JIT_ONLY" : "FULL", 1);
  if (is_runtime_compiled(candidate)) preload_nvrtc(install.library_directory);
  return restore_plan(std::make_shared<Library>(device, install), task, translate(task, form_of(candidate)).value(),
                      plan);
}

}  // namespace smelt::cudnn
