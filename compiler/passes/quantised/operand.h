#pragma once

#include "compiler/ir/map_builder.h"
#include "compiler/passes/rewriter.h"

namespace smelt {

/// An operand of a product whose elements are `(code - zero) * scale`, with codes of 8 bits. It sees through the
/// Maps that only move those.
class QuantisedOperand {
 public:
  struct Element {
    Scalar code;
    Scalar zero;   ///< In I32.
    Scalar scale;  ///< An F32 1 for integers.
  };
  using Part = Scalar Element::*;

  /// `varies` is as `depends_on_inputs` gave it before the pass.
  QuantisedOperand(Rewriter& rewriter, const std::vector<bool>& varies, ValueId value)
      : rewriter_(rewriter), varies_(varies), value_(value), shape_(rewriter.graph()[value].shape) {}

  const Shape& shape() const { return shape_; }
  bool is_weight() const { return is_weight(value_); }

  /// Nothing where the operand has another form.
  std::optional<Element> read(MapBuilder& map, const Index& index) const;
  /// That of the codes, where it has this form.
  std::optional<DType> type() const;
  /// The operand's shape, with 1 along the axes on which a part does not depend.
  Shape shape_of(Part part) const;

 private:
  bool is_weight(ValueId id) const { return id < std::ssize(varies_) && !varies_[id]; }
  /// Inlines all Maps of weights, and of others the first that computes.
  Scalar inlined(MapBuilder& map, ValueId value, const Index& index, bool seeks_arithmetic) const;

  Rewriter& rewriter_;
  const std::vector<bool>& varies_;
  ValueId value_;
  Shape shape_;
};

}  // namespace smelt
