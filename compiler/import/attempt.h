#pragma once

#include <memory>

#include "compiler/import/walker.h"

namespace smelt::importer {

/// One walk over a model with some options, and why it is refused. Nodes and initialisers that no output needs are no
/// reason by themselves.
struct Attempt {
  Attempt(OnnxModel whole, ImportOptions given);
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;

  bool succeeded() const { return problems.empty() && nodes.empty(); }

  OnnxModel model;        ///< As --outputs has cut it.
  ImportOptions options;  ///< For that model: without --outputs, and without what concerned the inputs that it lost.
  Walker walker;
  Scope scope;
  std::vector<std::string> problems;
  std::vector<UnsupportedNode> nodes;

 private:
  void finish_ports();
};

/// The first attempt takes sizes and branches from the data. If that fails, and small inputs decided some of those, a
/// second wants these to be constants: it succeeds where they have samples, and else says how to give them.
std::unique_ptr<Attempt> attempt_import(const OnnxModel& model, const ImportOptions& options);

/// Whether --bound is all that the refused nodes ask for.
bool lacks_only_bounds(const Attempt& attempt);

/// Looks for flags with which a failed attempt succeeds: mended names, extents for open dimensions, bounds, and a cut
/// before the refused nodes. It has tried the edits that it gives, except for --const.
Cure find_cure(const Attempt& failed);

}  // namespace smelt::importer
