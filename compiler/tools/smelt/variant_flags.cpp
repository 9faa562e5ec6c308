#include "compiler/tools/smelt/variant_flags.h"

#include <algorithm>
#include <set>

#include "compiler/support/error.h"
#include "compiler/support/spelling.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

/// Each is tuned, and each instance captures a graph for each.
constexpr size_t kMostVariants = 256;

/// NAME=VALUE, or NAME<=VALUE, which adds the name to `bounded`. A name may hold '=' itself.
std::pair<std::string, std::string> split_assignment(std::string text, const char* flag,
                                                     std::set<std::string>& bounded) {
  text = replace_all(text, "\u2264", "<=");
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos || equals == 0) throw InputError("{} takes NAME=VALUE, not {}", flag, quote(text));
  std::string name = trimmed(text.substr(0, equals));
  if (name.ends_with('<')) bounded.insert(name = trimmed(name.substr(0, name.size() - 1)));
  return {name, text.substr(equals + 1)};
}

std::set<std::string> names_of(const DimValues& dims) {
  std::set<std::string> names;
  for (const auto& [name, extent] : dims) names.insert(name);
  return names;
}

}  // namespace

int64_t parse_extent(const std::string& text, const char* flag) {
  const int64_t extent = parse_integer(trimmed(text), flag);
  if (extent < 0) throw InputError("{}: the extent {} is negative", flag, extent);
  return extent;
}

bool VariantFlags::has(const std::string& name) const {
  return std::ranges::any_of(axes_, [&](const auto& axis) { return axis.front().front().first == name; });
}

void VariantFlags::add_dim(const std::string& text, ImportOptions& import) {
  std::map<std::string, int64_t>& fixed = import.dims;
  const auto [name, list] = split_assignment(text, "--dim", import.bounded);
  if (fixed.contains(name) || has(name)) {
    throw InputError("--dim is given twice for {}\nfor several shapes, list them in one, as in --dim batch=1,8",
                     quote(name));
  }
  const std::vector<std::string> items = list_items(list);
  if (items.size() <= 1) {
    fixed[name] = parse_extent(items.empty() ? list : items[0], "--dim");
    return;
  }
  std::vector<DimValues> axis;
  for (const std::string& part : items) {
    const DimValues value{{name, parse_extent(part, "--dim")}};
    if (std::ranges::count(axis, value) > 0) throw InputError("--dim {} lists {} twice", quote(name), part);
    axis.push_back(value);
  }
  axes_.push_back(std::move(axis));
}

void VariantFlags::add_variant(const std::string& text, ImportOptions& import) {
  DimValues dims;
  for (const std::string& part : list_items(text)) {
    const auto [name, extent] = split_assignment(part, "--variant", import.bounded);
    if (import.dims.contains(name) || has(name) || names_of(dims).contains(name)) {
      throw InputError("--variant {} sets {}, which is set already", quote(text), quote(name));
    }
    dims.emplace_back(name, parse_extent(extent, "--variant"));
  }
  if (dims.empty()) throw InputError("--variant takes NAME=VALUE, not {}", quote(text));
  for (const DimValues& earlier : listed_) {
    if (names_of(earlier) != names_of(dims)) {
      throw InputError("each --variant must set the same dimensions, unlike {} and {}", format_dim_values(earlier),
                       format_dim_values(dims));
    }
    if (std::ranges::is_permutation(earlier, dims)) throw InputError("--variant {} is given twice", quote(text));
  }
  listed_.push_back(std::move(dims));
}

std::vector<DimValues> VariantFlags::combinations() const {
  std::vector<std::vector<DimValues>> axes = axes_;
  if (!listed_.empty()) axes.insert(axes.begin(), listed_);
  std::vector<DimValues> variants(1);
  for (const std::vector<DimValues>& axis : axes) {
    if (variants.size() * axis.size() > kMostVariants) {
      throw InputError("the flags ask for more than {} variants\nname just those that you need with --variant",
                       kMostVariants);
    }
    for (const DimValues& start : std::exchange(variants, {})) {
      for (const DimValues& more : axis) std::ranges::copy(more, std::back_inserter(variants.emplace_back(start)));
    }
  }
  return variants;
}

}  // namespace smelt
