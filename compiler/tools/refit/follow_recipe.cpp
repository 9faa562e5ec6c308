#include "compiler/tools/refit/follow_recipe.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/import/inputs.h"
#include "compiler/ir/reference/evaluate.h"
#include "compiler/ir/verify.h"
#include "compiler/passes/magnitudes.h"
#include "compiler/support/hash.h"
#include "compiler/support/text.h"
#include "compiler/tools/refit/misfit.h"
#include "compiler/tools/refit/weight_block.h"

namespace smelt {
namespace {

using Tensors = std::vector<Tensor>;

Tensor compute(const Tape::Peaks& peaks, const TensorType& type, const Tensors& operands) {
  const Tensor& weights = operands.at(0);
  return Tensor::of_reals(type.type, type.shape,
                          type.shape.empty() ? std::vector{peak_of(weights)}
                                             : channel_peaks(weights, type.shape[0], peaks.groups, peaks.run));
}

Tensor compute(const Tape::Result& result, const TensorType& type, const Tensors& operands) {
  Graph graph;
  Node node{result.op};
  for (const Tensor& operand : operands) node.inputs.push_back(graph.add_constant(operand));
  std::vector<TensorType> types =
      node.is<Map>() ? std::vector{type} : infer_results(node.op, graph.types_of(node.inputs));
  types.at(result.index) = type;
  for (const TensorType& each : types) node.outputs.push_back(graph.add_value(each.type, each.shape));
  graph.nodes = {node};
  verify(graph, "reading the recipe");
  return reference::evaluate(graph, node, operands)[result.index];
}

class Follower {
 public:
  Follower(const Compiled& compiled, const Recipe& recipe, const Network& network)
      : compiled_(compiled), recipe_(recipe), network_(network), block_(compiled.weight_bytes) {}

  Tensor run() {
    const size_t count = recipe_.values.size();
    std::vector<int> readers_left(count);
    std::vector<std::vector<const Tape::Limit*>> limits(count);
    std::vector<std::vector<const Recipe::Place*>> places(count);
    for (const Tape::Entry& entry : recipe_.values) {
      for (const int operand : entry.operands) ++readers_left.at(operand);
    }
    for (const Tape::Limit& limit : recipe_.limits) limits.at(limit.entry).push_back(&limit);
    for (const Recipe::Place& place : recipe_.places) places.at(place.value).push_back(&place);

    Tensors live(count);
    for (size_t id = 0; id < count; ++id) {
      const Tape::Entry& entry = recipe_.values[id];
      Tensors operands;
      for (const int operand : entry.operands) {
        operands.push_back(live[operand]);
        if (--readers_left[operand] == 0) live[operand] = {};
      }
      const Tensor value = evaluate(entry, operands);
      SMELT_CHECK(value.type() == entry.type.type && value.shape() == entry.type.shape);
      for (const Tape::Limit* limit : limits[id]) check(value, *limit);
      for (const Recipe::Place* place : places[id]) put(value, *place);
      if (readers_left[id] > 0) live[id] = value;
    }
    SMELT_CHECK(block_.is_full());
    return block_.bytes();
  }

 private:
  Tensor evaluate(const Tape::Entry& entry, const Tensors& operands) const {
    return std::visit(Overloaded{[&](const Tape::Source& source) { return read(source, entry.type); },
                                 [&](const Tape::Literal& literal) { return literal.contents; },
                                 [&](const Tape::Reshape&) { return operands.at(0).reshaped(entry.type.shape); },
                                 [&](const Tape::Convert&) { return operands.at(0).converted(entry.type.type); },
                                 [&](const auto& how) { return compute(how, entry.type, operands); }},
                      entry.how);
  }

  Tensor read(const Tape::Source& source, const TensorType& type) const {
    const std::vector<int>& uses = recipe_.tensors.at(source.tensor);
    const Network::Use& first = network_.uses.at(uses.at(0));
    const Tensor contents = first.read();
    for (const int index : uses) {
      const Network::Use& use = network_.uses.at(index);
      if (use.tensor != first.tensor && use.read().byte_view() != contents.byte_view()) {
        refuse_misfit(compiled_,
                      fmt::format("{} and {} differ, and were one tensor", quote(first.name), quote(use.name)), {},
                      "exporters merge tensors that are equal; compile this model, in which they are not");
      }
    }
    return first.is_number ? importer::fill_input(first.name, type, contents) : contents;
  }

  void check(const Tensor& value, const Tape::Limit& limit) const {
    for (int64_t i = 0; i < value.size(); ++i) {
      const double magnitude = std::abs(value.real(i));
      if (magnitude == 0 || (magnitude >= limit.least && magnitude <= limit.most)) continue;
      const bool is_fold = limit.decision == Tape::Limit::Decision::FoldAffine;
      const bool is_small = magnitude < limit.least;
      refuse_misfit(compiled_,
                    fmt::format("{} has changed: {} {:.5g}, and the {} is {:.5g}",
                                describe_step_of(compiled_, limit.node).value_or("node " + quote(limit.node)),
                                is_fold ? "folding its scale and shift gives a magnitude of"
                                        : "it is in f16, but its values peak at",
                                magnitude, is_small ? "least" : "most", is_small ? limit.least : limit.most),
                    {}, "the compiled model was fitted to the size of its own weights; compile this one");
    }
  }

  void put(const Tensor& value, const Recipe::Place& place) {
    const WeightBlock::Outcome outcome = block_.place(value, place.strides, place.offset);
    SMELT_CHECK(outcome != WeightBlock::Outcome::NoRoom);
    if (outcome == WeightBlock::Outcome::Differs)
      refuse_misfit(compiled_, fmt::format("its variants no longer share the weights at offset {}", place.offset));
  }

  const Compiled& compiled_;
  const Recipe& recipe_;
  const Network& network_;
  WeightBlock block_;
};

}  // namespace

std::optional<std::string> find_difference(const Compiled& compiled, const Recipe& recipe, const Network& network) {
  const std::vector<std::string> nodes = network.fingerprints(recipe.free);
  if (fingerprint(join(nodes, "")) == recipe.network) return std::nullopt;
  for (size_t index = 0; index < nodes.size() && index * kNodeDigits < recipe.nodes.size(); ++index) {
    if (nodes[index].starts_with(recipe.nodes.substr(index * kNodeDigits, kNodeDigits))) continue;
    if (index == 0) return "its inputs or outputs are declared in another way";
    const auto& [op_type, name] = network.nodes[index].origin;
    if (op_type.empty()) break;
    const std::string node = fmt::format("the {} node {}", op_type, quote(name));
    const std::optional<std::string> step = describe_step_of(compiled, name);
    return step ? fmt::format("{} has changed, at {}", *step, node) : node + " is new, or has changed";
  }
  return "its graph is another";
}

Tensor follow_recipe(const Compiled& compiled, const Recipe& recipe, const Network& network) {
  return Follower(compiled, recipe, network).run();
}

}  // namespace smelt
