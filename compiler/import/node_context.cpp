#include "compiler/import/node_context.h"

#include <algorithm>

#include "compiler/import/limits.h"
#include "compiler/import/model_file.h"
#include "compiler/import/walker.h"
#include "compiler/support/text.h"

namespace smelt::importer {

NodeContext::NodeContext(Walker& walker, const Scope& scope, const OnnxNode& node, int64_t version,
                         std::vector<Operand> inputs)
    : graph(walker.graph()),
      lengths(walker.lengths()),
      version(version),
      walker_(walker),
      scope_(scope),
      node_(node),
      inputs_(std::move(inputs)),
      outputs_(node.outputs.size()),
      read_(node.attributes.size()) {}

ValueId NodeContext::input(int index) const {
  require(has_input(index), "its input {} is missing", index);
  require(!inputs_[index].sequence, "its input {} is a sequence, where a tensor is needed", index);
  return inputs_[index].value;
}

std::vector<ValueId> NodeContext::inputs() const {
  std::vector<ValueId> values;
  for (int index = 0; index < input_count(); ++index) values.push_back(input(index));
  return values;
}

const std::vector<ValueId>& NodeContext::sequence(int index) const {
  require(has_input(index) && inputs_[index].sequence, "its input {} must be a sequence", index);
  return *inputs_[index].sequence;
}

void NodeContext::replace_input(int index, ValueId value) {
  inputs_.resize(std::max<size_t>(inputs_.size(), index + 1));
  inputs_[index].value = value;
}

void NodeContext::require_shape(int index, const Shape& expected, std::string_view role) const {
  require(shape(index) == expected, "{} must have the shape {}, not {}", role, format_shape(expected),
          format_shape(shape(index)));
}

bool NodeContext::is_known(ValueId value) { return walker_.constants().is_known(value); }

bool NodeContext::is_setting(ValueId value) { return walker_.constants().setting_behind(value).has_value(); }

const Node* NodeContext::producer(ValueId value) { return walker_.constants().producer(value); }

int64_t NodeContext::rows_needed() const { return walker_.rows_needed(node_.outputs.at(0), scope_); }

std::optional<ValueId> NodeContext::random_input(DType type, const Index& true_shape) {
  if (!walker_.options().random_inputs) return std::nullopt;
  return walker_.ports().add_random_input(lengths.space.subject.tensor, type, true_shape);
}

const OnnxGraph& NodeContext::subgraph(std::string_view name) { return *find(name, true)->graph; }

Tensor NodeContext::fold(ValueId value, std::string_view role) {
  require(!lengths.is_bounded(value), "its {} has a bounded length", role);
  return walker_.constants().require(value, role);
}

Dims NodeContext::shape_input(int index, std::string_view role) {
  require(rank(index) <= 1 && graph[input(index)].size() <= kMostAxes, "its {} must be a list of at most {}, not {}",
          role, kMostAxes, format_shape(shape(index)));
  return constant_integers(index, role);
}

Tensor NodeContext::constant_scalar(int index, std::string_view role) {
  require(graph[input(index)].size() == 1, "its {} must be one number, not {}", role, format_shape(shape(index)));
  return fold(input(index), role);
}

Tensor NodeContext::make_table(DType type, const Shape& shape) {
  walker_.constants().charge(element_count(shape) * size_of(type));
  return {type, shape};
}

bool NodeContext::has(std::string_view name) const {
  return std::ranges::find(node_.attributes, name, &OnnxAttribute::name) != node_.attributes.end();
}

const OnnxAttribute* NodeContext::find(std::string_view name, bool required) {
  const auto found = std::ranges::find(node_.attributes, name, &OnnxAttribute::name);
  if (found == node_.attributes.end()) {
    require(!required, "the attribute {} is missing", name);
    return nullptr;
  }
  read_[found - node_.attributes.begin()] = true;
  return &*found;
}

int64_t NodeContext::integer(std::string_view name, std::optional<int64_t> fallback) {
  const OnnxAttribute* attribute = find(name, !fallback);
  return attribute != nullptr ? attribute->integers.at(0) : *fallback;
}

bool NodeContext::flag(std::string_view name, bool fallback) {
  const int64_t value = integer(name, fallback ? 1 : 0);
  require(value == 0 || value == 1, "{} must be 0 or 1, not {}", name, value);
  return value == 1;
}

int64_t NodeContext::axis(std::string_view name, std::optional<int64_t> fallback, int64_t rank) {
  return normalise_axis(integer(name, fallback), rank);
}

double NodeContext::real(std::string_view name, double fallback) {
  const OnnxAttribute* attribute = find(name);
  return attribute != nullptr ? attribute->reals.at(0) : fallback;
}

std::string NodeContext::text(std::string_view name) { return find(name, true)->texts.at(0); }

std::string_view NodeContext::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  if (!has(name)) return *choices.begin();
  const auto* found = std::ranges::find(choices, text(name));
  if (found != choices.end()) return *found;
  throw InputError("{} {} is not supported\nsmelt takes {}", name, quote(text(name)),
                   join({choices.begin(), choices.end()}, ", "));
}

Dims NodeContext::integers(std::string_view name, Dims fallback) {
  if (const OnnxAttribute* attribute = find(name)) return attribute->integers;
  return fallback;
}

std::vector<double> NodeContext::reals(std::string_view name) {
  return has(name) ? find(name)->reals : std::vector<double>();
}

std::vector<std::string> NodeContext::texts(std::string_view name) {
  return has(name) ? find(name)->texts : std::vector<std::string>();
}

DType NodeContext::element_type(std::string_view name, std::optional<DType> fallback) {
  // 0 is ONNX's "undefined".
  const int64_t code = integer(name, 0);
  return code == 0 && fallback ? *fallback : type_of_code(code);
}

ValueId NodeContext::tensor(std::string_view name) { return walker_.constants().add(*find(name, true)->tensor); }

std::optional<Dims> NodeContext::integers_from(int index, std::string_view name) {
  if (has_input(index)) return constant_integers(index, name);
  return has(name) ? std::optional(integers(name)) : std::nullopt;
}

void NodeContext::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) find(name);
}

bool NodeContext::wants_output(int index) const { return index < output_count() && !node_.outputs[index].empty(); }

void NodeContext::set_output(int index, Operand operand) {
  if (index < output_count()) outputs_[index] = std::move(operand);
}

std::vector<Operand> NodeContext::run_subgraph(std::string_view name, const std::vector<Operand>& inputs) {
  return walker_.run_subgraph(subgraph(name), scope_, inputs);
}

void NodeContext::check_repeats(std::string_view name, int64_t count) {
  walker_.check_room(count, std::ssize(subgraph(name).nodes) + 1);
}

void NodeContext::expand_standard_function() {
  read_.assign(read_.size(), true);
  outputs_ = walker_.call_standard_function(node_, scope_, inputs_);
}

std::vector<Operand> NodeContext::finish() {
  for (size_t i = 0; i < read_.size(); ++i) {
    if (!read_[i]) throw InputError("the attribute {} is not supported", quote(node_.attributes[i].name));
  }
  for (int index = 0; index < output_count(); ++index) {
    require(!wants_output(index) || outputs_[index].exists(), "its output {} is not supported", index);
  }
  return std::move(outputs_);
}

int64_t normalise_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "the axis {} is out of range for {} axes", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Dims normalise_axes(Dims axes, int64_t rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    axis = normalise_axis(axis, rank);
    require(!seen[axis], "the axis {} is named twice", axis);
    seen[axis] = true;
  }
  return axes;
}

}  // namespace smelt::importer
