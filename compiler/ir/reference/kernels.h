#pragma once

#include <vector>

#include "compiler/ir/operations.h"
#include "compiler/ir/tensor.h"

/// One function per operation, for evaluate.cpp. Apart from Map and Concat, they get their operands widened (see
/// lanes.h), and fill results that are zeroed and widened too.
namespace smelt::reference {

using Tensors = std::vector<Tensor>;

Tensor evaluate_map(const Expr& expr, const Tensors& inputs, const TensorType& result);

struct Call {
  Tensors inputs;
  Tensors results;
  DType stored_type = DType::F32;  ///< Of the first input, before it was widened.
};

// products.cpp
void compute(const MatMul& matmul, Call& call);
void compute(const Attention& attention, Call& call);

// windows.cpp
void compute(const Conv& conv, Call& call);
void compute(const Pool& pool, Call& call);

// rows.cpp
void compute(const Reduce& reduce, Call& call);
void compute(const Softmax& softmax, Call& call);
void compute(const Norm& norm, Call& call);
void compute(const Scan& scan, Call& call);
void compute(const TopK& top, Call& call);
void compute(const Scatter& scatter, Call& call);

// boxes.cpp
void compute(const Suppress& suppress, Call& call);
void compute(const RegionPool& pool, Call& call);

// recurrent.cpp
void compute(const Recurrent& recurrent, Call& call);

}  // namespace smelt::reference
