// The parts of a model repository for Triton Inference Server that an ordinary bundle lacks.
#pragma once

#include "compiler/emit/manifest.h"

namespace smelt {

constexpr const char* kTritonConfigName = "config.pbtxt";
constexpr const char* kTritonBackendName = "libtriton_smelt.so";

struct TritonConfig {
  std::string text;
  std::string note;  ///< For people: how requests are batched, or why they are not.
};

/// Requests share a run where the compiler found the model's rows independent, or where the user `vouches` for that.
/// Throws an InputError for a model that Triton cannot serve.
TritonConfig triton_config(const Manifest& manifest, bool vouches);

/// Compiles serving/ with the host's C++ compiler. Throws EnvironmentError.
void build_triton_backend(const fs::path& library);

}  // namespace smelt
