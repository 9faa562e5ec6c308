#pragma once

#include <string_view>

namespace smelt::importer {

/// ONNX's default domain, however a file spells it.
constexpr std::string_view kDefaultDomain = "ai.onnx";
constexpr std::string_view kMlDomain = "ai.onnx.ml";
/// ONNX Runtime's "contrib" operators.
constexpr std::string_view kContribDomain = "com.microsoft";

}  // namespace smelt::importer
