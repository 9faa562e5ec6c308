#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <set>

#include "test/unit/runtime/mock/emulated.h"
#include "test/unit/runtime/mock/kernel.h"
#include "test/unit/runtime/mock/mock.h"

thread_local MockThreadIndex threadIdx;

struct CUgraphExec_st {
  std::vector<mock::Work> work;
};

struct CUevent_st {
  std::shared_ptr<double> time_us = std::make_shared<double>();
  bool captured = false;
  CUstream_st* stream = nullptr;  ///< Where it was last recorded, after `position` pieces of work.
  size_t position = 0;
};

namespace mock {
namespace {

/// The mock cannot tell how many parameters a hand-written kernel has. The tests' programs all have a step with this
/// many.
constexpr size_t kParameters = 4;
constexpr int kDefaultSharedBytes = 48 * 1024;
/// So that timing a generated model takes few runs.
constexpr double kEmulatedSlowdown = 100;

/// A kernel takes a microsecond per thread, and nothing else takes any time.
thread_local double clock_us = 0;

std::map<const void*, int> shared_limits;

int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : otherwise;
}

int shared_limit(const void* kernel) {
  return shared_limits.count(kernel) ? shared_limits[kernel] : kDefaultSharedBytes;
}

bool fails(const char* function) {
  if (machine().failing_function != function || machine().calls_before_failure-- > 0) return false;
  machine().failing_function.clear();
  return true;
}

CUstream_st& stream_of(cudaStream_t stream) {
  static CUstream_st default_stream;
  return stream != nullptr && stream != cudaStreamLegacy ? *stream : default_stream;
}

/// As the real runtime does, takes the primary context of GPU 0 where the thread has none.
Context* bound_context() {
  if (driver().stack().empty()) cudaSetDevice(0);
  return driver().stack().back();
}

std::mutex events_mutex;
std::set<CUevent_st*> events;

bool is_emulated(const void* kernel) { return std::memcmp(kernel, &EmulatedKernel::kMark, sizeof(uint64_t)) == 0; }

Work emulated_call(const EmulatedKernel* kernel, dim3 grid, dim3 block, size_t shared_bytes, void** parameters) {
  std::vector<std::vector<char>> values;
  for (size_t at = 0; at < kernel->parameter_count; ++at) {
    const char* first = static_cast<const char*>(parameters[at]);
    values.emplace_back(first, first + kernel->parameter_bytes[at]);
  }
  return [=] {
    static std::mutex emulator_mutex;
    const std::scoped_lock lock(emulator_mutex);
    std::vector<void*> addresses;
    for (const std::vector<char>& value : values) addresses.push_back(const_cast<char*>(value.data()));
    kernel->launch(grid.x, block.x, shared_bytes, addresses.data());
    clock_us += block.x * kEmulatedSlowdown;
  };
}

Work kernel_call(const void* kernel, dim3 grid, dim3 block, size_t shared_bytes, void** parameters) {
  if (is_emulated(kernel))
    return emulated_call(static_cast<const EmulatedKernel*>(kernel), grid, block, shared_bytes, parameters);
  std::array<void*, kParameters> arguments{};
  for (size_t at = 0; at < kParameters; ++at) arguments[at] = *static_cast<void**>(parameters[at]);
  return [=] {
    const auto function = reinterpret_cast<void (*)(void*, void*, void*, void*)>(const_cast<void*>(kernel));
    for (threadIdx.x = 0; threadIdx.x < block.x; ++threadIdx.x) std::apply(function, arguments);
    clock_us += block.x;
  };
}

template <typename T>
cudaError_t create(T** result) {
  bound_context();
  *result = new T;
  ++counts().created;
  return cudaSuccess;
}

template <typename T>
cudaError_t destroy(T* object) {
  bound_context();
  delete object;
  ++counts().destroyed;
  return cudaSuccess;
}

}  // namespace

Machine::Machine()
    : driver(setting("MOCK_DRIVER", CUDART_VERSION)),
      devices(setting("MOCK_DEVICES", 2)),
      sm(setting("MOCK_SM", 90)),
      multiprocessors(setting("MOCK_MULTIPROCESSORS", 132)) {}

Machine& machine() {
  static Machine machine;
  return machine;
}

Driver& driver() {
  static auto* const get = reinterpret_cast<Driver* (*)()>(dlsym(dlopen(MOCK_DRIVER_PATH, RTLD_NOW), "mock_driver"));
  return *get();
}

Counts& counts() {
  static Counts counts;
  return counts;
}

}  // namespace mock

using namespace mock;

#define MAY_FAIL(error) \
  if (fails(__func__)) return (error)

cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorNoDevice ? "no CUDA-capable device is detected" : "mock failure";
}

cudaError_t cudaDriverGetVersion(int* version) {
  driver();
  *version = machine().driver;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = machine().devices;
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDevice(int* device) {
  *device = driver().stack().empty() ? 0 : driver().stack().back()->device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  std::vector<Context*>& stack = driver().stack();
  if (!stack.empty()) stack.pop_back();
  stack.push_back(driver().retain_primary(device));
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  *value = attribute == cudaDevAttrComputeCapabilityMajor ? machine().sm / 10 : machine().sm % 10;
  if (attribute == cudaDevAttrMultiProcessorCount) *value = machine().multiprocessors;
  if (attribute == cudaDevAttrMaxSharedMemoryPerBlockOptin)
    *value = (machine().sm == 80 ? 163 : machine().sm == 90 ? 227 : 99) << 10;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t size) {
  MAY_FAIL(cudaErrorMemoryAllocation);
  bound_context();
  if (posix_memalign(memory, 256, size) != 0) return cudaErrorMemoryAllocation;
  std::memset(*memory, 0xff, size);
  ++counts().created;
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  bound_context();
  std::free(memory);
  ++counts().destroyed;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = size_t{1} << 30;
  *free = *total - (counts().created - counts().destroyed);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** memory, size_t size, unsigned /*flags*/) { return cudaMalloc(memory, size); }
cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind /*kind*/, cudaStream_t stream) {
  stream_of(stream).submit([=] { std::memcpy(to, from, size); });
  return cudaSuccess;
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  if (width > to_pitch || width > from_pitch) return cudaErrorInvalidPitchValue;
  for (size_t row = 0; row < height; ++row) {
    cudaMemcpyAsync(static_cast<char*>(to) + row * to_pitch, static_cast<const char*>(from) + row * from_pitch, width,
                    kind, stream);
  }
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t size, cudaStream_t stream) {
  stream_of(stream).submit([=] { std::memset(to, value, size); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) { return create(stream); }

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  if (stream->capture != nullptr) std::abort();
  const std::scoped_lock lock(events_mutex);
  for (CUevent_st* event : events) {
    if (event->stream != stream) continue;
    stream->drain(event->position);
    event->stream = nullptr;
  }
  return destroy(stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  CUstream_st& stream = stream_of(handle);
  const std::scoped_lock lock(stream.mutex);
  if (stream.capture != nullptr) return cudaErrorStreamCaptureUnsupported;
  stream.drain();
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  attributes->maxDynamicSharedSizeBytes = shared_limit(kernel);
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute /*attribute*/, int value) {
  shared_limits[kernel] = value;
  return cudaSuccess;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* launch, const void* kernel, void** parameters) {
  MAY_FAIL(cudaErrorLaunchOutOfResources);
  const bool has_grid = is_emulated(kernel) ? launch->gridDim.x > 0 : launch->gridDim.x == 1;
  if (!has_grid || launch->dynamicSmemBytes > shared_limit(kernel)) return cudaErrorInvalidValue;
  ++counts().kernel_launches;
  counts().early_launches += static_cast<int>(launch->numAttrs);
  stream_of(launch->stream)
      .submit(kernel_call(kernel, launch->gridDim, launch->blockDim, launch->dynamicSmemBytes, parameters));
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  return create(&stream->capture);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = stream->capture;
  stream->capture = nullptr;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = stream_of(stream).capture != nullptr ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* /*id*/,
                                     cudaGraph_t* /*graph*/, const cudaGraphNode_t** nodes,
#if CUDART_VERSION >= 13000
                                     const cudaGraphEdgeData** /*edges*/,
#endif
                                     size_t* count) {
  *nodes = &stream->last_node;
  *count = 1;
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  MAY_FAIL(cudaErrorMemoryAllocation);
  create(executable);
  for (const CUgraphNode_st& node : graph->nodes) (*executable)->work.push_back(node.work);
  return cudaSuccess;
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* parameters) {
  MAY_FAIL(cudaErrorInvalidValue);
  ++counts().node_updates;
  executable->work.at(node->position) = kernel_call(parameters->func, parameters->gridDim, parameters->blockDim,
                                                    parameters->sharedMemBytes, parameters->kernelParams);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  if (stream_of(stream).capture != nullptr) return cudaErrorStreamCaptureUnsupported;
  ++counts().graph_launches;
  counts().last_launch_context = bound_context();
  for (const Work& work : executable->work) stream_of(stream).submit(work);
  return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t /*executable*/, cudaStream_t /*stream*/) { return cudaSuccess; }
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy(executable); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  create(event);
  const std::scoped_lock lock(events_mutex);
  events.insert(*event);
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const std::scoped_lock lock(events_mutex);
  events.erase(event);
  return destroy(event);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  CUstream_st& stream = stream_of(handle);
  if (stream.capture == nullptr) stream.submit([time = event->time_us] { *time = clock_us; });
  const std::scoped_lock lock(events_mutex);
  event->stream = &stream;
  event->position = stream.done + stream.pending.size();
  event->captured = stream.capture != nullptr;
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned /*flags*/) {
  if (event->stream == nullptr) return cudaSuccess;
  CUstream_st& stream = stream_of(handle);
  if (event->captured != (stream.capture != nullptr)) return cudaErrorStreamCaptureIsolation;
  stream.submit([other = event->stream, position = event->position] { other->drain(position); });
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (event->captured) return cudaErrorCapturedEvent;
  if (event->stream != nullptr) event->stream->drain(event->position);
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = static_cast<float>((*end->time_us - *start->time_us) / 1000);
  return cudaSuccess;
}
