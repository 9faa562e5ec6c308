#pragma once

#include <map>
#include <optional>
#include <string>

#include "compiler/passes/pipeline.h"
#include "compiler/passes/split/split.h"
#include "compiler/plan/lower/lifetimes.h"

namespace smelt {

/// Finds where to split a graph so that its arena fits a limit. It judges by drafts with native kernels, so it tunes
/// nothing, and gives the same answer on every machine.
class SplitPlanner {
 public:
  /// `graph` has no layouts yet, and `layout_passes` give them.
  SplitPlanner(const Graph& graph, std::vector<Pass> layout_passes);

  /// The cuts that seem to cost the least time: none where the graph fits as it is. Nothing where no cuts were found.
  std::optional<std::vector<Cut>> plan(int64_t limit);

  struct Refusal {
    int64_t enough = 0;
    std::string reason;
  };
  /// For a limit that `plan` cannot meet: the least that it can, to within 2%, and the tensors that decide it.
  Refusal explain_refusal(int64_t limit);

 private:
  struct Draft {
    Lifetimes lifetimes;
    std::vector<int> nodes;  ///< For each step, the node of the unsplit graph that it comes from.
  };
  struct Offer {
    Cut cut;
    double price = 0;  ///< The added time, per node that it brings within the limit.
  };

  Draft draft(const std::vector<Cut>& cuts, bool reorder) const;
  int64_t peak_within(const Cut& cut);
  std::vector<int> ends_around(int node, int direction, const std::vector<Cut>& cuts, int64_t limit) const;
  void improve(std::optional<Offer>& best, int first, int end, int64_t limit);
  std::optional<std::vector<Cut>> cut_peaks(int64_t limit);
  std::string describe_peak(const std::vector<Cut>& cuts) const;

  const Graph& graph_;
  Graph traced_;  ///< The graph, with each node's position as its only origin.
  std::vector<Pass> layout_passes_;
  std::vector<Boundary> boundaries_;
  std::vector<int64_t> loads_;  ///< The live bytes at each node, unsplit.
  int64_t unsplit_arena_ = 0;
  std::map<Cut, int64_t> peaks_;
  std::map<Cut, double> added_times_;
};

}  // namespace smelt
