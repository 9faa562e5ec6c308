// Living in another program's process: its threads' CUDA contexts, and its other models.
#pragma once

#include <mutex>
#include <new>

struct CUctx_st;

namespace smelt::runtime {

using Context = CUctx_st*;

/// The thread's current context if that is on `device`, else the device's primary context, which stays for good.
Context context_on(int device);

/// Pushes a context on the thread's stack, and pops it afterwards. cudaSetDevice cannot undo itself: it replaces a
/// context that the caller created, and creates one on the device that it returns to.
class ContextScope {
 public:
  explicit ContextScope(Context context);
  /// For destructors, which may run after the driver has shut down.
  ContextScope(Context context, std::nothrow_t) noexcept;
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  int result_ = 0;
  bool pushed_ = false;
};

/// Held while capturing a graph, and while destroying anything: destroying a cuDNN handle synchronises the device,
/// which would spoil a capture on another thread.
///
/// It is one lock for all models of a process. Their libraries share no symbol, so it is an flock on /proc/self/fd.
/// Without /proc, it covers this model alone.
class CaptureLock {
 public:
  CaptureLock();
  CaptureLock(const CaptureLock&) = delete;
  CaptureLock& operator=(const CaptureLock&) = delete;
  ~CaptureLock();

 private:
  std::scoped_lock<std::mutex> own_;
  int file_;
};

}  // namespace smelt::runtime
