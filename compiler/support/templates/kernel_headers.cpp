#include "compiler/support/templates/kernel_headers.h"

#include <algorithm>

#include "compiler/support/templates/embedded.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

void add_header(const std::string& path, std::vector<std::string>& paths) {
  constexpr std::string_view kInclude = "#include \"";
  if (path.empty() || std::ranges::count(paths, path) > 0) return;
  paths.push_back(path);
  for (const std::string& line : split(embedded_files().at(path), '\n')) {
    if (line.starts_with(kInclude)) add_header(line.substr(kInclude.size(), line.rfind('"') - kInclude.size()), paths);
  }
}

}  // namespace

std::vector<std::string> with_included_headers(const std::string& path) {
  std::vector<std::string> paths;
  add_header(path, paths);
  return paths;
}

}  // namespace smelt
