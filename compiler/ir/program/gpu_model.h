#pragma once

#include <cstdint>
#include <string>

#include "compiler/ir/dtype.h"

namespace smelt {

/// The GPU that kernels are written and chosen for. It comes from the device when tuning, then from the tuning records,
/// and else from a table by architecture. Its rates only have to rank settings well enough for the best to be timed.
struct GpuModel {
  /// A common card of that compute capability, within the limits of all that run its machine code.
  static GpuModel typical(int sm);
  /// This GPU under the limits of an older architecture, whose kernels it runs as PTX.
  GpuModel standing_in_for(int older_sm) const;

  int sm = 0;  ///< The compute capability that kernels are compiled for, such as 90.
  int64_t multiprocessors = 0;
  int64_t shared_bytes = 0;  ///< The most that a block may have.
  int64_t cache_bytes = 0;   ///< L2.
  int stand_in = 0;          ///< The compute capability of a newer GPU that runs the kernels instead, or 0.

  bool operator==(const GpuModel&) const = default;

  /// The compute capability of the GPU that runs the kernels.
  int hardware() const { return stand_in != 0 ? stand_in : sm; }
  /// What follows "compute_" and "sm_" for nvcc.
  std::string virtual_architecture() const { return std::to_string(sm) + (has_wgmma() ? "a" : ""); }
  std::string real_architecture() const { return stand_in != 0 ? std::to_string(stand_in) : virtual_architecture(); }

  /// Whether the tensor cores take this type; F32 stands for TF32.
  bool multiplies(DType type) const {
    if (type == DType::E4M3) return sm >= 89;
    return type == DType::F16 || type == DType::I8 || type == DType::U8 ||
           (sm >= 80 && (type == DType::BF16 || type == DType::F32));
  }
  bool has_async_copy() const { return sm >= 80; }
  bool has_clusters() const { return sm >= 90; }
  /// Programmatic dependent launch.
  bool has_early_launch() const { return sm >= 90; }
  /// And TMA as the `tma` kernels use it. Both need sm_90a, which runs on no other architecture.
  bool has_wgmma() const { return sm == 90; }

  /// What the blocks on one multiprocessor can have together.
  int64_t multiprocessor_shared_bytes() const;
  /// What a kernel keeps to unless it has a multiprocessor to itself. Two such blocks fit on an H100.
  int64_t modest_shared_bytes() const;
  /// What a kernel with tiles asks for beyond them, for their alignment and for mbarriers.
  int64_t shared_slack() const { return has_clusters() ? 1024 + 256 : 0; }

  // Rates per multiprocessor and cycle.
  double products_per_cycle() const;  ///< Multiply-adds in 16 bits on the tensor cores, with f32 accumulators.
  double scalar_products_per_cycle() const;
  double loaded_bytes_per_cycle() const;  ///< From L2, with all multiprocessors at work.
  double stored_bytes_per_cycle() const;
  static constexpr double kSharedBytesPerCycle = 128;
  static constexpr double kLatencyCycles = 900;
};

}  // namespace smelt
