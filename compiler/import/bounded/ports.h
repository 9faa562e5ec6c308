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
  /// Adds an input in place of a random tensor. Along a measured axis, the caller fills all of the bound.
  ValueId add_random_input(const std::string& tensor, DType type, const Index& shape);
  const std::vector<DeclaredPort>& random_inputs() const { return random_inputs_; }
  /// Orders the ports, and sets the graph's `lengths`.
  void finish();

 private:
  void find_lengths(const std::vector<DeclaredPort>& inputs, const ImportOptions& options);
  void take_extents(const DeclaredPort& input, const Shape& shape, const std::set<std::string>& open,
                    ImportOptions& options);
  ValueId spread_out(ValueId buffer, const Index& shape);
  ValueId pack(ValueId value);
  /// A true shape with the bounds for its measured axes.
  Index room_for(ValueId value, Index shape);
  void add_report(Lengths& lengths, const Index& extents);
  Lengths::TrueShape formulas_of(const Index& shape);
  std::optional<Port> take_next_value(const Port& input, const std::string& output);

  Graph& graph_;
  Tracker& tracker_;
  std::map<std::string, Scalar> lengths_;                             ///< By the name of a dimension.
  std::map<std::string, std::vector<std::optional<Scalar>>> shapes_;  ///< By input; nothing for a static axis.
  std::map<std::string, std::string> states_;                         ///< See `match_states`.
  std::map<std::string, Index> buffer_shapes_;
  std::vector<DeclaredPort> random_inputs_;
  bool takes_shapes_ = false;  ///< Whether the options have bounded dimensions or state.
  int64_t empty_input_bytes_ = 0;
};

}  // namespace smelt::importer
