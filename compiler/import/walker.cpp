#include "compiler/import/walker.h"

#include <algorithm>

#include "compiler/import/bounded/rules.h"
#include "compiler/import/helpers.h"
#include "compiler/import/limits.h"
#include "compiler/import/model_file.h"
#include "compiler/import/quantised.h"
#include "compiler/import/row_demand.h"
#include "compiler/import/schema_check.h"
#include "compiler/import/trained.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

bool any_tainted(const std::vector<Operand>& operands) { return std::ranges::any_of(operands, &Operand::tainted); }

bool is_unknown(const Operand& operand) { return operand.tainted && !operand.exists(); }

/// A node of a function's body with the call's attributes filled in. One that the call lacks is left out.
OnnxNode resolve_references(OnnxNode node, const std::vector<OnnxAttribute>* given) {
  std::vector<OnnxAttribute> resolved;
  for (OnnxAttribute& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      resolved.push_back(std::move(attribute));
      continue;
    }
    require(given != nullptr, "the attribute {} refers to a call, but is in no function", quote(attribute.name));
    const auto found = std::ranges::find(*given, attribute.reference, &OnnxAttribute::name);
    if (found != given->end()) resolved.emplace_back(*found).name = attribute.name;
  }
  node.attributes = std::move(resolved);
  return node;
}

Origin origin_of(const OnnxNode& node, const Scope& scope) {
  const bool use_output = node.name.empty() && !node.outputs.empty();
  return {node.full_type(), scope.prefix + (use_output ? node.outputs.front() : node.name)};
}

bool converts_codes(std::string_view type) {
  return type == "Cast" || type == "CastLike" || type == "DequantizeLinear" || type == "QuantizeLinear";
}

bool only_reshapes(std::string_view type) {
  constexpr std::string_view kTypes[] = {"Flatten", "Identity", "Reshape",   "Shape",
                                         "Size",    "Squeeze",  "Transpose", "Unsqueeze"};
  return std::ranges::count(kTypes, type) > 0;
}

Scope scope_within(const Scope& outer) {
  return {&outer, outer.opsets, outer.call_attributes, outer.prefix, outer.is_standard};
}

}  // namespace

const Operand& Scope::look_up(const std::string& name) const {
  const auto found = names.find(name);
  if (found != names.end()) return found->second;
  if (parent == nullptr) throw InputError("nothing defines the tensor {}", quote(name));
  return parent->look_up(name);
}

Walker::Walker(const OnnxModel& model, const ImportOptions& options)
    : model_(model),
      options_(options),
      constants_(graph_, options.samples),
      lengths_(graph_, constants_, bounded_dimensions(model.graph.inputs, options), options) {
  load_plugins();
}

std::vector<Operand> Walker::run(const OnnxGraph& body, Scope& scope) {
  const std::map<std::string, Trained> trained = find_trained(body, options_.trainable);
  for (const OnnxTensor& tensor : body.initializers) {
    if (scope.names.contains(tensor.name)) continue;
    if (tensor.problem.empty()) {
      const ValueId value = constants_.add(tensor);
      if (const auto found = trained.find(tensor.name); found != trained.end()) graph_[value].trained = found->second;
      const Operand elements =
          tensor.four_bit_shape ? from_four_bits(graph_, value, *tensor.four_bit_shape) : Operand{value};
      graph_[elements.value].name = tensor.name;
      scope.names[tensor.name] = elements;
    } else {
      refused_tensors_[tensor.problem].push_back(tensor.name);
      scope.names[tensor.name] = {.tainted = true};
    }
  }
  for (const OnnxNode& node : body.nodes) visit(node, body, scope);
  std::vector<Operand> outputs;
  for (const DeclaredPort& port : body.outputs) {
    outputs.push_back(scope.look_up(port.name));
    if (!outputs.back().has_four_bits) continue;
    require(&body == &model_.graph && !lengths_.is_bounded(outputs.back().value),
            "the output {} holds 4-bit integers, which only one of the model itself may, with a fixed shape",
            quote(port.name));
    outputs.back() = {to_four_bits(graph_, outputs.back().value)};
  }
  return outputs;
}

void Walker::visit(const OnnxNode& node, const OnnxGraph& body, Scope& scope) {
  if (depth_ > 0) check_room(1, 1);
  ++visited_;
  std::vector<Operand> inputs;
  for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? Operand() : scope.look_up(name));
  const std::vector<Origin> outer_origins = graph_.current_origins;
  const LengthSpace::Subject outer_subject = lengths_.space.subject;
  if (!scope.is_standard) {
    graph_.current_origins = {origin_of(node, scope)};
    lengths_.space.subject = subject_of(node);
  }

  std::optional<std::vector<Operand>> outputs;
  try {
    outputs = import_node(resolve_references(node, scope.call_attributes), scope, inputs);
    if (!scope.is_standard) apply_bounds(node, *outputs);
  } catch (const InputError& error) {
    if (scope.is_standard) throw;
    // A function's or a loop's node is visited many times, and reported once.
    const auto* cure = dynamic_cast<const Cure*>(&error);
    if (refused_.insert(&node).second) {
      refused_nodes_.push_back({origin_of(node, scope), error.what(), cure != nullptr ? cure->edits : Cure().edits});
    }
    survey_subgraphs(node, scope);
  } catch (const BehindRefusal&) {
    if (std::ranges::any_of(inputs, is_unknown)) survey_subgraphs(node, scope);
  }
  if (!outputs) lengths_.accept();
  graph_.current_origins = outer_origins;
  lengths_.space.subject = outer_subject;
  checked_values_ = graph_.values.size();

  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const std::string& name = node.outputs[i];
    if (name.empty()) continue;
    Operand operand = outputs && !is_unknown((*outputs)[i]) ? (*outputs)[i] : stand_in(body, name);
    // A function's outputs already say which of them its tainted inputs reach.
    if (model_.function_of(node) == nullptr) operand.tainted |= any_tainted(inputs);
    if (operand.value != kNoValue) operand.value = constant_if_empty(operand.value);
    if (depth_ == 0 && operand.value != kNoValue && graph_[operand.value].name.empty()) {
      graph_[operand.value].name = name;
    }
    scope.names[name] = std::move(operand);
  }
}

std::vector<Operand> Walker::import_node(const OnnxNode& node, const Scope& scope, const std::vector<Operand>& inputs) {
  if (const auto plugin = plugins_.find(node.full_type()); plugin != plugins_.end() && !scope.is_standard)
    return call_plugin(plugin->second, node, origin_of(node, scope).name, inputs);
  if (const OnnxFunction* function = scope.is_standard ? nullptr : model_.function_of(node)) {
    return call(*function, node, {.prefix = origin_of(node, scope).name + "/"}, inputs);
  }
  const auto& [entry, schema] = define(node, *scope.opsets);
  check_signature(node, schema);
  if (std::ranges::any_of(inputs, is_unknown)) throw BehindRefusal();
  check_inputs(graph_, inputs, schema);
  require(std::ranges::none_of(inputs, &Operand::has_four_bits) || converts_codes(node.op_type) ||
              node.op_type == "GatherBlockQuantized",
          "it reads 4-bit integers, which may only be cast and dequantised");
  const auto has_fp8 = [&](const Operand& input) {
    return input.value != kNoValue && is_fp8(graph_[input.value].type);
  };
  require(std::ranges::none_of(inputs, has_fp8) || converts_codes(node.op_type) || only_reshapes(node.op_type),
          "it reads 8-bit floats, which may only be cast, dequantised and reshaped");

  NodeContext context(*this, scope, node, schema.version, inputs);
  import_with_lengths(context, *entry);
  check_new_values();
  return context.finish();
}

const Definition& Walker::define(const OnnxNode& node, const Opsets& opsets) {
  Definition& definition = definitions_[{node.domain, node.op_type, opsets}];
  if (definition.entry == nullptr) definition = definition_of(node, opsets);
  return definition;
}

ValueId Walker::constant_if_empty(ValueId value) {
  const ValueId constant = constants_.constant_if_empty(value);
  return constant != value && lengths_.is_derived(value) ? lengths_.declare(constant, lengths_.shape_of(value))
                                                         : constant;
}

LengthSpace::Subject Walker::subject_of(const OnnxNode& node) const {
  for (const std::string& name : node.outputs) {
    if (options_.bounds.contains(name)) return {name, options_.bounds.at(name)};
  }
  const auto named = std::ranges::find_if(node.outputs, [](const std::string& name) { return !name.empty(); });
  return {named != node.outputs.end() ? *named : ""};
}

/// A length that the node did not make itself is cut to the bound here. That of a Loop counts its turns.
void Walker::apply_bounds(const OnnxNode& node, std::vector<Operand>& outputs) {
  for (size_t at = 0; at < node.outputs.size() && node.op_type != "Loop"; ++at) {
    ValueId& value = outputs[at].value;
    if (!options_.bounds.contains(node.outputs[at]) || value == kNoValue) continue;
    lengths_.space.subject = {node.outputs[at], options_.bounds.at(node.outputs[at])};
    Index shape = lengths_.shape_of(value);
    for (Scalar& length : shape) length = lengths_.space.capped(length);
    value = lengths_.trimmed(value, shape);
  }
}

int64_t Walker::rows_needed(const std::string& tensor, const Scope& scope) {
  if (scope.call_attributes != nullptr) return INT64_MAX;  // A function has names of its own.
  if (!row_demand_) row_demand_ = find_row_demand(model_.graph);
  return (*row_demand_)[tensor];
}

void Walker::check_new_values() {
  for (; checked_values_ < graph_.values.size(); ++checked_values_) {
    const Value& value = graph_.values[checked_values_];
    check_size({value.type, value.shape});
  }
}

/// A value with the declared type and shape of a tensor that could not be imported, if those are complete.
Operand Walker::stand_in(const OnnxGraph& body, const std::string& name) {
  const auto found = body.annotations.find(name);
  if (found == body.annotations.end() || !found->second.type || !found->second.shape) return {.tainted = true};
  TensorType type{*found->second.type};
  for (const DeclaredPort::Dimension& dimension : *found->second.shape)
    type.shape.push_back(dimension.extent.value_or(-1));
  try {
    check_size(type);
  } catch (const InputError&) {
    return {.tainted = true};
  }
  return {.value = graph_.add_value(type.type, type.shape), .tainted = true};
}

/// Looks for unsupported operators in the subgraphs of a node that is not imported.
void Walker::survey_subgraphs(const OnnxNode& node, const Scope& scope) {
  for (const OnnxAttribute& attribute : node.attributes) {
    if (!attribute.graph || !surveyed_.insert(attribute.graph.get()).second) continue;
    // The graph may never run, so it gets no shapes against which it could fail.
    Scope inner = scope_within(scope);
    for (const DeclaredPort& port : attribute.graph->inputs) inner.names[port.name] = {.tainted = true};
    for (const std::string& name : attribute.graph->captures) inner.names[name] = {.tainted = true};
    if (depth_ < kMostNesting && visited_ + std::ssize(attribute.graph->nodes) < kMostNodes / 2) {
      run_nested(*attribute.graph, inner);
    }
  }
}

std::vector<Operand> Walker::run_nested(const OnnxGraph& body, Scope& scope) {
  // ONNX's own function bodies may add a few levels to those that check_structure allows.
  require(depth_ < 2 * kMostNesting, "subgraphs and functions nest more than {} deep", kMostNesting);
  ++depth_;
  try {
    std::vector<Operand> outputs = run(body, scope);
    --depth_;
    return outputs;
  } catch (...) {
    --depth_;
    throw;
  }
}

std::vector<Operand> Walker::run_subgraph(const OnnxGraph& body, const Scope& outer,
                                          const std::vector<Operand>& inputs) {
  require(body.inputs.size() == inputs.size(), "its subgraph takes {} inputs, but gets {}", body.inputs.size(),
          inputs.size());
  check_room(1, 1);
  ++visited_;
  Scope scope = scope_within(outer);
  for (size_t i = 0; i < inputs.size(); ++i) scope.names[body.inputs[i].name] = inputs[i];
  std::vector<Operand> outputs = run_nested(body, scope);
  if (any_tainted(outputs)) throw BehindRefusal();
  return outputs;
}

std::vector<Operand> Walker::call(const OnnxFunction& function, const OnnxNode& node, Scope scope,
                                  const std::vector<Operand>& inputs) {
  const OnnxGraph& body = function.body;
  require(inputs.size() <= body.inputs.size() && node.outputs.size() <= body.outputs.size(),
          "the function has only {} inputs and {} outputs", body.inputs.size(), body.outputs.size());
  std::vector<OnnxAttribute> attributes = node.attributes;
  for (const OnnxAttribute& attribute : attributes) {
    require(std::ranges::count(function.attribute_names, attribute.name) > 0, "the function has no attribute {}",
            quote(attribute.name));
    require(!attribute.graph, "passing a graph to a function, as {} does, is not supported", quote(attribute.name));
  }
  // The first of a name counts, so the call's own win.
  attributes.insert(attributes.end(), function.defaults.begin(), function.defaults.end());
  Opsets opsets = function.opsets;
  opsets.insert(model_.opsets.begin(), model_.opsets.end());
  scope.opsets = &opsets;
  scope.call_attributes = &attributes;
  for (size_t i = 0; i < body.inputs.size(); ++i) {
    scope.names[body.inputs[i].name] = i < inputs.size() ? inputs[i] : Operand();
  }
  std::vector<Operand> outputs = run_nested(body, scope);
  outputs.resize(node.outputs.size());
  return outputs;
}

std::vector<Operand> Walker::call_standard_function(const OnnxNode& node, const Scope& outer,
                                                    const std::vector<Operand>& inputs) {
  std::vector<std::optional<TensorType>> types(inputs.size());
  OnnxNode present = node;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].value != kNoValue) types[i] = graph_.types_of({inputs[i].value}).front();
    if (!inputs[i].exists()) present.inputs[i].clear();
  }
  const int64_t opset = std::min(outer.opsets->at(node.domain), newest_opset(node.domain));
  OnnxFunction function = standard_function(present, opset, types);
  // The body names every output of the schema, but computes only those that the node has.
  for (const std::string& name : function.body.captures) function.body.inputs.push_back({name});
  std::vector<Operand> outputs = call(function, node, {.is_standard = true}, inputs);
  if (std::ranges::any_of(outputs, is_unknown)) throw BehindRefusal();
  return outputs;
}

void Walker::check_room(int64_t count, int64_t nodes) const {
  require(count <= (kMostNodes - visited_) / nodes, "expanding it takes the model past the limit of {} nodes",
          kMostNodes);
}

}  // namespace smelt::importer
