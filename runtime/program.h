// The constant tables in which generated source describes its model.
#pragma once

#include <cstddef>
#include <cstdint>

namespace smelt::runtime {

/// What the caller's device buffers and arena must be aligned to, in bytes.
constexpr size_t kPortAlignment = 16;
constexpr size_t kArenaAlignment = 256;

/// A view of a constant array.
template <typename T>
class Span {
 public:
  constexpr Span() = default;
  template <size_t Size>
  constexpr Span(const T (&elements)[Size]) : data_(elements), size_(Size) {}
  constexpr Span(const T* first, size_t size) : data_(first), size_(size) {}

  constexpr const T* begin() const { return data_; }
  constexpr const T* end() const { return data_ + size_; }
  constexpr size_t size() const { return size_; }
  constexpr const T& operator[](size_t index) const { return data_[index]; }

 private:
  const T* data_ = nullptr;
  size_t size_ = 0;
};

struct Address {
  enum class Space : uint8_t { Null, Arena, Weights, Input, Output, FaultWord };

  Space space = Space::Null;
  int port = 0;
  size_t offset = 0;  ///< In bytes.
};

constexpr Address arena(size_t offset) { return {Address::Space::Arena, 0, offset}; }
constexpr Address weights(size_t offset) { return {Address::Space::Weights, 0, offset}; }
constexpr Address input(int port, size_t offset) { return {Address::Space::Input, port, offset}; }
constexpr Address output(int port, size_t offset) { return {Address::Space::Output, port, offset}; }
/// The `int` in which a kernel stores 1 when it meets an index that is out of range.
constexpr Address fault_word() { return {Address::Space::FaultWord, 0, 0}; }

/// When a kernel may start. An Early one waits for its predecessor itself.
enum class Start : uint8_t { InOrder, Early };

struct Kernel {
  const void* const* function = nullptr;  ///< Points to the address of the `__global__` function.
  unsigned blocks = 0;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  Start start = Start::InOrder;
  int (*make_maps)(void* const* arguments,
                   void* maps) = nullptr;  ///< Of tensors, as a last argument; gives a CUresult.
};

/// A use of a cuDNN plan, whose tensors have the ids 1, 2, ...: first the step's arguments, then the scalars.
struct PlanCall {
  size_t plan = 0;  ///< An index into Cudnn::plans.
  Address workspace;
  Span<float> scalars;
};

struct Step {
  constexpr bool is_kernel() const { return kernels.size() > 0; }

  const char* summary;
  const char* engine;
  Span<Address> arguments;
  Span<Kernel> kernels;  ///< Launched in order, with the same arguments. Either this or `call` is set.
  PlanCall call = {};
  double cycles = 0;  ///< That one multiprocessor would need for its products, at its peak.
  double bytes = 0;   ///< That it must read and write.
};

/// The values are those of the C API.
enum class ElementType { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64 };

/// An input or output: row-major, in the model's own type.
struct Port {
  const char* name;
  const char* label;  ///< The name, made safe for messages and file names, and unlike any other's.
  ElementType type;
  Span<int64_t> shape;
  size_t bytes;
};

/// The model at one set of shapes. All variants have the same ports, shapes aside.
struct Variant {
  Span<Port> inputs;
  Span<Port> outputs;
  Span<Step> steps;
};

struct Bytes {
  const char* data = nullptr;
  size_t size = 0;
};

class Plans;

/// What a model needs of cuDNN.
struct Cudnn {
  /// Gives a new object. Going through this pointer keeps cuDNN's code out of the models that do not use it.
  Plans* (*load)(const Cudnn&);
  size_t version;
  Span<const char*> libraries;                        ///< By soname.
  Span<Bytes> plans;                                  ///< JSON, each with its final NUL.
  void (*limit_to_jit)(bool owns_process) = nullptr;  ///< Set where no plan needs the precompiled engines.
  int multiprocessors = 0;  ///< Of the GPU that the plans were built on; 0 where that is not known.
};

struct Weights {
  size_t bytes;         ///< On the device.
  const char* layout;   ///< A hash of where each tensor lies, which a weights file must repeat.
  Bytes built_in_file;  ///< Empty where the file is shipped beside the binary.
};

struct Program {
  const char* name;
  int sm;
  size_t arena_bytes;
  Weights weights;
  const Cudnn* cudnn;  ///< Null where every step is a kernel.
  Span<Variant> variants;
  bool reports_faults;  ///< Whether any step uses the fault word.
};

/// Defined by the generated source.
extern const Program kProgram;

}  // namespace smelt::runtime
