#include "compiler/ir/program/gpu_model.h"

#include <algorithm>
#include <ranges>

namespace smelt {
namespace {

struct Architecture {
  int sm;
  int64_t multiprocessors;
  int64_t shared_kib;
  int64_t cache_mib;
  double products;
  double scalar_products;
  double loaded_bytes;
  double stored_bytes;
};

/// Each row holds up to the next. The sizes are the named card's, and the arithmetic rates those of the architecture's
/// fastest chip. The bandwidths are estimates.
constexpr Architecture kArchitectures[] = {
    {75, 40, 64, 4, 512, 64, 24, 12},         // T4
    {80, 108, 163, 40, 1024, 64, 36, 20},     // A100
    {86, 80, 99, 6, 512, 128, 20, 12},        // A10G
    {87, 16, 163, 4, 1024, 128, 24, 12},      // Jetson AGX Orin
    {88, 58, 99, 48, 512, 128, 24, 12},       // L4, which is sm_89
    {90, 132, 227, 50, 2048, 128, 44, 24},    // H100
    {100, 148, 227, 126, 4096, 128, 44, 24},  // B200
    {120, 84, 99, 64, 512, 128, 32, 16},      // GeForce RTX 5080
};

const Architecture& architecture_of(int sm) {
  for (const Architecture& row : std::views::reverse(kArchitectures)) {
    if (row.sm <= sm) return row;
  }
  return kArchitectures[0];
}

}  // namespace

GpuModel GpuModel::typical(int sm) {
  const Architecture& row = architecture_of(sm);
  // Machine code for sm_80 also runs on sm_86 and sm_89, which have less shared memory.
  return {sm, row.multiprocessors, architecture_of(sm == 80 ? 86 : sm).shared_kib << 10, row.cache_mib << 20};
}

GpuModel GpuModel::standing_in_for(int older_sm) const {
  return {older_sm, multiprocessors, std::min(shared_bytes, architecture_of(older_sm).shared_kib << 10), cache_bytes,
          sm};
}

int64_t GpuModel::multiprocessor_shared_bytes() const { return architecture_of(hardware()).shared_kib << 10; }
int64_t GpuModel::modest_shared_bytes() const { return std::min(shared_bytes, int64_t{98} << 10); }
double GpuModel::products_per_cycle() const { return architecture_of(hardware()).products; }
double GpuModel::scalar_products_per_cycle() const { return architecture_of(hardware()).scalar_products; }
double GpuModel::loaded_bytes_per_cycle() const { return architecture_of(hardware()).loaded_bytes; }
double GpuModel::stored_bytes_per_cycle() const { return architecture_of(hardware()).stored_bytes; }

}  // namespace smelt
