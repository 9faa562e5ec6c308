#pragma once

#include "compiler/import/import.h"
#include "compiler/ir/variant_graph.h"

namespace smelt {

/// The values of --dim and --variant. Each method throws InputError.
class VariantFlags {
 public:
  /// NAME=N, which goes into the options, or NAME=N,N,... With <= for =, each is a bound.
  void add_dim(const std::string& text, ImportOptions& import);
  /// NAME=N,NAME=N,...
  void add_variant(const std::string& text, ImportOptions& import);

  /// Every combination, the last --dim changing fastest and --variant slowest. Without any, there is one empty variant.
  std::vector<DimValues> combinations() const;
  bool empty() const { return listed_.empty() && axes_.empty(); }

 private:
  bool has(const std::string& name) const;

  std::vector<DimValues> listed_;
  std::vector<std::vector<DimValues>> axes_;
};

/// Reads a dimension's extent, given to `flag`.
int64_t parse_extent(const std::string& text, const char* flag);

}  // namespace smelt
