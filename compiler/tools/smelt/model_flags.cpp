#include "compiler/tools/smelt/model_flags.h"

#include <algorithm>
#include <charconv>

#include "compiler/emit/names.h"
#include "compiler/import/io_type.h"
#include "compiler/support/error.h"
#include "compiler/support/spelling.h"
#include "compiler/support/text.h"
#include "compiler/tools/common/target_flag.h"
#include "compiler/tools/doctor/probes.h"
#include "compiler/tools/verify/data_set.h"

namespace smelt {
namespace {

constexpr int64_t kLargestBound = 1'000'000'000;

Shape parse_shape(const std::string& text) {
  std::string list = lower_case(trimmed(text));
  Shape shape;
  if (list.empty() || list == "scalar") return shape;
  for (const char* times : {"x", "\u00d7", "*"}) list = replace_all(list, times, ",");
  for (const std::string& item : list_items(list)) shape.push_back(parse_extent(item, "--shape"));
  return shape;
}

/// [NAME=]SHAPE. A name may hold '=' itself.
void add_shape(const std::string& text, std::map<std::string, Shape>& shapes) {
  const size_t equals = text.rfind('=');
  const std::string name = equals == std::string::npos ? "" : trimmed(text.substr(0, equals));
  if (!shapes.emplace(name, parse_shape(text.substr(equals + 1))).second) {
    throw InputError("--shape is given twice for {}", name.empty() ? "the only input" : quote(name));
  }
}

/// A number, true or false, as a scalar.
std::optional<Tensor> parse_number(const std::string& text) {
  const std::string word = lower_case(trimmed(text));
  if (word == "true" || word == "false") return Tensor::of_integers(DType::Bool, {}, {word == "true" ? 1 : 0});
  const auto reads_as = [&](auto& number) {
    const char* end = word.data() + word.size();
    const auto [stop, error] = std::from_chars(word.data() + (word.starts_with('+') ? 1 : 0), end, number);
    return error == std::errc() && stop == end;
  };
  if (int64_t integer = 0; reads_as(integer)) return Tensor::of_integers(DType::I64, {}, {integer});
  if (double real = 0; reads_as(real)) return Tensor::of_reals(DType::F64, {}, {real});
  return std::nullopt;
}

/// NAME=VALUE. A path may hold '=' itself.
void add_constant(const std::string& text, ImportOptions& import) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0) throw InputError("--const takes NAME=VALUE, not {}", quote(text));
  const std::string name = trimmed(text.substr(0, equals));
  const std::string value = text.substr(equals + 1);
  std::error_code missing;
  const std::optional<Tensor> number = fs::is_regular_file(value, missing) ? std::nullopt : parse_number(value);
  if (number) import.numbers.insert(name);
  if (!import.constants.emplace(name, number ? *number : read_tensor_file(value, name)).second) {
    throw InputError("--const is given twice for {}", quote(name));
  }
}

/// TENSOR=N. A name may hold '=' itself.
void add_bound(const std::string& text, std::map<std::string, int64_t>& bounds) {
  const size_t equals = text.rfind('=');
  std::string name = trimmed(text.substr(0, equals));
  if (name.ends_with('<')) name = trimmed(name.substr(0, name.size() - 1));
  if (equals == std::string::npos || name.empty()) throw InputError("--bound takes TENSOR=N, not {}", quote(text));
  const int64_t bound = parse_extent(text.substr(equals + 1), "--bound");
  if (bound < 1 || bound > kLargestBound)
    throw InputError("--bound takes 1 to {} for {}, not {}", kLargestBound, quote(name), bound);
  if (!bounds.emplace(name, bound).second) throw InputError("--bound is given twice for {}", quote(name));
}

/// INPUT=OUTPUT, or INPUT alone for a state that runs only read.
std::pair<std::string, std::string> parse_state(const std::string& text) {
  const size_t equals = text.find('=');
  const std::string input = trimmed(text.substr(0, equals));
  const std::string output = equals == std::string::npos ? "" : trimmed(text.substr(equals + 1));
  const auto stars = std::ranges::count(input, '*');
  if (input.empty() || stars > 1 ||
      (equals != std::string::npos && (output.empty() || std::ranges::count(output, '*') != stars))) {
    throw InputError(
        "--state takes INPUT=OUTPUT, with one * in both or in neither, not {}\nas in --state 'past.*=present.*'",
        quote(text));
  }
  return {input, output};
}

/// The sources may be built elsewhere, so any architecture of CUDA 12 or 13 will do, as will one that nvcc has here.
int existing_target(int sm) {
  std::set<int> targets{75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121};
  if (targets.contains(sm)) return sm;
  if (const std::optional<doctor::Tool> nvcc = doctor::find_nvcc()) targets.merge(doctor::nvcc_targets(*nvcc));
  if (targets.contains(sm)) return sm;
  std::vector<std::string> names;
  for (const int target : targets) names.push_back("sm_" + std::to_string(target));
  throw InputError("--target sm_{} is no architecture that nvcc has\nthere are {}", sm, join(names, ", "));
}

void add_input_format(const std::string& text, std::map<std::string, InputFormat>& formats) {
  const auto [name, words] = split_input_name(text);
  try {
    if (!formats.emplace(name, parse_input_format(words)).second) throw InputError("that input has a format already");
  } catch (const InputError& error) {
    throw InputError("--input-format {}: {}", quote(text), error.what());
  }
  if (const std::string doubt = doubt_about(formats.at(name)); !doubt.empty()) report("warning: " + doubt);
}

}  // namespace

void ModelFlags::declare_import(Flags& flags) {
  compile.name.clear();
  const auto take_path = [this](const std::string& text) {
    path = text;
    if (compile.name.empty()) compile.name = model_identifier(fs::path(path).stem().string());
  };
  flags.option("MODEL", "FILE", take_path, "An .onnx or .onnxtxt file");
  flags.require("MODEL");
  flags.repeated(
      "--shape", "[INPUT=]1x3x224x224", [this](const std::string& text) { add_shape(text, import.shapes); },
      "Fixes an input's shape");
  flags.repeated(
      "--dim", "NAME[<]=N[,N...]", [this](const std::string& text) { variants.add_dim(text, import); },
      "Fixes an open dimension, or with <= bounds it; a list gives a variant for each value");
  flags.repeated(
      "--variant", "NAME=N[,NAME=N...]", [this](const std::string& text) { variants.add_variant(text, import); },
      "One shape variant, for dimensions that change together");
  flags.repeated(
      "--state", "INPUT=OUTPUT", [this](const std::string& text) { import.states.push_back(parse_state(text)); },
      "Keeps inputs on the GPU from run to run, with outputs as their next values, such as 'past.*=present.*'");
  flags.repeated(
      "--bound", "TENSOR=N", [this](const std::string& text) { add_bound(text, import.bounds); },
      "The most that a data-dependent axis of a tensor may hold, or the most turns of the Loop that gives it");
  flags.flag("--random-inputs", import.random_inputs, "Makes the results of random operators inputs, for checking");
  flags.repeated(
      "--const", "INPUT=VALUE", [this](const std::string& text) { add_constant(text, import); },
      "Makes an input a constant: a number, true, false, or a .npy, .npz or .pb file");
  flags.repeated(
      "--plugin", "FILE", [this](const std::string& file) { import.plugins.emplace_back(file); },
      "CUDA source with the shape rule and the kernel of an operator of your own");
  flags.repeated(
      "--trainable", "NAME", [this](const std::string& name) { import.trainable.insert(name); },
      "Keeps an initialiser that is one number among the weights, so that retraining may change it");
  flags.repeated(
      "--input-format", "[INPUT=]FORMAT", [this](const std::string& text) { add_input_format(text, import.formats); },
      "What the caller's buffer holds, such as u8,nhwc,bgr,pitch=2048,scale=1/255,mean=0.5,std=0.25");
  flags.option(
      "--io-type", "fp16|bf16", [this](const std::string& text) { import.io_type = parse_io_type(text); },
      "The type of the float inputs and outputs; default: the model's own");
  flags.repeated(
      "--outputs", "T1,T2", [this](const std::string& text) { import.outputs.push_back(text); },
      "Ends the model at these tensors");
}

void ModelFlags::declare_compile(Flags& flags) {
  const auto take_name = [this](const std::string& text) {
    check_model_name(text);
    compile.name = text;
  };
  flags.option("--name", "NAME", take_name, "Of the library, its symbols and the executable; default: from MODEL");
  flags.option(
      "--target", "sm_NN", [this](const std::string& text) { compile.sm = existing_target(parse_target(text)); },
      "The GPU architecture; default: that of the GPU present");
  flags.flag("--stand-in", compile.stand_in,
             "Tune and build the target's kernels on the newer GPU present, to test them");
  flags.choice("--precision", kPrecisionNames, compile.precision,
               "Default tf32: the model's own types, with TF32 allowed in conv and matmul", &precision_given);
  flags.repeated(
      "--keep-fp32", "PATTERN", [this](const std::string& text) { compile.keep_fp32.push_back(text); },
      "Keeps nodes in fp32, by their names or operators, such as '/head/*,Softmax'");
  flags.choice("--cudnn", kCudnnSetNames, compile.cudnn,
               "Which cuDNN libraries may be used; default auto: the smallest within 3% of the fastest");
  flags.option("--cudnn-root", "DIR", compile.cudnn_root, "Where cuDNN is; also CUDNN_ROOT");
  flags.option("--tuning", "FILE", compile.tuning, "The tuning records; default: a file in the cache directory");
  flags.option("--gpu", "NAME", compile.gpu, "Whose records to use, where several fit");
  flags.flag("--locked", compile.locked, "Never tune; fail and list the missing records");
  flags.option(
      "--max-memory", "SIZE", [this](const std::string& text) { compile.max_memory = parse_bytes(text); },
      "The most that the arena may take, such as 48MiB");
  flags.flag("--deterministic", compile.deterministic, "Use only engines whose results repeat bit for bit");
}

}  // namespace smelt
