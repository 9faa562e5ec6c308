#include "compiler/ir/few_rows.h"

#include <algorithm>

namespace smelt {
namespace {

/// The row-major positions of the product that a Map reads for its own row-major `position`.
std::vector<Scalar> positions_read(const Graph& graph, const Node& map, ValueId product, Scalar position) {
  ExprBuilder& builder = *position.builder;
  std::vector<Scalar> positions;
  const auto read = [&](int64_t input, const Index& index) {
    const Value& source = graph[map.inputs[input]];
    if (map.inputs[input] == product) positions.push_back(builder.flatten(index, row_major_strides(source.shape)));
    return builder.load(input, source.type, source.shape, index);
  };
  builder.splice(map.as<Map>()->expr, builder.unflatten(position, graph[map.output()].shape), read);
  return positions;
}

}  // namespace

std::optional<PairedReads> paired_reads(const Graph& graph, const Node& map, ValueId product) {
  const int64_t width = graph[product].shape.back();
  const int64_t rows = graph[product].size() / width;
  const int64_t size = graph[map.output()].size();
  if (!map.is<Map>() || size == 0 || size % rows != 0) return std::nullopt;
  PairedReads reads{.columns = size / rows};
  ExprBuilder builder({rows, reads.columns});

  // The first element suggests the pattern, which is then proved for all.
  Dims firsts;
  for (const Scalar position : positions_read(graph, map, product, builder.integer(0))) {
    if (position.instr().op != Op::Constant) return std::nullopt;
    firsts.push_back(position.instr().integer);
  }
  if (firsts.empty()) return std::nullopt;
  reads.first = std::ranges::min(firsts);
  reads.distance = std::ranges::max(firsts) - reads.first;
  if (reads.first + reads.columns > width) return std::nullopt;
  if (reads.distance > 0 && (reads.first % (2 * reads.distance) != 0 || width % (2 * reads.distance) != 0))
    return std::nullopt;

  const Scalar row = builder.coord(0);
  const Scalar column = builder.coord(1);
  for (const Scalar position : positions_read(graph, map, product, row * reads.columns + column)) {
    const Partner* partner = std::ranges::find_if(kPartners, [&](Partner each) {
      return (row * width + reads.first + partner_of(column, each, reads.distance)).id == position.id;
    });
    if (partner == std::end(kPartners)) return std::nullopt;
    reads.partners.push_back(*partner);
  }
  return reads;
}

}  // namespace smelt
