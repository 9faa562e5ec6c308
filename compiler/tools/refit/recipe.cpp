#include "compiler/tools/refit/recipe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <span>

#include "compiler/emit/manifest.h"
#include "compiler/support/error.h"
#include "compiler/support/hash.h"
#include "compiler/support/text.h"
#include "compiler/tools/refit/stored_operation.h"

namespace smelt {
namespace {

using Json = nlohmann::json;
using Decision = Tape::Limit::Decision;

/// Raise it with any change that an older smelt would misread, and keep reading the older ones.
constexpr int kVersion = 1;
/// A larger table goes in the data file.
constexpr size_t kMostInlineBytes = 16384;

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string checksum_of(const Json& recipe, const std::string& layout, int64_t weight_bytes) {
  return fingerprint(fmt::format("{} {} {}", layout, weight_bytes, dump(recipe)));
}

/// With a line for each value, operation, limit and place.
std::string dump_in_lines(const Json& recipe) {
  std::vector<std::string> members;
  for (const auto& [key, member] : recipe.items()) {
    std::string text = dump(member);
    if (member.is_array() && !member.empty() && member.front().is_object()) {
      std::vector<std::string> lines;
      for (const Json& element : member) lines.push_back(dump(element));
      text = fmt::format("[\n   {}\n  ]", join(lines, ",\n   "));
    }
    members.push_back(fmt::format("\"{}\": {}", key, text));
  }
  return fmt::format("{{\n  {}\n }}", join(members, ",\n  "));
}

class Writer {
 public:
  Json operations = Json::array();
  std::string data;

  Json value(const Tape::Entry& entry) {
    Json json = std::visit([&](const auto& how) { return store(how); }, entry.how);
    json.update({{"type", name_of(entry.type.type)}, {"shape", entry.type.shape}});
    if (!entry.operands.empty()) json["of"] = entry.operands;
    return json;
  }

 private:
  static Json store(const Tape::Source& source) { return {{"is", "tensor"}, {"tensor", source.tensor}}; }
  static Json store(const Tape::Reshape& /*how*/) { return {{"is", "reshape"}}; }
  static Json store(const Tape::Convert& /*how*/) { return {{"is", "convert"}}; }
  static Json store(const Tape::Peaks& peaks) {
    return {{"is", "peaks"}, {"groups", peaks.groups}, {"run", peaks.run}};
  }

  Json store(const Tape::Result& result) {
    Json operation = store_operation(result.op);
    const auto [known, is_new] = positions_.try_emplace(dump(operation), operations.size());
    if (is_new) operations.push_back(std::move(operation));
    Json json = {{"is", "result"}, {"operation", known->second}};
    if (result.index > 0) json["index"] = result.index;
    return json;
  }

  /// Elements that are all equal are stored once.
  Json store(const Tape::Literal& literal) {
    std::string_view bytes = literal.contents.byte_view();
    const size_t element = size_of(literal.contents.type());
    const bool is_uniform = !bytes.empty() && bytes.starts_with(bytes.substr(element));
    if (is_uniform) bytes = bytes.substr(0, element);
    if (bytes.size() <= kMostInlineBytes) {
      return {{"is", is_uniform ? "fill" : "table"},
              {"hex", fmt::format("{:02x}", fmt::join(std::span(literal.contents.data<uint8_t>(), bytes.size()), ""))}};
    }
    data += bytes;
    return {{"is", "table"}, {"at", data.size() - bytes.size()}};
  }

  std::map<std::string, size_t> positions_;
};

Tensor load_bytes(const Json& json, const TensorType& type, std::string_view data) {
  Tensor tensor(type.type, type.shape);
  std::string bytes;
  if (json.contains("hex")) {
    const std::string hex = json.at("hex");
    for (size_t at = 0; at < hex.size(); at += 2) bytes += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
  } else {
    bytes = data.substr(json.at("at"), tensor.byte_size());
  }
  if (std::ssize(bytes) != tensor.byte_size()) throw std::out_of_range("a table has the wrong size");
  std::ranges::copy(bytes, tensor.data<char>());
  return tensor;
}

Tape::Entry load_value(const Json& json, const std::vector<Operation>& operations, std::string_view data) {
  const TensorType type{load_type(json.at("type")), json.at("shape")};
  const std::vector<int> of = json.value("of", std::vector<int>());
  const std::string kind = json.at("is");
  if (kind == "tensor") return {type, Tape::Source{json.at("tensor")}};
  if (kind == "table") return {type, Tape::Literal{load_bytes(json, type, data)}};
  if (kind == "fill") {
    const Tensor element = load_bytes(json, {type.type}, data);
    return {type, Tape::Literal{Tensor::gather(type.type, type.shape, Dims(type.shape.size()), element.bytes())}};
  }
  if (kind == "reshape") return {type, Tape::Reshape{}, of};
  if (kind == "convert") return {type, Tape::Convert{}, of};
  if (kind == "peaks") return {type, Tape::Peaks{json.at("groups"), json.at("run")}, of};
  if (kind == "result")
    return {type, Tape::Result{operations.at(json.at("operation")), json.value("index", size_t{0})}, of};
  throw std::out_of_range("unknown name " + quote(kind));
}

std::string read_data(const fs::path& folder, const std::string& hash) {
  const fs::path path = folder / kRecipeDataName;
  std::error_code missing;
  const bool exists = fs::is_regular_file(path, missing);
  std::string data = exists ? read_file(path) : "";
  if (fingerprint(data) == hash) return data;
  throw InputError("{} is {}\nthis model needs it beside its manifest, as `smelt compile` wrote it",
                   quote(path.string()), exists ? "damaged, or from another compile" : "missing");
}

}  // namespace

StoredRecipe store_recipe(const Recipe& recipe, const std::string& layout, int64_t weight_bytes) {
  Json json = {{"version", kVersion},     {"network", recipe.network}, {"nodes", recipe.nodes},
               {"free", recipe.free},     {"tensors", recipe.tensors}, {"values", Json::array()},
               {"limits", Json::array()}, {"places", Json::array()}};
  Writer writer;
  for (const Tape::Entry& entry : recipe.values) json["values"].push_back(writer.value(entry));
  json["operations"] = std::move(writer.operations);
  if (!writer.data.empty()) json["data"] = fingerprint(writer.data);
  for (const Tape::Limit& limit : recipe.limits) {
    json["limits"].push_back({{"value", limit.entry},
                              {"range", {limit.least, limit.most}},
                              {"for", limit.decision == Decision::FoldAffine ? "fold" : "f16"},
                              {"node", limit.node}});
  }
  for (const Recipe::Place& place : recipe.places)
    json["places"].push_back({{"value", place.value}, {"offset", place.offset}, {"strides", place.strides}});
  json["checksum"] = checksum_of(json, layout, weight_bytes);
  return {dump_in_lines(json), std::move(writer.data)};
}

Recipe load_recipe(const Compiled& compiled, const fs::path& folder) {
  const auto refuse_newer = [&](const std::string& cause) {
    return InputError("this smelt cannot read the recipe for the weights of {}: {}\nrefit with smelt {} or later",
                      compiled.name, cause, compiled.smelt_version);
  };
  try {
    Json json = Json::parse(compiled.notes.recipe.json);
    if (json.at("version") != kVersion) throw refuse_newer("it has version " + dump(json.at("version")));
    const std::string checksum = json.at("checksum");
    json.erase("checksum");
    if (checksum != checksum_of(json, compiled.layout, compiled.weight_bytes))
      refuse_damaged_manifest(folder, "its recipe has the wrong checksum");

    Recipe recipe{json.at("network"), json.at("nodes"), json.at("free"), json.at("tensors")};
    const std::string data = json.contains("data") ? read_data(folder, json.at("data")) : "";
    std::vector<Operation> operations;
    for (const Json& operation : json.at("operations")) operations.push_back(load_operation(operation));
    for (const Json& value : json.at("values")) recipe.values.push_back(load_value(value, operations, data));
    for (const Json& limit : json.at("limits")) {
      recipe.limits.push_back({limit.at("value"), limit.at("range").at(0), limit.at("range").at(1),
                               limit.at("for") == "fold" ? Decision::FoldAffine : Decision::StoreF16,
                               limit.at("node")});
    }
    for (const Json& place : json.at("places"))
      recipe.places.push_back({place.at("value"), place.at("offset"), place.at("strides")});
    return recipe;
  } catch (const Json::exception& error) {
    refuse_damaged_manifest(folder, error.what());
  } catch (const std::out_of_range& error) {
    // The checksum holds, so some smelt wrote this.
    throw refuse_newer(error.what());
  }
}

}  // namespace smelt
