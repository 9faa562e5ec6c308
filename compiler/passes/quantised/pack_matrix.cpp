#include <algorithm>

#include "compiler/ir/node_kinds.h"
#include "compiler/ir/packed_matrix.h"
#include "compiler/passes/quantised/rewrites.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

/// Widening a smaller matrix costs less than unpacking it in each run.
constexpr int64_t kFewestWeights = 1024;
constexpr int64_t kSmallestBlock = 16;

/// It follows the way in which the importer takes codes out of bytes.
Range range_of(Scalar code) {
  const Instr instr = code.instr();
  if (instr.op != Op::Cast && instr.op != Op::And && instr.op != Op::Xor && instr.op != Op::Sub) return instr.range;
  const Range a = range_of({code.builder, instr.args.front()});
  const Range b = range_of({code.builder, instr.args.back()});
  Range range = instr.range;
  if (instr.op == Op::Cast) range = a;
  if (instr.op == Op::And && a.min >= 0 && b.min >= 0) range = {0, std::min(a.max, b.max)};
  if (instr.op == Op::Xor && a.within(0, 15) && b.within(0, 15)) range = {0, 15};
  if (instr.op == Op::Sub && a.within(0, 15) && b.within(0, 15)) range = {a.min - b.max, a.max - b.min};
  return range.within(instr.range.min, instr.range.max) ? range : instr.range;
}

}  // namespace

std::optional<ValueId> pack_matrix(Graph& graph, const Node& node, const QuantisedOperand& w) {
  using Element = QuantisedOperand::Element;
  const DType type = graph[node.inputs[1]].type;
  if (!node.is<MatMul>() || !has_shared_weights(graph, node) || !is_float(type) ||
      element_count(w.shape()) < kFewestWeights)
    return std::nullopt;
  const int64_t k = w.shape().end()[-2];
  const auto in_row = [&](MapBuilder& map, const std::function<Scalar(Scalar)>& row) {
    Index index = map.coords();
    index.end()[-2] = row(index.end()[-2]);
    return w.read(map, index).value();
  };

  MapBuilder probe(graph, w.shape());
  const Element element = w.read(probe, probe.coords()).value();
  const Dims sizes = block_sizes_in(probe.finish(element.scale), k);
  const auto block = std::ranges::find_if(sizes, [&](int64_t size) {
    const Element first = in_row(probe, [&](Scalar row) { return probe.quotient(row, size) * size; });
    return first.scale.id == element.scale.id && first.zero.id == element.zero.id;
  });
  if (block == sizes.end() || *block < kSmallestBlock) return std::nullopt;

  // Signed codes and their zero points are moved up until they are not negative.
  const bool is_signed = element.code.type() == DType::I8;
  const auto has_four_bits = [&](Scalar part) {
    return is_signed ? range_of(part).within(-8, 7) : range_of(part).within(0, 15);
  };
  const int64_t bits = k % 2 == 0 && has_four_bits(element.code) && has_four_bits(element.zero) ? 4 : 8;
  const auto moved = [&](Scalar part) { return cast(part, DType::I32) + (is_signed ? 1 << (bits - 1) : 0); };
  const auto make = [&](int64_t rows, DType stored, const std::function<Scalar(MapBuilder&)>& part) {
    Shape shape = w.shape();
    shape.end()[-2] = rows;
    MapBuilder map(graph, shape);
    return fold_if_constant(graph, map.add(part(map), stored));
  };
  const auto of_block = [&](MapBuilder& map) { return in_row(map, [&](Scalar row) { return row * *block; }); };
  const int64_t blocks = ceil_div(k, *block);

  PackedMatrix matrix{.bits = bits, .block = *block};
  matrix.codes = make(k * bits / 8, DType::U8, [&](MapBuilder& map) {
    const auto code = [&](int64_t place) {
      return moved(in_row(map, [&](Scalar row) { return row * (8 / bits) + place; }).code);
    };
    const Scalar low = code(0);
    return bits == 8 ? low : low + code(1) * 16;
  });
  matrix.zeros = make(w.shape_of(&Element::zero).end()[-2] == 1 ? 1 : blocks, DType::U8,
                      [&](MapBuilder& map) { return moved(of_block(map).zero); });
  const bool is_stored = element.scale.instr().op == Op::Load;
  const DType scale_type = is_stored ? graph[static_cast<ValueId>(element.scale.instr().integer)].type : DType::F32;
  matrix.scales = make(blocks, scale_type, [&](MapBuilder& map) { return of_block(map).scale; });
  return add_unpacking(graph, matrix, type);
}

}  // namespace smelt
