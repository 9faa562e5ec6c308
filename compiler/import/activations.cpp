#include "compiler/import/activations.h"

#include <cmath>
#include <numbers>

#include "compiler/support/error.h"
#include "compiler/support/spelling.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

constexpr Activation kActivations[] = {
    {"Relu", [](Scalar x, double, double) { return relu(x); }},
    {"Tanh", [](Scalar x, double, double) { return unary(Op::Tanh, x); }},
    {"Sigmoid", [](Scalar x, double, double) { return unary(Op::Sigmoid, x); }},
    {"Affine", [](Scalar x, double alpha, double beta) { return x * alpha + beta; }, 1, 0},
    {"LeakyRelu", [](Scalar x, double alpha, double) { return leaky_relu(x, alpha); }, 0.01},
    {"ThresholdedRelu", [](Scalar x, double alpha, double) { return thresholded_relu(x, alpha); }, 1},
    {"ScaledTanh", [](Scalar x, double alpha, double beta) { return unary(Op::Tanh, x * beta) * alpha; }, 1, 1},
    {"HardSigmoid", hard_sigmoid, 0.2, 0.5},
    {"Elu", [](Scalar x, double alpha, double) { return elu(x, alpha); }, 1},
    {"Softsign", [](Scalar x, double, double) { return softsign(x); }},
    {"Softplus", [](Scalar x, double, double) { return softplus(x); }},
    {"ParametricSoftplus", [](Scalar x, double alpha, double beta) { return softplus(x * beta) * alpha; }, 1, 1},
    {"Selu", [](Scalar x, double alpha, double gamma) { return elu(x, alpha) * gamma; }, 1.6732632423543772,
     1.0507009873554805},
    {"HardSwish", [](Scalar x, double, double) { return hard_swish(x); }},
    {"Clip", [](Scalar x, double low, double high) { return clamp(x, low, high); }, -HUGE_VAL, HUGE_VAL},
};

}  // namespace

Scalar softplus(Scalar x) {
  const Scalar correction = unary(Op::Log1p, unary(Op::Exp, -unary(Op::Abs, x)));
  return relu(x) + correction;
}

Scalar gelu(Scalar x, bool exact) {
  constexpr double kSqrtTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Scalar step = exact ? unary(Op::Erf, x * (1 / std::numbers::sqrt2))
                            : unary(Op::Tanh, (x + x * x * x * 0.044715) * kSqrtTwoOverPi);
  return x * (step + 1) * 0.5;
}

const Activation& find_activation(std::string_view name) {
  for (const Activation& activation : kActivations) {
    if (lower_case(activation.name) == lower_case(name)) return activation;
  }
  throw InputError("the activation {} is not supported", quote(name));
}

}  // namespace smelt::importer
