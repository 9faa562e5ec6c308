#pragma once

#include <optional>

#include "compiler/tools/audit/facts.h"
#include "compiler/tools/audit/libraries.h"
#include "compiler/tools/audit/replacements.h"
#include "compiler/tools/audit/run_path.h"

namespace smelt::audit {

struct Routine {
  std::string name;
  std::string status;   ///< "current", "deprecated", "removed", or "unknown" where this cuDNN has never had it.
  std::string library;  ///< The file that exports it, if any.
  Replacement replacement;
  std::map<Location, Use> uses;
};

/// What a generated project's manifest.json promises.
struct Manifest {
  std::string name;
  std::set<std::string> routines;
  std::vector<std::string> files;  ///< Relative to the manifest.
};

/// Throws InputError.
Manifest read_manifest(const fs::path& path);

struct ManifestCheck {
  std::vector<std::string> unlisted_routines;
  std::vector<Allocation> allocations;

  bool passed() const { return unlisted_routines.empty() && allocations.empty(); }
};

struct Report {
  size_t source_count = 0;
  std::vector<Routine> routines;  ///< By name.
  std::vector<Library> libraries;
  std::optional<ManifestCheck> manifest;
  std::set<std::string> errors;  ///< Where there are any, routines may be missing.

  /// The size of the libraries that are always loaded, or of the others.
  int64_t bytes(bool always_loaded) const;
};

Report make_report(const Facts& facts, const CudnnLibraries& cudnn);
ManifestCheck check_manifest(const Manifest& manifest, const Report& report, const Facts& facts);

std::string_view name_of(UseKind kind);
std::string to_text(const Report& report);
std::string to_json(const Report& report);

}  // namespace smelt::audit
