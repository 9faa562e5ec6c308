#include <algorithm>

#include "compiler/ir/expr_builder.h"
#include "compiler/ir/reference/gemm.h"
#include "compiler/ir/reference/kernels.h"
#include "compiler/ir/reference/lanes.h"

namespace smelt::reference {
namespace {

/// A function of one scalar, as a function of each element of a vector.
Expr over_vector(const Expr& activation, const TensorType& vector) {
  ExprBuilder builder(vector.shape);
  const auto element = [&](int64_t /*input*/, const Index& /*index*/) {
    return builder.load(0, vector.type, vector.shape, builder.coords());
  };
  return builder.finish(builder.cast(builder.splice(activation, {}, element).back(), vector.type));
}

/// One direction of a Recurrent node. Its vectors hold a row of H elements for each sample.
template <typename T>
class Sweep {
 public:
  Sweep(const Recurrent& op, Call& call, int64_t direction)
      : op_(op),
        call_(call),
        direction_(direction),
        batch_(call.inputs[Recurrent::kHidden].shape()[1]),
        width_(call.inputs[Recurrent::kHidden].shape()[2]),
        vector_{call.results[0].type(), {batch_ * width_}},
        weights_(transposed(call.inputs[Recurrent::kWeights], {0, 2, 1})),
        hidden_(initial(Recurrent::kHidden)),
        cell_(op.cell == Recurrent::Cell::Lstm ? initial(Recurrent::kCell) : Vector(size())) {
    for (const Expr& activation : op.directions[direction].activations) {
      activations_.push_back(over_vector(activation, vector_));
    }
  }

  void run() {
    const int64_t steps = call_.results[0].shape()[0];
    for (int64_t step = 0; step < steps; ++step) {
      time_ = op_.directions[direction_].reverse ? steps - 1 - step : step;
      Vector cell = cell_;
      const Vector hidden = op_.cell == Recurrent::Cell::Lstm  ? lstm_step(cell)
                            : op_.cell == Recurrent::Cell::Gru ? gru_step()
                                                               : activate(kF, gate(0));
      T* y = call_.results[0].data<T>() + (time_ * std::ssize(op_.directions) + direction_) * size();
      for (int64_t i = 0; i < size(); ++i) {
        if (time_ >= call_.inputs[Recurrent::kLengths].integer(i / width_)) continue;
        y[i] = hidden_[i] = hidden[i];
        cell_[i] = cell[i];
      }
    }
    std::ranges::copy(hidden_, call_.results[1].data<T>() + direction_ * size());
    if (call_.results.size() == 3) std::ranges::copy(cell_, call_.results[2].data<T>() + direction_ * size());
  }

 private:
  using Vector = std::vector<T>;
  enum Activation { kF, kG, kH };

  int64_t size() const { return batch_ * width_; }
  int64_t gates_width() const { return op_.gate_count() * width_; }
  const T* input(Recurrent::Input which) const { return call_.inputs[which].template data<T>(); }
  Vector initial(Recurrent::Input which) const {
    return {input(which) + direction_ * size(), input(which) + (direction_ + 1) * size()};
  }

  Vector activate(Activation which, const Vector& values) const {
    Tensor argument(vector_.type, vector_.shape);
    std::ranges::copy(values, argument.data<T>());
    const Tensor result = evaluate_map(activations_[which], {argument}, vector_);
    return {result.data<T>(), result.data<T>() + size()};
  }

  /// `state R^T + Rb` for one gate.
  Vector recur(int64_t gate, const Vector& state) const {
    Vector result(size());
    gemm<T>(batch_, width_, width_, {state.data(), width_},
            {weights_.data<T>() + (direction_ * gates_width() + gate) * width_, gates_width()},
            {result.data(), width_});
    const T* bias = input(Recurrent::kBias) + direction_ * gates_width() + gate * width_;
    for (int64_t i = 0; i < size(); ++i) result[i] += bias[i % width_];
    return result;
  }

  Vector plus_projected(int64_t gate, Vector values) const {
    for (int64_t i = 0; i < size(); ++i) {
      const int64_t row = (time_ * batch_ + i / width_) * std::ssize(op_.directions) + direction_;
      values[i] += input(Recurrent::kProjected)[row * gates_width() + gate * width_ + i % width_];
    }
    return values;
  }

  Vector gate(int64_t index) const { return plus_projected(index, recur(index, hidden_)); }

  static Vector times(Vector a, const Vector& b) {
    std::ranges::transform(a, b, a.begin(), std::multiplies());
    return a;
  }

  Vector gru_step() const {
    enum Gate { kUpdate, kReset, kNew };
    const Vector update = activate(kF, gate(kUpdate));
    const Vector reset = activate(kF, gate(kReset));
    const Vector recurred =
        op_.linear_before_reset ? times(recur(kNew, hidden_), reset) : recur(kNew, times(hidden_, reset));
    Vector hidden = activate(kG, plus_projected(kNew, recurred));
    for (int64_t i = 0; i < size(); ++i) hidden[i] = (1 - update[i]) * hidden[i] + update[i] * hidden_[i];
    return hidden;
  }

  Vector lstm_step(Vector& cell) const {
    enum Gate { kInput, kOutput, kForget, kNew };
    const auto peeping_gate = [&](Gate index) {
      Vector values = gate(index);
      for (int64_t i = 0; i < size() && call_.inputs.size() > Recurrent::kPeepholes; ++i) {
        values[i] += input(Recurrent::kPeepholes)[(direction_ * 3 + index) * width_ + i % width_] * cell[i];
      }
      return activate(kF, values);
    };
    const Vector admit = peeping_gate(kInput);
    const Vector keep = peeping_gate(kForget);
    const Vector fresh = activate(kG, gate(kNew));
    for (int64_t i = 0; i < size(); ++i) {
      cell[i] = (op_.couple_input_forget ? 1 - admit[i] : keep[i]) * cell[i] + admit[i] * fresh[i];
    }
    return times(peeping_gate(kOutput), activate(kH, cell));
  }

  const Recurrent& op_;
  Call& call_;
  int64_t direction_;
  int64_t batch_;
  int64_t width_;
  TensorType vector_;
  Tensor weights_;  ///< [D, H, G * H].
  Vector hidden_;
  Vector cell_;
  std::vector<Expr> activations_;
  int64_t time_ = 0;
};

}  // namespace

void compute(const Recurrent& recurrent, Call& call) {
  with_float_lane(call.stored_type, [&]<typename T>(T) {
    for (int64_t direction = 0; direction < std::ssize(recurrent.directions); ++direction) {
      Sweep<T>(recurrent, call, direction).run();
    }
  });
}

}  // namespace smelt::reference
