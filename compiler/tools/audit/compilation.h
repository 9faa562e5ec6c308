#pragma once

#include <vector>

#include "compiler/tools/audit/toolkit.h"

namespace smelt::audit {

/// How one source is compiled.
struct Compilation {
  fs::path folder;                   ///< Where the command runs.
  fs::path file;                     ///< Absolute.
  std::vector<std::string> command;  ///< For GCC, Clang or nvcc, with the compiler first.
};

/// The C, C++ and CUDA entries of compile_commands.json; `path` is the file or its folder. Throws InputError.
std::vector<Compilation> read_compilation_database(const fs::path& path);

/// Compiles `file` in the current folder with `flags`, which are nvcc's for a CUDA source.
Compilation compilation_with_flags(const fs::path& file, const std::vector<std::string>& flags);

/// Whether the extension is one of C, C++ or CUDA.
bool is_source(const fs::path& file);

/// The sources in a folder and below it, sorted. Hidden folders and CMake's own are left out.
std::vector<fs::path> sources_in(const fs::path& folder);

/// The command that makes Clang parse the source as its own compiler would, and write nothing. Of CUDA, it parses the
/// host's side. The toolkit's headers are searched after the command's own. Throws InputError where a response file is
/// missing.
std::vector<std::string> parse_command(const Compilation& compilation, const Toolkit& toolkit);

}  // namespace smelt::audit
