#pragma once

#include "compiler/import/control/branch.h"

namespace smelt::importer {

ValueId import_loop(NodeContext& node);
ValueId import_scan(NodeContext& node);

/// The outputs of a Loop whose turns do not depend on each other, computed side by side. `trips` is a settled length.
/// Nothing where they may depend on each other, or where the body is more than Maps and operations along axes.
std::optional<std::vector<Operand>> run_turns_at_once(NodeContext& node, Scalar trips);

/// Whether a value's true shape has a measure that came after the first `coordinates`.
bool has_later_measures(Tracker& tracker, ValueId value, size_t coordinates);

}  // namespace smelt::importer
