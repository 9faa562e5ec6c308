#include "compiler/tools/smelt/model_flags.h"

#include "compiler/emit/names.h"
#include "compiler/formats/npy.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

/// Reads NAME=VALUE into a map. A name may hold '=' itself, unless the value is a path.
template <typename T>
Flags::Handler assignment(const char* flag, std::map<std::string, T>& target,
                          T (*parse)(const std::string&, const char*)) {
  return [=, &target](const std::string& text) {
    const size_t equals = std::is_same_v<T, Tensor> ? text.find('=') : text.rfind('=');
    if (equals == std::string::npos || equals == 0) throw InputError("{} takes NAME=VALUE, not {}", flag, quote(text));
    if (!target.emplace(text.substr(0, equals), parse(text.substr(equals + 1), flag)).second) {
      throw InputError("{} is given twice for {}", flag, quote(text.substr(0, equals)));
    }
  };
}

Shape parse_shape(const std::string& text, const char* flag) {
  Shape shape;
  if (text.empty() || text == "scalar") return shape;
  for (const std::string& part : split(replace_all(text, ",", "x"), 'x')) shape.push_back(parse_extent(part, flag));
  return shape;
}

Tensor read_constant(const std::string& path, const char* /*flag*/) {
  return fs::path(path).extension() == ".pb" ? read_tensor_proto(path) : read_npy(path);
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

int parse_target(const std::string& text) {
  constexpr int kOldest = 75;
  std::string digits = text.starts_with("sm_") ? text.substr(3) : "";
  if (digits == "90a") digits = "90";
  const auto is_architecture = [](const std::string& number) {
    return number.size() >= 2 && number.size() <= 3 && number.find_first_not_of("0123456789") == std::string::npos &&
           std::stoi(number) >= kOldest;
  };
  if (!is_architecture(digits)) {
    // Other tools spell it 8.6, 86, sm86 or compute_86.
    std::string meant = upper_case(text);
    for (const char* part : {"SM", "COMPUTE", "_", "-", "."}) meant = replace_all(meant, part, "");
    throw Curable(
        InputError("--target {} is no architecture from sm_{} on\nwrite it like sm_86 or sm_90", quote(text), kOldest),
        is_architecture(meant) ? Cure::set("--target", "sm_" + meant, "this command does") : Cure());
  }
  return std::stoi(digits);
}

void ModelFlags::declare_import(Flags& flags) {
  compile.name.clear();
  const auto take_path = [this](const std::string& text) {
    path = text;
    if (compile.name.empty()) compile.name = model_identifier(fs::path(path).stem().string());
  };
  flags.option("MODEL", "FILE", take_path, "An .onnx or .onnxtxt file");
  flags.require("MODEL");
  flags.repeated("--shape", "INPUT=1x3x224x224", assignment("--shape", import.shapes, parse_shape),
                 "Fixes an input's shape");
  flags.repeated(
      "--dim", "NAME=N[,N...]", [this](const std::string& text) { variants.add_dim(text, import.dims); },
      "Fixes an open dimension; a list gives a shape variant for each value");
  flags.repeated(
      "--variant", "NAME=N[,NAME=N...]", [this](const std::string& text) { variants.add_variant(text, import.dims); },
      "One shape variant, for dimensions that change together");
  flags.repeated("--const", "INPUT=FILE", assignment("--const", import.constants, read_constant),
                 "Makes an input a constant, from a .npy or .pb file");
  flags.repeated(
      "--trainable", "NAME", [this](const std::string& name) { import.trainable.insert(name); },
      "Keeps an initialiser that is one number among the weights, so that retraining may change it");
  flags.repeated(
      "--input-format", "[INPUT=]FORMAT", [this](const std::string& text) { add_input_format(text, import.formats); },
      "What the caller's buffer holds, such as u8,nhwc,bgr,pitch=2048,scale=1/255,mean=0.5,std=0.25");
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
      "--target", "sm_NN", [this](const std::string& text) { compile.sm = parse_target(text); },
      "The GPU architecture; default: that of the GPU present");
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
