#pragma once

#include "serving/served_model.h"

namespace smelt::serving {

/// The smallest variant that runs so many rows of these shapes, with its tensors in the shapes of that run. For a model
/// with bounded dimensions or state, this also prepares the instance. Throws a BadRequest where none does.
Variant fit_variant(const ServedModel& model, api::Instance* instance, api::State* state,
                    const std::vector<Shape>& row_shapes, int64_t rows);

/// The variant that an instance was prepared for, in its true shapes. After a run, those include what the data decided.
Variant in_true_shapes(const ServedModel& model, const api::Instance* instance, int index, int64_t rows);

}  // namespace smelt::serving
