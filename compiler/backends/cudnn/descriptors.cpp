// From an OpGraph to cuDNN's descriptors.

#include "compiler/backends/cudnn/api.h"
#include "compiler/support/error.h"

namespace smelt::cudnn {
namespace {

cudnnDataType_t data_type(DType type) {
  switch (type) {
    case DType::Bool: return CUDNN_DATA_BOOLEAN;
    case DType::F16: return CUDNN_DATA_HALF;
    case DType::BF16: return CUDNN_DATA_BFLOAT16;
    case DType::I8: return CUDNN_DATA_INT8;
    case DType::U8: return CUDNN_DATA_UINT8;
    case DType::I32: return CUDNN_DATA_INT32;
    case DType::E4M3: return CUDNN_DATA_FP8_E4M3;
    default: SMELT_CHECK(type == DType::F32); return CUDNN_DATA_FLOAT;
  }
}

cudnnPointwiseMode_t pointwise_mode(OpKind kind) {
  static constexpr cudnnPointwiseMode_t kModes[] = {
      CUDNN_POINTWISE_IDENTITY,  CUDNN_POINTWISE_GEN_INDEX,     CUDNN_POINTWISE_GEN_INDEX,
      CUDNN_POINTWISE_ADD,       CUDNN_POINTWISE_SUB,           CUDNN_POINTWISE_MUL,
      CUDNN_POINTWISE_DIV,       CUDNN_POINTWISE_MIN,           CUDNN_POINTWISE_MAX,
      CUDNN_POINTWISE_CMP_LT,    CUDNN_POINTWISE_CMP_LE,        CUDNN_POINTWISE_CMP_GT,
      CUDNN_POINTWISE_CMP_GE,    CUDNN_POINTWISE_BINARY_SELECT, CUDNN_POINTWISE_NEG,
      CUDNN_POINTWISE_ABS,       CUDNN_POINTWISE_RECIPROCAL,    CUDNN_POINTWISE_SQRT,
      CUDNN_POINTWISE_EXP,       CUDNN_POINTWISE_LOG,           CUDNN_POINTWISE_ERF,
      CUDNN_POINTWISE_TANH_FWD,  CUDNN_POINTWISE_SIGMOID_FWD,   CUDNN_POINTWISE_RELU_FWD,
      CUDNN_POINTWISE_SWISH_FWD, CUDNN_POINTWISE_GELU_FWD,      CUDNN_POINTWISE_GELU_APPROX_TANH_FWD};
  constexpr auto kFirst = static_cast<size_t>(OpKind::Identity);
  static_assert(std::size(kModes) == static_cast<size_t>(OpKind::GeluTanh) - kFirst + 1);
  return kModes[static_cast<size_t>(kind) - kFirst];
}

class GraphMaker {
 public:
  GraphMaker(const Api& api, const OpGraph& graph) : api_(api), graph_(graph) {
    for (int id = 0; id < std::ssize(graph.tensors); ++id) {
      const GraphTensor& tensor = graph.tensors[id];
      tensors_.push_back(
          Descriptor(api, CUDNN_BACKEND_TENSOR_DESCRIPTOR)
              .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, data_type(tensor.type))
              .set(CUDNN_ATTR_TENSOR_DIMENSIONS, tensor.shape)
              .set(CUDNN_ATTR_TENSOR_STRIDES, tensor.strides)
              .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, graph.unique_id(id))
              .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, tensor.alignment)
              .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, tensor.kind == GraphTensor::Kind::Virtual)
              .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, tensor.kind == GraphTensor::Kind::Scalar)
              .finalize());
    }
  }

  Descriptor operation(const GraphOp& op) const {
    switch (op.kind) {
      case OpKind::ConvForward: return forward(op);
      case OpKind::ConvBackwardData: return backward_data(op);
      case OpKind::MatMul: return matmul(op);
      case OpKind::ReduceMax: return reduction(op, CUDNN_REDUCE_TENSOR_MAX);
      case OpKind::ReduceSum: return reduction(op, CUDNN_REDUCE_TENSOR_ADD);
      default: return pointwise(op);
    }
  }

 private:
  cudnnDataType_t compute_type(const GraphOp& op) const {
    const GraphTensor& input = graph_.tensors[op.inputs[0]];
    if (op.kind == OpKind::RowNumber || op.kind == OpKind::ColumnNumber) return CUDNN_DATA_INT32;
    if (op.kind <= OpKind::MatMul && is_integer(input.type)) return CUDNN_DATA_INT32;
    return op.kind == OpKind::GreaterEqual && is_integer(input.type) ? CUDNN_DATA_BOOLEAN : CUDNN_DATA_FLOAT;
  }

  Descriptor convolution(const GraphOp& op) const {
    const Window& window = graph_.window;
    return Descriptor(api_, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
        .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, compute_type(op))
        .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(window.size))
        .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, window.pads_begin)
        .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, window.pads_end)
        .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, window.dilations)
        .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, window.strides)
        .finalize();
  }

  Descriptor forward(const GraphOp& op) const {
    return Descriptor(api_, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, tensors_[op.inputs[0]])
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, tensors_[op.inputs[1]])
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, tensors_[op.output])
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, convolution(op))
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
        .finalize();
  }

  Descriptor backward_data(const GraphOp& op) const {
    return Descriptor(api_, CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, tensors_[op.inputs[0]])
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, tensors_[op.inputs[1]])
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, tensors_[op.output])
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, convolution(op))
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT, 0.0F)
        .finalize();
  }

  Descriptor matmul(const GraphOp& op) const {
    return Descriptor(api_, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, tensors_[op.inputs[0]])
        .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, tensors_[op.inputs[1]])
        .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, tensors_[op.output])
        .set(CUDNN_ATTR_OPERATION_MATMUL_DESC,
             Descriptor(api_, CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                 .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, compute_type(op))
                 .finalize())
        .finalize();
  }

  Descriptor reduction(const GraphOp& op, cudnnReduceTensorOp_t combiner) const {
    return Descriptor(api_, CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC,
             Descriptor(api_, CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                 .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, combiner)
                 .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, compute_type(op))
                 .finalize())
        .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, tensors_[op.inputs[0]])
        .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, tensors_[op.output])
        .finalize();
  }

  Descriptor pointwise(const GraphOp& op) const {
    static constexpr Descriptor::Name kInputs[] = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                                   CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                                   CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
    Descriptor function(api_, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, pointwise_mode(op.kind))
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, compute_type(op));
    if (op.kind == OpKind::Relu)
      function.set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN);
    if (op.kind == OpKind::RowNumber || op.kind == OpKind::ColumnNumber)
      function.set(CUDNN_ATTR_POINTWISE_AXIS, int64_t{op.kind == OpKind::RowNumber ? 2 : 3});
    if (op.ceiling) function.set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, CUDNN_TYPE_DOUBLE, *op.ceiling);
    Descriptor operation(api_, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalize());
    for (size_t i = 0; i < op.inputs.size(); ++i) operation.set(kInputs[i], tensors_[op.inputs[i]]);
    return operation.set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, tensors_[op.output]).finalize();
  }

  const Api& api_;
  const OpGraph& graph_;
  std::vector<Descriptor> tensors_;
};

}  // namespace

Descriptor make_operation_graph(const Api& api, cudnnHandle_t handle, const OpGraph& graph) {
  const GraphMaker maker(api, graph);
  std::vector<Descriptor> operations;
  for (const GraphOp& op : graph.ops) operations.push_back(maker.operation(op));
  Descriptor result(api, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  result.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations);
  if (handle != nullptr) result.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
  return result.finalize();
}

}  // namespace smelt::cudnn
