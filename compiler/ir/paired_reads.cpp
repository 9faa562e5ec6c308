#include "compiler/ir/paired_reads.h"

#include <algorithm>

namespace smelt {
namespace {

/// The row-major positions of the product that a Map reads for an index of its own.
std::vector<Scalar> positions_read(ExprBuilder& builder, const Graph& graph, const Node& map, ValueId product,
                                   const Index& own) {
  std::vector<Scalar> positions;
  const auto read = [&](int64_t input, const Index& index) {
    const Value& source = graph[map.inputs[input]];
    if (map.inputs[input] == product) positions.push_back(builder.flatten(index, row_major_strides(source.shape)));
    return builder.load(input, source.type, source.shape, index);
  };
  builder.splice(map.as<Map>()->expr, own, read);
  return positions;
}

/// Those positions for the Map's first element, or for the next along an axis. Empty unless they are constants.
Dims constant_positions(const Graph& graph, const Node& map, ValueId product, int64_t axis = -1) {
  ExprBuilder builder({});
  Index index(graph[map.output()].rank(), builder.integer(0));
  if (axis >= 0 && graph[map.output()].shape[axis] > 1) index[axis] = builder.integer(1);
  Dims found;
  for (const Scalar position : positions_read(builder, graph, map, product, index)) {
    if (position.instr().op != Op::Constant) return {};
    found.push_back(position.instr().integer);
  }
  return found;
}

/// The Map's axes by how far each goes on in the product, as where it sets heads before positions.
Dims order_in_product(const Graph& graph, const Node& map, ValueId product) {
  Dims reach;
  for (int64_t axis = 0; axis < graph[map.output()].rank(); ++axis) {
    const Dims next = constant_positions(graph, map, product, axis);
    reach.push_back(next.empty() ? 0 : std::ranges::min(next));
  }
  return order_of(reach);
}

/// Proves the pattern for all elements.
bool find_partners(const Graph& graph, const Node& map, ValueId product, PairedReads& reads) {
  const int64_t width = graph[product].shape.back();
  ExprBuilder builder({graph[product].size() / width, reads.columns});
  const Scalar row = builder.coord(0);
  const Scalar column = builder.coord(1);
  const Index own = reads.index_of(row * reads.columns + column, graph[map.output()].shape);
  reads.partners.clear();
  for (const Scalar position : positions_read(builder, graph, map, product, own)) {
    const Partner* partner = std::ranges::find_if(kPartners, [&](Partner each) {
      return (row * width + reads.first + partner_of(column, each, reads.distance)).id == position.id;
    });
    if (partner == std::end(kPartners)) return false;
    reads.partners.push_back(*partner);
  }
  return true;
}

}  // namespace

Index PairedReads::index_of(Scalar element, const Shape& shape) const {
  const Index parts = element.builder->unflatten(element, permute(shape, order));
  Index index(parts.size());
  for (size_t i = 0; i < order.size(); ++i) index[order[i]] = parts[i];
  return index;
}

Scalar PairedReads::element_at(ExprBuilder& builder, const Index& index, const Shape& shape) const {
  return builder.flatten(index, dense_strides(shape, order));
}

std::optional<PairedReads> paired_reads(const Graph& graph, const Node& map, ValueId product) {
  const int64_t width = graph[product].shape.back();
  const int64_t size = graph[map.output()].size();
  if (!map.is<Map>() || size == 0 || graph[product].size() == 0) return std::nullopt;
  const int64_t rows = graph[product].size() / width;
  const Dims firsts = constant_positions(graph, map, product);
  if (size % rows != 0 || firsts.empty()) return std::nullopt;
  PairedReads reads{.first = std::ranges::min(firsts), .columns = size / rows};
  reads.distance = std::ranges::max(firsts) - reads.first;
  if (reads.first + reads.columns > width) return std::nullopt;
  if (reads.distance > 0 && (reads.first % (2 * reads.distance) != 0 || width % (2 * reads.distance) != 0))
    return std::nullopt;
  reads.order = identity_order(graph[map.output()].rank());
  if (find_partners(graph, map, product, reads)) return reads;
  reads.order = order_in_product(graph, map, product);
  return find_partners(graph, map, product, reads) ? std::optional(reads) : std::nullopt;
}

}  // namespace smelt
