#include "serving/served_model.h"

#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <stdexcept>

namespace smelt::serving {
namespace {

namespace fs = std::filesystem;
using triton::Type;

/// By the C API's numbers.
constexpr Type kTypes[] = {Type::Bool, Type::I8,  Type::I16, Type::I32,  Type::I64, Type::U8, Type::U16,
                           Type::U32,  Type::U64, Type::F16, Type::BF16, Type::F32, Type::F64};

fs::path only_library_in(const fs::path& folder) {
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& path = entry.path();
    if (path.extension() == ".so" && path.filename().string().rfind("lib", 0) == 0) found.push_back(path);
  }
  if (found.size() == 1) return found.front();
  throw std::runtime_error(folder.string() + " must hold one libNAME.so, and holds " + std::to_string(found.size()));
}

/// dlopen takes a path that it has seen before for the library that it loaded then, though the file was replaced since.
/// So each load spells the path anew, with the time's bits as `/` and `/.`. An unchanged file is still loaded once.
std::string fresh_spelling(const fs::path& file) {
  std::string path = file.parent_path();
  for (auto bits = std::chrono::steady_clock::now().time_since_epoch().count(); bits > 0; bits /= 2) {
    path += bits % 2 == 0 ? "/" : "/.";
  }
  return path + "/" + file.filename().string();
}

/// The library is never unloaded: it holds a CUDA runtime, which may have left handlers with the driver.
const api::Functions& load_library(const fs::path& folder) {
  const fs::path file = only_library_in(folder / "lib");
  const std::string spelling = fresh_spelling(file);
  void* library = dlopen(spelling.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    std::string cause = dlerror();
    if (cause.rfind(spelling, 0) == 0) cause.replace(0, spelling.size(), file);
    throw std::runtime_error("cannot load the model: " + cause);
  }
  const std::string getter = file.stem().string().substr(3) + "_get_functions";
  const auto get = reinterpret_cast<const api::Functions* (*)()>(dlsym(library, getter.c_str()));
  if (get == nullptr) {
    throw std::runtime_error(file.string() + " lacks " + getter + ": it was renamed, or compiled by an older smelt");
  }
  if (get()->api_version != api::kVersion || get()->size < sizeof(api::Functions)) {
    throw std::runtime_error(file.string() + " has another API than this backend; bundle it again, and restart Triton");
  }
  return *get();
}

}  // namespace

ServedModel::ServedModel(const std::string& folder, Settings settings)
    : functions_(load_library(folder)), settings_(settings) {
  if (has_state() && batches()) throw std::runtime_error("this model has state, so max_batch_size must be 0");
  for (int index = 0; index < functions_.get_info()->variant_count; ++index) variants_.push_back(read_variant(index));
  std::sort(variants_.begin(), variants_.end(), [](const auto& a, const auto& b) { return a.rows < b.rows; });
}

const api::BoundedFunctions* ServedModel::bounded() const {
  return functions_.size >= sizeof(api::BoundedFunctions) ? static_cast<const api::BoundedFunctions*>(&functions_)
                                                          : nullptr;
}

Tensor ServedModel::tensor_of(const api::TensorInfo& info, const int64_t* extents, int64_t rows) const {
  if (info.type >= static_cast<int>(std::size(kTypes))) {
    throw std::runtime_error(std::string(info.name) + " has a type that this backend lacks");
  }
  Shape shape(extents, extents + info.rank);
  if (batches()) {
    if (shape.empty() || info.shape[0] == 0 || shape[0] != rows) {
      throw std::runtime_error(std::string(info.name) + " has no batch axis, so max_batch_size must be 0");
    }
    shape[0] = 1;
  }
  size_t bytes = info.bytes;
  for (size_t axis = 0; axis < shape.size() && bytes > 0; ++axis) bytes = bytes / info.shape[axis] * shape[axis];
  if (batches()) shape.erase(shape.begin());
  return {info.name, kTypes[info.type], shape.empty() ? Shape{1} : shape, bytes};
}

Variant ServedModel::read_variant(int index) const {
  const api::TensorInfo* first = functions_.get_input(index, 0);
  Variant variant{index, batches() && first != nullptr && first->rank > 0 ? first->shape[0] : 1, {}, {}};
  const auto read = [&](const api::TensorInfo& info) { return tensor_of(info, info.shape, variant.rows); };
  const api::Info& info = *functions_.get_info();
  for (int at = 0; at < info.input_count; ++at) variant.inputs.push_back(read(*functions_.get_input(index, at)));
  for (int at = 0; at < info.output_count; ++at) variant.outputs.push_back(read(*functions_.get_output(index, at)));
  return variant;
}

const Variant* ServedModel::find_variant(const std::vector<Shape>& row_shapes, int64_t rows) const {
  const auto has_shape = [](const Tensor& tensor, const Shape& shape) { return tensor.row_shape == shape; };
  for (const Variant& variant : variants_) {
    if (variant.rows >= rows && std::equal(variant.inputs.begin(), variant.inputs.end(), row_shapes.begin(), has_shape))
      return &variant;
  }
  return nullptr;
}

const api::Model* ServedModel::weights_on(int device) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<api::Model>& weights = weights_[device];
  if (weights) return weights.get();
  api::ModelOptions options;
  options.device = device;
  api::Model* handle = nullptr;
  const api::Status status = functions_.model_create(&options, &handle);
  const std::shared_ptr<api::Model> created(handle, functions_.model_destroy);
  if (status != api::Status::Ok) throw std::runtime_error(functions_.model_error(handle));
  weights = created;
  return handle;
}

}  // namespace smelt::serving
