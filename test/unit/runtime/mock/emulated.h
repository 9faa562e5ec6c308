// Lets the mock run the kernels that smelt generates, in the host emulator. Clusters and tensor maps are left out.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mock {

/// Its address stands in for the kernel's.
struct EmulatedKernel {
  static constexpr uint64_t kMark = 0x0b0f0b0f0b0f0b0f;

  uint64_t mark;  ///< Tells it from a hand-written kernel, whose code cannot begin so.
  const size_t* parameter_bytes;
  size_t parameter_count;
  void (*launch)(unsigned blocks, unsigned threads, unsigned shared_bytes, void** parameters);
};

#ifdef SMELT_KERNEL
template <auto Function>
struct Emulated;

template <typename... Parameters, void (*Function)(Parameters...)>
struct Emulated<Function> {
  explicit Emulated(Parameters... values) { Function(values...); }

  /// Braces evaluate the arguments in order.
  static void run_thread(void** parameters) { Emulated{*static_cast<Parameters*>(*parameters++)...}; }
  static void launch(unsigned blocks, unsigned threads, unsigned shared_bytes, void** parameters) {
    smelt::emulator::launch(run_thread, blocks, threads, 1, shared_bytes, parameters);
  }

  static constexpr size_t kBytes[] = {sizeof(Parameters)...};
  static constexpr EmulatedKernel kKernel{EmulatedKernel::kMark, kBytes, sizeof...(Parameters), launch};
};
#endif

}  // namespace mock
