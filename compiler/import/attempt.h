#pragma once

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

/// Looks for flags with which a failed attempt succeeds: mended names, extents for open dimensions, and a cut before
/// the refused nodes. It has tried the edits that it gives, except for --const.
Cure find_cure(const Attempt& failed);

}  // namespace smelt::importer
