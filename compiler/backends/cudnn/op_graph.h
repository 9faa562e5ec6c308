#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/program/program.h"

/// A task in the terms of cuDNN's graph API, as plain data. Making one needs neither cuDNN nor a GPU.
namespace smelt::cudnn {

struct GraphTensor {
  enum class Kind : uint8_t { Virtual, Argument, Scalar };

  Kind kind = Kind::Virtual;
  int index = 0;  ///< Among the graph's arguments or scalars.
  DType type = DType::F32;
  Shape shape;
  Dims strides;
  int64_t alignment = kAccessAlignment;
};

enum class OpKind : uint8_t {
  ConvForward,       ///< x, w
  ConvBackwardData,  ///< dy, w
  MatMul,
  ReduceMax,
  ReduceSum,
  // The rest is pointwise. An operand that broadcasts comes second.
  Identity,
  RowNumber,  ///< Along axis 2 of its input, whose values it ignores.
  ColumnNumber,
  Add,
  Sub,
  Mul,
  Div,
  Min,
  Max,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  Select,  ///< if true, if false, condition
  Neg,
  Abs,
  Reciprocal,
  Sqrt,
  Exp,
  Log,
  Erf,
  Tanh,
  Sigmoid,
  Relu,
  Swish,
  Gelu,
  GeluTanh,
};

struct GraphOp {
  OpKind kind = OpKind::Identity;
  std::vector<int> inputs;
  int output = 0;
  std::optional<double> ceiling;  ///< Of a Relu.
};

struct OpGraph {
  std::vector<GraphTensor> tensors;
  std::vector<GraphOp> ops;
  Window window;  ///< Of the convolution, if there is one.
  std::vector<PlanCode::Argument> arguments;
  std::vector<float> scalars;

  int add_argument(const Task& task, int operand, int64_t element_offset, Shape shape, Dims strides);
  int add_scalar(double value, size_t rank);
  /// Appends an operation whose result is virtual, and shaped like its first input unless `like` is given.
  int add_op(OpKind kind, std::vector<int> inputs, DType type = DType::F32, const GraphTensor* like = nullptr);

  /// As PlanCode numbers them; virtual tensors come last.
  int64_t unique_id(int tensor) const;
  /// One line per tensor and operation.
  std::string describe() const;
};

/// Whether cuDNN can read and write tensors of a type.
inline bool has_tensors_of(DType type) {
  return compute_type(type) == DType::F32 || type == DType::I8 || type == DType::U8 || type == DType::I32 ||
         type == DType::E4M3;
}

/// The ways in which one task can be put to cuDNN. Each reaches other engines.
struct Form {
  /// A MatMul against shared weights as a 1x1 convolution, or a 1x1 convolution as a MatMul.
  bool recast = false;
  /// With an identity at the end. No precompiled pattern matches then, so the runtime-compiled engines are listed.
  bool generic = false;
};

/// Nothing where cuDNN cannot run the task in that form.
std::optional<OpGraph> translate(const Task& task, Form form);

}  // namespace smelt::cudnn
