// A cuDNN that knows one plan, {"axpy": N}: tensor 3 = tensor 1 + scalar 4 * tensor 2.
#include <cudnn_graph.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <map>

#include "test/unit/runtime/mock/mock.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace {

struct Descriptor {
  std::string json;
  cudnnHandle_t handle = nullptr;
  int size = 0;
  std::vector<void*> pointers;
  std::vector<int64_t> ids;
  void* workspace = nullptr;
  bool is_plan = false;
  bool finalized = false;
};

Descriptor& descriptor_of(cudnnBackendDescriptor_t descriptor) { return *static_cast<Descriptor*>(descriptor); }

bool mock_load_parts() {
  void* graph = dlopen("libcudnn_graph.so.9", RTLD_LAZY);
  return reinterpret_cast<int (*)()>(dlsym(graph, "mock_load_optional_part"))() != 0;
}

template <typename T>
std::vector<T> array_of(const void* elements, int64_t count) {
  return {static_cast<const T*>(elements), static_cast<const T*>(elements) + count};
}

}  // namespace

size_t cudnnGetCudartVersion() { return CUDART_VERSION; }
const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "CUDNN_STATUS_BAD_PARAM"; }
void cudnnGetLastErrorString(char* message, size_t size) { std::snprintf(message, size, "the mock's last words"); }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  const char* config = std::getenv("CUDNN_LIB_CONFIG");
  if (std::getenv("MOCK_VERBOSE")) std::fprintf(stderr, "config: %s\n", config != nullptr ? config : "unset");
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

/// Lets a test see the moment at which the real one synchronises the device.
extern "C" {
void (*mock_on_destroy)() = nullptr;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  if (mock_on_destroy != nullptr) mock_on_destroy();
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new Descriptor{.is_plan = type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete &descriptor_of(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* elements) {
  Descriptor& target = descriptor_of(descriptor);
  if (name == CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION && type == CUDNN_TYPE_CHAR) {
    target.json.assign(static_cast<const char*>(elements), count);
  } else if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE && type == CUDNN_TYPE_HANDLE) {
    target.handle = array_of<cudnnHandle_t>(elements, count).at(0);
  } else if (name == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS && type == CUDNN_TYPE_VOID_PTR) {
    target.pointers = array_of<void*>(elements, count);
  } else if (name == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS && type == CUDNN_TYPE_INT64) {
    target.ids = array_of<int64_t>(elements, count);
  } else if (name == CUDNN_ATTR_VARIANT_PACK_WORKSPACE && type == CUDNN_TYPE_VOID_PTR) {
    target.workspace = array_of<void*>(elements, count).at(0);
  } else {
    return CUDNN_STATUS_BAD_PARAM;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  Descriptor& target = descriptor_of(descriptor);
  if (!mock_load_parts()) return CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH;
  if (target.is_plan) {
    // As the real one does.
    if (dlopen("libcudnn_engines_runtime_compiled.so.9", RTLD_LAZY) == nullptr) std::abort();
    const std::string start = R"({"axpy": )";
    if (!target.json.starts_with(start) || target.json.back() != '\0' || !target.handle) return CUDNN_STATUS_BAD_PARAM;
    target.size = std::stoi(target.json.substr(start.size()));
  }
  target.finalized = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
  const Descriptor& buffers = descriptor_of(pack);
  if (!descriptor_of(plan).finalized || !buffers.finalized || !buffers.workspace) return CUDNN_STATUS_BAD_PARAM;
  std::map<int64_t, float*> tensors;
  for (size_t at = 0; at < buffers.ids.size(); ++at)
    tensors[buffers.ids[at]] = static_cast<float*>(buffers.pointers[at]);
  handle->stream->submit([tensors, scalar = *tensors.at(4), size = descriptor_of(plan).size] {
    for (int at = 0; at < size; ++at) tensors.at(3)[at] = tensors.at(1)[at] + scalar * tensors.at(2)[at];
  });
  return CUDNN_STATUS_SUCCESS;
}
