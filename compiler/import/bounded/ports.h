#pragma once

#include "compiler/import/bounded/tracker.h"
#include "compiler/import/onnx_model.h"

namespace smelt::importer {

/// The bounded dimensions that are no formula of others, and may be longer than 1.
std::vector<Lengths::Dimension> bounded_dimensions(const std::vector<DeclaredPort>& inputs,
                                                   const ImportOptions& options);

/// Joins a graph that is imported at its bounds to the caller's buffers and to the state, as ir/lengths.h describes.
/// All members throw InputError.
class BoundedPorts {
 public:
  BoundedPorts(Graph& graph, Tracker& tracker) : graph_(graph), tracker_(tracker) {}

  /// Gives the bounded axes of the inputs their bounds as extents, and takes out of the options what then contradicts
  /// those.
  void fix_at_bounds(const OnnxGraph& model, std::vector<DeclaredPort>& inputs, ImportOptions& options);
  /// What the model gets for the input that was just added, and that gave `value`.
  ValueId enter(const std::string& name, ValueId value);
  /// Orders the ports, and sets the graph's `lengths`.
  void finish();

 private:
  void find_lengths(const std::vector<DeclaredPort>& inputs, const ImportOptions& options);
  void take_extents(const DeclaredPort& input, const Shape& shape, const std::set<std::string>& open,
                    ImportOptions& options);
  ValueId spread_out(ValueId buffer, const Index& shape);
  ValueId pack(ValueId value);
  Lengths::TrueShape formulas_of(const Index& shape);
  std::optional<Port> take_next_value(const Port& input, const std::string& output);

  Graph& graph_;
  Tracker& tracker_;
  std::map<std::string, Scalar> lengths_;                             ///< By the name of a dimension.
  std::map<std::string, std::vector<std::optional<Scalar>>> shapes_;  ///< By input; nothing for a static axis.
  std::map<std::string, std::string> states_;                         ///< See `match_states`.
  std::map<std::string, Index> buffer_shapes_;
  int64_t empty_input_bytes_ = 0;
};

}  // namespace smelt::importer
