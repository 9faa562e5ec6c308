#include <algorithm>

#include "compiler/ir/logit.h"
#include "compiler/ir/reference/folds.h"
#include "compiler/ir/reference/gemm.h"
#include "compiler/ir/reference/kernels.h"
#include "compiler/ir/reference/lanes.h"
#include "compiler/support/checked.h"

namespace smelt::reference {
namespace {

/// Calls `body(matrix, first_row, row_count)` for bands of rows of each matrix in a result [batch..., M, N].
void for_each_band(const Tensor& result, double row_cost, const std::function<void(int64_t, int64_t, int64_t)>& body) {
  constexpr int64_t kBandRows = 128;
  if (result.size() == 0) return;
  const int64_t rows = result.shape().end()[-2];
  const int64_t matrices = result.size() / rows / result.shape().back();
  const int64_t bands = ceil_div(rows, kBandRows);
  const int64_t band = ceil_div(rows, bands);
  for_each_tile(matrices * bands, 1, row_cost * band, [&](int64_t index, int64_t /*length*/) {
    const int64_t first = index % bands * band;
    body(index / bands, first, std::min(band, rows - first));
  });
}

/// The first element of an operand's matrix, given the number of the result's matrix that it broadcasts to.
template <typename T>
const T* matrix_of(const Tensor& operand, const Shape& result, int64_t matrix) {
  const Dims strides = row_major_strides(operand.shape());
  int64_t offset = 0;
  for (int64_t axis = std::ssize(result) - 3; axis >= 0; --axis) {
    if (operand.shape()[axis] > 1) offset += matrix % result[axis] * strides[axis];
    matrix /= result[axis];
  }
  return operand.size() == 0 ? nullptr : operand.data<T>() + offset;
}

/// The logits for the products of some queries of one head, from the query `first` on.
Tensor logits_of(const Attention& attention, const Call& call, const Tensor& products, int64_t head, int64_t first) {
  const int64_t heads = call.results[0].shape()[1];
  ExprBuilder band(products.shape());
  const Index position{band.integer(head / heads), band.integer(head % heads), band.coord(0) + first, band.coord(1)};
  Tensors inputs{products};
  std::vector<Scalar> arguments{band.load(0, products.type(), products.shape(), band.coords()) * attention.scale};
  const size_t terms_end = call.inputs.size() - (attention.has_key_ranges ? 1 : 0);
  for (size_t input = Attention::kFirstTerm; input < terms_end; ++input) {
    const Tensor& term = inputs.emplace_back(call.inputs[input]);
    // A load is clamped into range, which broadcasts the axes of extent 1.
    arguments.push_back(
        band.load(std::ssize(inputs) - 1, is_float(term.type()) ? term.type() : DType::Bool, term.shape(), position));
  }
  return evaluate_map(band.finish(logit_of(attention, arguments)), inputs, {products.type(), products.shape()});
}

/// The first key that a query sees and the one after its last, clamped to the `keys` that there are.
std::pair<int64_t, int64_t> key_range(const Tensor& ranges, int64_t sample, int64_t query, int64_t keys) {
  const Shape& shape = ranges.shape();
  const int64_t place = 2 * (sample % shape[0] * shape[2] + query % shape[2]);
  const int64_t first = std::clamp<int64_t>(ranges.integer(place), 0, keys);
  return {first, std::clamp<int64_t>(ranges.integer(place + 1), first, keys)};
}

/// One query's result from `count` logits, which it overwrites, and as many rows of values.
template <typename T>
void attend_to(const Attention& attention, T* logits, const T* values, int64_t count, int64_t width, T* result) {
  std::fill_n(result, width, count > 0 || attention.zeroes_nan_rows ? T{} : std::numeric_limits<T>::quiet_NaN());
  if (count > 0) softmax_row(logits, count, false, logits);
  for (int64_t key = 0; key < count; ++key) {
    const T weight = attention.zeroes_nan_rows && std::isnan(logits[key]) ? T{} : logits[key];
    for (int64_t column = 0; column < width; ++column) result[column] += weight * values[key * width + column];
  }
}

}  // namespace

void compute(const MatMul& /*matmul*/, Call& call) {
  Tensor& result = call.results[0];
  const int64_t m = result.shape().end()[-2];
  const int64_t n = result.shape().back();
  const int64_t k = call.inputs[0].shape().back();
  with_wrapping_lane(call.stored_type, [&]<typename T>(T) {
    for_each_band(result, static_cast<double>(n) * k / 4, [&](int64_t matrix, int64_t first, int64_t rows) {
      T* c = result.data<T>() + (matrix * m + first) * n;
      gemm<T>(rows, n, k, {matrix_of<T>(call.inputs[0], result.shape(), matrix) + first * k, k},
              {matrix_of<T>(call.inputs[1], result.shape(), matrix), n}, {c, n});
      if (call.inputs.size() < 3) return;
      const T* bias = call.inputs[2].data<T>();
      for (T* row = c; row < c + rows * n; row += n) std::transform(row, row + n, bias, row, std::plus());
    });
  });
}

void compute(const Attention& attention, Call& call) {
  Tensor& result = call.results[0];
  const Shape& shape = result.shape();
  const Tensor keys = transposed(call.inputs[1], {0, 1, 3, 2});
  const int64_t depth = keys.shape()[2];
  const int64_t length = keys.shape()[3];
  const int64_t width = shape[3];

  with_float_lane(call.stored_type, [&]<typename T>(T) {
    for_each_band(result, static_cast<double>(length) * (depth + width),
                  [&](int64_t head, int64_t first, int64_t rows) {
                    const int64_t key_head = head / (shape[1] / keys.shape()[1]);
                    const T* values = matrix_of<T>(call.inputs[2], keys.shape(), key_head);
                    T* attended = result.data<T>() + (head * shape[2] + first) * width;
                    Tensor products(result.type(), {rows, length});
                    gemm<T>(rows, length, depth, {matrix_of<T>(call.inputs[0], shape, head) + first * depth, depth},
                            {matrix_of<T>(keys, keys.shape(), key_head), length}, {products.data<T>(), length});
                    Tensor weights = logits_of(attention, call, products, head, first);
                    if (attention.has_key_ranges && length > 0) {
                      for (int64_t i = 0; i < rows; ++i) {
                        const auto [begin, end] = key_range(call.inputs.back(), head / shape[1], first + i, length);
                        attend_to(attention, weights.data<T>() + i * length + begin, values + begin * width,
                                  end - begin, width, attended + i * width);
                      }
                      return;
                    }
                    for (int64_t i = 0; i < rows; ++i) {
                      T* row = weights.data<T>() + i * length;
                      softmax_row(row, length, false, row);
                      if (attention.zeroes_nan_rows)
                        std::replace_if(row, row + length, [](T x) { return std::isnan(x); }, T{});
                    }
                    gemm<T>(rows, width, length, {weights.data<T>(), length}, {values, width}, {attended, width});
                  });
  });
}

}  // namespace smelt::reference
