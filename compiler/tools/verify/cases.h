#pragma once

#include "compiler/ir/program/program.h"
#include "compiler/tools/verify/built.h"
#include "compiler/tools/verify/verify_model.h"

namespace smelt {

/// One shape variant to check.
struct Case {
  std::string title;      ///< Empty where the model has no other variant.
  VerifyOptions options;  ///< With its dimensions and its own output folder.
  std::optional<BuiltModel> built;
  std::optional<Program> program;  ///< Set where it was compiled with others, whose weights it shares.
};

/// With `inputs`, the variant that has their shapes. Without any, each that the flags or else the built model name.
/// Throws InputError.
std::vector<Case> find_cases(const VerifyOptions& options, const std::map<std::string, Tensor>& inputs);

}  // namespace smelt
