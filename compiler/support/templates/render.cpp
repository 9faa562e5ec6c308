#include "compiler/support/templates/render.h"

#include <inja/inja.hpp>
#include <mutex>

#include "compiler/support/error.h"
#include "compiler/support/templates/embedded.h"

namespace smelt {
namespace {

class Templates {
 public:
  Templates() {
    environment_.set_trim_blocks(true);
    environment_.set_lstrip_blocks(true);
    environment_.set_line_statement("%%%");  // The default, ##, would swallow Markdown headings.
    environment_.set_search_included_templates_in_files(false);
    environment_.set_include_callback([this](const auto& /*folder*/, const std::string& path) { return parse(path); });
  }

  std::string render(const std::string& path, const nlohmann::json& data) {
    const std::scoped_lock lock(mutex_);
    if (!parsed_.contains(path)) parsed_.emplace(path, parse(path));
    return environment_.render(parsed_.at(path), data);
  }

 private:
  inja::Template parse(const std::string& path) {
    const auto file = embedded_files().find("templates/" + path);
    if (file == embedded_files().end()) throw InternalError("there is no template {}", path);
    return environment_.parse(file->second);
  }

  std::mutex mutex_;
  inja::Environment environment_;
  std::map<std::string, inja::Template> parsed_;
};

}  // namespace

std::string render(const std::string& path, const nlohmann::json& data) {
  static Templates templates;
  try {
    return templates.render(path, data);
  } catch (const inja::InjaError& error) {
    throw InternalError("template {}: {}", path, error.what());
  }
}

}  // namespace smelt
