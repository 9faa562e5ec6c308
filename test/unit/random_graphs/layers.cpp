#include "test/unit/random_graphs/layers.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace smelt {
namespace {

using Elements = std::vector<Scalar>;

ValueId combine(GraphPool& pool, Op op, ValueId a, ValueId b) {
  return elementwise(pool.graph, {a, b}, [&](const Elements& x) { return binary(op, x[0], x[1]); });
}

ValueId apply(GraphPool& pool, Op op, ValueId value) {
  return elementwise(pool.graph, {value}, [&](const Elements& x) { return unary(op, x[0]); });
}

ValueId with_number(GraphPool& pool, Op op, ValueId value, double number) {
  return combine(pool, op, value, pool.graph.add_constant(Tensor::of_reals(pool.type, {}, {number})));
}

int64_t any_axis(GraphPool& pool, ValueId value) { return pool.between(0, pool.graph[value].rank() - 1); }

void activation(GraphPool& pool) {
  const int64_t kind = pool.between(0, 5);
  const Op function = pool.one_of({Op::Neg, Op::Abs, Op::Tanh, Op::Sigmoid, Op::Sin, Op::Atan});
  pool.offer(elementwise(pool.graph, {pool.pick()}, [&](const Elements& x) {
    switch (kind) {
      case 0: return maximum(x[0], 0);
      case 1: return clamp(x[0], 0, 1.5);
      case 2: return select(x[0] < 0, x[0] * 0.1, x[0]);
      case 3: return x[0] * 0.5 * (unary(Op::Erf, x[0] * M_SQRT1_2) + 1);
      case 4: return x[0] * unary(Op::Sigmoid, x[0]);
      default: return unary(function, x[0]);
    }
  }));
}

void arithmetic(GraphPool& pool) {
  ValueId a = pool.pick();
  ValueId b = pool.shaped(pool.one_in(2) ? pool.shape(a) : pool.broadcastable(pool.shape(a)));
  if (pool.one_in(2)) std::swap(a, b);
  pool.offer(combine(pool, pool.one_of({Op::Add, Op::Add, Op::Sub, Op::Mul, Op::Min, Op::Max}), a, b));
}

/// A folded batch norm, or the scale and bias of a layer norm.
void scale_and_shift(GraphPool& pool) {
  ValueId value = pool.pick();
  Shape shape(pool.graph[value].rank(), 1);
  const size_t axis = shape.size() > 1 && pool.one_in(2) ? 1 : shape.size() - 1;
  shape[axis] = pool.shape(value)[axis];
  if (!pool.one_in(3)) value = combine(pool, Op::Mul, value, pool.weights(shape));
  pool.offer(combine(pool, Op::Add, value, pool.weights(shape)));
}

void reshaping(GraphPool& pool) {
  const ValueId x = pool.pick();
  pool.offer(reshape(pool.graph, x, pool.factorise(pool.graph[x].size(), pool.between(1, 5))), x);
}

void transposition(GraphPool& pool) {
  const ValueId x = pool.pick();
  pool.offer(transpose(pool.graph, x, pool.permutation(pool.graph[x].rank())), x);
}

void expansion(GraphPool& pool) {
  const ValueId x = pool.pick();
  Shape shape = pool.shape(x);
  for (int64_t& size : shape) size = size == 1 ? pool.between(1, 4) : size;
  pool.offer(broadcast(pool.graph, x, shape), x);
}

/// Slices with any step, or pads.
void cropping(GraphPool& pool) {
  const ValueId x = pool.pick();
  Shape shape = pool.shape(x);
  Dims starts(shape.size());
  Dims steps(shape.size(), 1);
  const bool pads = pool.one_in(3);
  for (const int64_t axis : pool.axes(std::ssize(shape))) {
    const int64_t step = steps[axis] = pads ? 1 : pool.one_of({1, 1, 1, 2, -1, -2});
    const int64_t start = starts[axis] = pads ? pool.between(-2, 0) : pool.between(0, shape[axis] - 1);
    shape[axis] = pads ? shape[axis] - start + pool.between(0, 2)
                       : pool.between(0, (step > 0 ? shape[axis] - 1 - start : start) / std::abs(step)) + 1;
  }
  pool.offer(crop(pool.graph, x, shape, starts, steps, pool.one_in(3) ? 1.5 : 0), x);
}

void concatenation(GraphPool& pool) {
  std::vector<ValueId> parts{pool.pick()};
  Shape shape = pool.shape(parts[0]);
  const int64_t axis = any_axis(pool, parts[0]);
  for (int64_t more = pool.between(0, 3); more > 0; --more) {
    if (pool.one_in(2)) shape[axis] = pool.extent();
    const ValueId part = pool.shaped(shape);
    parts.insert(pool.one_in(2) ? parts.begin() : parts.end(), part);
  }
  pool.offer(pool.graph.add(Concat{axis}, parts));
}

void gathering(GraphPool& pool) {
  const ValueId x = pool.pick();
  Shape shape = pool.shape(x);
  const int64_t axis = any_axis(pool, x);
  const int64_t limit = std::exchange(shape[axis], pool.extent());
  const ValueId positions = pool.indices({shape[axis]}, limit);
  MapBuilder map(pool.graph, shape);
  Index index = map.coords();
  index[axis] = map.check_index(map.read(positions, {index[axis]}), limit);
  pool.offer(map.add(map.read(x, index), pool.type), x);
}

/// A window with at least one output, in which every position meets the input where `covers` is set.
Window random_window(GraphPool& pool, const Shape& input, bool covers) {
  Window window;
  for (size_t axis = 2; axis < input.size(); ++axis) {
    const int64_t dilation = covers ? 1 : pool.one_of({1, 1, 1, 2});
    int64_t size = pool.one_of({1, 1, 2, 3, 3, input.size() == 5 ? 2 : 7});
    const int64_t before = pool.one_in(2) ? size / 2 : pool.between(0, size - 1);
    const int64_t after = pool.one_in(3) ? pool.between(0, size - 1) : before;
    size = std::min(size, (input[axis] + before + after - 1) / dilation + 1);
    window.size.push_back(size);
    window.strides.push_back(pool.one_of({1, 1, 2, 2, 3}));
    window.dilations.push_back(dilation);
    window.pads_begin.push_back(before);
    window.pads_end.push_back(after);
  }
  return window;
}

ValueId pick_image(GraphPool& pool) { return pool.pick(pool.one_of({3, 4, 4, 4, 4, 5})); }

void convolution(GraphPool& pool) {
  const ValueId x = pick_image(pool);
  const int64_t channels = pool.shape(x)[1];
  Conv conv{random_window(pool, pool.shape(x), false)};
  conv.groups = pool.one_in(3) ? pool.factorise(channels, pool.between(1, 2))[0] : 1;
  conv.transposed = pool.one_in(5);
  const int64_t features = conv.groups > 1 ? pool.between(1, 2) : pool.extent();
  Shape filters = conv.transposed ? Shape{channels, features} : Shape{features * conv.groups, channels / conv.groups};
  for (size_t axis = 0; axis < conv.window.size.size(); ++axis) {
    filters.push_back(conv.window.size[axis]);
    if (!conv.transposed) continue;
    conv.window.pads_begin[axis] = pool.between(0, (filters.back() - 1) / 2);
    conv.window.pads_end[axis] = pool.between(-1, (filters.back() - 1) / 2);
  }
  const int64_t fan_in = element_count(conv.window.size) * channels / conv.groups;
  std::vector<ValueId> operands{x,
                                fan_in < 20 && pool.one_in(6) ? pool.shaped(filters) : pool.weights(filters, fan_in)};
  if (pool.one_in(2)) operands.push_back(pool.weights({features * conv.groups}));
  pool.offer(pool.graph.add(conv, operands));
}

void pooling(GraphPool& pool) {
  const ValueId x = pick_image(pool);
  const Pool op{pool.one_of({Combiner::Sum, Combiner::Max}), random_window(pool, pool.shape(x), true)};
  const ValueId y = pool.graph.add(op, {x});
  pool.offer(op.combiner == Combiner::Sum ? with_number(pool, Op::Div, y, element_count(op.window.size)) : y);
}

void matrix_product(GraphPool& pool) {
  const ValueId a = pool.pick(pool.between(2, 4));
  const int64_t depth = pool.shape(a).back();
  Shape shape = pool.one_in(2) ? Shape(pool.graph[a].rank(), 1) : pool.broadcastable(pool.shape(a));
  shape.end()[-2] = depth;
  shape.back() = pool.extent();
  std::vector<ValueId> operands{a, depth < 20 && pool.one_in(2) ? pool.shaped(shape) : pool.weights(shape, depth)};
  if (pool.one_in(3)) operands.push_back(pool.shaped({shape.back()}));
  pool.offer(pool.graph.add(MatMul{}, operands));
}

/// Several products, of one value or of several, that meet in one Map: a gated layer, or parallel branches and their
/// sum.
void branches(GraphPool& pool) {
  Graph& graph = pool.graph;
  const bool convolves = pool.one_in(2);
  const ValueId picked = convolves ? pool.pick(4) : pool.pick(pool.between(2, 3));
  const size_t axis = convolves ? 1 : graph[picked].rank() - 1;
  // Mostly the sizes at which tensor-core kernels and chains are offered.
  Shape shape = pool.shape(picked);
  const int64_t depth = shape[axis] = pool.one_of<int64_t>({3, 8, 8, 16, 72});
  const ValueId x = crop(graph, picked, shape, Dims(shape.size()), {}, 0.5);
  const int64_t width = pool.one_in(2) ? depth : pool.one_of<int64_t>({5, 8, 16});
  const auto branch = [&] {
    const ValueId input = pool.one_in(4) ? pool.shaped(shape) : x;
    if (!convolves) {
      Shape matrix(shape.size(), 1);
      matrix.end()[-2] = depth;
      matrix.back() = width;
      return graph.add(MatMul{}, {input, pool.weights(matrix, depth)});
    }
    const int64_t size = pool.one_of({1, 1, 3});
    const Dims pads(2, size / 2);
    const int64_t groups = width == depth && pool.one_in(3) ? depth : 1;
    const ValueId weights = pool.weights({width, depth / groups, size, size}, depth / groups * size * size);
    return graph.add(Conv{{{size, size}, {1, 1}, {1, 1}, pads, pads}, groups}, {input, weights, pool.weights({width})});
  };
  ValueId result = branch();
  for (int64_t more = pool.between(1, 3); more > 0; --more) {
    const bool gates = pool.one_in(2);
    if (gates) result = apply(pool, Op::Sigmoid, result);
    result = combine(pool, gates ? Op::Mul : Op::Add, result, branch());
  }
  if (width == depth && pool.one_in(2)) result = combine(pool, Op::Add, result, x);
  pool.offer(result);
}

void attention(GraphPool& pool) {
  Graph& graph = pool.graph;
  const ValueId q = apply(pool, Op::Tanh, pool.pick(4));
  const Shape shape = pool.shape(q);
  const int64_t length = pool.one_in(2) && shape[2] < 40 ? shape[2] : pool.extent();
  const ValueId k = pool.shaped({shape[0], shape[1], length, shape[3]});
  const ValueId v = pool.shaped({shape[0], shape[1], length, pool.one_in(2) ? shape[3] : pool.extent()});
  const double scale = 1.0 / shape[3];
  std::vector<ValueId> operands{q, k, v};
  if (pool.one_in(2)) operands.push_back(pool.shaped(pool.broadcastable({shape[0], shape[1], shape[2], length})));
  if (pool.one_in(2)) return pool.offer(graph.add(Attention{scale}, operands));

  ValueId scores = with_number(pool, Op::Mul, graph.add(MatMul{}, {q, transpose(graph, k, {0, 1, 3, 2})}), scale);
  if (pool.one_in(4)) scores = with_number(pool, Op::Mul, apply(pool, Op::Tanh, scores), 2);
  if (operands.size() == 4) scores = combine(pool, Op::Add, scores, operands[3]);
  if (pool.one_in(3)) {
    const ValueId keeps = elementwise(
        graph, {pool.input(pool.broadcastable(pool.shape(scores)))}, [](const Elements& x) { return x[0] > 0; },
        DType::Bool);
    const double fill = pool.one_of({-1.0, -1e4});
    scores = elementwise(graph, {scores, keeps}, [&](const Elements& x) { return select(x[1], x[0], fill); });
  }
  pool.offer(graph.add(MatMul{}, {graph.add(Softmax{{3}}, {scores}), v}));
}

ValueId mean(GraphPool& pool, ValueId x, const Dims& axes) {
  const ValueId sum = pool.graph.add(Reduce{Combiner::Sum, axes}, {x});
  return with_number(pool, Op::Div, sum, static_cast<double>(pool.graph[x].size()) / pool.graph[sum].size());
}

void reduction(GraphPool& pool) {
  const ValueId x = pool.pick();
  const Dims axes = pool.axes(pool.graph[x].rank());
  const Combiner combiner =
      pool.one_of({Combiner::Sum, Combiner::Sum, Combiner::Max, Combiner::Min, Combiner::Product});
  const ValueId y = combiner == Combiner::Sum ? mean(pool, x, axes)
                    : combiner == Combiner::Product
                        ? pool.graph.add(Reduce{combiner, axes}, {apply(pool, Op::Sigmoid, x)})
                        : pool.graph.add(Reduce{combiner, axes}, {x});
  pool.offer(pool.one_in(2) ? y : combine(pool, Op::Add, x, y));
}

void normalisation(GraphPool& pool) {
  const ValueId x = pool.pick();
  const Dims axes = pool.axes(pool.graph[x].rank());
  const bool flag = pool.one_in(2);
  switch (pool.between(0, 2)) {
    case 0: return pool.offer(pool.graph.add(Softmax{axes, flag}, {x}));
    case 1: return pool.offer(pool.graph.add(Norm{axes, 0.5, flag}, {x}));
    default:
      const ValueId centred = flag ? combine(pool, Op::Sub, x, mean(pool, x, axes)) : x;
      const ValueId variance = mean(pool, with_number(pool, Op::Pow, centred, 2), axes);
      pool.offer(combine(pool, Op::Div, centred, apply(pool, Op::Sqrt, with_number(pool, Op::Add, variance, 0.5))));
  }
}

void scanning(GraphPool& pool) {
  const ValueId x = pool.pick();
  const Scan scan{pool.one_of({Combiner::Sum, Combiner::Product}), any_axis(pool, x), pool.one_in(2), pool.one_in(2)};
  pool.offer(pool.graph.add(scan, {scan.combiner == Combiner::Sum ? x : apply(pool, Op::Sigmoid, x)}));
}

void scattering(GraphPool& pool) {
  const ValueId x = pool.pick(3);
  const Shape shape{pool.shape(x)[0], pool.between(1, 4), pool.shape(x)[2]};
  const ValueId raw = pool.indices(shape, pool.shape(x)[1]);
  MapBuilder map(pool.graph, shape);
  const ValueId positions = map.add(map.check_index(map.read(raw), pool.shape(x)[1]), DType::I64);
  const Scatter scatter{pool.one_in(2), pool.one_of({Combiner::Sum, Combiner::Product, Combiner::Max, Combiner::Min})};
  pool.offer(pool.graph.add(scatter, {x, positions, pool.shaped(shape)}));
}

void recurrence(GraphPool& pool) {
  const auto function = [&](Op op) {
    ExprBuilder builder({});
    return builder.finish(unary(op, builder.load(0, pool.type, {}, {})));
  };
  using Cell = Recurrent::Cell;
  Recurrent op{pool.one_of({Cell::Rnn, Cell::Gru, Cell::Lstm}), {}, pool.one_in(2), pool.one_in(4)};
  std::vector<Expr> activations{function(Op::Sigmoid), function(Op::Tanh), function(Op::Tanh)};
  activations.resize(static_cast<size_t>(op.cell) + 1);
  const int64_t directions = pool.between(1, 2);
  for (int64_t i = 0; i < directions; ++i) op.directions.push_back({i == 1 || pool.one_in(4), activations});

  const int64_t width = pool.one_of({1, 3, 8});
  const int64_t gates = op.gate_count() * width;
  const Shape state{directions, pool.between(1, 3), width};
  const int64_t steps = pool.between(1, 5);
  std::vector<ValueId> operands{pool.shaped({steps, state[1], directions * gates}),
                                pool.weights({directions, gates, width}, width), pool.weights({directions, gates}),
                                pool.indices({state[1]}, steps + 1), pool.shaped(state)};
  if (op.cell == Cell::Lstm) operands.push_back(pool.shaped(state));
  if (op.cell == Cell::Lstm && pool.one_in(2)) operands.push_back(pool.weights({directions, 3 * width}));
  const std::vector<ValueId> results = pool.graph.add_node(op, operands);
  for (const ValueId result : results) {
    if (result == results.back() || pool.one_in(2)) pool.offer(result);
  }
}

/// Gives out an integer or Bool result, or takes it back into the pool, or both.
void offer_integers(GraphPool& pool, ValueId value) {
  const int64_t use = pool.between(0, 2);
  if (use != 0) pool.output(value);
  if (use == 1) return;
  const auto to_float = [&](const Elements& x) { return cast(binary(Op::Rem, cast(x[0], DType::I64), 5), pool.type); };
  pool.offer(elementwise(pool.graph, {value}, to_float, pool.type));
}

void ranking(GraphPool& pool) {
  const ValueId x = pool.pick_exact();
  const int64_t rank = pool.graph[x].rank();
  if (rank >= 3 && pool.one_in(3)) {
    return offer_integers(pool, pool.graph.add(Pool{Combiner::ArgMax, random_window(pool, pool.shape(x), true)}, {x}));
  }
  if (pool.one_in(2)) {
    const Reduce reduce{pool.one_of({Combiner::ArgMax, Combiner::ArgMin}), pool.axes(rank)};
    return offer_integers(pool, pool.graph.add(reduce, {x}));
  }
  const int64_t axis = any_axis(pool, x);
  const auto top = pool.graph.add_node(TopK{axis, pool.between(1, pool.shape(x)[axis]), pool.one_in(2)}, {x});
  if (!pool.one_in(3)) offer_integers(pool, top[1]);
  pool.offer(top[0], x);
}

void suppression(GraphPool& pool) {
  Graph& graph = pool.graph;
  const int64_t lines = pool.between(1, 3);
  const auto length = pool.one_of<int64_t>({1, 9, 33, 140});
  const ValueId numbers = pool.input({lines, length, 4});
  MapBuilder map(graph, {lines, length, 4});
  const Scalar low = map.read(numbers, {map.coord(0), map.coord(1), map.remainder(map.coord(2), 2)});
  const ValueId boxes =
      map.add(select(map.coord(2) < 2, low, low + unary(Op::Abs, map.read(numbers)) + 0.5), DType::F32);
  const auto to_count = [](const Elements& x) { return cast(x[0], DType::I32); };
  const ValueId counts = elementwise(graph, {pool.indices({lines}, length + 1)}, to_count, DType::I32);
  const ValueId threshold = graph.add_constant(Tensor::of_reals(DType::F32, {1}, {0.3712}));
  offer_integers(pool, graph.add(Suppress{pool.between(1, length)}, {boxes, counts, threshold}));
}

void region_pooling(GraphPool& pool) {
  Graph& graph = pool.graph;
  const ValueId x = pool.pick(4);
  const Shape shape = pool.shape(x);
  Tensor regions(compute_type(pool.type), {pool.between(1, 5), 2, 3});
  for (int64_t at = 0; at < regions.size(); at += 3) {
    const int64_t extent = shape[2 + at / 3 % 2];
    regions.set_real(at, static_cast<double>(pool.between(-2, 2 * extent)) / 2 - 0.137);
    regions.set_real(at + 1, static_cast<double>(pool.between(0, extent)) + 0.71);
    regions.set_real(at + 2, static_cast<double>(extent));
  }
  const RegionPool op{{pool.between(1, 3), pool.between(1, 3)}, pool.between(0, 2), pool.one_in(3)};
  const auto widened = [](const Elements& e) { return cast(e[0], DType::I64); };
  const ValueId images = elementwise(graph, {pool.indices({regions.shape()[0]}, shape[0])}, widened, DType::I64);
  pool.offer(graph.add(op, {x, graph.add_constant(regions), images}));
}

void integer_arithmetic(GraphPool& pool) {
  Graph& graph = pool.graph;
  const DType type = pool.one_of({DType::I8, DType::U8, DType::I16, DType::I32, DType::U32, DType::I64, DType::U64});
  const ValueId x =
      elementwise(graph, {pool.pick_exact()}, [&](const Elements& e) { return cast(e[0] * 64, type); }, type);
  const int64_t axis = any_axis(pool, x);
  const ValueId other = graph.add(Reduce{pool.one_of({Combiner::Sum, Combiner::Max}), {axis}}, {x});
  const ValueId y = combine(pool, pool.one_of({Op::Add, Op::Mul, Op::Div, Op::Rem, Op::Xor, Op::Min}), x, other);
  offer_integers(pool, pool.one_in(3) ? graph.add(Concat{axis}, {y, other}) : y);
}

void selection(GraphPool& pool) {
  const auto is_positive = [](const Elements& x) { return x[0] > 0; };
  const ValueId condition = elementwise(pool.graph, {pool.pick_exact()}, is_positive, DType::Bool);
  if (pool.one_in(4)) pool.output(condition);
  const Shape shape = pool.shape(condition);
  pool.offer(elementwise(pool.graph, {pool.shaped(shape), pool.shaped(pool.broadcastable(shape)), condition},
                         [](const Elements& x) { return select(x[2], x[0], x[1]); }));
}

}  // namespace

void add_random_layer(GraphPool& pool) {
  // What real models are made of, and so what the passes work hardest on, is listed more than once.
  pool.one_of({activation,      activation,      activation,         arithmetic,    arithmetic,    arithmetic,
               scale_and_shift, scale_and_shift, reshaping,          reshaping,     transposition, transposition,
               expansion,       cropping,        cropping,           concatenation, concatenation, gathering,
               convolution,     convolution,     convolution,        convolution,   pooling,       matrix_product,
               matrix_product,  attention,       reduction,          normalisation, scanning,      scattering,
               recurrence,      ranking,         integer_arithmetic, selection,     branches,      branches,
               branches,        suppression,     region_pooling})(pool);
}

}  // namespace smelt
