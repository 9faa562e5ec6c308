#include "compiler/tools/verify/cases.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/compile.h"
#include "compiler/import/variants.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

using Inputs = std::map<std::string, Tensor>;

Case case_of(const VerifyOptions& options, size_t index, const DimValues& dims) {
  Case result{.options = options};
  if (!dims.empty()) result.title = fmt::format("variant {}: {}", index, format_dim_values(dims));
  return result;
}

[[noreturn]] void refuse_all(const char* subject, const std::vector<DimValues>& variants) {
  std::vector<std::string> titles;
  for (const DimValues& dims : variants) titles.push_back(format_dim_values(dims));
  throw InputError("no variant fits {}\nthere are: {}", subject, join(titles, "; "));
}

bool agrees(const DimValues& dims, const std::map<std::string, int64_t>& asked) {
  return std::ranges::all_of(
      dims, [&](const auto& dim) { return !asked.contains(dim.first) || asked.at(dim.first) == dim.second; });
}

bool takes(const BuiltModel& built, const Inputs& inputs) {
  return std::ranges::all_of(built.inputs, [&](const BuiltModel::PortFile& port) {
    return !inputs.contains(port.name) || inputs.at(port.name).shape() == port.shape;
  });
}

std::vector<Case> built_cases(const VerifyOptions& options, const Inputs& inputs) {
  const std::vector<BuiltModel> variants = open_built_model(options.built);
  std::vector<Case> cases;
  std::vector<DimValues> all;
  for (const DimValues& asked : options.variants) {
    const size_t found = cases.size();
    all.clear();
    for (const BuiltModel& built : variants) {
      all.push_back(built.dims);
      Case next = case_of(options, all.size() - 1, built.dims);
      ImportOptions& import = next.options.import = with_dims(options.import, asked);
      if (!agrees(built.dims, import.dims) || (variants.size() > 1 && !takes(built, inputs))) continue;
      // The built shapes fix every dimension, unless the flags have others to say.
      for (const auto& [name, extent] : built.dims) import.dims.erase(name);
      if (!import.dims.empty()) import = with_dims(import, built.dims);
      next.built = built;
      cases.push_back(std::move(next));
    }
    if (cases.size() == found && inputs.empty()) refuse_all("the dimensions that the flags give", all);
  }
  if (cases.empty()) refuse_all("the shapes of the inputs", all);
  return cases;
}

Case case_for_inputs(const VerifyOptions& options, const Inputs& inputs) {
  for (size_t index = 0; index < options.variants.size(); ++index) {
    Case next = case_of(options, index, options.variants[index]);
    ImportOptions import = next.options.import = with_dims(options.import, options.variants[index]);
    import.samples = inputs;
    if (options.variants.size() == 1 || describe_model(options.model, import).problems.empty()) return next;
  }
  // What is wrong whatever the variant is the better message.
  ImportOptions import = options.import;
  import.samples = inputs;
  import_model(options.model, import);
  refuse_all("the shapes of the inputs", options.variants);
}

std::vector<Case> compiled_cases(const VerifyOptions& options) {
  std::vector<Case> cases;
  for (Variant& variant :
       compile_variants(import_variants(options.model, options.import, options.variants), options.compile)) {
    Case& next = cases.emplace_back(case_of(options, cases.size(), variant.dims));
    next.options.import = with_dims(options.import, variant.dims);
    next.program = std::move(variant.program);
  }
  return cases;
}

}  // namespace

std::vector<Case> find_cases(const VerifyOptions& options, const Inputs& inputs) {
  if (options.built.empty() && (!inputs.empty() || options.variants.size() == 1))
    return {case_for_inputs(options, inputs)};
  std::vector<Case> cases = options.built.empty() ? compiled_cases(options) : built_cases(options, inputs);
  for (size_t index = 0; cases.size() > 1 && index < cases.size(); ++index) {
    std::string& folder = cases[index].options.output_directory;
    if (!folder.empty())
      folder = fs::path(folder) / replace_all(cases[index].title.substr(0, cases[index].title.find(':')), " ", "_");
  }
  return cases;
}

}  // namespace smelt
