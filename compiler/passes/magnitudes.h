#pragma once

#include "compiler/ir/tape.h"

/// How large values are, as far as a graph and its constants tell.
namespace smelt {

/// The largest finite magnitude among the elements of a float tensor, or 0.
double peak_of(const Tensor& tensor);

/// The largest magnitude in each channel. Runs of `run` elements go round the channels of a group, and then come those
/// of the next group.
std::vector<double> channel_peaks(const Tensor& weights, int64_t channels, int64_t groups, int64_t run);

double largest_finite(DType type);
double smallest_normal(DType type);

/// Whether a float type overflows at a magnitude, and whether it holds it with fewer bits than usual, or not at all.
bool overflows(double magnitude, DType type);
bool underflows(double magnitude, DType type);

/// An estimate of each float value's peak. That of an input is 1, as is that of a layer's result, since nothing is
/// known of them. So one that is far from 1 comes from the model's constants: a mask's -1e9, or a norm's large gain.
std::vector<double> estimate_peaks(const Graph& graph);

/// The estimates of smelt 0.1, which are 1 unless a constant that overflows F16 by itself reaches the value.
std::vector<double> peaks_of_first_release(const Graph& graph);

/// Puts those of `estimate_peaks` on a tape, as formulas of the model's tensors. Gives the entry of each that depends
/// on any.
std::vector<std::optional<int>> record_peaks(const Graph& graph, const std::vector<double>& peaks, Tape& tape);

}  // namespace smelt
