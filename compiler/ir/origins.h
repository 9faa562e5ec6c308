#pragma once

#include "compiler/ir/graph.h"

namespace smelt {

/// Such as `"/fc/MatMul" (MatMul), "/fc/Add" (Add)`. A long list is cut short.
std::string describe(const std::vector<Origin>& origins);

/// Call it in a handler. It throws the exception in hand again, and adds these nodes to the message if that is a fault
/// of smelt's own.
[[noreturn]] void rethrow_with(const std::vector<Origin>& origins);

/// Does some work for the ONNX nodes `origins`, so that an internal fault names them.
template <typename Work>
auto working_on(const std::vector<Origin>& origins, const Work& work) {
  try {
    return work();
  } catch (...) {
    rethrow_with(origins);
  }
}

}  // namespace smelt
