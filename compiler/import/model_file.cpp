#include "compiler/import/model_file.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <limits>

#include "compiler/import/limits.h"
#include "compiler/support/error.h"
#include "compiler/support/large_memory.h"
#include "compiler/support/spelling.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

constexpr std::string_view kLfsPointer = "version https://git-lfs";

/// The first bytes of a file, so that a huge file of another kind is refused without reading it.
std::string read_head(const fs::path& path) {
  std::string head(64, '\0');
  std::ifstream stream(path, std::ios::binary);
  head.resize(stream.read(head.data(), std::ssize(head)).gcount());
  return head;
}

void refuse_other_formats(const fs::path& path) {
  const std::string name = quote(path.string());
  std::error_code error;
  if (fs::is_directory(path, error)) throw InputError("{} is a folder\nname the .onnx file in it", name);
  if (!fs::is_regular_file(path, error)) return;
  const std::string head = read_head(path);
  if (head.empty() && fs::file_size(path, error) == 0) {
    throw InputError("{} is empty\nexport or download the model again", name);
  }
  if (head.starts_with(kLfsPointer)) {
    throw InputError("{} is a Git LFS pointer, not the model itself\nfetch the model with `git lfs pull`", name);
  }
  const bool is_pickle = head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5;
  if (head.starts_with("PK\3\4") || is_pickle) {
    throw InputError("{} is a {}, as a PyTorch checkpoint is, not an ONNX model\nexport it with torch.onnx.export",
                     name, is_pickle ? "Python pickle" : "zip archive");
  }
  if (head.size() > 10 && head.substr(8, 2) == "{\"" && head[7] == '\0') {
    throw InputError("{} is a safetensors file, which holds weights but no graph\nexport the model to ONNX", name);
  }
  if (head.size() > 8 && head.substr(4, 4) == "ORTM") {
    throw InputError("{} is in ONNX Runtime's own .ort format\ngive the .onnx file that it was converted from", name);
  }
  if (head.starts_with("<!DOCTYPE") || head.starts_with("<!doctype") || head.starts_with("<html")) {
    throw InputError("{} is a web page, not an ONNX model\ndownload the raw file instead", name);
  }
  if (fs::file_size(path, error) > std::numeric_limits<int32_t>::max()) {
    throw InputError("{} is larger than the 2 GiB that an ONNX file can hold\nsave its weights as external data", name);
  }
}

/// libonnx's text parser recurses without a limit.
void refuse_deep_text(std::string_view text) {
  constexpr int kMostBrackets = 4 * kMostNesting;
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '#') {
      at = std::min(text.find('\n', at), text.size());
    } else if (c == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (c == '{' || c == '(' || c == '[') {
      if (++depth > kMostBrackets) throw InputError("the text nests brackets more than {} deep", kMostBrackets);
    } else if (c == '}' || c == ')' || c == ']') {
      depth = std::max(depth - 1, 0);
    }
  }
}

OnnxModel parse_model(const fs::path& path) {
  if (has_extension(path, ".onnxtxt")) {
    const std::string text = read_file(path);
    refuse_deep_text(text);
    return parse_text_model(text, path);
  }
  // As a stream, so that the weights are in memory once.
  std::ifstream stream(path, std::ios::binary);
  const int first_byte = stream.peek();
  if (!stream) throw InputError("cannot read {}: {}", quote(path.string()), std::strerror(errno));
  if (std::optional<OnnxModel> model = parse_binary_model(stream, path)) return std::move(*model);
  // Writers put the field ir_version first.
  if (first_byte == '\x08' && fs::is_regular_file(path)) {
    throw InputError(
        "{} is truncated or damaged: it begins as an ONNX model does, but its {} bytes do not parse\n"
        "export or download it again (subgraphs nested more than {} deep do not parse either)",
        quote(path.string()), fs::file_size(path), kMostNesting);
  }
  throw InputError(
      "{} is not an ONNX model\nsmelt reads binary .onnx files, and ONNX's text syntax from .onnxtxt files",
      quote(path.string()));
}

bool lies_within(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

Tensor read_external(const ExternalData& external, const TensorType& type) {
  const int64_t element = size_of(type.type);
  if (external.offset % element == 0) {
    if (SharedBytes mapped = map_bytes(external.file, external.offset, element_count(type.shape) * element))
      return {type.type, type.shape, std::move(mapped)};
  }
  Tensor result(type.type, type.shape);
  std::ifstream stream(external.file, std::ios::binary);
  if (!stream.seekg(external.offset).read(result.data<char>(), result.byte_size())) {
    throw InputError("cannot read the external data {}", quote(external.file.string()));
  }
  return result;
}

/// A download cache links the model and its data into a store, so the real model's folder serves as well as the link's.
fs::path find_external_file(const std::string& location, const fs::path& source) {
  std::error_code error;
  const fs::path folder = fs::weakly_canonical(fs::absolute(source).parent_path(), error);
  const fs::path store = fs::weakly_canonical(fs::absolute(source), error).parent_path();
  for (const fs::path& base : {folder, store}) {
    const fs::path file = fs::weakly_canonical(base / location, error);
    const bool is_within = lies_within(file, folder) || (!store.empty() && lies_within(file, store));
    if (location.find('\0') != std::string::npos || fs::path(location).is_absolute() || (!error && !is_within)) {
      throw InputError(
          "the external data {} lies outside the model's folder\n"
          "copy the file itself, not a link to it, beside the model and name it by a relative path",
          quote(location));
    }
    if (!error && fs::is_regular_file(file, error)) return file;
  }
  throw InputError("the external data {} is missing\nput it beside the model, in {}", quote(location),
                   quote(folder.string()));
}

/// The row-major position of each value of a sparse tensor.
std::vector<int64_t> sparse_positions(const OnnxTensor& tensor) {
  const auto& [values, indices] = std::get<SparseData>(tensor.data);
  const int64_t count = values->type.shape[0];
  if (count == 0) return {};
  const Shape extents = indices->type.shape.size() == 1 ? Shape{element_count(tensor.type.shape)} : tensor.type.shape;
  const std::vector<int64_t> entries = read_tensor(*indices).integers();
  std::vector<int64_t> positions(count);
  for (size_t i = 0; i < entries.size(); ++i) {
    const int64_t extent = extents[i % extents.size()];
    if (entries[i] < 0 || entries[i] >= extent) {
      throw InputError("its sparse index {} is out of range for {} elements", entries[i], extent);
    }
    int64_t& position = positions[i / extents.size()];
    position = position * extent + entries[i];
  }
  return positions;
}

Tensor densify(const OnnxTensor& tensor) {
  const Tensor values = read_tensor(*std::get<SparseData>(tensor.data).values);
  const std::vector<int64_t> positions = sparse_positions(tensor);
  const int64_t width = size_of(values.type());
  Tensor dense(values.type(), tensor.type.shape);
  for (size_t i = 0; i < positions.size(); ++i) {
    std::copy_n(values.bytes() + i * width, width, dense.bytes() + positions[i] * width);
  }
  return dense;
}

}  // namespace

OnnxModel load_model(const fs::path& path) {
  refuse_other_formats(path);
  OnnxModel model = parse_model(path);
  if (model.opsets.empty()) {
    throw InputError("{} names no opset, so it is truncated or older than ONNX 1.0\nexport or download it again",
                     quote(path.string()));
  }
  check_structure(model);
  return model;
}

void check_size(const TensorType& type) {
  if (std::ssize(type.shape) > kMostAxes) {
    throw InputError("a tensor has {} axes, and the limit is {}", type.shape.size(), kMostAxes);
  }
  if (element_count(type.shape) * size_of(type.type) > kMostTensorBytes) {
    throw InputError("a tensor of the shape {} is too large: the limit is {}", format_shape(type.shape),
                     format_bytes(kMostTensorBytes));
  }
}

ExternalData locate_external_data(const std::map<std::string, std::string>& fields, const TensorType& type,
                                  const fs::path& source) {
  if (!fields.contains("location")) throw InputError("its external data has no location");
  const std::string& location = fields.at("location");
  const std::string name = quote(location);
  const fs::path file = find_external_file(location, source);
  const int64_t bytes = element_count(type.shape) * size_of(type.type);
  const auto number = [&](const char* key, int64_t fallback) {
    return fields.contains(key) ? parse_integer(fields.at(key), std::string("the external data's ") + key) : fallback;
  };
  const int64_t offset = number("offset", 0);
  if (offset < 0 || number("length", bytes) != bytes) {
    throw InputError("the offset {} and length {} of its external data do not fit its {} bytes", offset,
                     number("length", bytes), bytes);
  }
  const auto file_size = static_cast<int64_t>(fs::file_size(file));
  if (file_size < 1024 && read_head(file).starts_with(kLfsPointer)) {
    throw InputError("the external data {} is a Git LFS pointer\nfetch it with `git lfs pull`", name);
  }
  if (offset > file_size - bytes) {
    throw InputError("the external data {} is truncated: it ends after {} bytes\nexport or download it again", name,
                     file_size);
  }
  return {file, offset};
}

void check_sparse(const OnnxTensor& tensor) {
  check_size(tensor.type);
  const auto& [values, indices] = std::get<SparseData>(tensor.data);
  const Shape& listed = values->type.shape;
  if (listed == Shape{0}) return;
  if (!indices->problem.empty()) throw InputError("its sparse indices: {}", indices->problem);
  const Shape& places = indices->type.shape;
  if (listed.size() != 1 || !is_integer(indices->type.type) ||
      (places != listed && places != Shape{listed[0], std::ssize(tensor.type.shape)})) {
    throw InputError("its sparse values {} and {} indices {} do not fit the shape {}", format_shape(listed),
                     name_of(indices->type.type), format_shape(places), format_shape(tensor.type.shape));
  }
  sparse_positions(tensor);
}

Tensor read_tensor(const OnnxTensor& tensor) {
  if (!tensor.problem.empty()) throw InputError("tensor {}: {}", quote(tensor.name), tensor.problem);
  Tensor result;
  if (const auto* external = std::get_if<ExternalData>(&tensor.data)) {
    result = read_external(*external, tensor.type);
  } else if (std::holds_alternative<SparseData>(tensor.data)) {
    result = densify(tensor);
  } else {
    result = std::get<Tensor>(tensor.data);
  }
  if (result.type() != DType::Bool) return result;
  // A file may hold any non-zero byte for true.
  return Tensor::of_integers(DType::Bool, result.shape(), result.integers());
}

std::string printable(std::string_view name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '/' || c == ':';
  };
  return !name.empty() && std::ranges::all_of(name, is_plain) ? std::string(name) : quote(name);
}

}  // namespace smelt::importer

namespace smelt {

Tensor read_tensor_proto(const fs::path& path, std::string* name) {
  const std::optional<importer::OnnxTensor> tensor = importer::parse_tensor(read_file(path), path);
  if (!tensor) throw InputError("{} is not a serialised ONNX tensor", quote(path.string()));
  if (!tensor->problem.empty()) throw InputError("{}: {}", quote(path.string()), tensor->problem);
  if (name != nullptr) *name = tensor->name;
  return importer::read_tensor(*tensor);
}

}  // namespace smelt
