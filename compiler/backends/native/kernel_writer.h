#pragma once

#include <nlohmann/json_fwd.hpp>

#include "compiler/backends/native/native.h"
#include "compiler/ir/scalar.h"

namespace smelt::native {

/// The adjacent elements that a thread of a tensor-core kernel moves or finishes together.
constexpr int64_t kRun = 8;

/// How the threads of a grid share out the items of work. See begin.inja and Team in combine.cuh.
struct Launch {
  int64_t items = 1;
  int64_t team = 1;           ///< Threads per item; a power of two.
  bool adjacent_team = true;  ///< Whether a team's threads are neighbours, rather than those of neighbouring items.
  bool whole_blocks = false;  ///< Whether each team is a block.
  int64_t workspace_bytes = 0;
  int64_t shared_bytes = 0;
  const char* header = "combine.cuh";
  int64_t cluster = 1;
  bool uses_tensor_cores = false;
};

/// Statements whose vector loads are started long before their arithmetic. A load is either held in registers, at the
/// template's index `slot` below `kSlots`, or only brought into a cache.
struct Prefetched {
  std::string declarations;
  std::string weights;  ///< May run before wait_for_inputs.
  std::string activations;
  std::string arithmetic;
  bool reads_late = false;  ///< Whether the arithmetic itself still loads an activation.
};

struct Holding {
  bool weights = false;
  bool activations = false;
};

/// Writes the arithmetic of one kernel. Values are built as Scalars over the kernel's loop variables, so the index
/// simplifier sees through all of a step at once, and are then spelled as statements for the kernel's template.
///
/// The variable "lane" is special: statements that depend on it go in an unrolled loop, and an access whose address is
/// an aligned base plus the lane becomes one vector access.
class KernelWriter : public ExprBuilder {
 public:
  /// Integer variables that the template declares, each from 0 up to an extent.
  using Variables = std::vector<std::pair<std::string, int64_t>>;

  KernelWriter(Task task, const Variables& variables);

  const Task& task() const { return task_; }
  /// Does without fast_math.h, as a plain kernel must.
  void keep_exact() { fast_math_ = false; }
  Scalar variable(const std::string& name);
  /// A value that the template computes, by its spelling, which may mention the lane.
  Scalar given(const std::string& spelling, DType type);

  /// An element of a value of the task: from memory, or computed by the Map that gives it.
  Scalar read(ValueId value, const Index& index);
  /// What a Map gives at `index`, where some of its inputs are known as the template computed them.
  Scalar apply_map(const Node& map, const Index& index, const std::map<ValueId, Scalar>& known);
  /// A node's result at `index` after its epilogue, if it has one. The default is the anchor.
  Scalar apply_epilogue(Scalar result, const Index& index, const Node* node = nullptr);

  /// The kernel's parameter for an operand, such as "in0".
  std::string pointer(ValueId operand) const { return operand_name(task_.operand_of(operand)); }

  /// Statements that compute `values` and then run `statement`, a format string with a place for each of them.
  std::string compute(const std::vector<Scalar>& values, const std::string& statement, bool for_each_lane);
  Prefetched compute_prefetched(Scalar value, const std::string& statement, Holding holding);
  /// Statements that store `value` in an element of an output of the task.
  std::string store(ValueId output, const Index& index, Scalar value, bool for_each_lane);
  /// Initialisers of a `Strided` for some operands. Axes of extent 1 broadcast.
  std::vector<std::string> strided(const std::vector<ValueId>& operands) const;

  /// Fills in templates/kernels/`family`.inja.
  Kernel finish(const std::string& family, const Launch& launch, nlohmann::json data) const;

 private:
  class Statements;
  struct Ahead;

  std::string operand_name(int operand) const;
  Scalar address(ValueId operand, const Index& index);

  Task task_;
  bool fast_math_;
  std::vector<std::string> names_;
  std::vector<std::string> given_;
  bool reports_faults_ = false;
};

/// Gives a weight the dense layout with its axes in `order`. Any other operand stays as it is.
void arrange_weight(Task& task, ValueId operand, const Dims& order);

/// Whether a value is an operand that can be read in aligned runs of 16 bytes along an axis.
bool has_whole_chunks(const Task& task, ValueId id, int64_t axis);
bool is_weight(const Task& task, ValueId id);
/// Whether each pixel of a convolution's result comes from the same pixel of its input alone.
bool is_pointwise(const Conv& conv);

/// The largest power of two, at most `limit`, that divides `extent`.
int64_t widest_lanes(int64_t extent, int64_t limit);
/// The elements of the task's narrowest operand that fill one access, at most 8.
int64_t lanes_per_access(const Task& task);
/// The axes of a laid-out value from the outermost in memory to the innermost, with those of extent 1 first.
Dims memory_order(const Value& value);

}  // namespace smelt::native
