#include "compiler/backends/gpu/device.h"

#include <cuda.h>

#include <algorithm>
#include <mutex>

#include "compiler/backends/gpu/nvrtc.h"
#include "compiler/backends/gpu/shared_library.h"
#include "compiler/support/error.h"
#include "kernels/tensor_map.h"

namespace smelt {
namespace {

struct Driver {
  SharedLibrary library{"libcuda.so.1"};
  SMELT_ROUTINE(cuInit);
  SMELT_ROUTINE(cuGetErrorString);
  SMELT_ROUTINE(cuDeviceGetName);
  SMELT_ROUTINE(cuDeviceGetAttribute);
  SMELT_ROUTINE(cuDevicePrimaryCtxRetain);
  SMELT_ROUTINE(cuCtxSetCurrent);
  SMELT_ROUTINE(cuMemAlloc);
  SMELT_ROUTINE(cuMemFree);
  SMELT_ROUTINE(cuMemsetD8Async);
  SMELT_ROUTINE(cuMemcpyAsync);
  SMELT_ROUTINE(cuStreamCreate);
  SMELT_ROUTINE(cuStreamSynchronize);
  SMELT_ROUTINE(cuStreamBeginCapture);
  SMELT_ROUTINE(cuStreamEndCapture);
  SMELT_ROUTINE(cuGraphInstantiateWithFlags);
  SMELT_ROUTINE(cuGraphUpload);
  SMELT_ROUTINE(cuGraphLaunch);
  SMELT_ROUTINE(cuGraphDestroy);
  SMELT_ROUTINE(cuGraphExecDestroy);
  SMELT_ROUTINE(cuEventCreate);
  SMELT_ROUTINE(cuEventRecord);
  SMELT_ROUTINE(cuModuleLoadData);
  SMELT_ROUTINE(cuModuleGetFunction);
  SMELT_ROUTINE(cuFuncSetAttribute);
  SMELT_ROUTINE(cuLaunchKernelEx);
  // By its first name, which drivers of every version export.
  CUresult (*elapsed_time)(float*, CUevent,
                           CUevent) = reinterpret_cast<decltype(elapsed_time)>(library.symbol("cuEventElapsedTime"));

  std::string describe(CUresult result) const {
    const char* text = "unknown error";
    cuGetErrorString(result, &text);
    return text != nullptr ? text : "unknown error";
  }

  void check(CUresult result, const char* doing) const {
    if (result != CUDA_SUCCESS) throw EnvironmentError("the GPU failed while {}: {}", doing, describe(result));
  }

  int attribute(CUdevice_attribute which) const {
    int value = 0;
    check(cuDeviceGetAttribute(&value, which, 0), "being queried");
    return value;
  }

  int sm() const {
    return attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
           attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  }
};

CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

/// Lives as long as its process, which is a child that ends without cleaning up; so modules and events are never freed.
class CudaDevice : public Device {
 public:
  CudaDevice(const GpuModel& target, fs::path cudnn_directory)
      : target_(target), cudnn_directory_(std::move(cudnn_directory)) {
    cuda_.check(cuda_.cuInit(0), "starting");
    cuda_.check(cuda_.cuDevicePrimaryCtxRetain(&context_, 0), "creating a context");
    cuda_.check(cuda_.cuCtxSetCurrent(context_), "creating a context");
    cuda_.check(cuda_.cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "creating a stream");
    for (CUevent* event : {&start_, &stop_}) cuda_.check(cuda_.cuEventCreate(event, 0), "creating an event");
  }

  Memory allocate(int64_t bytes) override {
    CUdeviceptr address = 0;
    const CUresult result = cuda_.cuMemAlloc(&address, std::max<int64_t>(bytes, 1));
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    cuda_.check(result, "allocating");
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver gives addresses as integers.
    return {reinterpret_cast<std::byte*>(address), [this](std::byte* first) { cuda_.cuMemFree(address_of(first)); }};
  }

  void fill(std::byte* first, uint8_t value, int64_t bytes) override {
    cuda_.check(cuda_.cuMemsetD8Async(address_of(first), value, bytes, stream_), "filling memory");
  }

  void copy(void* to, const void* from, int64_t bytes) override {
    if (bytes == 0) return;
    cuda_.check(cuda_.cuMemcpyAsync(address_of(to), address_of(from), bytes, stream_), "copying");
    cuda_.check(cuda_.cuStreamSynchronize(stream_), "copying");
  }

  std::optional<std::string> finish() override {
    const CUresult result = cuda_.cuStreamSynchronize(stream_);
    return result == CUDA_SUCCESS ? std::nullopt : std::optional(cuda_.describe(result));
  }

  Launcher load(const KernelCode& kernel) override {
    std::call_once(compiler_made_, [&] { compiler_.emplace(target_, cudnn_directory_); });
    const std::string cubin = compiler_->compile(kernel).cubin;
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    cuda_.check(cuda_.cuCtxSetCurrent(context_), "loading a kernel");
    cuda_.check(cuda_.cuModuleLoadData(&module, cubin.data()), "loading a kernel");
    cuda_.check(cuda_.cuModuleGetFunction(&function, module, kernel.name.c_str()), "loading a kernel");
    cuda_.check(
        cuda_.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel.shared_bytes),
        "reserving shared memory");
    const CUlaunchConfig shape{static_cast<unsigned>(kernel.blocks),       1,      1,
                               static_cast<unsigned>(kernel.threads),      1,      1,
                               static_cast<unsigned>(kernel.shared_bytes), stream_};
    return [this, function, shape, early = kernel.launches_early && target_.has_early_launch(),
            layouts = kernel.tensor_maps](std::vector<void*> arguments) {
      CUlaunchAttribute serialisation{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
      serialisation.value.programmaticStreamSerializationAllowed = 1;
      CUlaunchConfig config = shape;
      config.attrs = &serialisation;
      config.numAttrs = early ? 1 : 0;
      std::vector<void*> parameters;
      for (void*& argument : arguments) parameters.push_back(static_cast<void*>(&argument));
      std::vector<CUtensorMap> maps(layouts.size());
      if (!maps.empty()) {
        cuda_.check(
            static_cast<CUresult>(encode_tensor_maps(layouts.data(), maps.size(), arguments.data(), maps.data())),
            "making a tensor map");
        parameters.push_back(maps.data());
      }
      cuda_.check(cuda_.cuLaunchKernelEx(&config, function, parameters.data(), nullptr), "launching a kernel");
    };
  }

  double time(const std::function<void()>& enqueue, const std::function<void()>& prepare, int runs) override {
    const auto graph = capture(enqueue);
    CUgraphExec replay = nullptr;
    cuda_.check(cuda_.cuGraphInstantiateWithFlags(&replay, graph.get(), 0), "instantiating a graph");
    const std::unique_ptr<CUgraphExec_st, decltype(cuda_.cuGraphExecDestroy)> owner(replay, cuda_.cuGraphExecDestroy);
    cuda_.check(cuda_.cuGraphUpload(replay, stream_), "uploading a graph");
    std::vector<float> milliseconds(runs);
    for (float& elapsed : milliseconds) {
      prepare();
      cuda_.check(cuda_.cuEventRecord(start_, stream_), "timing");
      cuda_.check(cuda_.cuGraphLaunch(replay, stream_), "timing");
      cuda_.check(cuda_.cuEventRecord(stop_, stream_), "timing");
      cuda_.check(cuda_.cuStreamSynchronize(stream_), "timing");
      cuda_.check(cuda_.elapsed_time(&elapsed, start_, stop_), "timing");
    }
    std::ranges::sort(milliseconds);
    return 1000.0 * milliseconds[(runs - 1) / 2];
  }

  void* stream() override { return stream_; }
  int64_t cache_bytes() override { return cuda_.attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE); }

 private:
  std::shared_ptr<CUgraph_st> capture(const std::function<void()>& enqueue) {
    CUgraph graph = nullptr;
    cuda_.check(cuda_.cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_RELAXED), "capturing a graph");
    try {
      enqueue();
    } catch (const Error&) {
      if (cuda_.cuStreamEndCapture(stream_, &graph) == CUDA_SUCCESS) cuda_.cuGraphDestroy(graph);
      throw;
    }
    cuda_.check(cuda_.cuStreamEndCapture(stream_, &graph), "capturing a graph");
    return {graph, cuda_.cuGraphDestroy};
  }

  Driver cuda_;
  GpuModel target_;
  fs::path cudnn_directory_;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  CUevent start_ = nullptr;
  CUevent stop_ = nullptr;
  std::once_flag compiler_made_;
  std::optional<KernelCompiler> compiler_;
};

}  // namespace

std::optional<GpuInfo> query_gpu() {
  try {
    const Driver cuda;
    char name[256] = {};
    cuda.check(cuda.cuInit(0), "starting");
    cuda.check(cuda.cuDeviceGetName(name, sizeof name - 1, 0), "being queried");
    return GpuInfo{name,
                   {cuda.sm(), cuda.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                    cuda.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
                    cuda.attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)}};
  } catch (const EnvironmentError&) {
    return std::nullopt;
  }
}

std::unique_ptr<Device> open_gpu(const GpuModel& target, const fs::path& cudnn_directory) {
  return std::make_unique<CudaDevice>(target, cudnn_directory);
}

}  // namespace smelt
