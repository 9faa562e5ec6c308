#include <charconv>
#include <cmath>
#include <memory>

#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "compiler/tools/smelt/model_flags.h"
#include "compiler/tools/smelt/subcommand.h"
#include "compiler/tools/verify/verify_model.h"

namespace smelt {
namespace {

/// The check on the CPU needs some target, and which one hardly matters.
constexpr int kTargetWithoutGpu = 90;

double parse_tolerance(const std::string& text, const char* flag) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value) || value < 0) {
    throw InputError("{} takes a number that is 0 or more, such as 1e-3, not {}", flag, quote(text));
  }
  return value;
}

Action declare_verify(Flags& flags) {
  const auto model = std::make_shared<ModelFlags>();
  const auto options = std::make_shared<VerifyOptions>();
  model->declare_import(flags);
  model->declare_compile(flags);

  const auto add_input = [=](const std::string& text) {
    const size_t equals = text.find('=');
    std::error_code missing;
    const bool is_named = equals != std::string::npos && !fs::exists(text, missing);
    options->input_files.push_back(is_named ? InputFile{text.substr(0, equals), text.substr(equals + 1)}
                                            : InputFile{"", text});
  };
  const auto set_seed = [=](const std::string& text) { options->seed = parse_integer(text, "--seed"); };
  const auto set_relative = [=](const std::string& text) {
    options->relative_tolerance = parse_tolerance(text, "--rtol");
  };
  const auto set_absolute = [=](const std::string& text) {
    options->absolute_tolerance = parse_tolerance(text, "--atol");
  };
  flags.option("--data", "DIR|FILE", options->data,
               "Inputs and expected outputs, in ONNX's test_data_set layout or a .npz file");
  flags.repeated("--input", "[NAME=]FILE.npy", add_input, "An input, instead of a random one");
  flags.option("--seed", "N", set_seed, "For the random inputs and the shuffled order of steps (default: 0)");
  flags.choice("--against", kReferenceNames, options->against,
               "What gives the expected outputs; default: the data, or else the unoptimised graph");
  flags.option("--built", "DIR", options->built, "Run the executable that `smelt compile` left here, on the GPU");
  flags.option("--weights", "FILE", options->weights,
               "A weights file for that executable, such as `smelt refit` writes");
  flags.flag("--host-kernels", options->host_kernels, "Compile the native kernels for the CPU, and run those");
  flags.option("--rtol", "R", set_relative, "The relative L2 error allowed per output (default: by precision)");
  flags.option("--atol", "A", set_absolute, "The root-mean-square error allowed on top of that (default: 0)");
  flags.option("--output-dir", "OUT", options->output_directory, "Write each output here, as a .npy file");

  return [model, options] {
    options->model = model->path;
    options->import = model->import;
    options->variants = model->variants.combinations();
    options->compile = model->compile;
    options->compile.fallback_sm = kTargetWithoutGpu;
    options->precision_given = model->precision_given;
    return verify_model(*options) ? kDone : kResultsDiffer;
  };
}

const Subcommand kVerify({"verify", "Check that the compiled model gives the right numbers", declare_verify});

}  // namespace
}  // namespace smelt
