#include "compiler/ir/variant_graph.h"

#include <algorithm>
#include <numeric>

#include "compiler/support/text.h"

namespace smelt {

std::string format_dim_values(const DimValues& dims) {
  std::vector<std::string> parts;
  for (const auto& [name, extent] : dims) {
    const std::string quoted = quote(name);
    parts.push_back(quoted.substr(1, quoted.size() - 2) + "=" + std::to_string(extent));
  }
  return join(parts, " ");
}

std::vector<size_t> largest_first(const std::vector<VariantGraph>& graphs) {
  std::vector<size_t> order(graphs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) {
    const Graph& graph = graphs[index].graph;
    int64_t bytes = 0;
    for (const Port& port : graph.inputs) bytes += graph[port.value].byte_size();
    return bytes;
  });
  return order;
}

}  // namespace smelt
