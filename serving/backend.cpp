// The functions that Triton calls. One backend serves every model, through the model's function table.
#include <algorithm>
#include <string_view>

#include "serving/failure.h"
#include "serving/runner.h"

namespace smelt::serving {
namespace {

void check_triton_version() {
  uint32_t major = 0;
  uint32_t minor = 0;
  check(triton::TRITONBACKEND_ApiVersion(&major, &minor));
  if (major == triton::kApiMajorVersion) return;
  throw std::runtime_error("this backend needs version 1 of Triton's backend API, not " + std::to_string(major));
}

std::string version_folder(triton::Model* model) {
  int artifact_type = 0;
  const char* folder = nullptr;
  uint64_t version = 0;
  check(TRITONBACKEND_ModelRepository(model, &artifact_type, &folder));
  check(TRITONBACKEND_ModelVersion(model, &version));
  return folder + ("/" + std::to_string(version));
}

/// Triton writes this JSON itself, with every field, and these before any whose keys a user chooses.
Settings settings_of(triton::Model* model) {
  triton::Message* message = nullptr;
  check(TRITONBACKEND_ModelConfig(model, triton::kConfigVersion, &message));
  const std::shared_ptr<triton::Message> owner(message, [](auto* old) { ignore(TRITONSERVER_MessageDelete(old)); });
  const char* text = nullptr;
  size_t bytes = 0;
  check(TRITONSERVER_MessageSerializeToJson(message, &text, &bytes));
  const std::string config(text, bytes);
  const auto number = [&](std::string_view key) -> int64_t {
    const size_t at = config.find(key);
    return at != std::string::npos ? std::stol(config.substr(at + key.size())) : 0;
  };
  return {number("\"max_batch_size\":") > 0, std::max<int64_t>(number("\"max_candidate_sequences\":"), 1)};
}

/// Where Triton has no GPU that it takes, the instance is of another kind. The model then tries the first, and says
/// what is wrong.
int device_of(triton::Instance* instance) {
  triton::InstanceKind kind{};
  int32_t device = 0;
  check(TRITONBACKEND_ModelInstanceKind(instance, &kind));
  if (kind == triton::InstanceKind::Gpu) check(TRITONBACKEND_ModelInstanceDeviceId(instance, &device));
  return device;
}

ServedModel* state_of(triton::Model* model) {
  void* state = nullptr;
  check(TRITONBACKEND_ModelState(model, &state));
  return static_cast<ServedModel*>(state);
}

Runner* state_of(triton::Instance* instance) {
  void* state = nullptr;
  check(TRITONBACKEND_ModelInstanceState(instance, &state));
  return static_cast<Runner*>(state);
}

}  // namespace

extern "C" {
#pragma GCC visibility push(default)

triton::Error* TRITONBACKEND_ModelInitialize(triton::Model* model) {
  return attempt([&] {
    check_triton_version();
    check(TRITONBACKEND_ModelSetState(model, new ServedModel(version_folder(model), settings_of(model))));
  });
}

triton::Error* TRITONBACKEND_ModelFinalize(triton::Model* model) {
  return attempt([&] { delete state_of(model); });
}

triton::Error* TRITONBACKEND_ModelInstanceInitialize(triton::Instance* instance) {
  return attempt([&] {
    triton::Model* model = nullptr;
    check(TRITONBACKEND_ModelInstanceModel(instance, &model));
    check(TRITONBACKEND_ModelInstanceSetState(instance, new Runner(instance, *state_of(model), device_of(instance))));
  });
}

triton::Error* TRITONBACKEND_ModelInstanceFinalize(triton::Instance* instance) {
  return attempt([&] { delete state_of(instance); });
}

triton::Error* TRITONBACKEND_ModelInstanceExecute(triton::Instance* instance, triton::Request** requests,
                                                  uint32_t count) {
  return attempt([&] { state_of(instance)->answer(requests, count); });
}

#pragma GCC visibility pop
}  // extern "C"

}  // namespace smelt::serving
