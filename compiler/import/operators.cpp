#include "compiler/import/operators.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/import/bounded/rules.h"
#include "compiler/import/definition.h"
#include "compiler/import/limits.h"
#include "compiler/import/schema_check.h"
#include "compiler/support/notice.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

std::vector<Family> families() {
  return {convolution_operators(),
          matrix_operators(),
          attention_operators(),
          recurrent_operators(),
          normalisation_operators(),
          activation_operators(),
          elementwise_operators(),
          reduction_operators(),
          shape_operators(),
          indexing_operators(),
          selection_operators(),
          sampling_operators(),
          quantisation_operators(),
          generator_operators(),
          random_operators(),
          control_operators(),
          signal_operators(),
          nonstandard_operators(),
          contrib_attention_operators(),
          contrib_decoder_operators(),
          contrib_normalisation_operators(),
          contrib_fused_operators(),
          contrib_quantised_operators(),
          contrib_block_operators(),
          ml_operators()};
}

/// Null where there is none. A standard operator is one that ONNX has a schema for.
const Operator* find_operator(std::string_view domain, std::string_view name, bool is_standard) {
  for (const Family& family : families()) {
    for (const Operator& entry : family.operators) {
      if (family.domain == domain && entry.name == name && entry.signature.empty() == is_standard) return &entry;
    }
  }
  return nullptr;
}

/// Operators that a static graph cannot hold.
struct Exclusion {
  std::vector<std::string> names;
  std::string_view reason;
};

std::vector<Exclusion> exclusions() {
  return {{{"ImageDecoder", "RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit", "TfIdfVectorizer"},
           "it works on text or encoded data\ndo that step before the model"},
          {{"ai.onnx.ml.CastMap", "ai.onnx.ml.CategoryMapper", "ai.onnx.ml.DictVectorizer"},
           "it works on maps or text\ndo that step before the model"},
          {{"ai.onnx.ml.ZipMap"},
           "its output is no tensor\nexport the model with zipmap=False, or end it before, with --outputs"},
          {{"com.microsoft.BeamSearch", "com.microsoft.GreedySearch", "com.microsoft.Sampling",
            "com.microsoft.WhisperBeamSearch"},
           "it generates a data-dependent number of tokens\ncompile the decoder alone, and call it in a loop"}};
}

constexpr std::string_view kOwnOperators =
    "define it in the model as a local function of standard operators, or give its kernel with --plugin FILE";

[[noreturn]] void refuse_operator(const OnnxNode& node, const Opsets& opsets) {
  for (const Exclusion& exclusion : exclusions()) {
    require(std::ranges::count(exclusion.names, node.full_type()) == 0, "{}", exclusion.reason);
  }
  require(node.domain != "com.microsoft.nchwc",
          "ONNX Runtime laid it out for one CPU\nuse the original model, or save it with ORT_ENABLE_EXTENDED");
  require(std::ranges::count(families(), node.domain, &Family::domain) > 0,
          "operators of the domain {} are not supported\n{}", quote(node.domain), kOwnOperators);
  if (node.domain != kContribDomain && !find_schema(node.domain, node.op_type, newest_opset(node.domain))) {
    const int64_t newest = newest_opset(node.domain);
    require(opsets.contains(node.domain) && opsets.at(node.domain) > newest, "ONNX has no such operator\n{}",
            kOwnOperators);
    throw InputError("opset {}, the newest that smelt knows, has no such operator\nexport the model for that opset",
                     newest);
  }
  throw InputError("the operator is not supported\n{}", kOwnOperators);
}

/// The opset by which a node of one of ONNX's own domains is read.
int64_t known_opset(const std::string& domain, const Opsets& opsets) {
  require(opsets.contains(domain), "the model imports no opset of its domain");
  const int64_t opset = opsets.at(domain);
  const int64_t oldest = domain == kDefaultDomain ? kOldestOpset : 1;
  const int64_t newest = newest_opset(domain);
  require(opset >= oldest,
          "opset {} is not supported\nsmelt takes opsets from {} on; onnx.version_converter converts to those", opset,
          oldest);
  if (opset > newest) {
    report_once(
        fmt::format("warning: opset {} of {} is newer than smelt knows, and is read as opset {}\n"
                    "an operator whose meaning has changed since would be wrong: check with `smelt verify --data`",
                    opset, domain, newest));
  }
  return std::min(opset, newest);
}

}  // namespace

Definition definition_of(const OnnxNode& node, const Opsets& opsets) {
  const Operator* nonstandard = find_operator(node.domain, node.op_type, false);
  if (const Operator* standard = find_operator(node.domain, node.op_type, true)) {
    const int64_t opset = known_opset(node.domain, opsets);
    if (std::optional<Schema> schema = find_schema(node.domain, node.op_type, opset))
      return {standard, std::move(*schema)};
    require(nonstandard != nullptr, "opset {} does not have this operator yet", opset);
  }
  if (nonstandard == nullptr) refuse_operator(node, opsets);
  return {nonstandard, parse_signature(nonstandard->signature)};
}

ValueId import_as(NodeContext& node, std::string_view op_type) {
  const Operator* entry = find_operator(kDefaultDomain, op_type, true);
  SMELT_CHECK(entry != nullptr);
  return entry->import(node);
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
    tables += fmt::format("\n## {}\n\n| Operator | Bounded axes | Limits |\n|---|---|---|\n", family.title);
    const std::string prefix = family.domain == kDefaultDomain ? "" : fmt::format("{}.", family.domain);
    for (const Operator& entry : family.operators)
      tables += fmt::format("| {}{} | {} | {} |\n", prefix, entry.name, takes_bounded_axes(entry) ? "Yes" : "No",
                            entry.limits);
    count += family.operators.size();
  }
  tables += "\n## Refused by design\n\n| Operators | Why, and the way out |\n|---|---|\n";
  for (const Exclusion& exclusion : exclusions()) {
    tables += fmt::format("| {} | {} |\n", join(exclusion.names, ", "), replace_all(exclusion.reason, "\n", "; "));
  }
  return fmt::format(
      "# Operators\n\n"
      "<!-- Generated: build/bin/smelt operators > docs/operators.md -->\n\n"
      "smelt imports these {} operators, those of ONNX's default domain in opsets {} to {}, and any local function "
      "made of\n"
      "them. An operator with no limits listed has all its attributes. A *constant* input may be computed from\n"
      "initialisers and shapes, or be given with `--const`. [Models](models.md) covers types, shapes and refusals,\n"
      "and [Lengths](lengths.md) what holds along a bounded axis.\n{}",
      count, kOldestOpset, newest_opset(kDefaultDomain), tables);
}

}  // namespace smelt
