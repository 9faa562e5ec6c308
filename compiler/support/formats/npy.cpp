#include "compiler/support/formats/npy.h"

#include <algorithm>

#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "runtime/executable/npy.h"

namespace smelt {

// The two enumerations list the types in the same order.
static_assert(static_cast<int>(DType::F64) == static_cast<int>(runtime::ElementType::F64));

Tensor read_npy(const fs::path& path) { return parse_npy(read_file(path), quote(path.string())); }

Tensor parse_npy(std::string contents, const std::string& subject) {
  try {
    const runtime::Array array = runtime::parse_npy(std::move(contents));
    Tensor tensor(static_cast<DType>(array.type), array.shape);
    std::ranges::copy(array.bytes, tensor.data<char>());
    return tensor;
  } catch (const runtime::NpyError& error) {
    throw InputError("{} {}", subject, error.what());
  }
}

void write_npy(const fs::path& path, const Tensor& tensor) {
  if (is_fp8(tensor.type())) return write_npy(path, tensor.converted(DType::F32));
  std::string contents = runtime::npy_header(static_cast<runtime::ElementType>(tensor.type()), tensor.shape());
  write_file(path, contents.append(tensor.byte_view()));
}

}  // namespace smelt
