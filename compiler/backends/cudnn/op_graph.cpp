#include "compiler/backends/cudnn/op_graph.h"

#include <fmt/ranges.h>

#include <numeric>

namespace smelt::cudnn {

int OpGraph::add_argument(const Task& task, int operand, int64_t element_offset, Shape shape, Dims strides) {
  const DType type = task.operand_value(operand).type;
  const int64_t offset = element_offset * size_of(type);
  tensors.push_back({GraphTensor::Kind::Argument, static_cast<int>(arguments.size()), type, std::move(shape),
                     std::move(strides), std::gcd(offset, task.operands[operand].alignment)});
  arguments.push_back({operand, offset});
  return static_cast<int>(tensors.size()) - 1;
}

int OpGraph::add_scalar(double value, size_t rank) {
  tensors.push_back({GraphTensor::Kind::Scalar, static_cast<int>(scalars.size()), DType::F32, Shape(rank, 1),
                     Dims(rank, 1), sizeof(float)});
  scalars.push_back(static_cast<float>(value));
  return static_cast<int>(tensors.size()) - 1;
}

int OpGraph::add_op(OpKind kind, std::vector<int> inputs, DType type, const GraphTensor* like) {
  const GraphTensor& model = like != nullptr ? *like : tensors[inputs[0]];
  GraphTensor result{.type = type, .shape = model.shape, .strides = model.strides};
  tensors.push_back(std::move(result));
  ops.push_back({kind, std::move(inputs), static_cast<int>(tensors.size()) - 1});
  return ops.back().output;
}

int64_t OpGraph::unique_id(int tensor) const {
  switch (tensors[tensor].kind) {
    case GraphTensor::Kind::Argument: return 1 + tensors[tensor].index;
    case GraphTensor::Kind::Scalar: return 1 + std::ssize(arguments) + tensors[tensor].index;
    default: return 1 + std::ssize(arguments) + std::ssize(scalars) + tensor;
  }
}

std::string OpGraph::describe() const {
  static constexpr const char* kNames[] = {"conv",       "conv_backward_data",
                                           "matmul",     "reduce_max",
                                           "reduce_sum", "identity",
                                           "row_number", "column_number",
                                           "add",        "sub",
                                           "mul",        "div",
                                           "min",        "max",
                                           "less",       "less_equal",
                                           "greater",    "greater_equal",
                                           "select",     "neg",
                                           "abs",        "reciprocal",
                                           "sqrt",       "exp",
                                           "log",        "erf",
                                           "tanh",       "sigmoid",
                                           "relu",       "swish",
                                           "gelu",       "gelu_tanh"};
  static_assert(std::size(kNames) == static_cast<size_t>(OpKind::GeluTanh) + 1);
  std::string text;
  for (size_t id = 0; id < tensors.size(); ++id) {
    const GraphTensor& tensor = tensors[id];
    if (tensor.kind == GraphTensor::Kind::Scalar) text += fmt::format("t{} = {}\n", id, scalars[tensor.index]);
    if (tensor.kind != GraphTensor::Kind::Argument) continue;
    const PlanCode::Argument& argument = arguments[tensor.index];
    text += fmt::format("t{}: {}{} strides={} at operand {}+{}\n", id, name_of(tensor.type), format_dims(tensor.shape),
                        format_dims(tensor.strides), argument.operand, argument.offset);
  }
  for (const GraphOp& op : ops) {
    text += fmt::format("t{} = {}(t{}){}\n", op.output, kNames[static_cast<size_t>(op.kind)],
                        fmt::join(op.inputs, ", t"), op.ceiling ? fmt::format(" up to {}", *op.ceiling) : "");
  }
  return text;
}

}  // namespace smelt::cudnn
