#include "runtime/device.h"

#include <algorithm>

namespace smelt::runtime {

void check(cudaError_t result, const char* action) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // Reported here, so the caller's own checks must not meet it again.
  throw Error(result == cudaErrorMemoryAllocation ? Status::OutOfMemory : Status::Failure, "cannot %s: %s", action,
              cudaGetErrorString(result));
}

DeviceMemory allocate(size_t bytes, const char* purpose) {
  void* memory = nullptr;
  const cudaError_t result = bytes > 0 ? cudaMalloc(&memory, bytes) : cudaSuccess;
  if (result == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw Error(Status::OutOfMemory, "cannot allocate %zu bytes of GPU memory for %s", bytes, purpose);
  }
  check(result, "allocate GPU memory");
  return DeviceMemory(static_cast<char*>(memory));
}

MappedWords allocate_mapped(size_t count) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, count * sizeof(int), cudaHostAllocMapped), "allocate pinned host memory");
  std::fill_n(static_cast<int*>(memory), count, 0);
  return MappedWords(static_cast<int*>(memory));
}

Stream create_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return Stream(stream);
}

Event create_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  return Event(event);
}

void copy(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copy to or from the GPU");
}

bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "use the stream");
  return status != cudaStreamCaptureStatusNone;
}

void check_driver() {
  constexpr int kMajor = CUDART_VERSION / 1000;
  int version = 0;
  if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0) {
    throw Error(Status::NoDevice,
                "no GPU: the NVIDIA driver (libcuda.so.1) was not found\n"
                "run this on a machine with an NVIDIA GPU and a driver for CUDA %d",
                kMajor);
  }
  if (version / 1000 < kMajor) {
    throw Error(Status::NoDevice,
                "the NVIDIA driver is too old: it supports CUDA %d.%d, and this model was built with CUDA %d\n"
                "update the driver, or build the model with an older CUDA Toolkit",
                version / 1000, version % 1000 / 10, kMajor);
  }
}

int choose_device(int requested, int sm, bool exact) {
  int count = 0;
  if (const cudaError_t result = cudaGetDeviceCount(&count); result != cudaSuccess) {
    cudaGetLastError();
    throw Error(Status::NoDevice, "no GPU: %s\ncheck nvidia-smi and CUDA_VISIBLE_DEVICES", cudaGetErrorString(result));
  }
  int device = requested;
  if (requested == -1) check(cudaGetDevice(&device), "find the current GPU");
  if (device < 0 || device >= count) {
    throw Error(Status::NoDevice, "there is no GPU %d: this process sees %d, numbered from 0", device, count);
  }
  int major = 0;
  int minor = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device), "query the GPU");
  check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device), "query the GPU");
  if (const int found = major * 10 + minor; exact ? found != sm : major != sm / 10 || found < sm) {
    throw Error(Status::WrongDevice,
                "this model was compiled for sm_%d, but GPU %d is sm_%d\ncompile it again with --target sm_%d", sm,
                device, found, found);
  }
  return device;
}

void reserve_shared_bytes(const void* kernel, unsigned bytes, int device) {
  if (bytes == 0) return;
  int most = 0;
  check(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device), "query the GPU");
  if (bytes > static_cast<unsigned>(most)) {
    throw Error(
        Status::WrongDevice,
        "this model was tuned for %u bytes of shared memory per block, but GPU %d has %d\ncompile it again on this GPU",
        bytes, device, most);
  }
  cudaFuncAttributes attributes = {};
  check(cudaFuncGetAttributes(&attributes, kernel), "load a kernel");
  if (static_cast<int>(bytes) <= attributes.maxDynamicSharedSizeBytes) return;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(bytes)),
        "reserve shared memory");
}

int count_multiprocessors(int device) {
  int count = 0;
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device), "query the GPU");
  return count;
}

bool can_start_early() {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "query the driver");
  return std::min(driver, CUDART_VERSION) >= 12030;
}

cudaGraphNode_t Graph::last_node(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  const cudaGraphNode_t* nodes = nullptr;
  size_t count = 0;
#if CUDART_VERSION >= 13000
  const cudaGraphEdgeData* edges = nullptr;
  check(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &edges, &count), "query the capture");
#else
  check(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &count), "query the capture");
#endif
  if (count != 1) throw Error(Status::Failure, "a captured kernel launch left %zu last nodes, not 1", count);
  return nodes[0];
}

void Graph::update(cudaGraphNode_t node, const cudaKernelNodeParams& parameters) {
  check(cudaGraphExecKernelNodeSetParams(executable_.get(), node, &parameters), "point the graph at new buffers");
}

void Graph::launch(cudaStream_t stream) const { check(cudaGraphLaunch(executable_.get(), stream), "launch the graph"); }

cudaError_t Graph::end_capture(cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  const cudaError_t result = cudaStreamEndCapture(stream, &graph);
  recording_.reset(graph);
  return result;
}

void Graph::instantiate(cudaStream_t stream) {
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiateWithFlags(&executable, recording_.get(), 0), "instantiate the graph");
  executable_.reset(executable);
  // Otherwise the first launch would allocate.
  check(cudaGraphUpload(executable, stream), "upload the graph");
  check(cudaStreamSynchronize(stream), "upload the graph");
}

}  // namespace smelt::runtime
