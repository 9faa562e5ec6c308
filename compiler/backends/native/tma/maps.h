// The tensor maps by which the `tma` kernel loads a product's operands, `row_bytes` of K at a time.
#pragma once

#include "compiler/backends/native/product.h"

namespace smelt::native {

/// Of an axis of a tensor map.
constexpr int64_t kLargestExtent = INT32_MAX / 2;

inline bool has_whole_sets(const Product& product) { return product.columns % kColumnSet == 0; }

/// Its rows are permuted within each set of columns. See permuted_column in kernels/device/mma.cuh. The last axis
/// counts the sets. Without whole ones a copy takes just one, and the third axis counts all runs.
TensorLayout weights_layout(const Product& product, const Product::Term& term, int64_t row_bytes, int64_t columns);

/// The same weights as a plain matrix.
TensorLayout unpermuted_layout(const Product& product, const Product::Term& term, int64_t row_bytes, int64_t columns);

/// For so many of the result's rows: as a matrix, or else one tap of their windows. Nothing if TMA can do neither well.
std::optional<TensorLayout> rows_layout(const Product& product, const Product::Term& term, int64_t row_bytes,
                                        int64_t rows);

/// For a Conv's input, in patches of a height and a width.
std::optional<TensorLayout> patch_layout(const Product& product, int64_t row_bytes, const Dims& patch);

}  // namespace smelt::native
