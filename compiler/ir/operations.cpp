#include "compiler/ir/operations.h"

#include <algorithm>
#include <iterator>

#include "compiler/ir/custom.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

using Types = std::vector<TensorType>;

template <typename... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... arguments) {
  if (!condition) throw InputError(format, std::forward<Args>(arguments)...);
}

void require_count(const Types& operands, size_t least, size_t most) {
  require(operands.size() >= least && operands.size() <= most, "{} operands is the wrong number", operands.size());
}

void require_shape(const TensorType& operand, const Shape& shape, const char* role) {
  require(operand.shape == shape, "the {} must have the shape {}, not {}", role, format_shape(shape),
          format_shape(operand.shape));
}

void require_like(const TensorType& a, const TensorType& b) {
  require(compute_type(a.type) == compute_type(b.type), "the operands mix the types {} and {}", name_of(a.type),
          name_of(b.type));
}

void require_numbers(const Types& operands) {
  for (const TensorType& operand : operands) require_like(operands[0], operand);
  require(operands[0].type != DType::Bool, "the operands must be numbers, not bool");
}

/// The type of a Conv's or MatMul's result.
DType product_type(const Types& operands) {
  require_count(operands, 2, 3);
  const DType type = operands[0].type;
  if (type != DType::I8 && type != DType::U8 && type != DType::E4M3) {
    require_numbers(operands);
    return type;
  }
  require(operands.size() == 2 && operands[1].type == (is_fp8(type) ? type : DType::I8),
          "a product of bytes has i8 or e4m3 weights, and no bias");
  return is_fp8(type) ? DType::F32 : DType::I32;
}

void require_float(const TensorType& operand) {
  require(is_float(operand.type), "the operand must be a float, not {}", name_of(operand.type));
}

void require_axes(const TensorType& operand, const Dims& axes) {
  int64_t previous = -1;
  for (const int64_t axis : axes) {
    require(axis > previous && axis < std::ssize(operand.shape), "the axes {} do not fit the shape {}",
            format_dims(axes), format_shape(operand.shape));
    previous = axis;
  }
}

DType combined_type(Combiner combiner, DType operand) {
  require(operand != DType::Bool || combiner > Combiner::Product, "the operand must be a number, not bool");
  return gives_position(combiner) ? DType::I64 : operand;
}

Shape slide(const Window& window, const Shape& input, bool transposed) {
  const size_t rank = window.size.size();
  require(rank > 0 && input.size() == rank + 2 && window.strides.size() == rank && window.dilations.size() == rank &&
              window.pads_begin.size() == rank && window.pads_end.size() == rank,
          "the window's size, strides, dilations and pads do not fit the input shape {}", format_shape(input));
  Shape output = input;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis];
    require(window.size[axis] > 0 && stride > 0 && window.dilations[axis] > 0,
            "the window's size, strides and dilations must be positive");
    require(transposed || (window.pads_begin[axis] >= 0 && window.pads_end[axis] >= 0), "pads must not be negative");
    const int64_t pads = checked_add(window.pads_begin[axis], window.pads_end[axis]);
    int64_t& extent = output[axis + 2];
    if (transposed) {
      extent = checked_add(checked_add(checked_mul(extent - 1, stride), window.reach(axis)), checked_mul(pads, -1));
    } else {
      extent = floor_div(checked_add(extent, pads) - window.reach(axis), stride) + 1;
    }
    require(extent >= 0, "the window {} does not fit the padded input {}", format_shape(window.size),
            format_shape(input));
  }
  return output;
}

Types infer(const Map& /*map*/, const Types& /*operands*/) { throw InternalError("a Map states its own result"); }

Types infer(const Conv& conv, const Types& operands) {
  const DType type = product_type(operands);
  const Shape& x = operands[0].shape;
  const Shape& w = operands[1].shape;
  require(x.size() >= 3 && x.size() <= 5, "a convolution has one to three spatial axes, but the input is {}",
          format_shape(x));
  require(w.size() == x.size() && Dims(w.begin() + 2, w.end()) == conv.window.size && conv.groups > 0 &&
              w[0] % conv.groups == 0 && x[1] == (conv.transposed ? w[0] : checked_mul(w[1], conv.groups)),
          "the weights {} do not fit the input {} in {} group(s)", format_shape(w), format_shape(x), conv.groups);
  Shape y = slide(conv.window, x, conv.transposed);
  y[1] = conv.transposed ? checked_mul(w[1], conv.groups) : w[0];
  if (operands.size() == 3) require_shape(operands[2], {y[1]}, "bias");
  return {{type, y}};
}

Types infer(const MatMul& /*matmul*/, const Types& operands) {
  const DType type = product_type(operands);
  const Shape& a = operands[0].shape;
  const Shape& b = operands[1].shape;
  std::optional<Shape> y;
  if (a.size() >= 2 && a.size() == b.size() && a.back() == b.end()[-2]) {
    y = broadcast_shapes({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  }
  require(y.has_value(), "cannot multiply the matrices {} and {}", format_shape(a), format_shape(b));
  y->insert(y->end(), {a.end()[-2], b.back()});
  if (operands.size() == 3) require_shape(operands[2], {b.back()}, "bias");
  return {{type, *y}};
}

Types infer(const Attention& attention, Types operands) {
  if (attention.has_key_ranges) {
    require_count(operands, Attention::kFirstTerm + 1, SIZE_MAX);
    const Shape& q = operands[0].shape;
    const Shape& ranges = operands.back().shape;
    require(operands.back().type == DType::I32 && q.size() == 4 && ranges.size() == 4 &&
                (ranges[0] == 1 || ranges[0] == q[0]) && ranges[1] == 1 && (ranges[2] == 1 || ranges[2] == q[2]) &&
                ranges[3] == 2,
            "the key ranges {} do not fit the queries {}", format_shape(ranges), format_shape(q));
    operands.pop_back();
  }
  require_count(operands, Attention::kFirstTerm, attention.logit ? SIZE_MAX : Attention::kFirstTerm + 1);
  require_numbers(attention.logit ? Types(operands.begin(), operands.begin() + Attention::kFirstTerm) : operands);
  require_float(operands[0]);
  for (const TensorType& operand : operands) require(operand.shape.size() == 4, "attention takes four axes");
  const Shape& q = operands[0].shape;
  const int64_t keys = operands[1].shape[2];
  const int64_t width = operands[2].shape[3];
  const int64_t offered = operands[1].shape[1];
  const int64_t key_heads = offered > 0 && offered < q[1] && q[1] % offered == 0 ? offered : q[1];
  require_shape(operands[1], {q[0], key_heads, keys, q[3]}, "keys");
  require_shape(operands[2], {q[0], key_heads, keys, width}, "values");
  const Shape scores{q[0], q[1], q[2], keys};
  for (size_t term = Attention::kFirstTerm; term < operands.size(); ++term) {
    require(broadcast_shapes(scores, operands[term].shape) == scores, "the mask or bias {} does not fit {}",
            format_shape(operands[term].shape), format_shape(scores));
  }
  return {{operands[0].type, {q[0], q[1], q[2], width}}};
}

Types infer(const Pool& pool, const Types& operands) {
  require_count(operands, 1, 1);
  return {{combined_type(pool.combiner, operands[0].type), slide(pool.window, operands[0].shape, false)}};
}

Types infer(const Reduce& reduce, const Types& operands) {
  require_count(operands, 1, 1);
  require_axes(operands[0], reduce.axes);
  Shape shape = operands[0].shape;
  for (const int64_t axis : reduce.axes) shape[axis] = 1;
  return {{combined_type(reduce.combiner, operands[0].type), shape}};
}

Types infer_normalised(const Dims& axes, const Types& operands) {
  require_count(operands, 1, 1);
  require_float(operands[0]);
  require_axes(operands[0], axes);
  return operands;
}

Types infer(const Softmax& softmax, const Types& operands) { return infer_normalised(softmax.axes, operands); }
Types infer(const Norm& norm, const Types& operands) { return infer_normalised(norm.axes, operands); }

Types infer(const Recurrent& recurrent, const Types& operands) {
  const bool lstm = recurrent.cell == Recurrent::Cell::Lstm;
  require_count(operands, lstm ? 6 : 5, lstm ? 7 : 5);
  const TensorType& x = operands[Recurrent::kProjected];
  require_float(x);
  require(x.shape.size() == 3 && operands[Recurrent::kWeights].shape.size() == 3,
          "the input and the recurrence weights must have three axes");
  const int64_t directions = std::ssize(recurrent.directions);
  const int64_t hidden = operands[Recurrent::kWeights].shape[2];
  const int64_t gates = checked_mul(hidden, recurrent.gate_count());
  const Shape state{directions, x.shape[1], hidden};
  const std::pair<Shape, const char*> expected[] = {
      {{x.shape[0], x.shape[1], checked_mul(directions, gates)}, "projected input"},
      {{directions, gates, hidden}, "recurrence weights"},
      {{directions, gates}, "recurrence bias"},
      {{x.shape[1]}, "sequence lengths"},
      {state, "initial hidden state"},
      {state, "initial cell state"},
      {{directions, 3 * hidden}, "peephole weights"}};
  for (size_t i = 0; i < operands.size(); ++i) {
    require_shape(operands[i], expected[i].first, expected[i].second);
    if (i != Recurrent::kLengths) require_like(x, operands[i]);
  }
  require(is_integer(operands[Recurrent::kLengths].type), "the sequence lengths must be integers");
  for (const Recurrent::Direction& direction : recurrent.directions) {
    require(direction.activations.size() == static_cast<size_t>(recurrent.cell) + 1, "wrong number of activations");
  }
  Types results{{x.type, {x.shape[0], directions, x.shape[1], hidden}}, {x.type, state}};
  if (lstm) results.push_back({x.type, state});
  return results;
}

Types infer(const Concat& concat, const Types& operands) {
  require(!operands.empty(), "there is nothing to concatenate");
  require_axes(operands[0], {concat.axis});
  Shape shape = operands[0].shape;
  int64_t total = 0;
  for (const TensorType& operand : operands) {
    require_like(operands[0], operand);
    if (operand.shape.size() == shape.size()) shape[concat.axis] = operand.shape[concat.axis];
    require_shape(operand, shape, "concatenated tensor");
    total = checked_add(total, shape[concat.axis]);
  }
  shape[concat.axis] = total;
  return {{operands[0].type, shape}};
}

Types infer(const Scan& scan, const Types& operands) {
  require_count(operands, 1, 1);
  require_numbers(operands);
  require_axes(operands[0], {scan.axis});
  return operands;
}

Types infer(const TopK& top, const Types& operands) {
  require_count(operands, 1, 1);
  require_axes(operands[0], {top.axis});
  Shape shape = operands[0].shape;
  require(top.count >= 0 && top.count <= shape[top.axis], "cannot take {} of {} elements", top.count, shape[top.axis]);
  shape[top.axis] = top.count;
  return {{operands[0].type, shape}, {DType::I64, shape}};
}

Types infer(const Scatter& scatter, const Types& operands) {
  require_count(operands, 3, 3);
  require_like(operands[0], operands[2]);
  const Shape& data = operands[0].shape;
  require(data.size() == 3 && operands[1].shape.size() == 3 && operands[1].type == DType::I64,
          "scatter takes three axes and i64 indices");
  require_shape(operands[1], {data[0], operands[1].shape[1], data[2]}, "indices");
  require_shape(operands[2], operands[1].shape, "updates");
  return {{scatter.replaces ? operands[0].type : combined_type(scatter.combiner, operands[0].type), data}};
}

Types infer(const Suppress& suppress, const Types& operands) {
  require_count(operands, 3, 3);
  const Shape& boxes = operands[0].shape;
  require(boxes.size() == 3 && boxes[2] == 4 && boxes[1] < INT32_MAX && suppress.most <= boxes[1],
          "cannot keep {} of the boxes {}", suppress.most, format_shape(boxes));
  require(compute_type(operands[0].type) == DType::F32 && operands[1].type == DType::I32,
          "boxes are f32, and their counts i32");
  require_like(operands[0], operands[2]);
  require_shape(operands[1], {boxes[0]}, "counts");
  require_shape(operands[2], {1}, "threshold");
  return {{DType::I32, {boxes[0], suppress.most}}};
}

Types infer(const RegionPool& pool, const Types& operands) {
  require_count(operands, 3, 3);
  require_float(operands[0]);
  require_like(operands[0], operands[1]);
  require(operands[0].shape.size() == 4 && operands[2].shape.size() == 1 && operands[2].type == DType::I64,
          "regions lie in images of four axes, which i64 indices choose");
  require_shape(operands[1], {operands[2].shape[0], 2, 3}, "regions");
  require(pool.bins.size() == 2 && pool.bins[0] > 0 && pool.bins[1] > 0, "there must be bins along two axes");
  require(pool.samples >= 0 && pool.samples <= INT16_MAX, "a bin cannot have {} samples", pool.samples);
  return {{operands[0].type, {operands[2].shape[0], operands[0].shape[1], pool.bins[0], pool.bins[1]}}};
}

Types infer(const Custom& custom, const Types& operands) {
  const Types& planned = custom.kernel->operands;
  require_count(operands, planned.size(), planned.size());
  for (size_t at = 0; at < planned.size(); ++at) {
    require_like(planned[at], operands[at]);
    require_shape(operands[at], planned[at].shape, "operand");
  }
  return custom.kernel->results;
}

}  // namespace

int64_t Window::reach(size_t axis) const { return checked_add(checked_mul(size[axis] - 1, dilations[axis]), 1); }

int64_t Recurrent::gate_count() const {
  static constexpr int64_t kGates[] = {1, 3, 4};
  return kGates[static_cast<size_t>(cell)];
}

std::string_view name_of(const Operation& operation) {
  static constexpr std::string_view kNames[] = {"map",     "conv",     "matmul",      "attention", "pool", "reduce",
                                                "softmax", "norm",     "recurrent",   "concat",    "scan", "topk",
                                                "scatter", "suppress", "region_pool", "custom"};
  static_assert(std::size(kNames) == std::variant_size_v<Operation>);
  return kNames[operation.index()];
}

std::string_view name_of(Combiner combiner) {
  static constexpr std::string_view kNames[] = {"sum", "product", "max", "min", "argmax", "argmin"};
  return kNames[static_cast<size_t>(combiner)];
}

std::vector<TensorType> infer_results(const Operation& operation, const std::vector<TensorType>& operands) {
  return std::visit([&](const auto& op) { return infer(op, operands); }, operation);
}

}  // namespace smelt
