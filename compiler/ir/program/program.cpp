#include "compiler/ir/program/program.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace smelt {

bool reports_faults(const Launches& launches) { return std::ranges::any_of(launches, &KernelCode::reports_faults); }

bool Step::uses_tensor_cores() const {
  const auto* launches = std::get_if<Launches>(&code);
  return launches != nullptr && std::ranges::any_of(*launches, &KernelCode::uses_tensor_cores);
}

std::string KernelCode::tensor_map_source() const {
  std::string text;
  for (const TensorLayout& map : tensor_maps) {
    text += fmt::format(
        "    {{/*operand*/ {}, /*element bytes*/ {}, /*rank*/ {}, /*extents*/ {{{}}}, /*strides*/ {{{}}}, /*box*/ "
        "{{{}}}",
        map.operand, map.element_bytes, map.rank, fmt::join(map.extents, ", "), fmt::join(map.strides, ", "),
        fmt::join(map.box, ", "));
    if (map.has_windows) {
      text += fmt::format(", /*windows*/ true, /*steps*/ {{{}}}, /*first*/ {{{}}}, /*last*/ {{{}}}",
                          fmt::join(map.steps, ", "), fmt::join(map.first, ", "), fmt::join(map.last, ", "));
    }
    text += "},\n";
  }
  return text;
}

}  // namespace smelt
