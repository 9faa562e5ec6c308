#include "compiler/import/variants.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <unordered_map>

#include "compiler/ir/lengths.h"
#include "compiler/ir/tape.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

void share_constants(const Graph& first, Graph& graph) {
  std::unordered_map<std::string_view, const Tensor*> by_name;
  for (const Value& value : first.values) {
    if (value.constant) by_name[value.name] = &*value.constant;
  }
  for (Value& value : graph.values) {
    const auto found = by_name.find(value.name);
    if (!value.constant || found == by_name.end()) continue;
    const Tensor& twin = *found->second;
    if (!have_same_source(twin, *value.constant)) continue;
    if (twin.type() == value.type && twin.shape() == value.shape && twin.byte_view() == value.constant->byte_view()) {
      value.constant = twin;
    }
  }
}

std::string port_types(const Graph& graph) {
  std::vector<std::string> ports;
  for (const std::vector<Port>* side : {&graph.inputs, &graph.outputs}) {
    // One variant may keep a state that another changes.
    const size_t count = graph.lengths && side == &graph.outputs ? graph.lengths->caller_outputs() : side->size();
    for (const Port& port : std::span(*side).first(count))
      ports.push_back(fmt::format("{} {}", quote(port.name), name_of(graph[port.value].type)));
  }
  return join(ports, ", ");
}

/// A pitch hides a frame's width, and callers choose a variant by the shapes of its inputs.
void require_distinct_frames(const std::vector<VariantGraph>& graphs, const ImportOptions& options) {
  if (std::ranges::none_of(options.formats, [](const auto& entry) { return entry.second.pitch.has_value(); })) return;
  std::map<std::vector<Shape>, const DimValues*> seen;
  for (const VariantGraph& variant : graphs) {
    std::vector<Shape> shapes;
    for (const Port& port : variant.graph.inputs) shapes.push_back(variant.graph[port.value].shape);
    if (const auto [twin, is_new] = seen.emplace(shapes, &variant.dims); !is_new) {
      throw InputError(
          "with a pitch, the variants {} and {} take frames of the same shape, and could not be told apart\n"
          "leave out the pitch, or compile each width as a model of its own",
          format_dim_values(*twin->second), format_dim_values(variant.dims));
    }
  }
}

}  // namespace

ImportOptions with_dims(ImportOptions options, const DimValues& dims) {
  options.dims.insert(dims.begin(), dims.end());
  return options;
}

std::vector<VariantGraph> import_variants(const fs::path& path, const ImportOptions& options,
                                          const std::vector<DimValues>& variants,
                                          std::map<std::string, std::string>* literals) {
  std::vector<VariantGraph> graphs;
  for (const DimValues& dims : variants) {
    try {
      graphs.push_back({dims, import_model(path, with_dims(options, dims), literals)});
    } catch (const InputError&) {
      if (!dims.empty()) report(fmt::format("in the variant {}:", format_dim_values(dims)));
      throw;
    }
    if (graphs.size() == 1) continue;
    const VariantGraph& first = graphs.front();
    if (port_types(first.graph) != port_types(graphs.back().graph)) {
      throw InputError(
          "the variants differ in more than the shapes of their inputs and outputs\n{} has {}\n{} has {}\n"
          "compile them as separate models",
          format_dim_values(first.dims), port_types(first.graph), format_dim_values(dims),
          port_types(graphs.back().graph));
    }
    share_constants(first.graph, graphs.back().graph);
  }
  require_distinct_frames(graphs, options);
  return graphs;
}

ModelDescription describe_variants(const fs::path& path, const ImportOptions& options,
                                   const std::vector<DimValues>& variants) {
  std::vector<ModelDescription> each;
  for (const DimValues& dims : variants) each.push_back(describe_model(path, with_dims(options, dims)));
  ModelDescription all = each.at(0);
  all.unsupported.clear();
  all.problems.clear();
  // What holds for every variant is said once, and anything else with its variant.
  const auto gather = [&]<typename Finding>(std::vector<Finding> ModelDescription::* list, const auto& text_of,
                                            const auto& is_same) {
    for (size_t index = 0; index < each.size(); ++index) {
      for (Finding finding : each[index].*list) {
        const bool is_common = std::ranges::all_of(each, [&](const ModelDescription& other) {
          return std::ranges::any_of(other.*list, [&](const Finding& twin) { return is_same(finding, twin); });
        });
        if (!is_common) text_of(finding).insert(0, fmt::format("with {}, ", format_dim_values(variants[index])));
        if (!is_common || index == 0) (all.*list).push_back(std::move(finding));
      }
    }
  };
  gather(
      &ModelDescription::unsupported, [](UnsupportedNode& node) -> std::string& { return node.reason; },
      [](const UnsupportedNode& a, const UnsupportedNode& b) { return a.node == b.node && a.reason == b.reason; });
  gather(&ModelDescription::problems, std::identity(), std::equal_to());
  return all;
}

}  // namespace smelt
