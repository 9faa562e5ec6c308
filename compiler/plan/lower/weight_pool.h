#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/ir/program/variant.h"
#include "compiler/plan/lower/allocate.h"

namespace smelt {

/// Gathers the weights of several variants in one block, and stores once what they arrange alike.
///
/// Two pieces share a place only if they are the same part of the model as well as the same bytes. Weights that merely
/// happen to be equal stay apart, so the block's layout survives retraining.
class WeightPool {
 public:
  /// Takes over what `allocate_weights` gave a variant, and moves the addresses of its steps.
  void add(const Graph& graph, const StepOperands& operands, Variant& variant);

  /// Gives the block to each variant that was added.
  void finish(std::vector<Variant>& variants);

 private:
  /// Where a piece came from and how it lies, and how many such come before it in its variant.
  using Identity = std::pair<std::string, int>;
  struct Place {
    int64_t offset = 0;
    Tensor bytes;
  };

  int64_t place(const Identity& identity, Tensor& block, int64_t first, int64_t count);

  Tensor first_block_;
  std::multimap<Identity, Place> places_;
  int64_t bytes_ = 0;
};

}  // namespace smelt
