#include "compiler/tools/audit/report.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/support/text.h"

namespace smelt::audit {
namespace {

/// Relative, for a file under the current folder.
std::string describe(const Location& location) {
  const std::string relative = fs::path(location.file).lexically_proximate(fs::current_path()).string();
  return fmt::format("{}:{}:{}", relative.starts_with("..") ? location.file : relative, location.line, location.column);
}

std::string count_of(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string describe(const Routine& routine) {
  const Replacement& replacement = routine.replacement;
  std::string text =
      fmt::format("{}: {}\n", routine.name, routine.library.empty() ? "no library exports it" : routine.library);
  if (routine.status == "removed" || routine.status == "deprecated") {
    text += "  " + routine.status;
    if (routine.status == "removed") text += fmt::format(" in cuDNN {}", replacement.removed_in);
    text += replacement.advice.empty() ? "\n" : "; use " + replacement.advice + "\n";
  }
  for (const auto& [location, use] : routine.uses) {
    text += fmt::format("  {}: {}{}{}\n", describe(location), name_of(use.kind),
                        use.function.empty() ? "" : " in " + use.function,
                        use.macro.empty() ? "" : ", through " + use.macro);
  }
  return text;
}

std::string describe_libraries(const Report& report, bool always_loaded) {
  std::string text;
  for (const Library& library : report.libraries) {
    if (library.always_loaded != always_loaded) continue;
    text +=
        fmt::format("  {:<40}{:>10}\n", library.name, library.path.empty() ? "not found" : format_bytes(library.bytes));
    if (!library.loads.empty()) text += "    loads " + join(library.loads, ", ") + "\n";
    if (!library.may_load.empty()) text += "    may load " + join(library.may_load, ", ") + "\n";
  }
  if (text.empty()) return text;
  return fmt::format("\n{}: {}\n{}", always_loaded ? "Always loaded" : "Loaded on demand",
                     format_bytes(report.bytes(always_loaded)), text);
}

std::string describe(const ManifestCheck& check) {
  if (check.passed()) return "\nThe manifest lists every routine, and nothing on the run path allocates.\n";
  std::string text = "\nThe manifest check failed:\n";
  for (const std::string& routine : check.unlisted_routines) text += "  the manifest does not list " + routine + "\n";
  for (const Allocation& allocation : check.allocations) {
    text += fmt::format("  {}: allocates on the run path\n    {}\n", describe(allocation.location),
                        join(allocation.calls, "\n    -> "));
  }
  return text;
}

}  // namespace

int64_t Report::bytes(bool always_loaded) const {
  int64_t total = 0;
  for (const Library& library : libraries) total += library.always_loaded == always_loaded ? library.bytes : 0;
  return total;
}

Report make_report(const Facts& facts, const CudnnLibraries& cudnn) {
  Report report{.errors = facts.errors};
  std::set<std::string> exporters;
  for (const auto& [name, found] : facts.routines) {
    Routine routine{name, "current", cudnn.exporter(name), find_replacement(name), found.uses};
    const bool only_named =
        std::ranges::all_of(found.uses, [](const auto& use) { return use.second.kind == UseKind::kName; });
    if (routine.library.empty()) {
      routine.status = routine.replacement.removed_in > 0 ? "removed" : "unknown";
    } else if (found.deprecated || (only_named && !routine.replacement.advice.empty())) {
      routine.status = "deprecated";
    }
    if (routine.status == "unknown" && only_named) continue;  // Just some string.
    if (routine.status == "current" || routine.status == "unknown") routine.replacement = {};
    if (!routine.library.empty()) exporters.insert(routine.library);
    report.routines.push_back(std::move(routine));
  }
  report.libraries = cudnn.loaded_with(exporters);
  return report;
}

ManifestCheck check_manifest(const Manifest& manifest, const Report& report, const Facts& facts) {
  ManifestCheck check{.allocations = allocations_on_run_path(facts, manifest.name)};
  for (const Routine& routine : report.routines) {
    if (!manifest.routines.contains(routine.name)) check.unlisted_routines.push_back(routine.name);
  }
  return check;
}

std::string_view name_of(UseKind kind) {
  constexpr std::string_view kNames[] = {"name", "reference", "call"};
  return kNames[static_cast<int>(kind)];
}

std::string to_text(const Report& report) {
  std::string text = fmt::format("{} in {}\n", count_of(report.routines.size(), "cuDNN routine"),
                                 count_of(report.source_count, "source"));
  for (const Routine& routine : report.routines) text += "\n" + describe(routine);
  text += describe_libraries(report, true) + describe_libraries(report, false);
  return report.manifest ? text + describe(*report.manifest) : text;
}

}  // namespace smelt::audit
