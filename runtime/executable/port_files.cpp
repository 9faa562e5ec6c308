#include "runtime/executable/port_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "runtime/error.h"
#include "runtime/model.h"

namespace smelt::runtime {
namespace {

std::vector<int64_t> shape_of(const Port& port) { return {port.shape.begin(), port.shape.end()}; }

std::string describe(ElementType type, const std::vector<int64_t>& shape) {
  std::string text = traits_of(type).name;
  for (size_t axis = 0; axis < shape.size(); ++axis) text += (axis == 0 ? " " : "x") + std::to_string(shape[axis]);
  return shape.empty() ? text + " scalar" : text;
}

/// The bits of a float of either sign, with a magnitude from 1/4 to 4.
uint64_t random_float(uint64_t noise, int exponent_bits, int fraction_bits) {
  const uint64_t bias = (uint64_t{1} << (exponent_bits - 1)) - 1;
  const uint64_t sign_and_exponent = (noise >> 63 << exponent_bits) | (bias - 2 + (noise >> 61 & 3));
  return sign_and_exponent << fraction_bits | (noise >> 8 & ((uint64_t{1} << fraction_bits) - 1));
}

uint64_t random_element(ElementType type, uint64_t noise) {
  switch (type) {
    case ElementType::F16: return random_float(noise, 5, 10);
    case ElementType::BF16: return random_float(noise, 8, 7);
    case ElementType::F32: return random_float(noise, 8, 23);
    case ElementType::F64: return random_float(noise, 11, 52);
    case ElementType::I8:
    case ElementType::U8: return noise >> 56;  // Pixels, or quantised values.
    default: return noise >> 63;               // 0 or 1 serves as a mask, a token or an index.
  }
}

/// The first input whose array has another type or shape than the variant's, or the number of inputs.
size_t first_misfit(const Variant& variant, const std::vector<std::optional<Array>>& arrays) {
  size_t index = 0;
  for (; index < arrays.size(); ++index) {
    const Port& port = variant.inputs[index];
    if (arrays[index] && (arrays[index]->type != port.type || arrays[index]->shape != shape_of(port))) break;
  }
  return index;
}

/// The line that follows a misfit in a model of several variants: the smallest that the arrays could be padded to.
std::string hint_at_variant(const Program& program, const std::vector<std::optional<Array>>& arrays) {
  std::vector<const int64_t*> shapes;
  for (const std::optional<Array>& array : arrays) {
    const Port& port = program.variants[0].inputs[shapes.size()];
    if (array && (array->type != port.type || array->shape.size() != port.shape.size())) return "";
    shapes.push_back(array ? array->shape.data() : nullptr);
  }
  const int found = find_variant(program, shapes.data());
  if (found < 0) return "\nno variant is large enough; --help lists them";
  std::string text = "\nno variant has just these shapes, and nothing is padded; the smallest that holds them is " +
                     std::to_string(found);
  for (const Port& port : program.variants[found].inputs)
    text += ", " + std::string(port.label) + ": " + runtime::describe(port);
  return text;
}

}  // namespace

std::string describe(const Port& port) { return describe(port.type, shape_of(port)); }

Array read_array(const Port& port, const std::string& path) {
  std::string contents;
  std::FILE* file = std::fopen(path.c_str(), "rb");
  bool failed = file == nullptr;
  int cause = errno;
  if (file != nullptr) {
    struct stat status = {};
    if (fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode)) contents.reserve(status.st_size);
    char block[65536];
    while (const size_t size = std::fread(block, 1, sizeof block, file)) contents.append(block, size);
    failed = std::ferror(file) != 0;
    cause = errno;
    std::fclose(file);
  }
  if (failed) throw Error(Status::InvalidArgument, "cannot read %s: %s", path.c_str(), std::strerror(cause));
  try {
    return parse_npy(std::move(contents));
  } catch (const NpyError& error) {
    throw Error(Status::InvalidArgument, "%s %s\ninput \"%s\" takes %s", path.c_str(), error.what(), port.label,
                describe(port).c_str());
  }
}

// Zeros would flatter the timing: a GPU draws less power on them, and so clocks higher.
std::string random_bytes(const Port& port, uint64_t seed) {
  const size_t size = traits_of(port.type).size;
  std::string bytes(port.bytes, '\0');
  uint64_t state = 0x9e3779b97f4a7c15 * (seed + 1);
  for (size_t at = 0; at < bytes.size(); at += size) {
    state ^= state << 13;  // Marsaglia's xorshift.
    state ^= state >> 7;
    state ^= state << 17;
    const uint64_t element = random_element(port.type, state);
    std::memcpy(&bytes[at], &element, size);
  }
  return bytes;
}

std::vector<const void*> HostInputs::pointers() const {
  std::vector<const void*> result;
  for (const std::string& input : bytes) result.push_back(input.data());
  return result;
}

HostInputs load_inputs(const Program& program, const std::vector<std::optional<std::string>>& files,
                       std::optional<int> variant) {
  std::vector<std::optional<Array>> arrays(files.size());
  for (size_t index = 0; index < files.size(); ++index) {
    if (files[index]) arrays[index] = read_array(program.variants[0].inputs[index], *files[index]);
  }
  const Variant* closest = variant ? &variant_at(program, *variant)
                                   : std::max_element(program.variants.begin(), program.variants.end(),
                                                      [&](const Variant& a, const Variant& b) {
                                                        return first_misfit(a, arrays) < first_misfit(b, arrays);
                                                      });
  if (const size_t index = first_misfit(*closest, arrays); index < arrays.size()) {
    const Port& port = closest->inputs[index];
    const std::string hint = program.variants.size() > 1 && !variant ? hint_at_variant(program, arrays) : "";
    throw Error(Status::InvalidArgument, "input \"%s\" takes %s, but %s holds %s%s%s", port.label,
                describe(port).c_str(), files[index]->c_str(),
                describe(arrays[index]->type, arrays[index]->shape).c_str(), hint.c_str(),
                port.type == ElementType::BF16 ? "\nsave bfloat16 with ml_dtypes, or as its bits with dtype V2" : "");
  }
  HostInputs inputs{static_cast<int>(closest - program.variants.begin()), {}, *closest};
  for (size_t index = 0; index < arrays.size(); ++index) {
    inputs.bytes.push_back(arrays[index] ? std::move(arrays[index]->bytes)
                                         : random_bytes(closest->inputs[index], index));
  }
  return inputs;
}

void create_folder(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    if (mkdir(path.substr(0, end).c_str(), 0777) == 0 || errno == EEXIST) continue;
    throw Error(Status::Failure, "cannot create the folder \"%s\": %s", path.c_str(), std::strerror(errno));
  }
}

void write_outputs(const std::string& folder, Span<Port> ports, const std::vector<std::string>& bytes) {
  for (size_t index = 0; index < ports.size(); ++index) {
    const std::string path = folder + "/" + ports[index].label + ".npy";
    const std::string header = npy_header(ports[index].type, shape_of(ports[index]));
    std::FILE* file = std::fopen(path.c_str(), "wb");
    const auto write = [&](const std::string& part) {
      return std::fwrite(part.data(), 1, part.size(), file) == part.size();
    };
    const bool written = file != nullptr && write(header) && write(bytes[index]);
    const bool closed = file != nullptr && std::fclose(file) == 0;
    if (!written || !closed) throw Error(Status::Failure, "cannot write %s: %s", path.c_str(), std::strerror(errno));
  }
}

}  // namespace smelt::runtime
