#include "compiler/ir/tensor.h"

#include <algorithm>
#include <cstring>

#include "compiler/support/error.h"
#include "compiler/support/large_memory.h"

namespace smelt {
namespace {

/// Calls `visit` with a zero of the unsigned type that has `size` bytes.
template <typename Visit>
auto with_word(int64_t size, Visit visit) {
  switch (size) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    default: return visit(uint64_t{});
  }
}

template <typename Word>
void copy_axes(const Shape& shape, size_t axis, const Word* from, const Dims& from_strides, Word* to,
               const Dims& to_strides) {
  const int64_t extent = shape[axis];
  const int64_t from_stride = from_strides[axis];
  const int64_t to_stride = to_strides[axis];
  if (axis + 1 == shape.size()) {
    for (int64_t i = 0; i < extent; ++i) to[i * to_stride] = from[i * from_stride];
    return;
  }
  if (axis + 2 == shape.size() && (from_strides.back() > 1 || to_strides.back() > 1)) {
    // A transposition goes in strips, whose cache lines serve several rows.
    constexpr int64_t kStrip = 16;
    const int64_t from_step = from_strides.back();
    const int64_t to_step = to_strides.back();
    for (int64_t first = 0; first < shape.back(); first += kStrip) {
      const int64_t end = std::min(first + kStrip, shape.back());
      for (int64_t i = 0; i < extent; ++i) {
        for (int64_t j = first; j < end; ++j) to[i * to_stride + j * to_step] = from[i * from_stride + j * from_step];
      }
    }
    return;
  }
  for (int64_t i = 0; i < extent; ++i) {
    copy_axes(shape, axis + 1, from + i * from_stride, from_strides, to + i * to_stride, to_strides);
  }
}

void copy_strided(const Tensor& like, const std::byte* from, const Dims& from_strides, std::byte* to,
                  const Dims& to_strides) {
  if (like.size() == 0) return;
  const Dims dense = row_major_strides(like.shape());
  if (same_addressing(like.shape(), from_strides, dense) && same_addressing(like.shape(), to_strides, dense)) {
    in_pieces(like.byte_size(), [&](int64_t first, int64_t count) { std::memcpy(to + first, from + first, count); });
    return;
  }
  note_traffic(like.byte_size());
  with_word(size_of(like.type()), [&]<typename Word>(Word) {
    copy_axes(like.shape(), 0, reinterpret_cast<const Word*>(from), from_strides, reinterpret_cast<Word*>(to),
              to_strides);
  });
}

}  // namespace

Tensor::Tensor(DType type, Shape shape)
    : type_(type), shape_(std::move(shape)), size_(element_count(shape_)), bytes_(allocate_bytes(byte_size())) {}

Tensor::Tensor(DType type, Shape shape, std::shared_ptr<std::byte[]> bytes)
    : type_(type), shape_(std::move(shape)), size_(element_count(shape_)), bytes_(std::move(bytes)) {}

Tensor Tensor::of_reals(DType type, Shape shape, const std::vector<double>& elements) {
  Tensor tensor(type, std::move(shape));
  SMELT_CHECK(tensor.size() == std::ssize(elements));
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_real(i, elements[i]);
  return tensor;
}

Tensor Tensor::of_integers(DType type, Shape shape, const std::vector<int64_t>& elements) {
  Tensor tensor(type, std::move(shape));
  SMELT_CHECK(tensor.size() == std::ssize(elements));
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_integer(i, elements[i]);
  return tensor;
}

Tensor Tensor::gather(DType type, Shape shape, const Dims& strides, const std::byte* source) {
  Tensor tensor(type, std::move(shape));
  copy_strided(tensor, source, strides, tensor.bytes(), row_major_strides(tensor.shape()));
  return tensor;
}

void Tensor::scatter(const Dims& strides, std::byte* destination) const {
  copy_strided(*this, bytes(), row_major_strides(shape_), destination, strides);
}

double Tensor::real(int64_t index) const {
  switch (type_) {
    case DType::F16: return f16_to_float(data<uint16_t>()[index]);
    case DType::BF16: return bf16_to_float(data<uint16_t>()[index]);
    case DType::F32: return data<float>()[index];
    case DType::F64: return data<double>()[index];
    case DType::E4M3:
    case DType::E5M2: return fp8_to_float(data<uint8_t>()[index], type_);
    case DType::U64: return static_cast<double>(data<uint64_t>()[index]);
    default: return static_cast<double>(integer(index));
  }
}

int64_t Tensor::integer(int64_t index) const {
  if (is_float(type_)) return saturate_to_integer(real(index), DType::I64);
  return with_word(size_of(type_), [&]<typename Word>(Word) { return wrap_integer(data<Word>()[index], type_); });
}

void Tensor::set_real(int64_t index, double value) {
  switch (type_) {
    case DType::F16: data<uint16_t>()[index] = float_to_f16(static_cast<float>(value)); break;
    case DType::BF16: data<uint16_t>()[index] = float_to_bf16(static_cast<float>(value)); break;
    case DType::F32: data<float>()[index] = static_cast<float>(value); break;
    case DType::F64: data<double>()[index] = value; break;
    default: set_integer(index, saturate_to_integer(value, type_));
  }
}

void Tensor::set_integer(int64_t index, int64_t value) {
  if (is_float(type_)) return set_real(index, static_cast<double>(value));
  with_word(size_of(type_), [&]<typename Word>(Word) { data<Word>()[index] = wrap_integer(value, type_); });
}

std::vector<int64_t> Tensor::integers() const {
  std::vector<int64_t> elements(size_);
  for (int64_t i = 0; i < size_; ++i) elements[i] = integer(i);
  return elements;
}

Tensor Tensor::converted(DType type) const {
  if (type == type_) return *this;
  Tensor result(type, shape_);
  if (is_float(type) || is_float(type_)) {
    for (int64_t i = 0; i < size_; ++i) result.set_real(i, real(i));
  } else {
    for (int64_t i = 0; i < size_; ++i) result.set_integer(i, integer(i));
  }
  return result;
}

Tensor Tensor::reshaped(Shape shape) const {
  SMELT_CHECK(element_count(shape) == size_);
  Tensor result = *this;
  result.shape_ = std::move(shape);
  return result;
}

}  // namespace smelt
