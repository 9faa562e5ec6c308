#include "compiler/import/constants.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/import/limits.h"
#include "compiler/import/model_file.h"
#include "compiler/ir/lengths.h"
#include "compiler/ir/reference/evaluate.h"
#include "compiler/ir/tape.h"
#include "compiler/support/checked.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

/// Sizes and settings are few numbers. Nobody wants an image, or a model's only input, to become a constant.
constexpr int64_t kMostSettings = 64;

Tensor read_source(const OnnxTensor& tensor) {
  return tensor.number > 0 ? record_source(tensor.number, read_tensor(tensor)) : read_tensor(tensor);
}

}  // namespace

ValueId Constants::add(const OnnxTensor& tensor) {
  constexpr int64_t kMostEagerElements = 1024;
  const bool is_unread = tensor.problem.empty() && !std::holds_alternative<Tensor>(tensor.data);
  if (!is_unread || element_count(tensor.type.shape) <= kMostEagerElements) {
    return graph_.add_constant(read_source(tensor));
  }
  const ValueId value = graph_.add_value(tensor.type.type, tensor.type.shape);
  unread_[value] = &tensor;
  return value;
}

ValueId Constants::constant_if_empty(ValueId value) {
  if (graph_[value].size() > 0 || graph_[value].constant) return value;
  return graph_.add_constant(Tensor(graph_[value].type, graph_[value].shape));
}

void Constants::catch_up() {
  while (sources_.size() < graph_.values.size()) {
    const auto value = static_cast<ValueId>(sources_.size());
    const bool is_constant = graph_[value].constant || unread_.contains(value);
    sources_.push_back(is_constant ? Source() : Source{.input = value, .largest_input = graph_[value].size()});
  }
  for (; indexed_nodes_ < graph_.nodes.size(); ++indexed_nodes_) {
    const Node& node = graph_.nodes[indexed_nodes_];
    Source source{.node = static_cast<int>(indexed_nodes_)};
    for (const ValueId operand : node.inputs) {
      const ValueId input = sources_[operand].input;
      const bool says_more = source.input == kNone || has_sample(source.input) ||
                             (graph_[source.input].name == kLengthsInput && input != kNone && !has_sample(input));
      if (input != kNone && says_more) source.input = input;
      source.largest_input = std::max(source.largest_input, sources_[operand].largest_input);
    }
    for (const ValueId output : node.outputs) sources_[output] = source;
  }
}

void Constants::forget_since(size_t node, size_t value) {
  indexed_nodes_ = std::min(indexed_nodes_, node);
  sources_.resize(std::min(sources_.size(), value));
}

bool Constants::is_known(ValueId value) {
  catch_up();
  return sources_[value].input == kNone;
}

const Node* Constants::producer(ValueId value) {
  catch_up();
  return sources_[value].node == kNone ? nullptr : &graph_.nodes[sources_[value].node];
}

std::optional<std::string> Constants::setting_behind(ValueId value) {
  catch_up();
  const Source& source = sources_[value];
  if (source.input == kNone) return std::nullopt;
  const std::string& name = graph_[source.input].name;
  if (!has_sample(source.input) && std::ranges::count(graph_.inputs, source.input, &Port::value) == 0)
    throw BehindRefusal();
  const bool is_one_of_several = std::ranges::any_of(
      graph_.inputs, [&](const Port& port) { return port.name != name && port.name != kLengthsInput; });
  const bool is_setting =
      source.largest_input <= kMostSettings && name != kLengthsInput && (is_one_of_several || has_sample(source.input));
  return is_setting ? std::optional(name) : std::nullopt;
}

void Constants::refuse_unknown(ValueId value, std::string_view role) const {
  const ValueId input = sources_[value].input;
  if (input == kNone || has_sample(input)) return;
  if (std::ranges::find(graph_.inputs, input, &Port::value) == graph_.inputs.end()) throw BehindRefusal();
  if (graph_[input].name == kLengthsInput) throw InputError("its {} depends on a bounded dimension", role);
  const std::string& name = graph_[input].name;
  Cure cure;
  if (graph_[input].size() <= kMostSettings && graph_.inputs.size() > 1)
    cure.edits = {{FlagEdit::Kind::Add, "--const", name + "=" + replace_all(name, "/", "_") + ".npy"}};
  throw Curable(
      InputError("its {} is data-dependent: it needs the values of the input {}, and must be known when compiling\n"
                 "if that input never changes, give it with --const {}=FILE",
                 role, quote(name), printable(name)),
      cure);
}

std::vector<int> Constants::prepare(ValueId value) {
  std::vector<int> nodes;
  std::unordered_set<ValueId> seen;
  for (std::vector<ValueId> pending{value}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    if (graph_[next].constant || folded_.contains(next) || unread_.contains(next) || !seen.insert(next).second)
      continue;
    if (sources_[next].node == kNone) {
      graph_[next].constant = samples_.at(graph_[next].name);
      sampled_inputs_.push_back(graph_[next].name);
      std::erase_if(graph_.inputs, [&](const Port& port) { return port.value == next; });
      continue;
    }
    const Node& node = graph_.nodes[nodes.emplace_back(sources_[next].node)];
    seen.insert(node.outputs.begin(), node.outputs.end());
    pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
  }
  std::ranges::sort(nodes);
  return nodes;
}

Tensor Constants::contents(ValueId value) {
  if (const auto weights = unread_.extract(value)) graph_[value].constant = read_source(*weights.mapped());
  return graph_[value].constant ? *graph_[value].constant : folded_.at(value);
}

Tensor Constants::require(ValueId value, std::string_view role) {
  catch_up();
  refuse_unknown(value, role);
  const std::vector<int> nodes = prepare(value);
  int64_t bytes = 0;
  for (const int index : nodes) {
    for (const ValueId output : graph_.nodes[index].outputs) bytes = checked_add(bytes, graph_[output].byte_size());
  }
  charge(bytes);
  for (const int index : nodes) {
    const Node& node = graph_.nodes[index];
    std::vector<Tensor> operands;
    for (const ValueId input : node.inputs) operands.push_back(contents(input));
    std::ranges::for_each(operands, pin);
    const std::vector<Tensor> results = reference::evaluate(graph_, node, operands);
    for (size_t i = 0; i < results.size(); ++i) folded_[node.outputs[i]] = results[i];
  }
  pin(contents(value));
  return contents(value);
}

void Constants::charge(int64_t bytes) {
  if (bytes > kMostFoldedBytes - folded_bytes_) {
    throw InputError("working out shapes and index tables would fold more than the limit of {}",
                     format_bytes(kMostFoldedBytes));
  }
  folded_bytes_ += bytes;
}

void Constants::read_weights() {
  while (!unread_.empty()) contents(unread_.begin()->first);
}

}  // namespace smelt::importer
