#include "serving/fit.h"

#include "serving/failure.h"

namespace smelt::serving {
namespace {

constexpr size_t kMostVariantsListed = 8;

/// Such as `x [8,3,224,224], mask [8,1]`.
std::string describe(const ServedModel& model, const std::vector<Shape>& row_shapes, int64_t rows) {
  std::string text;
  for (size_t input = 0; input < row_shapes.size(); ++input) {
    std::string extents = model.batches() ? std::to_string(rows) : "";
    for (const int64_t extent : row_shapes[input]) extents += (extents.empty() ? "" : ",") + std::to_string(extent);
    text += (input > 0 ? ", " : "") + model.variants()[0].inputs[input].name + " [" + extents + "]";
  }
  return text;
}

std::string list_variants(const ServedModel& model) {
  std::string text;
  size_t count = 0;
  for (auto variant = model.variants().rbegin(); variant != model.variants().rend(); ++variant) {
    std::vector<Shape> row_shapes;
    for (const Tensor& input : variant->inputs) row_shapes.push_back(input.row_shape);
    if (model.find_variant(row_shapes, variant->rows + 1) != nullptr) continue;
    if (++count > kMostVariantsListed) return text + "; and others";
    text += (text.empty() ? "" : "; or ") + describe(model, row_shapes, variant->rows);
  }
  return text;
}

Variant prepare(const ServedModel& model, api::Instance* instance, api::State* state,
                const std::vector<Shape>& row_shapes, int64_t rows) {
  // Where the batch is no bounded dimension, the rows are filled up to a compiled number.
  std::vector<int64_t> row_counts{rows};
  for (const Variant& variant : model.variants()) {
    if (variant.rows > row_counts.back()) row_counts.push_back(variant.rows);
  }
  std::string refusal;
  for (const int64_t count : row_counts) {
    std::vector<Shape> shapes = row_shapes;
    std::vector<const int64_t*> extents;
    for (Shape& shape : shapes) {
      if (model.batches()) shape.insert(shape.begin(), count);
      extents.push_back(shape.data());
    }
    int index = -1;
    if (model.bounded()->prepare(instance, state, extents.data(), &index) == api::Status::Ok)
      return in_true_shapes(model, instance, index, count);
    if (refusal.empty()) refusal = model.functions().instance_error(instance);
  }
  throw BadRequest(refusal);
}

}  // namespace

Variant in_true_shapes(const ServedModel& model, const api::Instance* instance, int index, int64_t rows) {
  const api::BoundedFunctions& functions = *model.bounded();
  Variant variant{index, rows, {}, {}};
  for (int at = 0; at < functions.get_info()->input_count; ++at)
    variant.inputs.push_back(
        model.tensor_of(*functions.get_input(index, at), functions.get_input_shape(instance, at), rows));
  for (int at = 0; at < functions.get_info()->output_count; ++at)
    variant.outputs.push_back(
        model.tensor_of(*functions.get_output(index, at), functions.get_output_shape(instance, at), rows));
  return variant;
}

Variant fit_variant(const ServedModel& model, api::Instance* instance, api::State* state,
                    const std::vector<Shape>& row_shapes, int64_t rows) {
  if (model.bounded() != nullptr) return prepare(model, instance, state, row_shapes, rows);
  if (const Variant* variant = model.find_variant(row_shapes, rows)) return *variant;
  throw BadRequest("the model was not compiled for " + describe(model, row_shapes, rows) + "; it takes " +
                   list_variants(model) + (model.batches() ? "; each with fewer rows too" : ""));
}

}  // namespace smelt::serving
