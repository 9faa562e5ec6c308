#pragma once

#include "compiler/import/node_context.h"

/// The attributes that convolutions and pools share.
namespace smelt::importer {

/// The window of `size` with the node's strides, dilations and explicit pads, all checked. `auto_pad` is not read.
Window read_window(NodeContext& node, const Dims& size);

/// As read_window, with the pads that `auto_pad` gives for an input [N, C, spatial...].
Window read_padded_window(NodeContext& node, const Dims& size, const Shape& input);

/// A pool's window, and the same with the end padding that `ceil_mode` adds.
struct PoolWindow {
  Window declared;
  Window window;
};

PoolWindow read_pool_window(NodeContext& node);

/// The Conv that a Conv, ConvInteger or QLinearConv node describes for these shapes.
Conv read_conv(NodeContext& node, const Shape& input, const Shape& weights);

/// The spatial extents of the weights, which `kernel_shape` may only repeat.
Dims kernel_of(NodeContext& node, const Shape& input, const Shape& weights);

}  // namespace smelt::importer
