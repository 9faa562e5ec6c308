#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ir/expr.h"

namespace smelt {

class ExprBuilder;

/// An instruction of an expression that is being built. compiler/ir/scalar.h gives it operators.
struct Scalar {
  ExprBuilder* builder = nullptr;
  int id = -1;

  /// Valid until the builder's next instruction.
  const Instr& instr() const;
  DType type() const { return instr().type; }
};

/// One I64 scalar per axis of a tensor.
using Index = std::vector<Scalar>;

/// Builds an Expr, and simplifies as it goes: equal instructions are shared, ranges decide comparisons, and index
/// arithmetic is kept in a normal form in which reshapes and transposes that undo each other cancel.
class ExprBuilder {
 public:
  explicit ExprBuilder(Shape domain) : domain_(std::move(domain)) {}
  ExprBuilder(const ExprBuilder&) = delete;
  ExprBuilder& operator=(const ExprBuilder&) = delete;

  const Shape& domain() const { return domain_; }
  const Instr& instr(int id) const { return code_[id]; }

  Scalar coord(int64_t axis);
  Index coords();

  /// Constants of any type's compute type.
  Scalar integer(int64_t value, DType type = DType::I64);
  Scalar real(double value, DType type = DType::F32);

  /// Reads input number `input`. An index that is not provably in range is clamped, so no Expr reads out of bounds.
  /// An empty tensor reads as 0.
  Scalar load(int64_t input, DType stored, const Shape& shape, Index index);

  /// Any operation from RoundF16 on.
  Scalar apply(Op op, std::vector<Scalar> args);

  /// Casting to F16 or BF16 gives an F32 that was rounded to that type.
  Scalar cast(Scalar value, DType type);

  /// Floor division of an I64 by a positive constant, and what it leaves.
  Scalar quotient(Scalar value, int64_t divisor);
  Scalar remainder(Scalar value, int64_t divisor);

  /// An integer from a tensor, as an I64 index into `extent` elements. See Op::CheckIndex.
  Scalar check_index(Scalar value, int64_t extent);

  /// `sum(index[i] * strides[i])`.
  Scalar flatten(const Index& index, const Dims& strides);
  /// The index of the `position`-th element of `shape`, in row-major order.
  Index unflatten(Scalar position, const Shape& shape);

  /// Evaluates another expression at `position`, with `read` in place of its loads. Returns a Scalar for each of its
  /// instructions, so the last is its result.
  using Reader = std::function<Scalar(int64_t input, const Index& index)>;
  std::vector<Scalar> splice(const Expr& expr, const Index& position, const Reader& read);

  /// The expression that gives `result`, without the instructions that it does not need.
  Expr finish(Scalar result) const;

 protected:
  /// Adds an axis to the domain, and gives its coordinate.
  Scalar add_axis(int64_t extent) {
    domain_.push_back(extent);
    return coord(std::ssize(domain_) - 1);
  }

 private:
  /// `constant + sum(factor * instruction)`.
  struct Linear {
    std::map<int, int64_t> terms;
    int64_t constant = 0;
  };

  Scalar intern(Instr instr);
  std::optional<Scalar> fold(Op op, const std::vector<Scalar>& args);

  // Index arithmetic, in index_arithmetic.cpp.
  std::optional<Scalar> fold_index(Op op, const std::vector<Scalar>& args);
  Linear linear(Scalar value) const;
  std::optional<Range> range_of(const Linear& sum) const;
  static bool accumulate(Linear& sum, const Linear& addend, int64_t factor);
  static std::pair<Linear, Linear> split_multiples(const Linear& sum, int64_t divisor);
  std::optional<int64_t> separable_factor(const Linear& sum, int64_t divisor) const;
  Linear recombine(Linear sum);
  Scalar affine(const Linear& sum);

  Shape domain_;
  std::vector<Instr> code_;
  std::unordered_map<std::string, int> known_;
};

inline const Instr& Scalar::instr() const { return builder->instr(id); }

}  // namespace smelt
