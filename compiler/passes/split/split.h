#pragma once

#include <compare>
#include <vector>

#include "compiler/ir/graph.h"

/// Runs a stretch of a graph piece by piece, so that its tensors are never whole. It works on graphs without layouts.
namespace smelt {

/// The nodes from `first` up to but not including `end`, in `batch_pieces * space_pieces` pieces.
struct Cut {
  int first = 0;
  int end = 0;
  int64_t batch_pieces = 1;
  int64_t space_pieces = 1;

  auto operator<=>(const Cut&) const = default;
};

/// Clones each stretch once per piece. A piece computes its share of the values that leave the stretch, and as much of
/// the others as that needs, so neighbours recompute their halos. A node that some piece needs whole runs once, first.
/// The crops become views, and the Concats are free, even where they give an output. Cuts are ascending and disjoint.
///
///   y = relu(conv(x))   ->   y = concat(relu(conv(x[:, :, 0:9])), relu(conv(x[:, :, 7:16])))
Graph split_graph(Graph graph, const std::vector<Cut>& cuts);

/// The extent of the first axis of the largest value that leaves a stretch.
int64_t batch_of(const Graph& graph, int first, int end);

/// A place between two nodes where a cut may start or end without parting a node from its epilogue.
struct Boundary {
  int position = 0;   ///< Of the node after it.
  int64_t bytes = 0;  ///< Of the computed values that are held across it.
};

/// Ascending. The start and the end of the graph are among them.
std::vector<Boundary> find_boundaries(const Graph& graph);

/// A rough time in microseconds, good only for comparing cuts: it counts launches and recomputation.
double estimate_time(const Graph& graph);

/// Past these sizes, cuDNN's fast engines decline a task or get it wrong.
struct SizeLimits {
  int64_t elements = (int64_t{1} << 31) - 1;
  int64_t bytes = 4'000'000'000;
  int64_t batch = 65535;
  /// What to aim for. Pieces of this size keep the GPU busy, and are quick to tune.
  int64_t piece_bytes = int64_t{256} << 20;
};

/// Whether a node is a Conv, MatMul or Attention that passes the limits.
bool is_oversized(const Graph& graph, const Node& node, const SizeLimits& limits = {});

/// Splits the oversized nodes, with their neighbours where that spares a huge tensor. One with so little arithmetic
/// that tensor cores gain nothing stays whole: a native kernel runs it at any size.
Graph split_oversized(Graph graph, const SizeLimits& limits = {});

}  // namespace smelt
