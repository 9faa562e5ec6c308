#include "compiler/backends/native/skipping.h"

#include <algorithm>
#include <ranges>

#include "compiler/ir/lengths.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

/// A limit in terms of items: those with `item % period >= ceil(length / step) * stride` are past it.
struct ItemLimit {
  const Limit* limit;
  int64_t period;
  int64_t step;
  int64_t stride;
};

class SkipWriter {
 public:
  SkipWriter(const Task& task, const Units& units) : task_(task), items_each_(units.items_each) {
    const Value& output = task.operand_value(task.input_count());
    for (const int64_t axis : units.axes | std::views::reverse) {
      const int64_t step = units.steps.contains(axis) ? units.steps.at(axis) : 1;
      for (const Limit& limit : output.limits) {
        if (limit.axis != axis || limit.period == 1 || (limit.period < output.shape[axis] && limit.period % step != 0))
          continue;
        const int64_t period = ceil_div(limit.period, step) * items_;
        if (period > items_each_) limits_.push_back({&limit, period, step, items_});
      }
      items_ *= ceil_div(output.shape[axis], step);
    }
    // A limit with the period 1 is a gate, which lets all items pass or none.
    for (const Limit& limit : output.limits) {
      if (limit.period == 1) limits_.push_back({&limit, items_, 1, items_});
    }
  }

  bool may_skip() const { return !limits_.empty() && unit_count() <= INT32_MAX / 2; }

  bool closes_all_gaps() const {
    const auto leaves_gaps = [&](const ItemLimit& limit) { return limit.period < items_; };
    return may_skip() && std::ranges::count_if(limits_, leaves_gaps) == 1 &&
           std::ranges::find_if(limits_, leaves_gaps)->period % items_each_ == 0;
  }

  std::string skips() const {
    KernelWriter writer(task_, {{"unit", unit_count()}});
    Scalar skipped = writer.integer(0, DType::Bool);
    for (const ItemLimit& limit : limits_) {
      const Scalar first = writer.remainder(writer.variable("unit") * items_each_, limit.period);
      Scalar is_past = first >= end_of(writer, limit);
      if (limit.period < items_) is_past = is_past && first + items_each_ <= limit.period;
      skipped = is_past || skipped;
    }
    return wait() + writer.returning(skipped);
  }

  /// It closes the gaps of one limit. Where a period is no multiple of a unit, the gaps drift across the blocks anyway.
  std::string unit_in_turn() const {
    KernelWriter writer(task_, {{"turn", unit_count()}});
    const Scalar turn = writer.variable("turn");
    for (const ItemLimit& limit : limits_ | std::views::reverse) {
      if (limit.period == items_ || limit.period % items_each_ != 0) continue;
      const int64_t period = limit.period / items_each_;
      const Scalar needed = clamp(writer.quotient(end_of(writer, limit) + (items_each_ - 1), items_each_), 1, period);
      const Scalar periods =
          clamp(cast(cast(turn, DType::I32) / cast(needed, DType::I32), DType::I64), 0, unit_count());
      return wait() + writer.returning(minimum(turn + periods * (period - needed), unit_count()));
    }
    return writer.returning(turn);
  }

 private:
  int64_t unit_count() const { return ceil_div(items_, items_each_); }

  /// Unlike the lengths, a measure may come from the step before.
  std::string wait() const {
    const auto is_measured = [](const ItemLimit& each) { return each.limit->measure >= 0; };
    return std::ranges::any_of(limits_, is_measured) ? "wait_for_inputs();\n" : "";
  }

  Scalar end_of(KernelWriter& writer, const ItemLimit& limit) const {
    const Scalar length = read_limit(writer, task_.graph, *limit.limit,
                                     [&](ValueId source, const Index& index) { return writer.read(source, index); });
    return writer.quotient(clamp(length, 0, limit.limit->period) + (limit.step - 1), limit.step) * limit.stride;
  }

  const Task& task_;
  int64_t items_each_;
  int64_t items_ = 1;
  std::vector<ItemLimit> limits_;  ///< Inner axes first.
};

}  // namespace

void define_skipping(KernelWriter& writer, const Units& units) {
  const SkipWriter skipping(writer.task(), units);
  if (skipping.may_skip()) writer.define("bool skips", {"int unit"}, skipping.skips());
}

void define_skipping_in_turns(KernelWriter& writer, const Units& units) {
  const SkipWriter skipping(writer.task(), units);
  if (!skipping.may_skip()) return;
  define_skipping(writer, units);
  writer.define("int unit_in_turn", {"int turn"}, skipping.unit_in_turn());
}

bool turns_close_all_gaps(const Task& task, const Units& units) { return SkipWriter(task, units).closes_all_gaps(); }

}  // namespace smelt::native
