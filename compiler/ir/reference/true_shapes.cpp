#include "compiler/ir/reference/true_shapes.h"

#include <algorithm>

#include "compiler/ir/reference/kernels.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt::reference {
namespace {

Tensor garbage_like(const ProgramPort& port) {
  Tensor tensor(port.type, port.shape);
  std::fill_n(tensor.bytes(), tensor.byte_size(), kGarbage);
  return tensor;
}

}  // namespace

Tensor evaluate_formula(const Lengths::Formula& formula, const Tensor& points) {
  ExprBuilder builder({points.shape()[0]});
  Index position;
  for (int64_t column = 0; column < points.shape()[1]; ++column)
    position.push_back(builder.load(0, DType::I64, points.shape(), {builder.coord(0), builder.integer(column)}));
  const Scalar result = builder.splice(formula, position, {}).back();
  return evaluate_map(builder.finish(result), {points}, {result.type(), builder.domain()});
}

int64_t evaluate_formula(const Lengths::Formula& formula, const Dims& lengths) {
  return evaluate_formula(formula, Tensor::of_integers(DType::I64, {1, std::ssize(lengths)}, lengths)).integer(0);
}

Shape true_shape(const Lengths::TrueShape& shape, const Dims& lengths) {
  Shape result;
  for (const Lengths::Formula& extent : shape) result.push_back(evaluate_formula(extent, lengths));
  return result;
}

Dims solve_lengths(const Program& program, const std::vector<Shape>& shapes) {
  const Lengths& rules = *program.lengths;
  Dims lengths(rules.dimensions.size());
  for (size_t input = shapes.size(); input-- > 0;) {
    for (size_t axis = 0; axis < std::min(shapes[input].size(), rules.inputs[input].size()); ++axis) {
      const std::optional<size_t> dimension = dimension_of(rules.inputs[input][axis]);
      if (!dimension) continue;
      const auto& [name, bound] = rules.dimensions[*dimension];
      lengths[*dimension] = shapes[input][axis];
      if (lengths[*dimension] <= bound) continue;
      throw InputError("input {} is {}, which takes {} past its bound of {}", quote(program.inputs[input].name),
                       format_shape(shapes[input]), quote(name), bound);
    }
  }
  for (size_t input = 0; input < shapes.size(); ++input) {
    const Shape expected = true_shape(rules.inputs[input], lengths);
    if (shapes[input] == expected) continue;
    throw InputError("input {} is {}, but beside the others it must be {}", quote(program.inputs[input].name),
                     format_shape(shapes[input]), format_shape(expected));
  }
  for (const auto& [holds, otherwise] : rules.conditions) {
    if (evaluate_formula(holds, lengths) == 0) throw InputError("the model does not take these shapes: {}", otherwise);
  }
  return lengths;
}

Tensor mask_of_limits(const Graph& graph, const Value& value, const std::function<Tensor(ValueId)>& contents) {
  ExprBuilder builder(value.shape);
  Tensors sources;
  const auto read = [&](ValueId id, const Index& index) {
    const Tensor& source = sources.emplace_back(contents(id));
    return builder.load(std::ssize(sources) - 1, source.type(), source.shape(), index);
  };
  Scalar within = builder.integer(1, DType::Bool);
  for (const Limit& limit : value.limits) {
    const Scalar position = builder.remainder(builder.coord(limit.axis), limit.period);
    within = within && position < read_limit(builder, graph, limit, read);
  }
  return evaluate_map(builder.finish(within), sources, {DType::Bool, value.shape});
}

Tensor overlay(const Tensor& base, const Tensor& top, const Tensor& mask) {
  Tensor result(base.type(), base.shape());
  const int64_t size = size_of(result.type());
  for (int64_t i = 0; i < result.size(); ++i)
    std::copy_n((mask.integer(i) != 0 ? top : base).bytes() + i * size, size, result.bytes() + i * size);
  return result;
}

void apply_report(const Lengths& rules, std::vector<Tensor>& outputs) {
  if (!rules.has_report()) return;
  const Dims report = outputs.back().integers();
  outputs.pop_back();
  if (report[0] > 0) throw InputError("{}", rules.checks.at(report[0] - 1).otherwise);
  for (const auto& [output, axis, place] : rules.measured_axes) {
    Shape shape = outputs[output].shape();
    SMELT_CHECK(report[place] >= 0 && report[place] <= shape[axis]);
    shape[axis] = report[place];
    outputs[output] = Tensor::gather(outputs[output].type(), shape, row_major_strides(shape), outputs[output].bytes());
  }
}

std::vector<Tensor> run_in_true_shapes(const Program& program, const std::vector<Tensor>& inputs,
                                       const RunOptions& options) {
  if (!program.lengths) return run_program(program, inputs, options);
  const Lengths& rules = *program.lengths;
  std::vector<Shape> shapes;
  for (const Tensor& input : inputs) shapes.push_back(input.shape());
  const Dims lengths = solve_lengths(program, shapes);

  std::vector<Tensor> buffers;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ProgramPort& port = program.inputs[i];
    const Dims strides = row_major_strides(i < rules.caller_inputs() ? shapes[i] : port.shape);
    inputs[i].converted(port.type).scatter(strides, buffers.emplace_back(garbage_like(port)).bytes());
  }
  Dims with_seed = lengths;
  with_seed.resize(program.inputs.back().shape[0]);
  buffers.push_back(Tensor::of_integers(DType::I32, {std::ssize(with_seed)}, with_seed));

  std::vector<Tensor> outputs = run_program(program, buffers, options);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor whole = outputs[i];
    const Shape shape = true_shape(rules.outputs[i], lengths);
    const bool is_dense = i < rules.caller_outputs();
    outputs[i] =
        Tensor::gather(whole.type(), shape, row_major_strides(is_dense ? shape : whole.shape()), whole.bytes());
    const auto is_garbage = [](std::byte value) { return value == kGarbage; };
    if (is_dense && !std::all_of(whole.bytes() + outputs[i].byte_size(), whole.bytes() + whole.byte_size(), is_garbage))
      throw InternalError("the output {} is written past its true shape", quote(program.outputs[i].name));
  }
  apply_report(rules, outputs);
  return outputs;
}

}  // namespace smelt::reference
