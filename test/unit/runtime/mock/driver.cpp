// The part of libcuda.so.1 that keeps contexts, and enough more for a test to be a program of the driver API.
#include <cuda.h>

#include <cstdlib>
#include <cstring>

#include "test/unit/runtime/mock/mock.h"

namespace {

std::vector<mock::Context*>& stack() {
  thread_local std::vector<mock::Context*> contexts;
  return contexts;
}

}  // namespace

extern "C" mock::Driver* mock_driver() {
  static mock::Driver driver{stack};
  return &driver;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = mock_driver()->retain_primary(device);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = stack().empty() ? nullptr : stack().back();
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  stack().push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (stack().empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *context = stack().back();
  stack().pop_back();
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  *flags = 0;
  *active = mock_driver()->primaries[device].active ? 1 : 0;
  return CUDA_SUCCESS;
}

extern "C" CUresult cuCtxCreate_v2(CUcontext* context, unsigned /*flags*/, CUdevice device) {
  *context = new mock::Context{device, true};
  return cuCtxPushCurrent(*context);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return posix_memalign(reinterpret_cast<void**>(address), 256, size) == 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr address) {
  std::free(reinterpret_cast<void*>(address));  // NOLINT(performance-no-int-to-ptr)
  return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes addresses as integers.
  stream->submit([=] { std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<void*>(from), size); });
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  *stream = new CUstream_st;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  stream->drain();
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** text) {
  *text = "mock failure";
  return CUDA_SUCCESS;
}
