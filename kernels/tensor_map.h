// Has the driver make the tensor maps that a kernel takes. This is host code.
#pragma once

#include <dlfcn.h>

#include <cstddef>

#include "kernels/tensor_layout.h"

namespace smelt {

constexpr size_t kTensorMapBytes = 128;

/// Writes a map per layout to `maps`, which is aligned to 64 bytes, and gives a CUresult. The driver must be running.
/// Its header is not needed: the numbers below are values of its enumerations.
inline int encode_tensor_maps(const TensorLayout* layouts, size_t count, void* const* operands, void* maps) {
  constexpr int kUint8 = 0, kUint16 = 1, kTf32 = 11, kNoInterleave = 0, kPromote128 = 2, kFillZeros = 0;
  constexpr int kSwizzle32 = 1, kSwizzle64 = 2, kSwizzle128 = 3, kNotFound = 500;
  using Tiled = int(void*, int, uint32_t, void*, const uint64_t*, const uint64_t*, const uint32_t*, const uint32_t*,
                    int, int, int, int);
  using Windowed = int(void*, int, uint32_t, void*, const uint64_t*, const uint64_t*, const int*, const int*, uint32_t,
                       uint32_t, const uint32_t*, int, int, int, int);
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  static auto* const tiled = reinterpret_cast<Tiled*>(dlsym(driver, "cuTensorMapEncodeTiled"));
  static auto* const windowed = reinterpret_cast<Windowed*>(dlsym(driver, "cuTensorMapEncodeIm2col"));
  int status = tiled != nullptr && windowed != nullptr ? 0 : kNotFound;
  for (size_t i = 0; i < count && status == 0; ++i) {
    const TensorLayout& x = layouts[i];
    void* map = static_cast<char*>(maps) + i * kTensorMapBytes;
    const int type = x.element_bytes == 1 ? kUint8 : x.element_bytes == 2 ? kUint16 : kTf32;
    const int swizzle = x.row_bytes() == 32 ? kSwizzle32 : x.row_bytes() == 64 ? kSwizzle64 : kSwizzle128;
    if (operands[x.operand] == nullptr) continue;  // A caller's buffer, before the first run.
    status = x.has_windows ? windowed(map, type, x.rank, operands[x.operand], x.extents, x.strides, x.first, x.last,
                                      x.box[0], x.box[1], x.steps, kNoInterleave, swizzle, kPromote128, kFillZeros)
                           : tiled(map, type, x.rank, operands[x.operand], x.extents, x.strides, x.box, x.steps,
                                   kNoInterleave, swizzle, kPromote128, kFillZeros);
  }
  return status;
}

/// The same for a constant array, in the form that the runtime calls.
template <const auto& Layouts>
int encode_maps_of(void* const* operands, void* maps) {
  return encode_tensor_maps(Layouts, sizeof Layouts / sizeof Layouts[0], operands, maps);
}

}  // namespace smelt
