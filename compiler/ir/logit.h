#pragma once

#include "compiler/ir/operations.h"
#include "compiler/ir/scalar.h"

namespace smelt {

/// One logit of an Attention. `arguments` are its score, and then its element of each term.
inline Scalar logit_of(const Attention& attention, const std::vector<Scalar>& arguments) {
  if (!attention.logit) return arguments.size() > 1 ? arguments[0] + arguments[1] : arguments[0];
  const auto read = [&](int64_t input, const Index& /*index*/) { return arguments.at(input); };
  return arguments[0].builder->splice(*attention.logit, {}, read).back();
}

}  // namespace smelt
