// With the sums over the taps that lie within the image,
//
//     sum (x - zx) (w - zw)  =  sum x w  -  zx sum (w - zw)  -  zw sum x
//
// So the kernels pad the codes with 0, as their copies do anyway, and the result is that of padding with the zero
// point.

#include <algorithm>
#include <array>

#include "compiler/ir/tape.h"
#include "compiler/passes/quantised/rewrites.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

using Element = QuantisedOperand::Element;

/// So many terms of 255 times 255 fit an I32.
constexpr int64_t kMostTerms = 33025;

Tensor ones(DType type, const Shape& shape) { return Tensor::of_integers(type, shape, Dims(element_count(shape), 1)); }

class CodeProduct {
 public:
  CodeProduct(Graph& graph, const Node& node, const QuantisedOperand& x, const QuantisedOperand& w)
      : graph_(graph),
        node_(node),
        conv_(node.as<Conv>()),
        x_(x),
        w_(w),
        shape_(graph[node.output()].shape),
        rank_(std::ssize(shape_)),
        type_(graph[node.output()].type) {}

  /// No scale or zero point may change along a sum.
  bool applies() const {
    if (conv_ != nullptr && conv_->transposed) return false;
    const int64_t terms = conv_ != nullptr ? element_count(w_.shape()) / shape_[1] : x_.shape().back();
    return (!is_float(type_) || terms <= kMostTerms || x_.type() == DType::E4M3) &&
           std::ranges::all_of(std::array{&Element::zero, &Element::scale}, [&](auto part) {
             const Shape of_x = x_.shape_of(part);
             const Shape of_w = w_.shape_of(part);
             if (conv_ == nullptr) return of_x.back() == 1 && of_w.end()[-2] == 1;
             return element_count(of_x) == of_x[0] && element_count(of_w) == of_w[0];
           });
  }

  ValueId build() {
    const ValueId x = make(x_, x_.shape(), [](const Element& e) { return e.code; });
    // Weights are signed, so that the kernels have half as many forms.
    const auto excess = [](const Element& e) { return e.code.type() == DType::U8 ? 128 : 0; };
    const ValueId w = make(w_, w_.shape(), [&](const Element& e) {
      return excess(e) == 0 ? e.code : cast(cast(e.code, DType::I32) - excess(e), DType::I8);
    });
    const ValueId sums = graph_.add(node_.op, {x, w});

    std::optional<ValueId> offsets;
    if (const ValueId zero = make(x_, x_.shape_of(&Element::zero), [](const Element& e) { return e.zero; });
        !pin_if_zero(graph_[zero]))
      offsets = times(zero, sums_of_weights());
    std::optional<ValueId> input_sums;
    ValueId w_zero = make(w_, w_.shape_of(&Element::zero), [&](const Element& e) { return e.zero - excess(e); });
    if (!pin_if_zero(graph_[w_zero])) input_sums = sums_of_inputs(x);
    w_zero = by_column(w_zero);
    const auto scale_of = [&](const QuantisedOperand& operand) {
      return make(operand, operand.shape_of(&Element::scale), [](const Element& e) { return e.scale; });
    };
    const ValueId x_scale = scale_of(x_);
    const ValueId scale = times(x_scale, by_column(scale_of(w_)));

    MapBuilder map(graph_, shape_);
    Scalar result = map.read(sums);
    if (offsets) result = result - map.read(*offsets, place_in_offsets(map));
    if (input_sums) {
      Index index = map.coords();
      if (conv_ != nullptr) index[1] = map.quotient(index[1], shape_[1] / conv_->groups);
      result = result - map.read(w_zero) * map.read(*input_sums, index);
    }
    if (is_float(type_)) result = cast(result, DType::F32) * map.read(scale);
    if (node_.inputs.size() == 3)
      result = result + map.read(node_.inputs[2], {map.coord(conv_ != nullptr ? 1 : rank_ - 1)});
    return map.add(result, type_);
  }

 private:
  /// A Map of something about each element, unless a value holds just that.
  ValueId make(const QuantisedOperand& operand, const Shape& shape, const std::function<Scalar(const Element&)>& part) {
    MapBuilder map(graph_, shape);
    const Scalar result = part(operand.read(map, map.coords()).value());
    if (result.instr().op == Op::Load) {
      const auto source = static_cast<ValueId>(result.instr().integer);
      if (graph_[source].shape == shape && map.read(source).id == result.id) return source;
    }
    return fold_if_constant(graph_, map.add(result, result.type()));
  }

  ValueId times(ValueId a, ValueId b) {
    return elementwise(graph_, {a, b}, [](const auto& e) { return e[0] * e[1]; }, compute_type(graph_[a].type));
  }

  /// Makes something of the weights, with one number for each column of the result, broadcast to that.
  ValueId by_column(ValueId value) {
    if (conv_ == nullptr) return value;
    Shape shape(rank_, 1);
    shape[1] = graph_[value].shape[0];
    return reshape(graph_, value, shape);
  }

  /// The results along a spatial axis whose windows lie wholly within the image have one sum. This is the first of
  /// them, and the number of the others.
  std::pair<int64_t, int64_t> inner_results(int64_t axis) const {
    const Window& window = conv_->window;
    const int64_t first = ceil_div(window.pads_begin[axis], window.strides[axis]);
    const int64_t last =
        floor_div(x_.shape()[axis + 2] + window.pads_begin[axis] - window.reach(axis), window.strides[axis]);
    return {first, std::max<int64_t>(last - first, 0)};
  }

  /// For a Conv, over an image that has only one inner result.
  ValueId sums_of_weights() {
    const ValueId centred = make(w_, w_.shape(), [](const Element& e) { return cast(e.code, DType::I32) - e.zero; });
    const ValueId sums = graph_.add(Reduce{Combiner::Sum, {conv_ != nullptr ? 1 : rank_ - 2}}, {centred});
    if (conv_ == nullptr) return sums;
    Shape image{1, 1};
    for (int64_t axis = 0; axis < rank_ - 2; ++axis)
      image.push_back(x_.shape()[axis + 2] - inner_results(axis).second * conv_->window.strides[axis]);
    return graph_.add(Conv{conv_->window}, {graph_.add_constant(ones(DType::I32, image)), sums});
  }

  Index place_in_offsets(MapBuilder& map) const {
    Index index = map.coords();
    for (int64_t axis = 0; conv_ != nullptr && axis < rank_ - 2; ++axis) {
      const auto [first, others] = inner_results(axis);
      index[axis + 2] = index[axis + 2] - clamp(index[axis + 2] - first, 0, others);
    }
    return index;
  }

  ValueId sums_of_inputs(ValueId x) {
    if (conv_ == nullptr) {
      const auto widened = [](const auto& e) { return cast(e[0], DType::I32); };
      return graph_.add(Reduce{Combiner::Sum, {rank_ - 1}}, {elementwise(graph_, {x}, widened, DType::I32)});
    }
    Shape shape = w_.shape();
    shape[0] = conv_->groups;
    return graph_.add(*conv_, {x, graph_.add_constant(ones(DType::I8, shape))});
  }

  Graph& graph_;
  const Node& node_;
  const Conv* conv_;
  const QuantisedOperand& x_;
  const QuantisedOperand& w_;
  Shape shape_;
  int64_t rank_;
  DType type_;
};

}  // namespace

bool pin_if_zero(const Value& zero) {
  if (!zero.constant || zero.constant->byte_view().find_first_not_of('\0') != std::string_view::npos) return false;
  pin(*zero.constant);
  return true;
}

std::optional<ValueId> multiply_codes(Graph& graph, const Node& node, const QuantisedOperand& x,
                                      const QuantisedOperand& w) {
  CodeProduct product(graph, node, x, w);
  return product.applies() ? std::optional(product.build()) : std::nullopt;
}

}  // namespace smelt
