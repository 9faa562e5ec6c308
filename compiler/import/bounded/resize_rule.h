#pragma once

#include "compiler/import/bounded/rules.h"

namespace smelt::importer {

/// Resize and Upsample. Along a bounded axis, or to a bounded size, they are nearest or linear.
ValueId import_bounded_resize(NodeContext& node, Importer at_bounds);

}  // namespace smelt::importer
