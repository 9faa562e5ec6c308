#include "compiler/passes/recognise/attention.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/ir/access.h"
#include "compiler/ir/print.h"
#include "compiler/ir/tape.h"
#include "compiler/passes/recognise/attention_pattern.h"

namespace smelt {
namespace {

/// A term that is the same throughout its own domain, in another Map.
Scalar carry_over(MapBuilder& map, Scalar term) {
  const auto read = [&](int64_t value, const Index& index) { return map.read(static_cast<ValueId>(value), index); };
  return map.splice(term.builder->finish(term), Index(term.builder->domain().size(), map.integer(0)), read).back();
}

/// An operand of one of the two products, as [B, H, rows, columns].
class Operand : public Formula {
 public:
  /// `product` is the shape of that product's result, to whose batch axes the operand broadcasts.
  Operand(Recogniser& recogniser, ValueId value, const Shape& product, const Shape& scores, bool transposes = false)
      : Formula(recogniser, shape_of(recogniser.graph()[value].shape, scores, transposes), Reach::Private) {
    const Shape& shape = recogniser.graph()[value].shape;
    Index index = unflatten(coord(0) * scores[1] + coord(1), {product.begin(), product.end() - 2});
    for (size_t axis = 0; axis < index.size(); ++axis) {
      if (shape[axis] == 1) index[axis] = integer(0);
    }
    index.insert(index.end(), {coord(transposes ? 3 : 2), coord(transposes ? 2 : 3)});
    element = read(value, index);
  }

  /// Takes a constant factor out of `element`, unless it is so far from 1 that it may be what keeps that in range.
  double take_factor() {
    constexpr double kFarthest = 256;
    const Scaled scaled = unscale(element);
    if (scaled.factor < 1 / kFarthest || scaled.factor > kFarthest) return 1;
    element = scaled.term;
    return scaled.factor;
  }

  Scalar element;

 private:
  static Shape shape_of(const Shape& shape, const Shape& scores, bool transposes) {
    return {scores[0], scores[1], shape.end()[transposes ? -1 : -2], shape.end()[transposes ? -2 : -1]};
  }
};

bool is_uniform(const Tensor& tensor) {
  const std::string_view bytes = tensor.byte_view();
  const size_t element = size_of(tensor.type());
  return !bytes.empty() && bytes.substr(element) == bytes.substr(0, bytes.size() - element);
}

/// The domain with extent 1 on the axes that an expression, which names its inputs by ValueId, does not depend on.
/// It looks through the Maps that expand a mask, and through constants whose elements are all equal. Floats do not
/// count as such, since training may change them.
Shape varying_extents(Recogniser& recogniser, const Expr& expr, const Shape& domain) {
  int maps_left = 32;
  MapBuilder map(recogniser.graph(), domain);
  const std::function<Scalar(int64_t, const Index&)> read = [&](int64_t id, const Index& index) {
    const auto value = static_cast<ValueId>(id);
    const std::optional<Tensor>& constant = recogniser.graph()[value].constant;
    if (constant && !is_float(constant->type()) && is_uniform(*constant)) {
      pin(*constant);
      return map.read(value, Index(index.size(), map.integer(0)));
    }
    const Node* node = recogniser.producer(value);
    if (node == nullptr || !node->is<Map>() || maps_left-- <= 0) return map.read(value, index);
    const auto read_input = [&](int64_t input, const Index& at) { return read(node->inputs[input], at); };
    return map.splice(node->as<Map>()->expr, index, read_input).back();
  };
  Shape shape(domain.size(), 1);
  for (const Instr& instr : map.finish(map.splice(expr, map.coords(), read).back()).code) {
    if (instr.op == Op::Coord) shape[instr.integer] = domain[instr.integer];
  }
  return shape;
}

/// Builds the values that come from masks. Every layer of a model asks for the same ones, so they are shared.
class Masks {
 public:
  /// A term over the scores' domain, stored with extent 1 on the axes that it does not depend on.
  ValueId compact(Recogniser& recogniser, Scalar term, DType type) {
    Graph& graph = recogniser.graph();
    const Expr expr = term.builder->finish(term);
    MapBuilder map(graph, varying_extents(recogniser, expr, term.builder->domain()));
    const auto read = [&](int64_t value, const Index& index) { return map.read(static_cast<ValueId>(value), index); };
    map.add(map.splice(expr, map.coords(), read).back(), type);
    return share_last(graph);
  }

  /// The key ranges in which every query sees the first `count` of `keys`.
  ValueId first_keys(Graph& graph, Scalar count, int64_t keys) {
    MapBuilder map(graph, {1, 1, 1, 2});
    map.add(cast(select(map.coord(3) < 1, 0, clamp(carry_over(map, count), 0, keys)), DType::I32), DType::I32);
    return share_last(graph);
  }

 private:
  /// The result of the newest node, or of an earlier one that does the same.
  ValueId share_last(const Graph& graph) {
    const std::string text = print(graph, graph.nodes.back());
    return known_.try_emplace(text.substr(text.find(':')), graph.nodes.back().output()).first->second;
  }

  std::map<std::string, ValueId> known_;
};

/// [batch..., Q, S] as [B, H, Q, S].
Shape with_four_axes(const Shape& shape) {
  const int64_t heads = shape.size() > 2 ? shape.end()[-3] : 1;
  return {element_count({shape.begin(), shape.end() - 2}) / heads, heads, shape.end()[-2], shape.back()};
}

/// The heads of each sample, where a model has merged them with the batch into the first of three axes. They show in
/// how the values come from their projection. Taken apart again, the operands are views of it.
int64_t merged_heads(Recogniser& recogniser, ValueId values, int64_t merged) {
  constexpr int kMostMoves = 8;
  Formula formula(recogniser, recogniser.graph()[values].shape);
  Scalar load = formula.read(values);
  for (int moves = 0; moves < kMostMoves; ++moves) {
    const Node* map = formula.source<Map>(load);
    if (map != nullptr && is_movement(*map)) load = formula.inline_map(*map, formula.operands(load));
  }
  if (load.instr().op != Op::Load) return merged;
  const Expr expr = formula.finish(load);
  const Shape& projection = recogniser.graph()[Formula::value_read_by(load)].shape;
  if (strided_access(expr, formula.domain(), expr.result(), row_major_strides(projection))) return merged;
  const auto gives_sample = [&](const Instr& instr) {
    return instr.op == Op::Quotient && merged % instr.integer == 0 && expr[instr.args[0]].op == Op::Coord &&
           expr[instr.args[0]].integer == 0;
  };
  const auto sample = std::ranges::find_if(expr.code, gives_sample);
  return sample != expr.code.end() ? sample->integer : merged;
}

/// The Attention's function from a score to a logit. Appends the terms that it reads to `inputs`.
Expr build_logit(Recogniser& recogniser, Formula& formula, const AttentionWeights& match, Masks& masks,
                 std::vector<ValueId>& inputs) {
  ExprBuilder function({});
  const auto operand = [&](Scalar term) {
    if (const std::optional<double> number = formula.number(term)) return function.real(*number, term.type());
    inputs.push_back(masks.compact(recogniser, term, is_float(term.type()) ? match.logit_type : term.type()));
    return function.load(std::ssize(inputs) - static_cast<int64_t>(Attention::kFirstTerm), term.type(), {}, {});
  };
  Scalar logit = function.load(0, match.logit_type, {}, {});
  if (match.bias) logit = logit + operand(*match.bias);
  for (const AttentionWeights::Stage& stage : match.stages) {
    std::vector<Scalar> operands;
    for (const std::optional<Scalar>& term : stage.operands) operands.push_back(term ? operand(*term) : logit);
    logit = function.apply(stage.op, operands);
  }
  return function.finish(logit);
}

/// The node that stores `attended` in `output`, which has the model's own batch axes.
Node result_map(Recogniser& recogniser, ValueId attended, ValueId output) {
  Graph& graph = recogniser.graph();
  Formula map(recogniser, graph[output].shape);
  return map.make_node(map.read(attended, map.reshaped_coords(graph[attended].shape)), output);
}

bool adds_or_masks(Formula& formula, const AttentionWeights::Stage& stage) {
  const auto is_fill = [&](const std::optional<Scalar>& term) {
    return term && formula.number(*term).value_or(0) <= kMaskingFill;
  };
  return stage.op == Op::Add || stage.op == Op::Sub ||
         (stage.op == Op::Select && std::ranges::any_of(stage.operands, is_fill));
}

void replace_attention(Recogniser& recogniser, Node& node, Masks& masks, bool is_current) {
  Graph& graph = recogniser.graph();
  if (!node.is<MatMul>() || node.inputs.size() != 2) return;
  const Value result = graph[node.output()];
  const Shape weights = graph[node.inputs[0]].shape;
  if (result.size() == 0 || weights.back() == 0 ||
      !std::equal(weights.begin(), weights.end() - 1, result.shape.begin())) {
    return;
  }
  Shape scores = with_four_axes(weights);
  if (weights.size() == 3 && is_current) {
    scores[1] = merged_heads(recogniser, node.inputs[1], weights[0]);
    scores[0] = weights[0] / scores[1];
  }
  Formula formula(recogniser, scores, Formula::Reach::Private);
  const std::optional<AttentionWeights> match = match_attention_weights(recogniser, formula, node.inputs[0]);
  const auto is_simple = [&](const AttentionWeights::Stage& stage) { return adds_or_masks(formula, stage); };
  if (!match || !(is_current || std::ranges::all_of(match->stages, is_simple))) return;

  const Shape product = graph[match->product.output()].shape;
  Operand q(recogniser, match->product.inputs[0], product, scores);
  Operand k(recogniser, match->product.inputs[1], product, scores, true);
  Operand v(recogniser, node.inputs[1], result.shape, scores);
  if (match->key_count) {
    const std::optional<Truncated> values = match_truncated(recogniser, v, v.element, 2, 0);
    if (!values || values->length.id != carry_over(v, *match->key_count).id || scores[3] > INT32_MAX) return;
    v.element = values->kept;
  }
  Attention attention{.scale = match->scale * q.take_factor() * k.take_factor(),
                      .zeroes_nan_rows = match->nan_becomes_zero,
                      .has_key_ranges = match->key_count.has_value()};
  if (q.domain()[3] == 0 || !(attention.scale > 0 && std::isnormal(static_cast<float>(attention.scale)))) return;

  recogniser.inherit_origins(match->product.inputs[0], node);
  std::vector<ValueId> inputs{q.materialise(q.element), k.materialise(k.element), v.materialise(v.element)};
  if (!match->stages.empty()) {
    attention.logit = build_logit(recogniser, formula, *match, masks, inputs);
  } else if (match->bias) {
    inputs.push_back(masks.compact(recogniser, *match->bias, match->logit_type));
  }
  if (match->key_count) inputs.push_back(masks.first_keys(graph, *match->key_count, scores[3]));

  if (match->key_count && match->key_count->instr().range.min < 1 && !attention.zeroes_nan_rows) {
    // A product over no keys is 0, where an empty range gives NaN.
    const ValueId attended = graph.add(attention, inputs, result.type);
    Formula map(recogniser, result.shape);
    const Scalar end = map.read(inputs.back(), {map.integer(0), map.integer(0), map.integer(0), map.integer(1)});
    node = map.make_node(select(end > 0, map.read(attended, map.reshaped_coords(graph[attended].shape)), 0),
                         node.output());
  } else if (result.rank() == 4) {
    node = {attention, inputs, node.outputs, graph.current_origins};
  } else {
    node = result_map(recogniser, graph.add(attention, inputs, result.type), node.output());
  }
}

}  // namespace

Graph recognise_attention(Graph graph, bool is_current) {
  Masks masks;
  return Recogniser::run(std::move(graph), [&](Recogniser& recogniser, Node& node) {
    replace_attention(recogniser, node, masks, is_current);
  });
}

}  // namespace smelt
