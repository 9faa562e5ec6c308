#include "compiler/tools/inspect/compiled_model.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "compiler/backends/gpu/cudnn_install.h"
#include "compiler/emit/manifest.h"
#include "compiler/emit/names.h"
#include "compiler/ir/variant_graph.h"
#include "compiler/support/checked.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kNewestFormat = 1;

/// What is wrong with a manifest.
struct Damage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

int64_t count_at(const Json& object, const std::string& key) {
  const Json& value = object.at(key);
  if (!value.is_number_integer() || value.get<int64_t>() < 0) throw Damage(quote(key) + " is no count");
  return value;
}

const Json::array_t& list_at(const Json& object, const char* key) {
  if (!object.at(key).is_array()) throw Damage(quote(key) + " is no list");
  return object.at(key).get_ref<const Json::array_t&>();
}

std::vector<CompiledModel::Port> read_ports(const Json::array_t& list) {
  std::vector<CompiledModel::Port> ports;
  for (const Json& port : list) {
    ports.push_back({port.at("name"), port.at("type"), port.at("shape"), count_at(port, "bytes")});
  }
  return ports;
}

Measurement read_measurement(const Json& entry) {
  const bool is_cudnn = entry.at("backend") == name_of(BackendId::Cudnn);
  Measurement measurement{{is_cudnn ? BackendId::Cudnn : BackendId::Native, entry.at("engine"), entry.at("knobs")}};
  measurement.rejection = entry.value("rejection", "");
  if (!measurement.rejection.empty()) return measurement;
  measurement.time_us = entry.at("time_us");
  if (measurement.time_us < 0) throw Damage("a time is negative");
  measurement.workspace_bytes = count_at(entry, "workspace_bytes");
  measurement.deterministic = entry.at("deterministic");
  return measurement;
}

CompiledModel::Step read_step(const Json& entry) {
  CompiledModel::Step step{.summary = entry.at("summary"),
                           .choice = read_measurement(entry),
                           .reason = entry.at("reason"),
                           .flops = count_at(entry, "flops"),
                           .bytes = count_at(entry, "bytes"),
                           .arithmetic = entry.at("arithmetic")};
  for (const Json& origin : list_at(entry, "origins"))
    step.origins.push_back({origin.at("op_type"), origin.at("name")});
  for (const Json& other : list_at(entry, "others")) step.others.push_back(read_measurement(other));
  return step;
}

ArenaBuffer read_buffer(const Json& entry, const CompiledModel& model) {
  const std::string label = entry.at("label");
  const int64_t offset = count_at(entry, "offset");
  const int64_t bytes = count_at(entry, "bytes");
  const int64_t first = count_at(entry, "first_step");
  const int64_t last = count_at(entry, "last_step");
  if (bytes > model.arena_bytes - offset || first > last || last >= std::ssize(model.steps)) {
    throw Damage(fmt::format("the buffer {} lies outside the arena or the steps", quote(label)));
  }
  return {label, offset, bytes, static_cast<int>(first), static_cast<int>(last), entry.at("is_workspace")};
}

std::vector<CompiledModel::ShippedFile> read_shipped(const Json& manifest, const CompiledModel& model,
                                                     const fs::path& folder) {
  const bool embedded = manifest.at("weights").at("embedded");
  std::vector<CompiledModel::ShippedFile> files{
      {"bin/" + model.name + (embedded ? ", without its weights" : "")},
      {embedded ? "weights, inside the executable" : manifest.at("weights").at("file"), model.weight_bytes}};
  std::error_code unbuilt;
  const auto executable = static_cast<int64_t>(fs::file_size(folder / "bin" / model.name, unbuilt));
  const int64_t code = unbuilt ? -1 : executable - (embedded ? model.weight_bytes : 0);
  if (code >= 0) files[0].bytes = code;

  const Json& sizes = manifest.at("library_bytes");
  for (const Json& soname : list_at(manifest, "libraries")) {
    files.push_back({soname});
    if (sizes.contains(files.back().label)) files.back().bytes = count_at(sizes, files.back().label);
  }
  return files;
}

int64_t variant_of(const Json& entry) { return entry.contains("variant") ? count_at(entry, "variant") : 0; }

std::vector<CompiledModel::Variant> read_variants(const Json& manifest) {
  std::vector<CompiledModel::Variant> variants;
  if (!manifest.contains("variants") || list_at(manifest, "variants").size() < 2) return variants;
  for (const Json& entry : list_at(manifest, "variants")) {
    DimValues dims;
    for (const auto& [name, extent] : entry.at("dims").items()) dims.emplace_back(name, extent.get<int64_t>());
    variants.push_back({.dims = format_dim_values(dims),
                        .arena_bytes = count_at(entry, "arena_bytes"),
                        .weight_bytes = count_at(entry, "weight_bytes")});
  }
  for (const Json& step : list_at(manifest, "steps")) {
    if (variant_of(step) >= std::ssize(variants)) throw Damage("a step belongs to no variant");
    CompiledModel::Variant& variant = variants[variant_of(step)];
    ++variant.step_count;
    variant.time_us += read_measurement(step).time_us;
  }
  return variants;
}

CompiledModel read_model(const Json& manifest, const fs::path& folder, int64_t variant) {
  const std::vector<CompiledModel::Variant> variants = read_variants(manifest);
  if (const int64_t count = std::max<int64_t>(std::ssize(variants), 1); variant < 0 || variant >= count) {
    throw InputError("there is no variant {}: the model has {}, numbered from 0", variant, count);
  }
  const Json& own = variants.empty() && !manifest.contains("states") ? manifest : manifest.at("variants").at(variant);
  CompiledModel model{.name = manifest.at("name"),
                      .target = manifest.at("target"),
                      .precision = manifest.at("precision"),
                      .gpu = manifest.at("gpu"),
                      .min_driver = count_at(manifest, "min_driver"),
                      .cudnn_version = count_at(manifest.at("cudnn"), "version"),
                      .cudnn_set = manifest.at("cudnn").at("set"),
                      .variants = variants,
                      .variant = static_cast<size_t>(variant),
                      .inputs = read_ports(list_at(own, "inputs")),
                      .outputs = read_ports(list_at(own, "outputs")),
                      .arena_bytes = count_at(manifest, "arena_bytes"),
                      .arena_lower_bound_bytes = count_at(own, "arena_lower_bound_bytes"),
                      .weight_bytes = count_at(manifest, "weight_bytes")};
  if (identifier_part(model.name) != model.name) throw Damage("its name is no identifier");
  if (manifest.contains("states")) {
    model.states = read_ports(list_at(manifest, "states"));
    for (const Json& dimension : list_at(own, "dimensions"))
      model.bounds.emplace_back(dimension.at("name"), count_at(dimension, "bound"));
  }
  for (const Json& step : list_at(manifest, "steps")) {
    if (variant_of(step) == variant) model.steps.push_back(read_step(step));
  }
  for (const Json& buffer : list_at(manifest, "buffers")) {
    if (variant_of(buffer) == variant) model.buffers.push_back(read_buffer(buffer, model));
  }
  model.shipped = read_shipped(manifest, model, folder);
  return model;
}

}  // namespace

std::string CompiledModel::requirements() const {
  const std::string cudnn =
      cudnn_version == 0 ? "no cuDNN" : fmt::format("cuDNN {} ({})", cudnn_version_text(cudnn_version), cudnn_set);
  return fmt::format("{}, {}, driver {} or newer, {}", target, precision, min_driver, cudnn);
}

double CompiledModel::time_us() const {
  double total = 0;
  for (const Step& step : steps) total += step.choice.time_us;
  return total;
}

int64_t CompiledModel::port_bytes() const {
  int64_t total = 0;
  for (const Port& port : inputs) total = checked_add(total, port.bytes);
  for (const Port& port : outputs) total = checked_add(total, port.bytes);
  return total;
}

int64_t CompiledModel::unshared_bytes() const {
  int64_t total = 0;
  for (const ArenaBuffer& buffer : buffers) total = checked_add(total, round_up(buffer.bytes, kBufferAlignment));
  return total;
}

int64_t CompiledModel::shipped_bytes() const {
  int64_t total = 0;
  for (const ShippedFile& file : shipped) total = checked_add(total, file.bytes.value_or(0));
  return total;
}

CompiledModel read_compiled_model(const fs::path& folder, int64_t variant) {
  refuse_unfinished(folder);
  const fs::path path = folder / kManifestName;
  std::error_code unreadable;
  if (!fs::is_regular_file(path, unreadable)) {
    throw InputError("{} has no {}\ngive a model file, or a folder that `smelt compile -o` wrote",
                     quote(folder.string()), kManifestName);
  }
  try {
    const Json manifest = Json::parse(read_file(path));
    if (manifest.contains("bundle_format_version")) {
      throw InputError("{} is a bundle\ninspect one of the folders that it was made from", quote(folder.string()));
    }
    if (const int64_t format = count_at(manifest, "format_version"); format > kNewestFormat) {
      throw InputError("{} has format {}, and this smelt reads up to {}\nuse a newer smelt", quote(path.string()),
                       format, kNewestFormat);
    }
    return read_model(manifest, folder, variant);
  } catch (const Json::exception& error) {
    refuse_damaged_manifest(folder, error.what());
  } catch (const Damage& damage) {
    refuse_damaged_manifest(folder, damage.what());
  }
}

}  // namespace smelt
