#pragma once

#include <algorithm>
#include <cstdint>

namespace smelt::reference {

/// A row-major matrix whose rows start `stride` elements apart.
template <typename T>
struct Matrix {
  T* data;
  int64_t stride;
};

/// `c = a b`, where a is m x k and b is k x n. It runs on the calling thread.
template <typename T>
void gemm(int64_t m, int64_t n, int64_t k, Matrix<const T> a, Matrix<const T> b, Matrix<T> c) {
  for (int64_t i = 0; i < m; ++i) {
    T* row = c.data + i * c.stride;
    std::fill_n(row, n, T{});
    for (int64_t p = 0; p < k; ++p) {
      for (int64_t j = 0; j < n; ++j) row[j] += a.data[i * a.stride + p] * b.data[p * b.stride + j];
    }
  }
}

/// Real models are float, so that one goes to Eigen.
template <>
void gemm(int64_t m, int64_t n, int64_t k, Matrix<const float> a, Matrix<const float> b, Matrix<float> c);

}  // namespace smelt::reference
