#include "compiler/tools/verify/compare.h"

#include <algorithm>

#include "compiler/ir/access.h"

namespace smelt {

double default_tolerance(Precision precision, const Graph& graph) {
  // Weights that are merely stored in a half type are exact, so only what depends on the inputs counts.
  std::vector<bool> counts = depends_on_inputs(graph);
  for (const Port& port : graph.outputs) counts[port.value] = true;

  double tolerance = default_tolerance(precision);
  for (size_t id = 0; id < counts.size(); ++id) {
    const DType type = graph.values[id].type;
    if (!counts[id] || !is_half(type)) continue;
    tolerance = std::max(tolerance, default_tolerance(type == DType::F16 ? Precision::FP16 : Precision::BF16));
  }
  return tolerance;
}

}  // namespace smelt
