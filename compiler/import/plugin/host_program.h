#pragma once

#include <map>
#include <memory>

#include "compiler/support/files.h"

namespace smelt::importer {

/// A program around a plugin, which it includes as "plugin.cu". All throws are InputErrors.
class HostProgram {
 public:
  /// What a run printed after "smelt:", by its first word.
  using Answers = std::multimap<std::string, std::string>;

  /// A process builds each only once.
  static std::shared_ptr<const HostProgram> of(const std::string& main, const std::string& plugin);
  HostProgram(const std::string& main, const std::string& plugin);

  /// `part` names what it runs, for when that crashes.
  Answers run(std::string_view part, std::vector<std::string> arguments = {}) const;

 private:
  TemporaryDirectory folder_;
};

}  // namespace smelt::importer
