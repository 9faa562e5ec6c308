// Random tensors, from a counter-based generator: an element is SplitMix64's output at its position, in a stream that
// the run's seed and the node decide. So it needs no state, and does not depend on bounds or on which kernel runs.

#include <bit>
#include <cmath>
#include <numbers>

#include "compiler/import/bounded/rules.h"
#include "compiler/import/helpers.h"
#include "compiler/import/limits.h"

namespace smelt::importer {
namespace {

Scalar word(Scalar like, uint64_t bits) { return like.builder->integer(static_cast<int64_t>(bits), DType::U64); }

Scalar mix(Scalar x) {
  const auto fold = [](Scalar value, int shift) {
    return binary(Op::Xor, value, binary(Op::ShiftRight, value, shift));
  };
  x = fold(x, 30) * word(x, 0xbf58476d1ce4e5b9);
  return fold(fold(x, 27) * word(x, 0x94d049bb133111eb), 31);
}

/// 64 random bits for each element of a Map with this true shape.
Scalar random_bits(NodeContext& node, BoundedMap& map, Index shape) {
  node.lengths.catch_up();
  node.lengths.activate();
  const auto [seed, stream] = node.lengths.next_stream(map);
  const Scalar key = mix(mix(seed + word(seed, std::bit_cast<uint64_t>(node.real("seed", 0)))) + word(seed, stream));
  for (Scalar& length : shape) length = map.of(length);
  return mix(key + cast(flatten_true(map, map.coords(), shape), DType::U64) * word(key, 0x9e3779b97f4a7c15));
}

/// In [0, 1), from the high or the low half of some bits.
Scalar uniform(Scalar bits, bool high = true) {
  const Scalar digits = binary(Op::ShiftRight, cast(high ? binary(Op::ShiftRight, bits, 32) : bits, DType::U32), 8);
  return cast(digits, DType::F32) * 0x1p-24;
}

/// By Box and Muller.
Scalar normal(Scalar bits) {
  const Scalar radius = unary(Op::Sqrt, unary(Op::Log, 1 - uniform(bits)) * -2);
  return radius * unary(Op::Cos, uniform(bits, false) * (2 * std::numbers::pi));
}

/// `element` gets the Map and its random bits. With --random-inputs, the tensor is an input instead.
template <typename Element>
ValueId draw(NodeContext& node, const Index& shape, DType type, Element element) {
  node.ignore({"seed"});
  if (const std::optional<ValueId> input = node.random_input(type, shape)) return *input;
  BoundedMap map(node, shape);
  const ValueId result = map.add(element(map, random_bits(node, map, shape)), type);
  node.lengths.accept();
  return result;
}

/// That of the input, or else of the attribute.
Index shape_to_draw(NodeContext& node) {
  if (node.has_input(0)) return node.lengths.shape_of(node.input(0));
  Index shape;
  for (const int64_t extent : node.integers("shape")) shape.push_back(node.lengths.space.integer(extent));
  require(std::ssize(shape) <= kMostAxes, "its shape has more than {} axes", kMostAxes);
  return shape;
}

DType float_to_draw(NodeContext& node) {
  const DType type = node.element_type("dtype", node.has_input(0) ? node.type(0) : DType::F32);
  require(is_float(type), "it draws floats, not {}", name_of(type));
  return type;
}

ValueId import_random_normal(NodeContext& node) {
  const DType type = float_to_draw(node);
  const double mean = node.real("mean", 0);
  const double scale = node.real("scale", 1);
  return draw(node, shape_to_draw(node), type,
              [&](BoundedMap& /*map*/, Scalar bits) { return cast(normal(bits), compute_type(type)) * scale + mean; });
}

ValueId import_random_uniform(NodeContext& node) {
  const DType type = float_to_draw(node);
  const double low = node.real("low", 0);
  const double width = node.real("high", 1) - low;
  return draw(node, shape_to_draw(node), type,
              [&](BoundedMap& /*map*/, Scalar bits) { return cast(uniform(bits), compute_type(type)) * width + low; });
}

ValueId import_bernoulli(NodeContext& node) {
  return draw(node, shape_to_draw(node), node.element_type("dtype", node.type(0)), [&](BoundedMap& map, Scalar bits) {
    const Scalar probability = map.read(node.input(0));
    return cast(uniform(bits), probability.type()) < probability;
  });
}

/// The largest logit after Gumbel noise is added, which needs no normalisation.
ValueId import_multinomial(NodeContext& node) {
  require(node.rank(0) == 2 && node.shape(0)[1] > 0, "it takes logits of the shape BxC");
  const DType type = node.element_type("dtype", DType::I32);
  require(type == DType::I32 || type == DType::I64, "it draws i32 or i64, not {}", name_of(type));
  const Index logits = node.lengths.shape_of(node.input(0));
  const Scalar samples = node.lengths.space.settle(node.lengths.space.integer(node.integer("sample_size", 1)));
  node.ignore({"seed"});
  if (const std::optional<ValueId> input = node.random_input(type, {logits[0], samples})) return *input;
  const ValueId noisy =
      draw(node, {logits[0], samples, logits[1]}, compute_type(node.type(0)), [&](BoundedMap& map, Scalar bits) {
        const Scalar logit = map.read(node.input(0), {map.coord(0), map.coord(2)});
        const Scalar positive = maximum(uniform(bits), 0x1p-25);
        return logit - cast(unary(Op::Log, -unary(Op::Log, positive)), logit.type());
      });
  return stored_as(node.graph, pick(node.graph, node.graph.add(Reduce{Combiner::ArgMax, {2}}, {noisy}), 2, 0), type);
}

constexpr Operator kOperators[] = {
    {"Bernoulli", import_bernoulli},          {"Multinomial", import_multinomial},
    {"RandomNormal", import_random_normal},   {"RandomNormalLike", import_random_normal},
    {"RandomUniform", import_random_uniform}, {"RandomUniformLike", import_random_uniform},
};

}  // namespace

Family random_operators() { return {"Random numbers", kOperators}; }

}  // namespace smelt::importer
