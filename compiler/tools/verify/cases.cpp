#include "compiler/tools/verify/cases.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/compile.h"
#include "compiler/import/variants.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "compiler/tools/verify/true_shapes.h"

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

/// Whether a variant with bounded dimensions takes the lengths that the flags fix. If so, and they fix any, the others
/// become its examples.
bool complete_lengths(const BuiltModel& built, std::map<std::string, int64_t>& dims) {
  for (const auto& [name, bound, example] : built.dimensions) {
    if (dims.contains(name) && dims.at(name) > bound) return false;
  }
  const auto is_bounded = [&](const std::string& name) {
    return std::ranges::count(built.dimensions, name, &BuiltModel::Dimension::name) > 0;
  };
  DimValues fixed = built.dims;
  std::erase_if(fixed, [&](const auto& dim) { return is_bounded(dim.first); });
  if (!agrees(fixed, dims)) return false;
  if (std::ranges::none_of(dims, [&](const auto& dim) { return is_bounded(dim.first); })) {
    dims.clear();  // The examples' shapes say it all.
    return true;
  }
  dims.insert(fixed.begin(), fixed.end());
  for (const auto& [name, bound, example] : built.dimensions) dims.emplace(name, example);
  return true;
}

/// With inputs there is one case, in which the executable picks the variant. Without, there is one for each variant.
std::vector<Case> bounded_cases(const VerifyOptions& options, const std::vector<BuiltModel>& variants,
                                const Inputs& inputs) {
  if (!inputs.empty()) {
    Case only{.options = options, .built = variants.front()};
    only.options.import = without_lengths(options.import);
    for (BuiltModel::PortFile& port : only.built->inputs) {
      if (inputs.contains(port.name)) port.shape = inputs.at(port.name).shape();
    }
    return {only};
  }
  std::vector<Case> cases;
  std::vector<DimValues> all;
  for (const BuiltModel& built : variants) {
    const size_t index = all.size();
    DimValues& bounds = all.emplace_back(built.dims);
    for (const auto& [name, bound, example] : built.dimensions) {
      if (std::ranges::count(bounds, name, &DimValues::value_type::first) == 0) bounds.emplace_back(name, bound);
    }
    std::vector<std::map<std::string, int64_t>> seen;
    for (const DimValues& asked : options.variants) {
      Case next = case_of(options, index, built.dims);
      ImportOptions& import = next.options.import = without_lengths(with_dims(options.import, asked));
      if (!complete_lengths(built, import.dims) || std::ranges::count(seen, import.dims) > 0) continue;
      seen.push_back(import.dims);
      next.built = built;
      next.built->variant = index;
      cases.push_back(std::move(next));
    }
  }
  if (cases.empty()) refuse_all("the dimensions that the flags give", all);
  return cases;
}

std::vector<Case> built_cases(const VerifyOptions& options, const Inputs& inputs) {
  const std::vector<BuiltModel> variants = open_built_model(options.built);
  if (variants.front().has_lengths) return bounded_cases(options, variants, inputs);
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
