#include "compiler/tools/bundle/triton.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "compiler/emit/names.h"
#include "compiler/support/error.h"
#include "compiler/support/host_compiler.h"
#include "compiler/support/templates/embedded.h"
#include "compiler/support/templates/render.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

constexpr int kSequences = 8;

using Ports = std::vector<ManifestPort> ManifestVariant::*;

/// The first extent of every input and output, or 0 where they have none in common.
int64_t rows_of(const ManifestVariant& variant) {
  if (variant.inputs.empty() || variant.inputs[0].shape.empty()) return 0;
  const int64_t rows = variant.inputs[0].shape[0];
  const auto has_rows = [&](const ManifestPort& port) { return !port.shape.empty() && port.shape[0] == rows; };
  return std::ranges::all_of(variant.inputs, has_rows) && std::ranges::all_of(variant.outputs, has_rows) ? rows : 0;
}

struct Batching {
  int64_t max_batch_size = 0;
  std::string note;
};

Batching choose_batching(const Manifest& manifest, bool vouches) {
  if (!manifest.states.empty()) {
    if (vouches)
      throw InputError("{} cannot be batched: each sequence has its own state\ndrop --force-batching", manifest.name);
    return {0, fmt::format("{} keeps a state for each of {} sequences on a GPU", manifest.name, kSequences)};
  }
  const auto [fewest, most] = std::ranges::minmax(manifest.variants, {}, rows_of);
  const std::string alone = manifest.name + " takes one request per run";
  if (rows_of(fewest) == 0) {
    const char* cause = "its inputs and outputs do not all begin with one batch axis";
    if (vouches) throw InputError("{} cannot be batched: {}\ndrop --force-batching", manifest.name, cause);
    return {0, fmt::format("{}: {}", alone, cause)};
  }
  if (rows_of(most) == 1) return {0, alone + "; for batches, compile it as with --dim batch=1,8,32"};
  for (const ManifestVariant& variant : manifest.variants) {
    if (vouches || variant.row_dependence.empty()) continue;
    return {0, fmt::format("{}: {}\nif a row's result depends on that row alone, add --force-batching", alone,
                           variant.row_dependence)};
  }
  return {rows_of(most), fmt::format("{} batches requests, up to {} rows", manifest.name, rows_of(most))};
}

/// "f32" gives "FP32", and "u8" gives "UINT8".
std::string triton_type(const std::string& type) {
  if (type.starts_with('b')) return upper_case(type);
  return (type.starts_with('f') ? "FP" : type.starts_with('u') ? "UINT" : "INT") + type.substr(1);
}

/// Triton has no scalars and no extent of 0.
Dims triton_dims(const Manifest& manifest, Ports side, size_t index, bool batches) {
  Dims dims = (manifest.variants[0].*side)[index].shape;
  for (const ManifestVariant& variant : manifest.variants) {
    const ManifestPort& port = (variant.*side).at(index);
    if (port.shape.size() != dims.size()) {
      throw InputError("Triton cannot serve {}: the rank of {} differs between its variants", manifest.name,
                       quote(port.name));
    }
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (port.shape[axis] != dims[axis] || dims[axis] == 0) dims[axis] = -1;
    }
    for (const int64_t axis : port.bounded_axes) dims.at(axis) = -1;
  }
  if (batches) dims.erase(dims.begin());
  return dims.empty() ? Dims{1} : dims;
}

void check_port_name(const Manifest& manifest, const std::string& name) {
  constexpr std::string_view kNotUtf8 = "\xef\xbf\xbd";
  if (!name.empty() && name.find('\0') == std::string::npos && name.find(kNotUtf8) == std::string::npos) return;
  throw InputError("Triton cannot serve {}: the name {} is no UTF-8 text\nrename that tensor in the ONNX file",
                   manifest.name, quote(name));
}

}  // namespace

TritonConfig triton_config(const Manifest& manifest, bool vouches) {
  if (manifest.variants.empty()) {
    throw InputError("{} was compiled by a smelt that could not serve through Triton\ncompile it again", manifest.name);
  }
  if (!manifest.kept_states.empty()) {
    throw InputError(
        "Triton cannot serve {}: no run writes the state {}, and a client could not\n"
        "leave it out of --state, so that it is an input",
        manifest.name, quote(manifest.kept_states[0]));
  }
  const Batching batching = choose_batching(manifest, vouches);
  nlohmann::json data = {{"name", manifest.name},
                         {"target", manifest.target},
                         {"max_batch_size", batching.max_batch_size},
                         {"sequences", manifest.states.empty() ? 0 : kSequences},
                         {"ports", nlohmann::json::array()}};
  for (const Ports side : {&ManifestVariant::inputs, &ManifestVariant::outputs}) {
    const std::vector<ManifestPort>& ports = manifest.variants[0].*side;
    for (size_t index = 0; index < ports.size(); ++index) {
      check_port_name(manifest, ports[index].name);
      const Dims dims = triton_dims(manifest, side, index, batching.max_batch_size > 0);
      data["ports"].push_back({{"side", side == &ManifestVariant::inputs ? "input" : "output"},
                               {"name", c_string(ports[index].name)},
                               {"type", triton_type(ports[index].type)},
                               {"dims", fmt::to_string(fmt::join(dims, ", "))}});
    }
  }
  return {render("triton/config.pbtxt.inja", data), batching.note};
}

void build_triton_backend(const fs::path& library) {
  const TemporaryDirectory folder;
  std::string unit;
  for (const auto& [path, contents] : embedded_files()) {
    if (!path.starts_with("serving/")) continue;
    write_file(folder.path() / path, contents);
    if (path.ends_with(".cpp")) unit += fmt::format("#include \"{}\"\n", path);
  }
  write_file(folder.path() / "unit.cpp", unit);
  build_shared_library(folder.path() / "unit.cpp", library, {"-fvisibility=hidden", "-s", "-pthread", "-ldl"},
                       "Triton's backend");
}

}  // namespace smelt
