#include "compiler/tools/verify/onnxruntime.h"

#include <fmt/format.h>

#include "compiler/support/error.h"
#include "compiler/support/formats/npy.h"
#include "compiler/support/process.h"
#include "compiler/support/spelling.h"
#include "compiler/support/templates/embedded.h"
#include "compiler/support/text.h"

namespace smelt {

std::vector<Tensor> run_onnxruntime(const fs::path& model, const std::map<std::string, Tensor>& inputs, size_t count) {
  const TemporaryDirectory folder;
  const fs::path script = folder.path() / "run_onnxruntime.py";
  write_file(script, embedded_files().at("templates/verify/run_onnxruntime.py"));
  const std::string named = environment_variable("SMELT_PYTHON");
  const std::string python = named.empty() ? "python3" : named;
  setenv("ORT_DISABLE_TELEMETRY", "1", 0);
  std::vector<std::string> command{python, script, model, folder.path()};
  int index = 0;
  for (const auto& [name, tensor] : inputs) {
    write_npy(folder.path() / fmt::format("input_{}.npy", index++), tensor);
    command.push_back(name);
  }
  if (const ProcessResult result = run_process(command); result.status != 0) {
    const std::vector<std::string> lines = split(trimmed(result.output), '\n');
    const std::string cause = lines.empty() ? fmt::format("status {}", result.status) : lines.back();
    if (cause.starts_with("ModuleNotFoundError")) {
      throw EnvironmentError(
          "{} cannot run ONNX Runtime: {}\ninstall that with pip, or name another Python in SMELT_PYTHON", python,
          cause);
    }
    throw InputError("ONNX Runtime could not run the model: {}\nverify without --against", cause);
  }
  std::vector<Tensor> outputs;
  while (outputs.size() < count)
    outputs.push_back(read_tensor_file(folder.path() / fmt::format("output_{}.npy", outputs.size()), ""));
  return outputs;
}

}  // namespace smelt
