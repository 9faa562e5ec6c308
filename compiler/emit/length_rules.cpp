#include "compiler/emit/length_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "compiler/emit/example_lengths.h"
#include "compiler/emit/formula_source.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

using nlohmann::json;
using Rows = std::vector<std::string>;
using Update = Lengths::State::Update;

json table(const char* type, const std::string& name, const Rows& rows, bool is_short = false) {
  return {{"type", type}, {"name", name}, {"rows", rows}, {"is_short", is_short}};
}

template <typename Numbers>
Rows as_rows(const Numbers& numbers) {
  Rows rows;
  for (const auto number : numbers) rows.push_back(std::to_string(number));
  return rows;
}

/// The one axis along which a variant appends to a state tensor, or -1.
int appended_axis(const Lengths& lengths, const Lengths::State& state) {
  if (state.update != Update::Append) return -1;
  const Lengths::TrueShape& before = lengths.inputs[state.input];
  const Lengths::TrueShape& after = lengths.outputs[state.output.value()];
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(before); ++axis) {
    if (formula_source(before[axis]) != formula_source(after[axis])) axes.push_back(axis);
  }
  return axes.size() == 1 ? axes[0] : -1;
}

std::vector<int> growing_axes(const Project& project) {
  std::vector<int> axes(project.states.size(), -1);
  for (const Variant& variant : project.variants) {
    const Lengths& lengths = *variant.program.lengths;
    for (size_t index = 0; index < axes.size(); ++index) {
      if (axes[index] < 0) axes[index] = appended_axis(lengths, lengths.states[index]);
    }
  }
  return axes;
}

/// One variant's tables, in which equal formulas and equal shapes are written once.
class VariantTables {
 public:
  VariantTables(const Lengths& lengths, const std::vector<int>& growing_axes) : lengths_(lengths) {
    const Dims example = example_lengths(lengths);
    Rows dimensions;
    for (const auto& [name, bound] : lengths.dimensions) {
      SMELT_CHECK(bound <= INT32_MAX);
      dimensions.push_back(fmt::format("{{{}, /*bound*/ {}, /*example*/ {}}} /*value {}*/", c_string(name), bound,
                                       example[dimensions.size()], dimensions.size()));
    }
    tables_.push_back(table("Dimension", "kDimensions", dimensions));
    Rows conditions;
    for (const auto& [holds, otherwise] : lengths.conditions)
      conditions.push_back(fmt::format("{{/*value*/ {}, {}}}", value_of(holds), c_string(otherwise)));
    tables_.push_back(table("Condition", "kConditions", conditions));
    add_shapes("kInputs", lengths.inputs);
    add_shapes("kOutputs", lengths.outputs);
    add_updates(growing_axes);
    add_report();
    Rows names;
    for (const json& formula : formulas_) names.push_back(fmt::format("value_{}", formula["index"].get<size_t>()));
    tables_.push_back(table("Formula", "kFormulas", names, true));
  }

  json data() const { return {{"formulas", formulas_}, {"tables", tables_}}; }

 private:
  size_t value_of(const Lengths::Formula& formula) {
    if (const std::optional<size_t> dimension = dimension_of(formula)) return *dimension;
    const auto [entry, is_new] = values_.emplace(formula_source(formula), lengths_.dimensions.size() + values_.size());
    if (is_new) formulas_.push_back({{"index", entry->second}, {"body", entry->first}});
    return entry->second;
  }

  void add_shapes(const char* name, const std::vector<Lengths::TrueShape>& shapes) {
    Rows rows;
    for (const Lengths::TrueShape& shape : shapes) {
      std::vector<size_t> values;
      for (const Lengths::Formula& extent : shape) values.push_back(value_of(extent));
      const auto [entry, is_new] = shapes_.emplace(values, fmt::format("kShape{}", shapes_.size()));
      if (is_new) tables_.push_back(table("ValueIndex", entry->second, as_rows(values), true));
      rows.push_back(entry->second);
    }
    tables_.push_back(table("TrueShape", name, rows));
  }

  void add_updates(const std::vector<int>& growing_axes) {
    constexpr const char* kKinds[] = {"Keep", "Replace", "InPlace", "Append"};
    Rows rows;
    for (const Lengths::State& state : lengths_.states) {
      SMELT_CHECK((state.update == Update::Keep) == !state.output);
      // A shorter length undoes an Append only along the axis that the runtime shortens.
      const int axis = appended_axis(lengths_, state);
      const bool is_lasting = state.update == Update::Append && (axis < 0 || axis != growing_axes[rows.size()]);
      const Update update = is_lasting ? Update::InPlace : state.update;
      rows.push_back(fmt::format("{{StateUpdate::Kind::{}, /*output*/ {}}}", kKinds[static_cast<size_t>(update)],
                                 state.output.value_or(0)));
    }
    tables_.push_back(table("StateUpdate", "kUpdates", rows));
  }

  void add_report() {
    Rows checks;
    for (const auto& [otherwise, is_bound] : lengths_.checks)
      checks.push_back(
          fmt::format("{{Status::{}, {}}}", is_bound ? "PastBound" : "InvalidArgument", c_string(otherwise)));
    tables_.push_back(table("Check", "kChecks", checks));
    Rows axes;
    for (const auto& [output, axis, place] : lengths_.measured_axes)
      axes.push_back(fmt::format("{{/*output*/ {}, /*axis*/ {}, /*place*/ {}}}", output, axis, place));
    tables_.push_back(table("MeasuredAxis", "kMeasuredAxes", axes));
  }

  const Lengths& lengths_;
  std::map<std::string, size_t> values_;  ///< By source.
  std::map<std::vector<size_t>, std::string> shapes_;
  json formulas_ = json::array();
  json tables_ = json::array();
};

/// By the product of the bounds, which unlike the inputs' size counts the state's dimensions too.
std::vector<size_t> smallest_first(const Project& project) {
  const auto size = [&](size_t index) {
    double product = 1;
    for (const int64_t bound : project.variants[index].program.lengths->bounds()) product *= static_cast<double>(bound);
    return product;
  };
  std::vector<size_t> order(project.variants.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, size);
  return order;
}

/// With the two halves of any seed.
size_t most_lengths(const Project& project) {
  size_t most = 1;
  for (const Variant& variant : project.variants) most = std::max(most, variant.program.lengths->dimensions.size());
  return most + (project.has_seed() ? 2 : 0);
}

}  // namespace

json length_rules(const Project& project, const json& states) {
  const std::vector<int> axes = growing_axes(project);
  json data = {{"most_lengths", most_lengths(project)}};
  int64_t empty_input_bytes = 0;
  Rows variants;
  for (const Variant& variant : project.variants) {
    data["variants"].push_back(VariantTables(*variant.program.lengths, axes).data());
    variants.push_back(fmt::format("rules_{}::kVariant", variants.size()));
    empty_input_bytes = std::max(empty_input_bytes, variant.program.lengths->empty_input_bytes);
  }
  data["empty_input_bytes"] = empty_input_bytes;
  json& tables = data["tables"];
  tables.push_back(table("VariantRules", "kVariantRules", variants));
  tables.push_back(table("int", "kSmallestFirst", as_rows(smallest_first(project)), true));
  Rows ports;
  Rows rules;
  for (size_t index = 0; index < project.states.size(); ++index) {
    const ProjectState& state = project.states[index];
    tables.push_back(table("int64_t", fmt::format("kCapacity{}", index), as_rows(state.port.shape), true));
    ports.push_back(fmt::format(
        "{{/*name*/ {}, /*label*/ {}, ElementType::{}, kCapacity{}, /*bytes*/ {}}}", c_string(state.port.name),
        c_string(state.label), states[index]["type"].get<std::string>(), index, states[index]["bytes"].get<int64_t>()));
    rules.push_back(fmt::format("{{/*next label*/ {}, /*growing axis*/ {}}}",
                                state.next_name.empty() ? "nullptr" : c_string(state.next_label), axes[index]));
  }
  tables.push_back(table("Port", "kStatePorts", ports));
  tables.push_back(table("StateRules", "kStates", rules));
  return data;
}

KernelCode lengths_kernel(const Project& project) {
  return {.name = "store_lengths",
          .source =
              fmt::format("struct Lengths {{\n  int values[{}];\n}};\n"
                          "SMELT_KERNEL(1) store_lengths(Lengths* buffer, Lengths lengths) {{ *buffer = lengths; }}\n",
                          most_lengths(project)),
          .header = "kernels/device/common.cuh"};
}

}  // namespace smelt
