#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/import/onnx_model.h"

namespace smelt::importer {

/// Thrown where a node cannot be judged, because it needs what an already refused node or input would have given.
struct BehindRefusal : std::exception {};

/// Knows the contents of values while a graph is being imported. It computes and reads them only on demand: most
/// constants decide no shape, and a model that is refused need not have its weights read.
class Constants {
 public:
  Constants(Graph& graph, const std::map<std::string, Tensor>& samples) : graph_(graph), samples_(samples) {}

  /// A value for a tensor of the model, which must outlive this object.
  ValueId add(const OnnxTensor& tensor);

  /// The value itself, or a constant in its place if it has no elements.
  ValueId constant_if_empty(ValueId value);

  /// Whether a value depends on constants alone.
  bool is_known(ValueId value);

  /// The node that gives a value, or null. Valid until the next is appended.
  const Node* producer(ValueId value);
  /// The name of an input, if a value depends on that and on no large one: a size or a switch that users may want to
  /// make a constant. Throws BehindRefusal where the value depends on a refused node.
  std::optional<std::string> setting_behind(ValueId value);

  /// The contents of a value. The inputs that it depends on become constants, if all of them have samples. Otherwise
  /// throws an InputError about `role`, which is what the value is to its node.
  Tensor require(ValueId value, std::string_view role);

  /// For when the nodes and values from these on have been changed.
  void forget_since(size_t node, size_t value);

  /// Counts bytes against kMostFoldedBytes.
  void charge(int64_t bytes);

  /// Reads the external and sparse weights that are still unread.
  void read_weights();

  /// The inputs that `require` has made constants.
  const std::vector<std::string>& sampled_inputs() const { return sampled_inputs_; }

 private:
  static constexpr int kNone = -1;

  struct Source {
    int node = kNone;  ///< That gives the value.
    /// An input or stand-in that the value depends on; one without a sample, if there is such a one.
    ValueId input = kNone;
    int64_t largest_input = 0;  ///< In elements.
  };

  /// Finds the sources of the values that were added since the last call.
  void catch_up();
  bool has_sample(ValueId input) const { return samples_.contains(graph_[input].name); }
  void refuse_unknown(ValueId value, std::string_view role) const;
  /// Makes constants of the inputs that a value needs, and gives the nodes that are yet to be folded, ascending.
  std::vector<int> prepare(ValueId value);
  Tensor contents(ValueId value);

  Graph& graph_;
  const std::map<std::string, Tensor>& samples_;
  std::unordered_map<ValueId, const OnnxTensor*> unread_;
  std::unordered_map<ValueId, Tensor> folded_;
  std::vector<Source> sources_;  ///< By value.
  std::vector<std::string> sampled_inputs_;
  size_t indexed_nodes_ = 0;
  int64_t folded_bytes_ = 0;
};

}  // namespace smelt::importer
