#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "compiler/ir/dtype.h"
#include "compiler/ir/shape.h"

namespace smelt {

/// Row-major data on the host. Copies share their bytes, so write only to a tensor that you have just created.
class Tensor {
 public:
  Tensor() = default;
  /// Filled with zeros.
  Tensor(DType type, Shape shape);
  /// Shares bytes that lie elsewhere, such as in a mapped file.
  Tensor(DType type, Shape shape, std::shared_ptr<std::byte[]> bytes);

  static Tensor of_reals(DType type, Shape shape, const std::vector<double>& elements);
  static Tensor of_integers(DType type, Shape shape, const std::vector<int64_t>& elements);

  /// Copies from and to memory that holds the tensor with the given element strides.
  static Tensor gather(DType type, Shape shape, const Dims& strides, const std::byte* source);
  void scatter(const Dims& strides, std::byte* destination) const;

  DType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return size_; }
  int64_t byte_size() const { return size_ * size_of(type_); }

  std::byte* bytes() { return bytes_.get(); }
  const std::byte* bytes() const { return bytes_.get(); }
  std::string_view byte_view() const { return {data<char>(), static_cast<size_t>(byte_size())}; }
  template <typename T>
  T* data() {
    return reinterpret_cast<T*>(bytes());
  }
  template <typename T>
  const T* data() const {
    return reinterpret_cast<const T*>(bytes());
  }

  /// One element of any type, converted as Op::Cast does. As an integer, a U64 comes and goes as its bits.
  double real(int64_t index) const;
  int64_t integer(int64_t index) const;
  void set_real(int64_t index, double value);
  void set_integer(int64_t index, int64_t value);
  std::vector<int64_t> integers() const;

  Tensor converted(DType type) const;
  /// The same bytes under another shape of the same size.
  Tensor reshaped(Shape shape) const;

 private:
  DType type_ = DType::F32;
  Shape shape_{0};
  int64_t size_ = 0;
  std::shared_ptr<std::byte[]> bytes_;
};

}  // namespace smelt
