#include "compiler/ir/program/candidate.h"

namespace smelt {

const char* name_of(BackendId backend) { return backend == BackendId::Native ? "native" : "cudnn"; }

std::string Candidate::describe() const {
  std::string text = std::string(name_of(backend)) + " " + engine;
  for (const auto& [name, value] : knobs) text += " " + name + "=" + std::to_string(value);
  return text;
}

}  // namespace smelt
