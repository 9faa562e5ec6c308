#pragma once

#include "compiler/tools/common/command_line.h"

namespace smelt {

/// A file of this folder, or a tool's subcommand.cpp, adds a subcommand to `smelt` by
/// defining one of these at namespace scope.
struct Subcommand {
  explicit Subcommand(Command command) { all().push_back(std::move(command)); }

  static std::vector<Command>& all() {
    static std::vector<Command> commands;
    return commands;
  }
};

}  // namespace smelt
