#pragma once

#include "compiler/ir/program/task.h"
#include "compiler/tune/records.h"

/// Making use of the records that another version of smelt wrote.
namespace smelt {

/// The measurements of a stale native record whose candidates are still offered for the task. None unless one of them
/// was verified.
std::vector<Measurement> carry_over(const Record& stale, const Task& task, const GpuModel& gpu);

/// Whether another version of smelt wrote any native record for this GPU.
bool has_another_version(const Records& records, const std::string& gpu);

/// Whether another version of smelt tuned the model that these tasks come from, on this GPU. Its tasks may have been
/// fused, laid out or typed in other ways, so this goes by the layers: the records have the shapes of every Conv and
/// MatMul, and the precision of most.
bool was_tuned_by_another_version(const Records& records, const std::string& gpu,
                                  const std::vector<const Task*>& tasks);

}  // namespace smelt
