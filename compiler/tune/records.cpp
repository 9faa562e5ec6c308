#include "compiler/tune/records.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "compiler/support/error.h"
#include "compiler/support/hash.h"
#include "compiler/support/text.h"
#include "compiler/tune/json.h"

namespace smelt {
namespace {

constexpr std::pair<const char*, int64_t GpuModel::*> kSizes[] = {{"multiprocessors", &GpuModel::multiprocessors},
                                                                  {"shared_bytes", &GpuModel::shared_bytes},
                                                                  {"cache_bytes", &GpuModel::cache_bytes}};

std::string one_line(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

/// One element per line, which keeps a file short and its diffs readable.
std::string list_lines(const Json& elements, const std::string& indent) {
  std::vector<std::string> lines;
  for (const Json& element : elements) lines.push_back("\n  " + indent + one_line(element));
  return fmt::format("[{}\n{}]", join(lines, ","), indent);
}

std::string format_record(const RecordKey& key, const Record& record) {
  std::string head = one_line({{"summary", record.summary},
                               {"gpu", key.gpu},
                               {"sm", record.gpu.sm},
                               {"backend", name_of(key.backend)},
                               {"version", key.version}});
  head.pop_back();
  for (const auto& [name, size] : kSizes) {
    if (record.gpu.*size != 0) head += fmt::format(",\"{}\":{}", name, record.gpu.*size);
  }
  if (record.gpu.stand_in != 0) head += fmt::format(",\"stand_in\":{}", record.gpu.stand_in);
  return fmt::format("\n    {},\n     \"task\": {},\n     \"candidates\": {}}}", head,
                     list_lines(split(key.signature, '\n'), "     "), list_lines(record.candidates, "     "));
}

int positive_at(const Json& object, const char* key) {
  const Json& value = object.at(key);
  if (!value.is_number_integer() || value < 1 || value > std::numeric_limits<int>::max()) {
    throw InputError("{} is {}", quote(key), one_line(value));
  }
  return value;
}

std::pair<RecordKey, Record> parse_record(const Json& entry) {
  RecordKey key{entry.at("gpu"), join(entry.at("task"), "\n"), backend_named(entry.at("backend")), entry.at("version")};
  Record record{{positive_at(entry, "sm")}, entry.at("summary"), entry.at("candidates")};
  for (const auto& [name, size] : kSizes) {
    if (entry.contains(name)) record.gpu.*size = positive_at(entry, name);
  }
  if (entry.contains("stand_in")) record.gpu.stand_in = positive_at(entry, "stand_in");
  if (key.gpu.empty()) throw InputError("a record names no GPU");
  for (const Measurement& measurement : record.candidates) {
    for (const std::string& library : measurement.libraries) {
      if (library.empty() || fs::path(library).has_parent_path()) throw InputError("{} is no soname", quote(library));
    }
  }
  return {std::move(key), std::move(record)};
}

}  // namespace

void Records::Contents::put(const RecordKey& key, Record record) {
  if (key.backend == BackendId::Native) {
    records.erase(records.lower_bound({key.gpu, key.signature, BackendId::Native}),
                  records.lower_bound({key.gpu, key.signature, BackendId::Cudnn}));
  }
  records[key] = std::move(record);
}

Records::Records(fs::path file) : file_(std::move(file)), contents_(read()) {}

Records::Contents Records::read() const {
  Contents contents;
  if (!fs::exists(file_)) return contents;
  const std::string text = read_file(file_);
  const auto damaged = [&](const char* what) {
    return InputError("the tuning records {} are damaged: {}\nrestore the file, or move it away to tune afresh",
                      quote(file_.string()), what);
  };
  int version = 0;
  try {
    const Json json = Json::parse(text);
    version = positive_at(json, "format_version");
    if (version <= kFormatVersion) {
      contents.choices = json.value("choices", contents.choices);
      for (const Json& entry : json.at("records").get<std::vector<Json>>()) {
        auto [key, record] = parse_record(entry);
        contents.records[key] = std::move(record);
      }
    }
  } catch (const Json::exception& error) {
    throw damaged(error.what());
  } catch (const InputError& error) {
    throw damaged(error.what());
  }
  if (version > kFormatVersion) {
    throw InputError("the tuning records {} have format version {}, and this smelt reads up to {}\nuse a newer smelt",
                     quote(file_.string()), version, kFormatVersion);
  }
  return contents;
}

std::vector<GpuInfo> Records::gpus() const {
  std::vector<GpuInfo> found;
  for (const auto& [key, record] : contents_.records) {
    if (found.empty() || found.back().name != key.gpu) found.push_back({key.gpu, record.gpu});
    GpuModel& model = found.back().model;
    for (const auto& [name, size] : kSizes) model.*size = std::max(model.*size, record.gpu.*size);
  }
  return found;
}

const Record* Records::find(const RecordKey& key) const {
  const auto found = contents_.records.find(key);
  return found != contents_.records.end() ? &found->second : nullptr;
}

const Record* Records::find_any_version(const RecordKey& key) const {
  const auto found = contents_.records.lower_bound({key.gpu, key.signature, key.backend});
  const bool matches = found != contents_.records.end() && found->first.gpu == key.gpu &&
                       found->first.signature == key.signature && found->first.backend == key.backend;
  return matches ? &found->second : nullptr;
}

void Records::put(const RecordKey& key, Record record) {
  std::ranges::stable_sort(record.candidates, {},
                           [](const Measurement& m) { return std::pair(!m.rejection.empty(), m.time_us); });
  contents_.put(key, record);
  unsaved_.put(key, std::move(record));
}

std::optional<std::string> Records::choice(const std::string& label) const {
  const auto found = contents_.choices.find(label);
  return found != contents_.choices.end() ? std::optional(found->second) : std::nullopt;
}

void Records::put_choice(const std::string& label, const std::string& choice) {
  if (this->choice(label) != choice) contents_.choices[label] = unsaved_.choices[label] = choice;
}

void Records::save() {
  if (unsaved_.records.empty() && unsaved_.choices.empty()) return;
  const fs::path target = fs::weakly_canonical(fs::absolute(file_));
  fs::create_directories(target.parent_path());
  const FileLock lock(target.parent_path());
  Contents merged = read();
  for (auto& [key, record] : unsaved_.records) merged.put(key, std::move(record));
  for (const auto& [label, choice] : unsaved_.choices) merged.choices[label] = choice;
  unsaved_ = {};

  std::vector<std::string> entries;
  for (const auto& [key, record] : merged.records) entries.push_back(format_record(key, record));
  write_file(target, fmt::format("{{\n  \"format_version\": {},\n  \"choices\": {},\n  \"records\": [{}\n  ]\n}}\n",
                                 kFormatVersion, one_line(merged.choices), join(entries, ",")));
}

fs::path Records::plan_directory() const {
  const fs::path folder = fs::path(file_).replace_extension(".plans");
  return folder != file_ ? folder : fs::path(file_) += ".plans";
}

fs::path Records::plan_path(const RecordKey& key, const Candidate& candidate) const {
  return plan_directory() /
         (fingerprint(join({key.gpu, key.signature, key.version, candidate.describe()}, "\n")) + ".json");
}

}  // namespace smelt
