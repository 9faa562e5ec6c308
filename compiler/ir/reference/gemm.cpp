#include "compiler/ir/reference/gemm.h"

// Eigen chooses its blocks, and so the order of its sums, by the cache sizes that it finds. Fixed sizes make folded
// weights the same on every machine.
#define EIGEN_NO_CPUID
#define EIGEN_NO_DEBUG
#include <Eigen/Core>

namespace smelt::reference {

template <>
void gemm(int64_t m, int64_t n, int64_t k, Matrix<const float> a, Matrix<const float> b, Matrix<float> c) {
  using Dense = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using Stride = Eigen::OuterStride<>;
  const Eigen::Map<const Dense, Eigen::Unaligned, Stride> left(a.data, m, k, Stride(a.stride));
  const Eigen::Map<const Dense, Eigen::Unaligned, Stride> right(b.data, k, n, Stride(b.stride));
  Eigen::Map<Dense, Eigen::Unaligned, Stride>(c.data, m, n, Stride(c.stride)).noalias() = left * right;
}

}  // namespace smelt::reference
