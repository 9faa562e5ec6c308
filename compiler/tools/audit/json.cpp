#include <nlohmann/json.hpp>

#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "compiler/tools/audit/report.h"

namespace smelt::audit {
namespace {

using Json = nlohmann::ordered_json;

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json json_of(const Location& location) {
  return {{"file", location.file}, {"line", location.line}, {"column", location.column}};
}

Json json_of(const Routine& routine) {
  Json uses = Json::array();
  for (const auto& [location, use] : routine.uses) {
    uses.push_back(json_of(location));
    uses.back().update(
        {{"kind", name_of(use.kind)}, {"function", or_null(use.function)}, {"macro", or_null(use.macro)}});
  }
  return {{"name", routine.name},
          {"status", routine.status},
          {"library", or_null(routine.library)},
          {"removed_in", routine.replacement.removed_in > 0 ? Json(routine.replacement.removed_in) : Json()},
          {"replacement", or_null(routine.replacement.advice)},
          {"uses", uses}};
}

Json json_of(const Library& library) {
  return {{"name", library.name},   {"path", or_null(library.path.string())},
          {"bytes", library.bytes}, {"always_loaded", library.always_loaded},
          {"loads", library.loads}, {"may_load", library.may_load}};
}

Json json_of(const Allocation& allocation) {
  Json json = json_of(allocation.location);
  json["calls"] = allocation.calls;
  return json;
}

template <typename Item>
Json json_of(const std::vector<Item>& items) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(json_of(item));
  return array;
}

}  // namespace

Manifest read_manifest(const fs::path& path) {
  try {
    const Json json = Json::parse(read_file(path));
    return {json.at("name").get<std::string>(), json.at("routines").get<std::set<std::string>>(),
            json.at("files").get<std::vector<std::string>>()};
  } catch (const Json::exception& error) {
    throw InputError("{} is not the manifest of a generated project: {}", quote(path.string()), error.what());
  }
}

std::string to_json(const Report& report) {
  Json json{{"source_count", report.source_count},    {"routines", json_of(report.routines)},
            {"libraries", json_of(report.libraries)}, {"always_loaded_bytes", report.bytes(true)},
            {"on_demand_bytes", report.bytes(false)}, {"errors", report.errors}};
  if (report.manifest) {
    json["manifest"] = {{"passed", report.manifest->passed()},
                        {"unlisted_routines", report.manifest->unlisted_routines},
                        {"allocations", json_of(report.manifest->allocations)}};
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace smelt::audit
