#include "compiler/tools/refit/stored_operation.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "compiler/ir/print.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

using Json = nlohmann::json;

[[noreturn]] void refuse_name(const std::string& name) { throw std::out_of_range("unknown name " + quote(name)); }

/// The enumerator, up to `last`, that has this name.
template <typename Enum>
Enum named(const Json& json, Enum last) {
  const std::string name = json;
  for (int value = 0; value <= static_cast<int>(last); ++value) {
    if (name_of(static_cast<Enum>(value)) == name) return static_cast<Enum>(value);
  }
  refuse_name(name);
}

/// As text, since JSON has no infinity or NaN.
Json store_real(double value) { return fmt::format("{}", value); }
double load_real(const Json& json) { return std::strtod(json.get<std::string>().c_str(), nullptr); }

}  // namespace

// nlohmann finds these by their arguments' namespace.
// NOLINTBEGIN(misc-use-internal-linkage)

/// [op, type, args, number, range, factors], without a tail that has the defaults.
void to_json(Json& json, const Instr& instr) {
  const bool is_real = instr.op == Op::Constant && is_float(instr.type);
  json = {name_of(instr.op),
          name_of(instr.type),
          instr.args,
          is_real ? store_real(instr.real) : Json(instr.integer),
          Dims{instr.range.min, instr.range.max},
          instr.factors};
  const Json defaults = {nullptr, nullptr, Dims(), 0, Dims{Range().min, Range().max}, Dims()};
  while (json.back() == defaults[json.size() - 1]) json.erase(json.size() - 1);
}

void from_json(const Json& json, Instr& instr) {
  instr = {.op = named(json.at(0), Op::Sigmoid), .type = load_type(json.at(1))};
  if (json.size() > 2) json[2].get_to(instr.args);
  if (json.size() > 3 && json[3].is_string()) instr.real = load_real(json[3]);
  if (json.size() > 3 && !json[3].is_string()) instr.integer = json[3];
  if (json.size() > 4) instr.range = {json[4].at(0), json[4].at(1)};
  if (json.size() > 5) json[5].get_to(instr.factors);
}

void to_json(Json& json, const Expr& expr) { json = expr.code; }
void from_json(const Json& json, Expr& expr) { json.get_to(expr.code); }

void to_json(Json& json, Combiner combiner) { json = name_of(combiner); }
void from_json(const Json& json, Combiner& combiner) { combiner = named(json, Combiner::ArgMin); }

void to_json(Json& json, const MatMul& /*without_attributes*/) { json = Json::object(); }
void from_json(const Json& /*json*/, MatMul& /*without_attributes*/) {}

void to_json(Json& json, const Attention& op) {
  json = {{"scale", op.scale}, {"zeroes_nan_rows", op.zeroes_nan_rows}};
  if (op.logit) json["logit"] = *op.logit;
  if (op.has_key_ranges) json["has_key_ranges"] = true;
}

void from_json(const Json& json, Attention& op) {
  op.scale = json.at("scale");
  op.zeroes_nan_rows = json.at("zeroes_nan_rows");
  op.has_key_ranges = json.value("has_key_ranges", false);
  if (json.contains("logit")) op.logit = json.at("logit").get<Expr>();
}

NLOHMANN_JSON_SERIALIZE_ENUM(Recurrent::Cell, {{Recurrent::Cell::Rnn, "rnn"},
                                               {Recurrent::Cell::Gru, "gru"},
                                               {Recurrent::Cell::Lstm, "lstm"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Map, expr)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Window, size, strides, dilations, pads_begin, pads_end)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Conv, window, groups, transposed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Pool, combiner, window)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Reduce, combiner, axes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Softmax, axes, log)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Norm, axes, epsilon, centred)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Recurrent::Direction, reverse, activations)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Recurrent, cell, directions, linear_before_reset, couple_input_forget)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Concat, axis)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Scan, combiner, axis, exclusive, reverse)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TopK, axis, count, largest)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Scatter, replaces, combiner)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Suppress, most)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RegionPool, bins, samples, takes_maximum)

// A plugin's kernel is never folded, so no recipe has one.
void to_json(Json& /*json*/, const Custom& /*op*/) { throw InternalError("a recipe cannot store a plugin's kernel"); }
void from_json(const Json& /*json*/, Custom& /*op*/) { refuse_name("custom"); }

// NOLINTEND(misc-use-internal-linkage)

namespace {

template <size_t Index = 0>
Operation load_alternative(const std::string& name, const Json& json) {
  if constexpr (Index == std::variant_size_v<Operation>) {
    refuse_name(name);
  } else {
    using Alternative = std::variant_alternative_t<Index, Operation>;
    if (name_of(Operation(Alternative())) == name) return json.get<Alternative>();
    return load_alternative<Index + 1>(name, json);
  }
}

std::string printed(const Operation& operation) {
  Graph graph;
  return print(graph, {.op = operation, .outputs = {graph.add_value(DType::F32, {})}});
}

}  // namespace

Json store_operation(const Operation& operation) {
  Json json = std::visit([](const auto& op) { return Json(op); }, operation);
  json["op"] = name_of(operation);
  if (!std::holds_alternative<Map>(operation) && printed(load_operation(json)) != printed(operation))
    throw InternalError("a recipe cannot store all attributes of {}", printed(operation));
  return json;
}

Operation load_operation(const Json& json) { return load_alternative(json.at("op"), json); }

DType load_type(const Json& json) { return named(json, static_cast<DType>(std::size(kTypeTraits) - 1)); }

}  // namespace smelt
