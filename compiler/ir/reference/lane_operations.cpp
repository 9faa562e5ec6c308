#include "compiler/ir/reference/lane_operations.h"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <utility>

#include "compiler/ir/reference/lanes.h"
#include "compiler/support/checked.h"

namespace smelt::reference {
namespace {

/// An instruction's result and operands, of which the latter are in the lane T.
template <typename T>
struct Operands {
  Tensor& result;
  const T* a;
  const T* b;
  int64_t count;

  /// Stores a function of one operand, or of two, in the lane R.
  template <typename R = T, typename Function>
  void apply(Function function) const {
    R* target = result.data<R>();
    if constexpr (std::invocable<Function, T>) {
      std::transform(a, a + count, target, function);
    } else {
      std::transform(a, a + count, b, target, function);
    }
  }
};

template <std::floating_point T>
auto library_function(Op op) -> T (*)(T) {
  switch (op) {
    case Op::RoundF16: return [](T a) -> T { return f16_to_float(float_to_f16(a)); };
    case Op::RoundBF16: return [](T a) -> T { return bf16_to_float(float_to_bf16(a)); };
    case Op::Floor: return std::floor;
    case Op::Ceil: return std::ceil;
    case Op::Round: return std::nearbyint;
    case Op::Sqrt: return std::sqrt;
    case Op::Exp: return std::exp;
    case Op::Expm1: return std::expm1;
    case Op::Log: return std::log;
    case Op::Log1p: return std::log1p;
    case Op::Sin: return std::sin;
    case Op::Cos: return std::cos;
    case Op::Tan: return std::tan;
    case Op::Asin: return std::asin;
    case Op::Acos: return std::acos;
    case Op::Atan: return std::atan;
    case Op::Sinh: return std::sinh;
    case Op::Cosh: return std::cosh;
    case Op::Tanh: return std::tanh;
    case Op::Asinh: return std::asinh;
    case Op::Acosh: return std::acosh;
    case Op::Atanh: return std::atanh;
    case Op::Erf: return std::erf;
    case Op::Sigmoid: return [](T a) { return 1 / (1 + std::exp(-a)); };
    default: throw InternalError("{} is not defined for floats", name_of(op));
  }
}

template <std::floating_point T>
void run_arithmetic(const Instr& instr, const Operands<T>& on) {
  switch (instr.op) {
    case Op::Neg: return on.apply([](T a) { return -a; });
    case Op::Abs: return on.apply([](T a) { return std::abs(a); });
    case Op::Add: return on.apply([](T a, T b) { return a + b; });
    case Op::Sub: return on.apply([](T a, T b) { return a - b; });
    case Op::Mul: return on.apply([](T a, T b) { return a * b; });
    case Op::Div: return on.apply([](T a, T b) { return a / b; });
    case Op::Rem: return on.apply([](T a, T b) { return std::fmod(a, b); });
    case Op::Pow: return on.apply([](T a, T b) { return std::pow(a, b); });
    case Op::Min: return on.apply([](T a, T b) { return std::isnan(a) ? a : a < b ? a : b; });
    case Op::Max: return on.apply([](T a, T b) { return std::isnan(a) ? a : a > b ? a : b; });
    default: return on.apply(library_function<T>(instr.op));
  }
}

template <std::integral T>
bool is_minus_one(T value) {
  return std::cmp_equal(value, -1);
}

template <std::integral T>
uint64_t integer_power(T base, T exponent) {
  if (std::cmp_less(exponent, 0)) {
    if (base != 1 && !is_minus_one(base)) return 0;
    return exponent % 2 == 0 ? 1 : base;
  }
  uint64_t power = 1;
  for (uint64_t square = base; exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) power *= square;
  }
  return power;
}

int64_t checked_index(int64_t index, int64_t extent) {
  if (index >= 0 && index < extent) return index;
  throw InputError("an index is out of range: {} for an axis of {} elements", index, extent);
}

/// Computes in 64 bits. The caller wraps the result to its type.
template <std::integral T>
void run_arithmetic(const Instr& instr, const Operands<T>& on) {
  using Bits = uint64_t;
  const int64_t number = instr.integer;
  switch (instr.op) {
    case Op::Quotient: return on.apply([=](T a) { return floor_div(a, number); });
    case Op::Remainder: return on.apply([=](T a) { return floor_mod(a, number); });
    case Op::CheckIndex: return on.apply([=](T a) { return checked_index(a, number); });
    case Op::Neg: return on.apply([](Bits a) { return -a; });
    case Op::Abs: return on.apply([](T a) { return std::cmp_less(a, 0) ? -static_cast<Bits>(a) : a; });
    case Op::Add: return on.apply([](Bits a, Bits b) { return a + b; });
    case Op::Sub: return on.apply([](Bits a, Bits b) { return a - b; });
    case Op::Mul: return on.apply([](Bits a, Bits b) { return a * b; });
    case Op::Div:
      return on.apply([](T a, T b) { return b == 0 ? 0 : is_minus_one(b) ? -static_cast<Bits>(a) : a / b; });
    case Op::Rem: return on.apply([](T a, T b) { return b == 0 || is_minus_one(b) ? 0 : a % b; });
    case Op::Pow: return on.apply(integer_power<T>);
    case Op::Min: return on.apply([](T a, T b) { return std::min(a, b); });
    case Op::Max: return on.apply([](T a, T b) { return std::max(a, b); });
    case Op::Not: return on.apply([mask = instr.type == DType::Bool ? 1 : ~Bits{}](Bits a) { return a ^ mask; });
    case Op::And: return on.apply([](T a, T b) { return a & b; });
    case Op::Or: return on.apply([](T a, T b) { return a | b; });
    case Op::Xor: return on.apply([](T a, T b) { return a ^ b; });
    case Op::ShiftLeft: return on.apply([](Bits a, Bits b) { return b < 64 ? a << b : 0; });
    case Op::ShiftRight: return on.apply([](Bits a, Bits b) { return b < 64 ? a >> b : 0; });
    default: throw InternalError("{} is not defined for integers", name_of(instr.op));
  }
}

template <typename T>
void run_cast(DType type, const Operands<T>& on) {
  if (type == DType::F32) return on.template apply<float>([](T a) { return static_cast<float>(a); });
  if (type == DType::F64) return on.template apply<double>([](T a) { return static_cast<double>(a); });
  on.template apply<int64_t>([=](T a) {
    return std::floating_point<T> ? saturate_to_integer(a, type) : wrap_integer(static_cast<int64_t>(a), type);
  });
}

template <typename T>
void run_in_lane(const Instr& instr, const Operands<T>& on, const int64_t* condition) {
  switch (instr.op) {
    case Op::Cast: return run_cast(instr.type, on);
    case Op::Equal: return on.template apply<int64_t>([](T a, T b) { return a == b; });
    case Op::Less: return on.template apply<int64_t>([](T a, T b) { return a < b; });
    case Op::LessEqual: return on.template apply<int64_t>([](T a, T b) { return a <= b; });
    case Op::Select: {
      T* result = on.result.template data<T>();
      for (int64_t i = 0; i < on.count; ++i) result[i] = condition[i] != 0 ? on.a[i] : on.b[i];
      return;
    }
    default: run_arithmetic(instr, on);
  }
  if (!is_integer(instr.type) || size_of(instr.type) == 8) return;
  int64_t* result = on.result.template data<int64_t>();
  for (int64_t i = 0; i < on.count; ++i) result[i] = wrap_integer(result[i], instr.type);
}

void run_affine(const Instr& instr, const std::vector<Tensor>& registers, uint64_t* sum, int64_t count) {
  std::fill_n(sum, count, instr.integer);
  for (size_t term = 0; term < instr.args.size(); ++term) {
    const auto* values = registers[instr.args[term]].data<uint64_t>();
    const uint64_t factor = instr.factors[term];
    for (int64_t i = 0; i < count; ++i) sum[i] += factor * values[i];
  }
}

}  // namespace

void run_instruction(const Expr& expr, int id, std::vector<Tensor>& registers, int64_t count) {
  const Instr& instr = expr[id];
  if (instr.op == Op::Affine) return run_affine(instr, registers, registers[id].data<uint64_t>(), count);
  const Tensor& a = registers[instr.args[instr.op == Op::Select ? 1 : 0]];
  const Tensor& b = registers[instr.args.back()];
  if (const DType from = expr[instr.args[0]].type; instr.op == Op::Cast && is_fp8(from)) {
    std::transform(a.data<int64_t>(), a.data<int64_t>() + count, registers[id].data<float>(),
                   [=](int64_t bits) { return fp8_to_float(bits, from); });
    return;
  }
  with_lane(a.type(), [&]<typename T>(T) {
    run_in_lane<T>(instr, {registers[id], a.data<T>(), b.data<T>(), count}, registers[instr.args[0]].data<int64_t>());
  });
}

}  // namespace smelt::reference
