// The executable's inputs and outputs on the host.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/executable/npy.h"
#include "runtime/program.h"

namespace smelt::runtime {

/// Such as "float32 1x3x224x224".
std::string describe(const Port& port);

/// Reads the .npy file that is meant for a port. Throws an Error.
Array read_array(const Port& port, const std::string& path);

/// Seeded noise to fill a port with.
std::string random_bytes(const Port& port, uint64_t seed);

struct HostInputs {
  int variant = 0;
  std::vector<std::string> bytes;  ///< By port.
  Variant ports;                   ///< That variant, with the shapes of this run.

  std::vector<const void*> pointers() const;
};

/// Reads the files, finds the variant that has their types and shapes, and fills the other inputs with seeded noise.
/// With `variant`, only that one may have them.
HostInputs load_inputs(const Program& program, const std::vector<std::optional<std::string>>& files,
                       std::optional<int> variant);

/// Creates the folder and its parents.
void create_folder(const std::string& path);

/// Writes LABEL.npy for each port.
void write_outputs(const std::string& folder, Span<Port> ports, const std::vector<std::string>& bytes);

}  // namespace smelt::runtime
