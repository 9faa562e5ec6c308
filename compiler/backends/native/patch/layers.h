#pragma once

#include <optional>

#include "compiler/ir/program/task.h"

namespace smelt::native {

/// The layers that the `patch` kernel runs without leaving the multiprocessor. Each has any epilogue, and all work on
/// 16-bit images with their channels last.
///
///   expand    a dense convolution with a short K. Its input may be any Map of the caller's tensor.
///   window    a depthwise convolution, or after `expand` a max pool
///   project   a 1x1 convolution to few channels, after a depthwise one
///
/// Any may be missing. So this is a stem with its conversion and pool, an inverted residual block, or a part of either.
struct PatchLayers {
  /// The middle channels, between `expand` and `project`, go through in chunks of this many.
  static constexpr int64_t kChunk = 32;

  Task task;  ///< With the weights as the kernel reads them.
  std::optional<Node> expand;
  std::optional<Node> window;
  std::optional<Node> project;
  DType type = DType::F16;
  Shape middle;  ///< Of the window's input.

  bool is_depthwise() const { return window && window->is<Conv>(); }
  /// A missing layer has a window of one pixel.
  Window expand_window() const;
  Window middle_window() const;
  const Shape& result() const { return task.operand_value(task.input_count()).shape; }
  /// The input channels of `expand` in runs of eight, padded to the K of one product.
  int64_t input_runs() const;
  /// The channels of `project`, padded to whole runs for every thread.
  int64_t columns() const;
};

std::optional<PatchLayers> patch_layers_of(const Task& task);

}  // namespace smelt::native
