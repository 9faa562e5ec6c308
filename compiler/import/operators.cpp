#include "compiler/import/operators.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "compiler/import/limits.h"
#include "compiler/import/onnx_model.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

std::vector<Family> families() {
  return {convolution_operators(),   matrix_operators(),     attention_operators(),   recurrent_operators(),
          normalisation_operators(), activation_operators(), elementwise_operators(), reduction_operators(),
          shape_operators(),         indexing_operators(),   sampling_operators(),    quantisation_operators(),
          generator_operators(),     control_operators(),    signal_operators()};
}

/// Operators that a static graph cannot hold.
struct Exclusion {
  std::vector<std::string> names;
  std::string_view reason;
};

std::vector<Exclusion> exclusions() {
  return {{{"NonMaxSuppression", "Unique"},
           "its output has a data-dependent shape\nend the model before it, with --outputs"},
          {{"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"},
           "it draws random numbers\npass the noise as an input instead"},
          {{"ImageDecoder", "RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit", "TfIdfVectorizer"},
           "it works on text or encoded data\ndo that step before the model"}};
}

}  // namespace

const Operator& operator_of(std::string_view domain, std::string_view op_type) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Operator*> table;
    for (const Family& family : families()) {
      for (const Operator& entry : family.operators) SMELT_CHECK(table.emplace(entry.name, &entry).second);
    }
    return table;
  }();
  if (domain != kDefaultDomain) {
    throw InputError("operators of the domain {} are not supported\nexport the model with standard operators only",
                     quote(domain));
  }
  if (const auto found = by_name.find(op_type); found != by_name.end()) return *found->second;
  for (const Exclusion& exclusion : exclusions()) {
    require(std::ranges::count(exclusion.names, op_type) == 0, "{}", exclusion.reason);
  }
  require(find_schema(std::string(op_type), newest_opset()).has_value(), "ONNX has no such operator");
  throw InputError("the operator is not supported");
}

ValueId import_by_function_body(NodeContext& node) {
  node.expand_standard_function();
  return kNoValue;
}

}  // namespace smelt::importer

namespace smelt {

std::string operators_page() {
  using namespace importer;
  std::string tables;
  size_t count = 0;
  for (const Family& family : families()) {
    tables += fmt::format("\n## {}\n\n| Operator | Limits |\n|---|---|\n", family.title);
    for (const Operator& entry : family.operators) tables += fmt::format("| {} | {} |\n", entry.name, entry.limits);
    count += family.operators.size();
  }
  tables += "\n## Refused by design\n\n| Operators | Why, and the way out |\n|---|---|\n";
  for (const Exclusion& exclusion : exclusions()) {
    tables += fmt::format("| {} | {} |\n", join(exclusion.names, ", "), replace_all(exclusion.reason, "\n", "; "));
  }
  return fmt::format(
      "# Operators\n\n"
      "<!-- Generated: build/bin/smelt operators > docs/operators.md -->\n\n"
      "smelt imports these {} operators of ONNX's default domain, in opsets {} to {}, and any local function made of\n"
      "them. An operator with no limits listed has all its attributes. A *constant* input may be computed from\n"
      "initialisers and shapes, or be given with `--const`. [Models](models.md) covers types, shapes and refusals.\n{}",
      count, kOldestOpset, newest_opset(), tables);
}

}  // namespace smelt
