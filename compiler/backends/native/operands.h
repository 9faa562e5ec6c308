#pragma once

#include "compiler/ir/program/task.h"

/// How the operands of a task lie in memory, as the kernel families ask it.
namespace smelt::native {

/// The first one.
inline const Value& output_of(const Task& task) { return task.operand_value(task.input_count()); }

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
