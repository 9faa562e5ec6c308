#pragma once

#include "compiler/backends/native/native.h"
#include "compiler/backends/native/op_struct.h"
#include "compiler/backends/native/operands.h"
#include "compiler/ir/scalar.h"

namespace smelt::native {

/// The adjacent elements that a thread of a tensor-core kernel moves or finishes together.
constexpr int64_t kRun = 8;
/// Of a tensor map, in elements.
constexpr int64_t kLargestMapStride = int64_t{1} << 38;

struct Launch {
  int64_t blocks = 1;
  int64_t threads = 1;
  int64_t shared_bytes = 0;
  int64_t workspace_bytes = 0;
  int64_t cluster = 1;
  int64_t resident = 0;  ///< The blocks that must fit a multiprocessor's registers, or 0 to leave that to the compiler.
  bool uses_tensor_cores = false;
  std::vector<TensorLayout> tensor_maps;
};

/// Which loads of an epilogue wait in registers, rather than only being brought into a cache.
struct Holding {
  bool weights = false;
  bool activations = false;
};

/// Statements whose vector loads are started long before their arithmetic. They share a struct `held`.
struct Prefetched {
  OpStruct held;
  std::string weights;  ///< May run before wait_for_inputs.
  std::string activations;
  std::string arithmetic;
  bool reads_late = false;  ///< Whether the arithmetic itself still loads an activation.
};

/// A result as an element of a run of floats. One that is a byte becomes so only as it is stored.
class Encoding {
 public:
  explicit Encoding(Scalar result);

  /// The result, given an element that holds `real`.
  Scalar result_from(Scalar x) const;

  Scalar real;

 private:
  DType type_;
  bool rounds_ = false;
  std::optional<Scalar> zero_;
};

/// Writes one kernel: an Op, and a `__global__` function that hands it to the family's body.
///
/// Values are built as Scalars over the parameters of the Op's functions, so the index simplifier sees through all of a
/// step at once, and are then spelled as statements. The variable "lane" is no parameter: statements that depend on it
/// go in an unrolled loop, and an access whose address is an aligned base plus the lane becomes one vector access.
class KernelWriter : public ExprBuilder {
 public:
  /// Integers, each from 0 up to an extent.
  using Variables = std::vector<std::pair<std::string, int64_t>>;

  KernelWriter(Task task, const Variables& variables);

  const Task& task() const { return task_; }
  /// Does without fast_math.h, as a plain kernel must.
  void keep_exact() { fast_math_ = false; }
  Scalar variable(const std::string& name);
  /// A value that a function is given, by its spelling. A `{}` in that stands for `index`.
  Scalar given(const std::string& spelling, DType type, std::optional<Scalar> index = std::nullopt);
  /// The lane's element of an array that a function is given.
  Scalar given_lanes(const std::string& array, DType type = DType::F32);

  /// An element of a value of the task: from memory, or computed by the Map that gives it.
  Scalar read(ValueId value, const Index& index);
  /// What a Map gives at `index`, where some of its inputs are known already.
  Scalar apply_map(const Node& map, const Index& index, const std::map<ValueId, Scalar>& known);
  /// A node's result at `index` after its epilogue, if it has one. The default is the anchor.
  Scalar apply_epilogue(Scalar result, const Index& index, const Node* node = nullptr);

  /// Statements that compute `values` and then run `statement`, a format string with a place for each of them.
  std::string compute(const std::vector<Scalar>& values, const std::string& statement);
  std::string returning(Scalar value) { return compute({value}, "return {};"); }
  /// A block of statements that leave a function unless a condition holds, which is the same in all lanes.
  std::string returning_unless(Scalar condition) { return "{\n" + compute({condition}, "if (!{}) return;") + "}\n"; }
  /// Statements that set each lane's element of an array.
  std::string fill(const std::string& array, Scalar value);
  Prefetched fill_prefetched(const std::string& array, Scalar value, Holding holding);
  /// Statements that return the Chunk of an operand that starts at `index`. See kernels/device/copy.cuh.
  std::string returning_chunk(ValueId operand, const Index& index, Scalar exists);
  /// Statements that return the lanes' values as Words of the Op's type T.
  std::string returning_words(Scalar value);
  /// Statements that store `value` in an element of an output of the task, and in its appends. They may return, so they
  /// end a function.
  /// `read_ahead` may stand in for `read`, for the lengths that the appends need.
  std::string store(ValueId output, const Index& index, Scalar value, const Reader& read_ahead = {});

  OpStruct& op() { return op_; }
  /// Adds a function to the Op, such as ("void store", {"const f32* x", "row"}, ...). A parameter that is just a name
  /// is one of the variables.
  void define(const std::string& head, std::vector<std::string> parameters, const std::string& body);
  /// Adds a function that gives an operand as a Strided. Axes of extent 1 broadcast.
  void define_tensor(const std::string& name, ValueId operand);

  /// For a body that uses Item: shares out `items` among teams of a power of two threads. Those are neighbours, or else
  /// the threads of neighbouring items are.
  Launch share_out(int64_t items, int64_t team = 1, bool adjacent_team = true);

  /// The kernel that calls `body`_kernel of kernels/families/`body`.cuh.
  Kernel finish(const std::string& body, const Launch& launch);

 private:
  friend class Statements;

  std::string operand_name(int operand) const;
  Scalar address(ValueId operand, const Index& index);
  std::string store_at(ValueId output, Scalar place, Scalar value, std::optional<Scalar> guard);

  Task task_;
  bool fast_math_;
  std::vector<std::string> names_;
  std::vector<std::string> given_;
  bool reports_faults_ = false;
  OpStruct op_;
};

}  // namespace smelt::native
