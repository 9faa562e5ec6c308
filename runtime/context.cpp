#include "runtime/context.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "runtime/device.h"

namespace smelt::runtime {
namespace {

template <typename... Parameters>
using DriverRoutine = int (*)(Parameters...);

/// The CUDA runtime has loaded the driver. The two number their errors alike.
struct Driver {
  template <typename... Parameters>
  DriverRoutine<Parameters...> find(const char* name) const {
    void* routine = library != nullptr ? dlsym(library, name) : nullptr;
    if (routine == nullptr) throw Error(Status::NoDevice, "the NVIDIA driver (libcuda.so.1) lacks %s", name);
    return reinterpret_cast<DriverRoutine<Parameters...>>(routine);
  }

  void* library = dlopen("libcuda.so.1", RTLD_LAZY);
  DriverRoutine<int*, int> get_device = find<int*, int>("cuDeviceGet");
  DriverRoutine<Context*, int> retain_primary = find<Context*, int>("cuDevicePrimaryCtxRetain");
  DriverRoutine<Context*> get_current = find<Context*>("cuCtxGetCurrent");
  DriverRoutine<Context> push = find<Context>("cuCtxPushCurrent_v2");
  DriverRoutine<Context*> pop = find<Context*>("cuCtxPopCurrent_v2");
};

/// Set by `context_on`, from which every Context comes. So a run never has to load it.
const Driver* driver = nullptr;

void check_driver_result(int result) { check(static_cast<cudaError_t>(result), "use the GPU"); }

std::mutex capture_mutex;

}  // namespace

Context context_on(int device) {
  static const Driver routines;
  [[maybe_unused]] static const bool is_set = (driver = &routines) != nullptr;
  Context context = nullptr;
  check_driver_result(driver->get_current(&context));
  int current = -1;
  if (context != nullptr) check(cudaGetDevice(&current), "find the current GPU");
  if (current == device) return context;
  int handle = 0;
  check_driver_result(driver->get_device(&handle, device));
  check_driver_result(driver->retain_primary(&context, handle));
  return context;
}

ContextScope::ContextScope(Context context) : ContextScope(context, std::nothrow) { check_driver_result(result_); }

ContextScope::ContextScope(Context context, std::nothrow_t) noexcept {
  Context current = nullptr;
  result_ = driver->get_current(&current);
  if (result_ != 0 || current == context) return;
  result_ = driver->push(context);
  pushed_ = result_ == 0;
}

ContextScope::~ContextScope() {
  Context popped = nullptr;
  if (pushed_) driver->pop(&popped);
}

CaptureLock::CaptureLock() : own_(capture_mutex), file_(open("/proc/self/fd", O_RDONLY | O_CLOEXEC)) {
  while (file_ >= 0 && flock(file_, LOCK_EX) != 0 && errno == EINTR) continue;
}

CaptureLock::~CaptureLock() {
  if (file_ < 0) return;
  flock(file_, LOCK_UN);  // Closing would not do, if another thread has forked meanwhile.
  close(file_);
}

}  // namespace smelt::runtime
