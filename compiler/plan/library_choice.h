#pragma once

#include "compiler/ir/program/options.h"
#include "compiler/plan/selection.h"

namespace smelt {

/// The fastest program within one set of library files.
struct LibraryOption {
  CudnnSet set = CudnnSet::None;
  Selection selection;
  int64_t library_bytes = 0;
};

/// One option for each set of libraries that some fastest program uses, the one without any first.
std::vector<LibraryOption> library_options(const MeasuredGraph& measured, const Target& target, bool deterministic);

/// Of the options that the flag admits, the smallest within 3% of the fastest.
const LibraryOption& choose_libraries(const std::vector<LibraryOption>& options, CudnnSet wanted);

/// A line each for none, jit and full, with its time and the bytes that it ships.
std::string describe_options(const std::vector<LibraryOption>& options, const LibraryOption& chosen);

CudnnSet set_of(const MeasuredGraph& measured, const Selection& selection);

/// The files behind some sonames. Throws EnvironmentError where one is not on this machine.
std::vector<std::string> locate_libraries(const Libraries& libraries, const CudnnInstall& install);

}  // namespace smelt
