#pragma once

#include <optional>
#include <string_view>

#include "compiler/ir/scalar.h"

/// The activation functions that are both operators and choices of a recurrent cell or of a fused operator.
namespace smelt::importer {

inline Scalar relu(Scalar x) { return maximum(x, 0); }
inline Scalar leaky_relu(Scalar x, double alpha) { return select(x < 0, x * alpha, x); }
inline Scalar thresholded_relu(Scalar x, double alpha) { return select(x > alpha, x, 0); }
inline Scalar elu(Scalar x, double alpha) { return select(x < 0, unary(Op::Expm1, x) * alpha, x); }
inline Scalar hard_sigmoid(Scalar x, double alpha, double beta) { return clamp(x * alpha + beta, 0, 1); }
inline Scalar hard_swish(Scalar x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }
inline Scalar softsign(Scalar x) { return x / (unary(Op::Abs, x) + 1); }
inline Scalar swish(Scalar x, double alpha) { return x * unary(Op::Sigmoid, x * alpha); }

/// `log(1 + exp(x))`, in a form that does not overflow.
Scalar softplus(Scalar x);
/// With the error function, or else approximated with tanh.
Scalar gelu(Scalar x, bool exact);

/// An activation as an attribute names it.
struct Activation {
  std::string_view name;
  Scalar (*function)(Scalar x, double alpha, double beta);
  /// The defaults of the parameters that it has.
  std::optional<double> alpha;
  std::optional<double> beta;
};

/// In any letter case. Throws InputError.
const Activation& find_activation(std::string_view name);

}  // namespace smelt::importer
