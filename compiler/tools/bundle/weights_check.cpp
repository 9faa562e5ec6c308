#include "compiler/tools/bundle/weights_check.h"

#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "runtime/error.h"
#include "runtime/weights.h"
#include "runtime/weights_format.h"

namespace smelt {

void check_weights(const fs::path& file, const Manifest& manifest) {
  const auto bytes = static_cast<size_t>(manifest.weight_bytes);
  runtime::WeightsSource source{file.c_str()};
  std::string binary;
  if (manifest.embeds_weights) {
    binary = read_file(file);
    runtime::WeightsHeader header;
    manifest.weights_layout.copy(header.layout, sizeof header.layout);
    const size_t at =
        binary.find(std::string_view(reinterpret_cast<const char*>(&header), offsetof(runtime::WeightsHeader, bytes)));
    if (at == std::string::npos) {
      throw InputError("{} lacks the weights that its manifest describes\ncompile the model again",
                       quote(file.string()));
    }
    source = {.contents = {binary.data() + at, std::min(binary.size() - at, sizeof header + bytes)}};
  }
  try {
    const runtime::Program program{.weights = {bytes, manifest.weights_layout.c_str()}};
    runtime::WeightsFile(program, source).read_through();
  } catch (const runtime::Error& error) {
    const std::string cause = split(error.what(), '\n').front();
    throw InputError("{}\ncompile the model again",
                     replace_all(cause, "the weights file in memory", "the weights file in " + file.string()));
  }
}

}  // namespace smelt
