#pragma once

#include "compiler/backends/native/tma/tiling.h"

namespace smelt::native {

/// Writes the statements by which producers start their copies, in terms of the variables "row", "column", "step" and
/// "tap". Each adds its tensor map to `maps`.
class TmaCopies {
 public:
  TmaCopies(ProductWriter& writer, const Product& product, const TmaTiling& tiling, std::vector<TensorLayout>& maps)
      : writer_(writer), product_(product), tiling_(tiling), maps_(maps) {}

  /// Those of a function that copies, and then its own.
  static std::vector<std::string> parameters(const std::vector<std::string>& own);

  /// Tells the Op how a stage's inputs lie.
  void describe_inputs();
  std::string inputs(const Product::Term& term);

  /// Where the weights of the step and the tap start along K.
  Scalar first_term(const Product::Term& term);
  /// A tile's, from the term `k` on.
  std::string weights(const Product::Term& term, Scalar k);
  /// The same with the columns in their own order, from `column` on.
  std::string unpermuted_weights(const Product::Term& term, Scalar column);

 private:
  /// The first of a step's taps.
  Scalar tap(const Product::Term& term);
  /// The first of its channels, within the group.
  Scalar channel(const Product::Term& term);
  /// A call that takes the map, and then each list of coordinates as an array.
  std::string copy(const std::string& function, const std::vector<Index>& lists, int64_t offset = 0);

  ProductWriter& writer_;
  const Product& product_;
  const TmaTiling& tiling_;
  std::vector<TensorLayout>& maps_;
};

}  // namespace smelt::native
