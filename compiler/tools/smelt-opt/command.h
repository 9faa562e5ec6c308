#pragma once

#include "compiler/tools/common/command_line.h"

namespace smelt {

/// All of `smelt-opt`, under this name. It is `smelt opt` too, so that a kit holds one copy of the compiler.
Command opt_command(const std::string& name);

}  // namespace smelt
