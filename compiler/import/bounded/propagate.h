#pragma once

#include "compiler/import/bounded/tracker.h"

namespace smelt::importer {

/// Appends a node that was made for the bounds, in a form that is right at every length, and declares its results.
class Propagator {
 public:
  explicit Propagator(Tracker& tracker) : tracker_(tracker), space_(tracker.space), graph_(tracker.graph_) {}

  void append(Node node);

 private:
  // Each gives the true shape of the results. It may append nodes, and change the node.
  Index visit(const Map& map, Node& node);
  Index visit(const Conv& conv, Node& node);
  Index visit(const MatMul& matmul, Node& node);
  Index visit(const Pool& pool, Node& node);
  Index visit(const Reduce& reduce, Node& node);
  Index visit(const Softmax& softmax, Node& node);
  Index visit(const Norm& norm, Node& node);
  Index visit(const Concat& concat, Node& node);
  Index visit(const Scan& scan, Node& node);
  Index visit(const TopK& top, Node& node);
  template <typename Other>
  Index visit(const Other& other, Node& node);

  /// The length of a result's axis, given that of one more operand along it.
  Scalar meet(std::optional<Scalar> so_far, Scalar length);
  Index slide(const Window& window, bool transposed, Node& node, double fill);
  /// Keeps a Map that joins parts of measured lengths small, by joining them a few at a time.
  void join_in_groups(const Concat& concat, Node& node);

  Tracker& tracker_;
  LengthSpace& space_;
  Graph& graph_;
};

/// Keeps a Map from reporting an index fault where its result does not matter.
void spare_faults(Graph& graph, Node& node, const std::function<Scalar(MapBuilder&)>& matters);

/// The fill that a TopK puts after all other elements, or among the last.
double sorts_last(DType type, bool largest_first);

/// How many windows fit along a spatial axis of some length.
Scalar window_count(LengthSpace& space, const Window& window, size_t axis, Scalar length);

/// The mean over some axes of a value, of which some are bounded. It keeps them, and has the compute type.
ValueId true_mean(Graph& graph, Tracker& tracker, ValueId value, const Dims& axes);

}  // namespace smelt::importer
