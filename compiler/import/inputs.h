#pragma once

#include "compiler/import/formulas.h"
#include "compiler/import/walker.h"

namespace smelt::importer {

/// Adds the model's inputs to the graph and to `scope`, with the shapes and constants of `options`. An input that
/// cannot be added is tainted. Gives a message for each problem, also with the options themselves.
std::vector<std::string> bind_inputs(const OnnxGraph& model, ImportOptions options, Walker& walker, Scope& scope);

/// A tensor that is `number` throughout. Throws InputError where the input's type cannot hold that.
Tensor fill_input(const std::string& name, const TensorType& type, const Tensor& number);

/// Gives a --shape without a name to the only input. Throws InputError where there are several.
void name_only_input(const OnnxGraph& model, ImportOptions& options);

/// The inputs that the caller feeds: those without an initialiser.
std::vector<DeclaredPort> fed_inputs(const OnnxGraph& model);

constexpr int64_t kUsualSide = 224;

/// For an open dimension: one sample, three colours, or `side`. A sequence or a volume is kept smaller than an image.
int64_t guess_extent(const std::vector<DeclaredPort::Dimension>& shape, size_t axis, int64_t side = kUsualSide);

/// The names of the inputs' open dimensions.
std::set<std::string> dimension_names(const std::vector<DeclaredPort>& inputs);

/// --dim, what the inputs with a given shape say about the dimensions that they share, and what follows by formulas.
NamedExtents named_extents(const std::vector<DeclaredPort>& inputs, const ImportOptions& options);

/// The shape of one of `inputs`, with all the extents that the options decide. Nothing where not even its rank is
/// known.
std::optional<std::vector<DeclaredPort::Dimension>> open_shape(const DeclaredPort& input,
                                                               const std::vector<DeclaredPort>& inputs,
                                                               const ImportOptions& options);

}  // namespace smelt::importer
