#pragma once

#include <string>
#include <vector>

#include "runtime/error.h"
#include "runtime/lengths/rules.h"

namespace smelt::runtime {

using Extents = std::vector<int64_t>;

/// "2x0x8", or "scalar".
std::string shape_text(const int64_t* extents, size_t rank);
/// Of a port's elements in another shape, which lies within the port's own.
size_t bytes_in_shape(const Port& port, const int64_t* extents);

/// Finds the dimensions' lengths from the shapes of a run's inputs and state, and all other shapes from those. Only the
/// constructor and a refusal allocate.
class Solver {
 public:
  /// The length of a dimension that no shape gives.
  enum class Open : uint8_t {
    Bound,          ///< Its bound if one of the caller's inputs has it, and else 0.
    InputExample,   ///< Its example if one of the caller's inputs has it, and else 0.
    AlwaysExample,  ///< Its example.
  };

  Solver(const Program& program, const Rules& rules);
  Solver(const Solver&) = delete;
  Solver& operator=(const Solver&) = delete;

  /// `shapes` has one for each input and then each state tensor. A null one follows from the others. Throws unless the
  /// variant takes them.
  void solve(int variant, const int64_t* const* shapes, Open open = Open::Bound);
  /// Solves for the smallest variant that takes the shapes, and gives it. Where none does, the one that came
  /// closest says why.
  int choose(const int64_t* const* shapes, Open open = Open::Bound);

  /// Makes an output of the last solution shorter along an axis.
  void shorten(int variant, size_t output, size_t axis, int64_t extent);

  // The last solution.
  const Variant& ports() const { return ports_; }  ///< The caller's, in their true shapes.
  const int64_t* lengths() const { return values_.data(); }
  const Extents& state_shape(size_t index) const { return input_shapes_[inputs_.size() + index]; }
  const Extents& next_shape(size_t index) const { return next_shapes_[index]; }

 private:
  /// Why a variant does not take some shapes, in the order of the checks.
  struct Misfit {
    enum class Kind : uint8_t { None, Negative, PastBound, Contradiction, Condition, InputSize, OutputSize, Full };

    Kind kind = Kind::None;
    size_t index = 0;  ///< Of the input, condition, output or state tensor.
    size_t dimension = 0;
  };

  Misfit attempt(int variant, const int64_t* const* shapes, Open open);
  Misfit find_lengths(const VariantRules& rules, const int64_t* const* shapes, Open open);
  Misfit find_shapes(int variant, const int64_t* const* shapes);
  /// Gives whether the shape lies within the port's.
  bool evaluate(const TrueShape& shape, const Port& port, Extents& extents) const;
  const Port& input_port(int variant, size_t index) const;
  Error refusal(int variant, const int64_t* const* shapes, const Misfit& misfit) const;

  const Program& program_;
  const Rules& rules_;
  std::vector<int64_t> values_;
  std::vector<Extents> input_shapes_;  ///< The state's too.
  std::vector<Extents> output_shapes_;
  std::vector<Extents> next_shapes_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Variant ports_;
};

}  // namespace smelt::runtime
