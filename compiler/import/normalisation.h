#pragma once

#include "compiler/import/node_context.h"

/// What ONNX's norms share with those of ONNX Runtime.
namespace smelt::importer {

/// The norm of `x`, times `scale`, plus `bias` unless that is kNoValue. Both broadcast. It has the type of `scale`.
ValueId layer_norm(Graph& graph, ValueId x, const Norm& norm, ValueId scale, ValueId bias);

/// What a norm subtracts from `x`, and what it then multiplies by, in the compute type and with the rank of `x`.
struct NormStatistics {
  ValueId mean;
  ValueId inverse_deviation;
};
NormStatistics norm_statistics(Graph& graph, ValueId x, const Norm& norm);

/// The norm of each of the `groups` groups of channels of x [N, C, ...], as [N, groups, C / groups, ...] in the compute
/// type.
ValueId normalise_groups(Graph& graph, ValueId x, int64_t groups, double epsilon);

/// `x * scale + shift`, where those two have the axes of x from 1 on, or only the first of them.
ValueId scale_channels(Graph& graph, ValueId x, ValueId scale, ValueId shift, DType type);

}  // namespace smelt::importer
