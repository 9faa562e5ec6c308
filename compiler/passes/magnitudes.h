#pragma once

#include "compiler/ir/graph.h"

/// How large values are, as far as a graph and its constants tell.
namespace smelt {

/// The largest finite magnitude among the elements of a float tensor, or 0.
double peak_of(const Tensor& tensor);

/// Whether a float type overflows at a magnitude, and whether it holds it with fewer bits than usual, or not at all.
bool overflows(double magnitude, DType type);
bool underflows(double magnitude, DType type);

/// An estimate of each float value's peak. That of an input is 1, as is that of a layer's result, since nothing is
/// known of them. So one that is far from 1 comes from the model's constants: a mask's -1e9, or a norm's large gain.
std::vector<double> estimate_peaks(const Graph& graph);

}  // namespace smelt
