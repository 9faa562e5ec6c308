#include "compiler/import/inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/import/frame.h"
#include "compiler/import/model_file.h"
#include "compiler/import/quantised.h"
#include "compiler/import/tensor_identity.h"
#include "compiler/ir/tape.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

using Dimension = DeclaredPort::Dimension;

template <typename T>
const T* find_in(const std::map<std::string, T>& map, const std::string& key) {
  const auto found = map.find(key);
  return found != map.end() ? &found->second : nullptr;
}

const InputFormat* format_of(const DeclaredPort& input, const ImportOptions& options) {
  if (const InputFormat* named = find_in(options.formats, input.name)) return named;
  return options.constants.contains(input.name) ? nullptr : find_in(options.formats, "");
}

/// The data that an input is known to get in the model's own type and layout, or null.
const Tensor* data_of(const DeclaredPort& input, const ImportOptions& options) {
  const Tensor* constant = find_in(options.constants, input.name);
  if (constant != nullptr && !options.numbers.contains(input.name)) return constant;
  return format_of(input, options) == nullptr ? find_in(options.samples, input.name) : nullptr;
}

/// `input`, with the open dimensions fixed that its frame decides, where that is known and --shape is not given.
DeclaredPort with_frame_extents(const DeclaredPort& input, const ImportOptions& options) {
  const InputFormat* format = format_of(input, options);
  const Tensor* sample = find_in(options.samples, input.name);
  const Shape* frame = sample != nullptr ? &sample->shape() : find_in(options.frame_shapes, input.name);
  if (format == nullptr || frame == nullptr || options.shapes.contains(input.name)) return input;
  return fixed_by_frame(input, *format, *frame);
}

/// The whole shape that the options give an input, or null.
const Shape* given_shape(const DeclaredPort& input, const ImportOptions& options) {
  if (const Shape* shape = find_in(options.shapes, input.name)) return shape;
  const Tensor* data = data_of(input, options);
  return data != nullptr ? &data->shape() : nullptr;
}

void check_given_shape(const DeclaredPort& input, const Shape& shape, const ImportOptions& options) {
  if (!input.shape) return;
  const auto fits = [](const Dimension& dimension, int64_t extent) {
    return dimension.extent.value_or(extent) == extent;
  };
  require(std::ranges::equal(*input.shape, shape, fits),
          "input {} is declared as {}, which {} does not fit\nonly open dimensions can be chosen", quote(input.name),
          input.shape_text(), format_shape(shape));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::string& name = (*input.shape)[axis].name;
    if (const int64_t* extent = find_in(options.dims, name)) {
      require(*extent == shape[axis], "--dim {}={} contradicts the shape {} of input {}", printable(name), *extent,
              format_shape(shape), quote(input.name));
    }
  }
}

/// What the options say about the open dimensions of the inputs.
struct Dimensions {
  const std::vector<DeclaredPort>& inputs;
  const ImportOptions& options;
  NamedExtents extents = named_extents(inputs, options);
  Formulas formulas{dimension_names(inputs)};
};

/// As in `input "a" has`, or `inputs "a" and 59 more have` where others are declared alike, as a decoder's past is.
/// Throws BehindRefusal for all but the first of those.
std::string subject_of(const DeclaredPort& input, const Dimensions& dimensions) {
  std::vector<std::string> alike;
  for (const DeclaredPort& other : dimensions.inputs) {
    const bool is_open =
        given_shape(other, dimensions.options) == nullptr && format_of(other, dimensions.options) == nullptr;
    if (is_open && other.shape_text() == input.shape_text()) alike.push_back(other.name);
  }
  const auto place = std::ranges::find(alike, input.name);
  if (place == alike.end() || alike.size() == 1) return fmt::format("input {} has", quote(input.name));
  if (place != alike.begin()) throw BehindRefusal();
  return fmt::format("inputs {} and {} more have", quote(input.name), alike.size() - 1);
}

Shape complete_shape(const DeclaredPort& input, const Dimensions& dimensions) {
  require(input.shape.has_value(),
          "input {} has no declared shape\ngive it one with --shape {}=1x3x224x224 or the like", quote(input.name),
          printable(input.name));
  Shape shape;
  std::vector<std::string> open;
  std::vector<std::string> flags;
  bool is_named = true;
  bool has_formula = false;
  for (const Dimension& dimension : *input.shape) {
    const int64_t* named = find_in(dimensions.extents, dimension.name);
    shape.push_back(dimension.extent.value_or(named != nullptr ? *named : guess_extent(*input.shape, shape.size())));
    if (dimension.extent || named != nullptr || std::ranges::count(open, quote(dimension.name)) > 0) continue;
    open.push_back(dimension.name.empty() ? fmt::format("at axis {}", shape.size() - 1) : quote(dimension.name));
    if (dimension.name.empty()) {
      is_named = false;
    } else if (dimensions.formulas.contains(dimension.name)) {
      has_formula = true;
    } else {
      flags.push_back(fmt::format("--dim {}={}", printable(dimension.name), shape.back()));
    }
  }
  if (open.empty()) return shape;
  const std::string whole = fmt::format("--shape {}={}", printable(input.name), format_shape(shape));
  throw InputError("{} the open dimension{} {} ({})\n{}",
                   is_named ? subject_of(input, dimensions) : fmt::format("input {} has", quote(input.name)),
                   open.size() > 1 ? "s" : "", join(open, ", "), input.shape_text(),
                   !is_named     ? "fix it with " + whole
                   : has_formula ? "fix each plain name with --dim, and the formula follows"
                                 : fmt::format("fix it with {} or {}", join(flags, " "), whole));
}

void check_data(const Value& input, const Tensor& data) {
  require(data.type() == input.type && data.shape() == input.shape, "input {} is {} {}, but its data is {} {}",
          quote(input.name), name_of(input.type), format_shape(input.shape), name_of(data.type()),
          format_shape(data.shape()));
}

ValueId add_formatted_input(const DeclaredPort& input, const TensorType& type, const ImportOptions& options,
                            Graph& graph) {
  try {
    require(!options.constants.contains(input.name), "--const makes it a constant, which has no format");
    const ValueId result = add_frame(graph, input, type, *format_of(input, options));
    const Value& frame = graph[graph.inputs.back().value];
    check_size({frame.type, frame.shape});
    if (const Tensor* sample = find_in(options.samples, input.name)) check_data(frame, *sample);
    return result;
  } catch (const InputError& error) {
    throw InputError("--input-format for {}: {}", quote(input.name), error.what());
  }
}

ValueId add_input(const DeclaredPort& input, const Dimensions& dimensions, Graph& graph) {
  const ImportOptions& options = dimensions.options;
  require(input.type.has_value(), "input {} has the type {}, which is not supported\n{}", quote(input.name),
          input.type_name, "smelt takes tensors of bool, 8- to 64-bit integers, f16, bf16, f32 and f64");
  const Shape* given = given_shape(input, options);
  if (given != nullptr) check_given_shape(input, *given, options);
  const TensorType type{*input.type, given != nullptr ? *given : complete_shape(input, dimensions)};
  try {
    check_size(type);
  } catch (const InputError& error) {
    throw InputError("input {}: {}", quote(input.name), error.what());
  }
  if (format_of(input, options) != nullptr) return add_formatted_input(input, type, options, graph);
  if (const Tensor* data = data_of(input, options)) check_data({type.type, type.shape, input.name}, *data);
  const Tensor* constant = find_in(options.constants, input.name);
  if (constant == nullptr) return graph.add_input(input.name, type.type, type.shape);
  const Tensor contents = options.numbers.contains(input.name) ? fill_input(input.name, type, *constant) : *constant;
  const ValueId value = graph.add_constant(record_source(number_of_constant_input(input.name, options), contents));
  graph[value].name = input.name;
  if (is_float(type.type) && graph[value].size() > 1) graph[value].trained = {input.name};
  return value;
}

/// Flags that name nothing are most likely misspelt.
void check_names(const std::vector<DeclaredPort>& inputs, const ImportOptions& options,
                 std::vector<std::string>& problems) {
  std::set<std::string> input_names;
  for (const DeclaredPort& input : inputs) input_names.insert(input.name);
  const auto check = [&](const char* flag, const std::string& name, const char* kind,
                         const std::set<std::string>& known) {
    if (known.contains(name)) return;
    std::vector<std::string> quoted;
    for (const std::string& each : known) quoted.push_back(quote(each));
    problems.push_back(fmt::format("{} names {}, but the model has no such {}\nit has {}", flag, quote(name), kind,
                                   known.empty() ? "none" : join(quoted, ", ")));
  };
  for (const auto& [name, shape] : options.shapes) check("--shape", name, "input", input_names);
  for (const auto& [name, tensor] : options.constants) check("--const", name, "input", input_names);
  for (const auto& [name, extent] : options.dims) check("--dim", name, "open dimension", dimension_names(inputs));
  for (const auto& [name, format] : options.formats) {
    if (!name.empty()) check("--input-format", name, "input", input_names);
  }
  const auto is_fed = [&](const DeclaredPort& input) { return !options.constants.contains(input.name); };
  if (options.formats.contains("") && (std::ranges::count_if(inputs, is_fed) != 1 || options.formats.size() > 1)) {
    problems.emplace_back(
        "--input-format may leave out the input's name only where there is one input, and one format\n"
        "write it like --input-format INPUT=u8,nhwc");
  }
}

/// The inputs without an initialiser, and those whose initialiser one of `constants` replaces.
std::vector<DeclaredPort> uninitialised_inputs(const OnnxGraph& model, const std::map<std::string, Tensor>& constants) {
  std::set<std::string_view> initialised;
  for (const OnnxTensor& tensor : model.initializers) initialised.insert(tensor.name);
  std::vector<DeclaredPort> inputs;
  for (const DeclaredPort& input : model.inputs) {
    if (!initialised.contains(input.name) || constants.contains(input.name)) inputs.push_back(input);
  }
  return inputs;
}

}  // namespace

void name_only_input(const OnnxGraph& model, ImportOptions& options) {
  const auto nameless = options.shapes.extract("");
  if (nameless.empty()) return;
  std::vector<DeclaredPort> inputs = fed_inputs(model);
  std::erase_if(inputs, [&](const DeclaredPort& input) { return options.constants.contains(input.name); });
  require(inputs.size() == 1,
          "--shape may leave out the input's name only where there is one input\nwrite it like --shape {}={}",
          inputs.empty() ? "INPUT" : printable(inputs[0].name), format_shape(nameless.mapped()));
  const Shape& shape = options.shapes.try_emplace(inputs[0].name, nameless.mapped()).first->second;
  require(shape == nameless.mapped(), "input {} is given the shapes {} and {}", quote(inputs[0].name),
          format_shape(shape), format_shape(nameless.mapped()));
}

std::vector<DeclaredPort> fed_inputs(const OnnxGraph& model) { return uninitialised_inputs(model, {}); }

int64_t guess_extent(const std::vector<Dimension>& shape, size_t axis, int64_t side) {
  constexpr int64_t kLongestOther = 128;
  if (axis == 0) return 1;
  if (shape.size() != 4) return std::min(side, kLongestOther);
  return axis == 1 && shape.back().extent.value_or(side) > 4 ? 3 : side;
}

std::set<std::string> dimension_names(const std::vector<DeclaredPort>& inputs) {
  std::set<std::string> names;
  for (const DeclaredPort& input : inputs) {
    for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>())) {
      if (!dimension.name.empty()) names.insert(dimension.name);
    }
  }
  return names;
}

NamedExtents named_extents(const std::vector<DeclaredPort>& inputs, const ImportOptions& options) {
  NamedExtents extents = options.dims;
  for (const DeclaredPort& input : inputs) {
    const Shape* shape = given_shape(input, options);
    if (shape == nullptr || !input.shape || input.shape->size() != shape->size()) continue;
    for (size_t axis = 0; axis < shape->size(); ++axis) extents.emplace((*input.shape)[axis].name, (*shape)[axis]);
  }
  extents.erase("");
  extents.erase("?");
  Formulas(dimension_names(inputs)).complete(extents);
  return extents;
}

std::optional<std::vector<Dimension>> open_shape(const DeclaredPort& input, const std::vector<DeclaredPort>& inputs,
                                                 const ImportOptions& options) {
  std::optional<std::vector<Dimension>> shape = with_frame_extents(input, options).shape;
  if (const Shape* given = given_shape(input, options)) {
    shape.emplace();
    for (const int64_t extent : *given) shape->push_back({extent});
  }
  if (!shape) return shape;
  const NamedExtents extents = named_extents(inputs, options);
  for (Dimension& dimension : *shape) {
    if (!dimension.extent && extents.contains(dimension.name)) dimension.extent = extents.at(dimension.name);
  }
  return shape;
}

Tensor fill_input(const std::string& name, const TensorType& type, const Tensor& number) {
  const Tensor element = number.converted(type.type);
  const double value = number.real(0);
  const bool is_exact =
      element.real(0) == value && (is_float(number.type()) || element.integer(0) == number.integer(0));
  require(is_float(type.type) ? std::isfinite(element.real(0)) == std::isfinite(value) : is_exact,
          "--const gives {} to the input {}, which is {} and cannot hold that", value, quote(name), name_of(type.type));
  return Tensor::gather(type.type, type.shape, Dims(type.shape.size()), element.bytes());
}

std::vector<std::string> bind_inputs(const OnnxGraph& model, ImportOptions options, Walker& walker, Scope& scope) {
  std::vector<DeclaredPort> inputs = uninitialised_inputs(model, options.constants);
  std::vector<std::string> problems;
  check_names(inputs, options, problems);
  try {
    walker.ports().fix_at_bounds(model, inputs, options);
  } catch (const InputError& error) {
    problems.emplace_back(error.what());
    for (const DeclaredPort& input : inputs) scope.names[input.name] = {.tainted = true};
    return problems;
  }
  const Dimensions dimensions{inputs, options};
  const std::map<std::string, std::string> contradictions = dimensions.formulas.contradictions(dimensions.extents);
  for (const auto& [name, message] : contradictions) problems.push_back(message);
  for (const DeclaredPort& input : inputs) {
    scope.names[input.name] = {.tainted = true};
    if (!contradictions.empty()) continue;
    try {
      const ValueId value = add_input(with_frame_extents(input, options), dimensions, walker.graph());
      const ValueId entered = walker.constant_if_empty(walker.ports().enter(input.name, value));
      scope.names[input.name] =
          input.four_bit_shape ? from_four_bits(walker.graph(), entered, *input.four_bit_shape) : Operand{entered};
    } catch (const InputError& error) {
      problems.emplace_back(error.what());
    } catch (const BehindRefusal&) {
      continue;
    }
  }
  return problems;
}

}  // namespace smelt::importer

namespace smelt {

std::string DeclaredPort::shape_text() const {
  if (!shape) return "unknown shape";
  std::vector<std::string> parts;
  for (const Dimension& dimension : *shape) {
    parts.push_back(dimension.extent         ? std::to_string(*dimension.extent)
                    : dimension.name.empty() ? "?"
                                             : importer::printable(dimension.name));
  }
  return parts.empty() ? "scalar" : join(parts, " x ");
}

}  // namespace smelt
