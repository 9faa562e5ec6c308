#pragma once

#include "compiler/tools/refit/compiled.h"

/// The words in which `refit` refuses a model.
namespace smelt {

/// Such as `step 4 (matmul 12x8 -> 6x2x5 f32, from node "j")`.
std::string describe_step(const Compiled::Step& step, size_t index);

/// The first step that runs an ONNX node, described as above.
std::optional<std::string> describe_step_of(const Compiled& compiled, const std::string& node);

/// Throws an InputError with the cause and the way out. `changed` has the new value of each literal that is at fault.
[[noreturn]] void refuse_misfit(const Compiled& compiled, const std::string& cause,
                                const std::map<std::string, std::string>& changed = {},
                                const std::string& way_out = "");

}  // namespace smelt
