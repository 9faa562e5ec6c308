#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "serving/function_table.h"
#include "serving/triton_api.h"

namespace smelt::serving {

using Shape = std::vector<int64_t>;

/// An input or output as clients see it. Triton has no scalars, so a row of one element has the shape [1].
struct Tensor {
  std::string name;
  triton::Type type;
  Shape row_shape;
  size_t row_bytes;
};

/// Without batching, a variant has one row, which is the whole of each tensor.
struct Variant {
  int index;
  int64_t rows;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

/// What the backend needs of config.pbtxt.
struct Settings {
  bool batches = false;   ///< Whether the first axis of every tensor counts independent rows.
  int64_t sequences = 1;  ///< That an instance may be given at once.
};

/// One version of a model: its library, and its weights on each GPU that has an instance.
class ServedModel {
 public:
  /// `folder` holds lib/libNAME.so.
  ServedModel(const std::string& folder, Settings settings);

  const api::Functions& functions() const { return functions_; }
  /// Null for a model of fixed shapes without state.
  const api::BoundedFunctions* bounded() const;
  bool has_state() const { return bounded() != nullptr && bounded()->get_state(0) != nullptr; }
  bool batches() const { return settings_.batches; }
  int64_t sequences() const { return settings_.sequences; }
  /// With bounded dimensions, their shapes are the bounds.
  const std::vector<Variant>& variants() const { return variants_; }

  /// The smallest with just these shapes of its inputs' rows, and at least so many rows; or null.
  const Variant* find_variant(const std::vector<Shape>& row_shapes, int64_t rows) const;
  /// A tensor with these extents, in a run of so many rows.
  Tensor tensor_of(const api::TensorInfo& info, const int64_t* extents, int64_t rows) const;
  const api::Model* weights_on(int device);

 private:
  Variant read_variant(int index) const;

  const api::Functions& functions_;
  Settings settings_;
  std::vector<Variant> variants_;  ///< By ascending rows.
  std::mutex mutex_;
  std::map<int, std::shared_ptr<api::Model>> weights_;
};

}  // namespace smelt::serving
