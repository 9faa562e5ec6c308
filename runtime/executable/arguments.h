#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/program.h"

namespace smelt::runtime {

struct Arguments {
  std::vector<std::optional<std::string>> input_files;  ///< By input, and then by state tensor.
  std::optional<std::string> output_directory;
  std::optional<std::string> weights_file;
  std::optional<int> variant;
  std::optional<uint64_t> seed;
  int device = 0;
  bool bench = false;
  bool profile = false;
  bool check = false;
  bool json = false;
  bool help = false;
};

/// Throws an Error.
Arguments parse_arguments(const Program& program, const std::vector<std::string>& words, Span<Port> states = {});

void print_usage(const Program& program);

}  // namespace smelt::runtime
