#pragma once

#include <cmath>
#include <unordered_map>

#include "compiler/import/constants.h"

namespace smelt::importer {

/// Numbers from `low` to `high`, and NaN.
struct Interval {
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
};

/// Interval arithmetic over a graph that is being imported. It finds the bound of a size that is a count, an index, or
/// comes from clipped coordinates. The intervals hold in any precision, and whatever the trained weights are.
class ValueRanges {
 public:
  ValueRanges(const Graph& graph, Constants& constants) : graph_(graph), constants_(constants) {}

  Interval of(ValueId value, int depth = 0);

 private:
  Interval of_result(const Node& node, ValueId value, int depth);

  const Graph& graph_;
  Constants& constants_;
  std::unordered_map<ValueId, Interval> known_;
};

}  // namespace smelt::importer
