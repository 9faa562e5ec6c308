// ONNX Runtime's weights of a few bits, with a scale and a zero point for each block of a row.

#include "compiler/import/helpers.h"
#include "compiler/import/matrix.h"
#include "compiler/import/operators.h"
#include "compiler/import/quantised.h"

namespace smelt::importer {
namespace {

int64_t bits_attribute(NodeContext& node) {
  const int64_t bits = node.integer("bits", 4);
  require(bits == 2 || bits == 4 || bits == 8, "bits must be 2, 4 or 8, not {}", bits);
  return bits;
}

struct Blocks {
  ValueId codes;
  ValueId scales;
  std::optional<ValueId> zero_points;
  int64_t default_zero_point;
  int64_t axis;
  int64_t size;
};

ValueId dequantised(Graph& graph, const Blocks& blocks, DType type) {
  Shape expected = graph[blocks.codes].shape;
  expected[blocks.axis] = ceil_div(expected[blocks.axis], blocks.size);
  require(graph[blocks.scales].shape == expected && graph[blocks.zero_points.value_or(blocks.scales)].shape == expected,
          "the scales and zero points must be {}", format_shape(expected));
  MapBuilder map(graph, graph[blocks.codes].shape);
  Index block = map.coords();
  block[blocks.axis] = map.quotient(block[blocks.axis], blocks.size);
  const Scalar code = cast(map.read(blocks.codes), compute_type(type));
  const Scalar zero =
      blocks.zero_points ? map.read(*blocks.zero_points, block) : map.integer(blocks.default_zero_point);
  const Scalar centred = code - cast(zero, code.type());
  return map.add(centred * cast(map.read(blocks.scales, block), code.type()), type);
}

ValueId import_matmul_nbits(NodeContext& node) {
  enum Input { kA, kB, kScales, kZeroPoints, kGroups, kBias };
  Graph& graph = node.graph;
  node.ignore({"accuracy_level"});  // It allows a runtime to round A, and does not oblige it to.
  const int64_t k = node.integer("K");
  const int64_t n = node.integer("N");
  const int64_t size = node.integer("block_size");
  const int64_t bits = bits_attribute(node);
  require(k > 0 && n > 0 && size > 0 && size % 8 == 0,
          "K, N and block_size must be positive, the last a multiple of 8");
  require(!node.has_input(kGroups), "g_idx is not supported\nquantise the model without reordering its activations");
  require(node.type(kB) == DType::U8, "B must be u8");
  const int64_t count = ceil_div(k, size);
  const auto in_rows = [&](int input, int64_t columns) { return reshaped(graph, node.input(input), {n, columns}); };
  Blocks blocks{.codes = unpack(graph, in_rows(kB, checked_mul(count, size / 8 * bits)), bits, k),
                .scales = in_rows(kScales, count),
                .default_zero_point = int64_t{1} << (bits - 1),
                .axis = 1,
                .size = size};
  if (node.has_input(kZeroPoints)) {
    require(is_float(node.type(kZeroPoints)) || node.type(kZeroPoints) == DType::U8,
            "zero_points must be u8 or floats");
    blocks.zero_points = is_float(node.type(kZeroPoints))
                             ? in_rows(kZeroPoints, count)
                             : unpack(graph, in_rows(kZeroPoints, ceil_div(count, 8 / bits)), bits, count);
  }
  const ValueId weights = transpose(graph, dequantised(graph, blocks, node.type(kA)), {1, 0});
  const ValueId product = multiply_matrices(graph, node.input(kA), weights);
  if (!node.has_input(kBias)) return product;
  node.require_shape(kBias, {n}, "the bias");
  return elementwise(graph, {product, node.input(kBias)}, [](const auto& e) { return e[0] + e[1]; });
}

/// It picks rows before it dequantises, so the table stays as narrow as it is.
ValueId import_gather_blocks(NodeContext& node) {
  enum Input { kData, kIndices, kScales, kZeroPoints };
  Graph& graph = node.graph;
  const int64_t rank = node.rank(kData);
  const int64_t along = node.axis("gather_axis", 0, rank);
  const int64_t axis = node.axis("quantize_axis", 1, rank);
  const int64_t size = node.integer("block_size", 128);
  const int64_t bits = bits_attribute(node);
  const bool is_packed = !node.operand(kData).has_four_bits;
  require(size > 0 && along != axis, "block_size must be positive, and gather_axis must not be quantize_axis");
  require(!is_packed || (node.type(kData) == DType::U8 && axis == rank - 1),
          "bytes must be u8, and quantised along their last axis");
  require(!node.has_input(kZeroPoints) ||
              (node.type(kZeroPoints) == node.type(kData) && node.operand(kZeroPoints).has_four_bits != is_packed),
          "zero_points must have the type of the data");
  const auto picked = [&](int input) {
    require(node.rank(input) == rank && node.shape(input)[along] == node.shape(kData)[along],
            "its input {} is {}, which does not go with the data", input, format_shape(node.shape(input)));
    return gather(graph, node.input(input), node.input(kIndices), along);
  };
  const auto codes = [&](int input, int64_t count) {
    return is_packed ? unpack(graph, picked(input), bits, count) : picked(input);
  };
  Blocks blocks{.codes = codes(kData, node.shape(kData).back() * (8 / bits)),
                .scales = picked(kScales),
                .default_zero_point = is_packed ? int64_t{1} << (bits - 1) : 0,
                .axis = axis < along ? axis : axis + node.rank(kIndices) - 1,
                .size = size};
  if (node.has_input(kZeroPoints)) blocks.zero_points = codes(kZeroPoints, node.shape(kScales).back());
  return dequantised(graph, blocks, node.type(kScales));
}

constexpr Operator kOperators[] = {
    {"GatherBlockQuantized", import_gather_blocks, "It gathers along another axis than that of the blocks.",
     "data:Q indices:I scales:T zero_points?:Q -> 1 | bits:int block_size:int gather_axis:int quantize_axis:int"},
    {"MatMulNBits", import_matmul_nbits,
     "No `g_idx`. With zero points that are floats, the weights are widened when compiling.",
     "A:T B:Q scales:T zero_points?:A g_idx?:I bias?:T -> 1 | K:int N:int accuracy_level:int bits:int block_size:int"},
};

}  // namespace

Family contrib_block_operators() { return {"ONNX Runtime's weights in blocks", kOperators, kContribDomain}; }

}  // namespace smelt::importer
