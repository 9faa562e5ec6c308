#include "serving/gpu.h"

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace smelt::serving {
namespace {

constexpr unsigned kNonBlocking = 1;

/// A function of the driver. Device addresses are passed as the pointers that they are under unified addressing.
template <typename... Parameters>
class Routine {
 public:
  explicit Routine(const char* name) {
    void* library = dlopen("libcuda.so.1", RTLD_LAZY);
    function_ = reinterpret_cast<int (*)(Parameters...)>(library != nullptr ? dlsym(library, name) : nullptr);
    if (function_ == nullptr) throw std::runtime_error(std::string("cannot use the NVIDIA driver: ") + dlerror());
  }

  int operator()(Parameters... arguments) const { return function_(arguments...); }

 private:
  int (*function_)(Parameters...);
};

struct Driver {
  Routine<int, const char**> get_error_string{"cuGetErrorString"};
  Routine<int*, int> get_device{"cuDeviceGet"};
  Routine<void**, int> retain_primary_context{"cuDevicePrimaryCtxRetain"};
  Routine<void*> push_context{"cuCtxPushCurrent_v2"};
  Routine<void**> pop_context{"cuCtxPopCurrent_v2"};
  Routine<void**, unsigned> create_stream{"cuStreamCreate"};
  Routine<void*> destroy_stream{"cuStreamDestroy_v2"};
  Routine<void*> synchronize{"cuStreamSynchronize"};
  Routine<void**, size_t> allocate{"cuMemAlloc_v2"};
  Routine<void*> free{"cuMemFree_v2"};
  Routine<void*, const void*, size_t, void*> copy{"cuMemcpyAsync"};
};

const Driver& driver() {
  static const Driver routines;
  return routines;
}

void check_result(int result, const char* action) {
  if (result == 0) return;
  const char* cause = nullptr;
  driver().get_error_string(result, &cause);
  throw std::runtime_error(std::string("cannot ") + action + ": " + (cause != nullptr ? cause : "unknown error"));
}

/// Calls a routine in a context, and leaves the thread's own as it was.
template <typename Call, typename... Arguments>
int in_context(void* context, const Call& call, Arguments... arguments) {
  if (const int refusal = driver().push_context(context); refusal != 0) return refusal;
  const int result = call(arguments...);
  driver().pop_context(&context);
  return result;
}

}  // namespace

GpuStream::GpuStream(int device) {
  int handle = 0;
  check_result(driver().get_device(&handle, device), "find the GPU");
  check_result(driver().retain_primary_context(&context_, handle), "use the GPU");
  void* stream = nullptr;
  check_result(in_context(context_, driver().create_stream, &stream, kNonBlocking), "create a stream");
  stream_.reset(stream, [context = context_](void* old) { in_context(context, driver().destroy_stream, old); });
}

std::shared_ptr<char> GpuStream::allocate(size_t bytes) const {
  if (bytes == 0) return nullptr;
  void* memory = nullptr;
  check_result(in_context(context_, driver().allocate, &memory, bytes), "allocate the inputs and outputs");
  return {static_cast<char*>(memory), [context = context_](void* old) { in_context(context, driver().free, old); }};
}

void GpuStream::copy(void* to, const void* from, size_t bytes) const {
  if (bytes > 0) check_result(in_context(context_, driver().copy, to, from, bytes, handle()), "copy a tensor");
}

void GpuStream::wait() const { check_result(in_context(context_, driver().synchronize, handle()), "copy a tensor"); }

}  // namespace smelt::serving
