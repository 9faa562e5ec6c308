#include "compiler/import/schema_check.h"

#include <algorithm>

#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

std::string_view describe(OnnxAttribute::Kind kind) {
  static constexpr std::string_view kNames[] = {"an integer",         "a float",          "a string",
                                                "a list of integers", "a list of floats", "a list of strings",
                                                "a tensor",           "a graph",          "of another kind"};
  return kNames[static_cast<size_t>(kind)];
}

std::vector<DType> types_of(std::string_view letter) {
  if (letter == "I") return {DType::I32, DType::I64};
  if (letter == "Q") return {DType::I8, DType::U8};
  if (letter == "T" || letter == "F") return {DType::F32};
  SMELT_CHECK(letter == "A");
  return {DType::Bool, DType::I8,  DType::I16, DType::I32, DType::I64,
          DType::U8,   DType::U16, DType::U32, DType::U64, DType::F32};
}

}  // namespace

Schema parse_signature(std::string_view signature) {
  using Kind = OnnxAttribute::Kind;
  static const std::map<std::string, Kind> kKinds{{"int", Kind::Integer},
                                                  {"float", Kind::Real},
                                                  {"string", Kind::Text},
                                                  {"ints", Kind::Integers},
                                                  {"floats", Kind::Reals}};
  Schema schema{.version = 1};
  for (const std::string& word : split(signature, ' ')) {
    if (word == "->" || word == "|") continue;
    const std::vector<std::string> parts = split(word, ':');
    if (parts.size() == 1) {
      schema.most_outputs = static_cast<int>(parse_integer(word, "the number of outputs"));
    } else if (schema.most_outputs > 0) {
      schema.attributes[parts[0]] = {kKinds.at(parts[1])};
    } else {
      const bool required = !parts[0].ends_with('?');
      schema.inputs.push_back(
          {replace_all(parts[0], "?", ""), parts[1] == "T" ? "T" : "", types_of(parts[1]), required});
      ++schema.most_inputs;
      if (required) schema.least_inputs = schema.most_inputs;
      if (parts[0].ends_with('*')) schema.most_inputs = INT32_MAX;
    }
  }
  return schema;
}

void check_signature(const OnnxNode& node, const Schema& schema) {
  const int64_t inputs = std::ssize(node.inputs);
  require(inputs >= schema.least_inputs, "it has {} inputs, and needs at least {}", inputs, schema.least_inputs);
  require(inputs <= schema.most_inputs, "it has {} inputs, and takes at most {}", inputs, schema.most_inputs);
  require(std::ssize(node.outputs) <= schema.most_outputs, "it has {} outputs, and gives at most {}",
          node.outputs.size(), schema.most_outputs);
  std::map<std::string, Schema::Attribute> unused = schema.attributes;
  for (const OnnxAttribute& attribute : node.attributes) {
    const std::string name = quote(attribute.name);
    require(schema.attributes.contains(attribute.name), "version {} of the operator has no attribute {}",
            schema.version, name);
    const auto entry = unused.extract(attribute.name);
    require(!entry.empty(), "the attribute {} is given twice", name);
    require(attribute.kind == entry.mapped().kind, "the attribute {} must be {}, but is {}", name,
            describe(entry.mapped().kind), describe(attribute.kind));
  }
  for (const auto& [name, attribute] : unused) require(!attribute.required, "the attribute {} is missing", name);
}

void check_inputs(const Graph& graph, const std::vector<Operand>& inputs, const Schema& schema) {
  std::map<std::string_view, DType> variables;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Schema::Input& formal = schema.inputs[std::min(i, schema.inputs.size() - 1)];
    require(inputs[i].exists() || !formal.required, "its input {} is missing", formal.name);
    if (inputs[i].value == kNoValue) continue;
    const DType type = graph[inputs[i].value].type;
    const auto admits = [&](DType allowed) { return allowed == type || (is_float(allowed) && is_float(type)); };
    require(std::ranges::any_of(formal.types, admits), "its input {} cannot be a tensor of {} in version {}",
            formal.name, name_of(type), schema.version);
    if (formal.type_variable.empty()) continue;
    const DType first = variables.try_emplace(formal.type_variable, type).first->second;
    require(first == type, "its inputs mix the types {} and {}", name_of(first), name_of(type));
  }
}

}  // namespace smelt::importer
