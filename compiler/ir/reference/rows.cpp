// Operations that work along some axes, independently for each position on the others.

#include <algorithm>
#include <numeric>

#include "compiler/ir/reference/folds.h"
#include "compiler/ir/reference/kernels.h"
#include "compiler/ir/reference/lanes.h"
#include "compiler/support/error.h"

namespace smelt::reference {
namespace {

/// The first input with some axes moved to the end, so that the elements along them are contiguous rows.
class Rows {
 public:
  Rows(const Call& call, const Dims& axes) {
    const Shape& shape = call.inputs[0].shape();
    for (const int64_t axis : identity_order(shape.size())) {
      const bool along = std::ranges::binary_search(axes, axis);
      (along ? length_ : count_) *= shape[axis];
      if (!along) order_.push_back(axis);
    }
    order_.insert(order_.end(), axes.begin(), axes.end());
    input_ = transposed(call.inputs[0], order_);
  }

  int64_t length() const { return length_; }

  /// Calls `body(index, row)` for every row. `body` writes the call's results as if their axes were moved too.
  template <typename T>
  void for_each(Call& call, const std::function<void(int64_t, const T*)>& body) const {
    constexpr int64_t kTileElements = 1 << 14;
    for_each_tile(count_, kTileElements / (length_ + 1) + 1, 4.0 * length_, [&](int64_t begin, int64_t count) {
      for (int64_t index = begin; index < begin + count; ++index) body(index, input_.data<T>() + index * length_);
    });
    for (Tensor& result : call.results) {
      result = transposed(result.reshaped(permute(result.shape(), order_)), inverse_order(order_));
    }
  }

 private:
  Dims order_;
  int64_t count_ = 1;
  int64_t length_ = 1;
  Tensor input_;
};

}  // namespace

void compute(const Reduce& reduce, Call& call) {
  const Rows rows(call, reduce.axes);
  with_lane(call.stored_type, [&]<typename T>(T) {
    const Fold<T> nothing(reduce.combiner, call.stored_type);
    rows.for_each<T>(call, [&](int64_t index, const T* row) {
      Fold<T> fold = nothing;
      for (int64_t i = 0; i < rows.length(); ++i) fold.add(row[i], i);
      fold.store(call.results[0], index);
    });
  });
}

void compute(const Softmax& softmax, Call& call) {
  const Rows rows(call, softmax.axes);
  with_float_lane(call.stored_type, [&]<typename T>(T) {
    rows.for_each<T>(call, [&](int64_t index, const T* row) {
      softmax_row(row, rows.length(), softmax.log, call.results[0].data<T>() + index * rows.length());
    });
  });
}

void compute(const Norm& norm, Call& call) {
  const Rows rows(call, norm.axes);
  const int64_t length = rows.length();
  with_float_lane(call.stored_type, [&]<typename T>(T) {
    rows.for_each<T>(call, [&](int64_t index, const T* row) {
      const double mean = norm.centred ? std::accumulate(row, row + length, 0.0) / length : 0;
      double squares = 0;
      for (int64_t i = 0; i < length; ++i) squares += (row[i] - mean) * (row[i] - mean);
      const double deviation = std::sqrt(squares / length + norm.epsilon);
      T* result = call.results[0].data<T>() + index * length;
      for (int64_t i = 0; i < length; ++i) result[i] = (row[i] - mean) / deviation;
    });
  });
}

void compute(const Scan& scan, Call& call) {
  const Rows rows(call, {scan.axis});
  const int64_t length = rows.length();
  with_lane(call.stored_type, [&]<typename T>(T) {
    rows.for_each<T>(call, [&](int64_t index, const T* row) {
      Fold<T> fold(scan.combiner, call.stored_type);
      for (int64_t step = 0; step < length; ++step) {
        const int64_t i = scan.reverse ? length - 1 - step : step;
        const T before = fold.value();
        fold.add(row[i]);
        call.results[0].data<T>()[index * length + i] = scan.exclusive ? before : fold.value();
      }
    });
  });
}

void compute(const TopK& top, Call& call) {
  const Rows rows(call, {top.axis});
  with_lane(call.stored_type, [&]<typename T>(T) {
    rows.for_each<T>(call, [&](int64_t index, const T* row) {
      const auto is_better = [&](int64_t a, int64_t b) {
        if (is_more_extreme(row[a], row[b], true)) return top.largest;
        if (is_more_extreme(row[b], row[a], true)) return !top.largest;
        return a < b;
      };
      Dims order = identity_order(rows.length());
      std::partial_sort(order.begin(), order.begin() + top.count, order.end(), is_better);
      for (int64_t i = 0; i < top.count; ++i) {
        call.results[0].data<T>()[index * top.count + i] = row[order[i]];
        call.results[1].data<int64_t>()[index * top.count + i] = order[i];
      }
    });
  });
}

void compute(const Scatter& scatter, Call& call) {
  const Tensor& indices = call.inputs[1];
  const int64_t extent = call.inputs[0].shape()[1];
  const int64_t inner = indices.shape()[2];
  with_lane(call.stored_type, [&]<typename T>(T) {
    T* result = call.results[0].data<T>();
    std::copy_n(call.inputs[0].data<T>(), call.inputs[0].size(), result);
    for (int64_t i = 0; i < indices.size(); ++i) {
      const int64_t position = indices.data<int64_t>()[i];
      SMELT_CHECK(position >= 0 && position < extent);
      T& target = result[(i / (indices.shape()[1] * inner) * extent + position) * inner + i % inner];
      Fold<T> fold(scatter.combiner, call.stored_type);
      fold.add(target);
      fold.add(call.inputs[2].data<T>()[i]);
      target = scatter.replaces ? call.inputs[2].data<T>()[i] : fold.value();
    }
  });
}

}  // namespace smelt::reference
