#include "compiler/tools/refit/compiled.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "compiler/emit/manifest.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

using Json = nlohmann::json;

std::string describe_port(std::string_view type, const Shape& shape) {
  return fmt::format("{} {}", type, format_shape(shape));
}

std::string read_ports(const Json& list) {
  std::vector<std::string> ports;
  for (const Json& port : list) ports.push_back(describe_port(port.at("type").get<std::string>(), port.at("shape")));
  return join(ports, ", ");
}

Compiled::Step read_step(const Json& entry) {
  Compiled::Step step{.summary = entry.at("summary"), .source = {entry.at("nodes"), entry.at("task")}};
  for (const Json& origin : entry.at("origins")) step.origins.push_back({origin.at("op_type"), origin.at("name")});
  const bool is_cudnn = entry.at("backend") == name_of(BackendId::Cudnn);
  step.candidate = {is_cudnn ? BackendId::Cudnn : BackendId::Native, entry.at("engine"), entry.at("knobs")};
  for (size_t index = 0; index < entry.at("operands").size(); ++index) {
    const Json& operand = entry.at("operands").at(index);
    if (operand.at("space") != "weights") continue;
    step.weights.push_back({index, operand.at("offset")});
    if (operand.contains("strides")) step.weights.back().strides = operand.at("strides").get<Dims>();
  }
  return step;
}

Compiled::Variant read_variant(const Json& entry) {
  const Json& lowering = entry.at("lowering");
  Compiled::Variant variant{read_ports(entry.at("inputs")), read_ports(entry.at("outputs"))};
  variant.lowering = {.strategy = {.channels_last = lowering.at("channels_last"),
                                   .unrolls_recurrent = lowering.value("unrolls_recurrent", false),
                                   .spends_memory = lowering.value("spends_memory", true),
                                   .keeps_recurrent = lowering.value("keeps_recurrent", false),
                                   .multiplies_codes = lowering.value("multiplies_codes", true)},
                      .structure = lowering.at("structure")};
  for (const Json& cut : lowering.at("cuts"))
    variant.lowering.cuts.push_back({cut.at(0), cut.at(1), cut.at(2), cut.at(3)});
  return variant;
}

}  // namespace

std::string describe_ports(const std::vector<TensorType>& ports) {
  std::vector<std::string> texts;
  for (const TensorType& port : ports) texts.push_back(describe_port(name_of(port.type), port.shape));
  return join(texts, ", ");
}

Compiled read_compiled(const fs::path& folder) {
  const fs::path path = folder / kManifestName;
  const std::optional<Manifest> manifest = read_manifest(folder);
  if (!manifest) {
    throw InputError(
        "{} has no manifest.json of a compiled model\n--built takes the folder that `smelt compile -o` wrote, or one "
        "with a copy of its manifest",
        quote(folder.string()));
  }
  try {
    const Json json = Json::parse(read_file(path));
    Compiled compiled{
        .name = manifest->name,
        .smelt_version = json.at("smelt_version"),
        .sm = static_cast<int>(parse_integer(replace_all(manifest->target, "sm_", ""), "the manifest's target")),
        .embeds_weights = manifest->embeds_weights,
        .layout = manifest->weights_layout,
        .weight_bytes = json.at("weight_bytes"),
        .notes = {json.at("flags"), json.at("constant_inputs"), json.at("weights").at("literals")}};
    if (json.contains("recipe")) compiled.notes.recipe.json = json.at("recipe").dump();
    if (compiled.weight_bytes < 0)
      throw InputError("{} is damaged: its weights have a negative size\ncompile the model again",
                       quote(path.string()));
    for (const Json& variant : json.at("variants")) compiled.variants.push_back(read_variant(variant));
    for (const Json& step : json.at("steps"))
      compiled.variants.at(step.at("variant").get<size_t>()).steps.push_back(read_step(step));
    return compiled;
  } catch (const Json::exception& error) {
    refuse_damaged_manifest(folder, error.what());
  } catch (const std::out_of_range&) {
    refuse_damaged_manifest(folder, "a step belongs to no variant");
  }
}

}  // namespace smelt
