#pragma once

#include "compiler/ir/map_builder.h"
#include "compiler/passes/rewriter.h"

/// What the passes that turn masks into key ranges share.
namespace smelt {

/// An element of a value, computed through the Maps that give it. `read` stands for the values behind those.
Scalar read_through_maps(Rewriter& rewriter, MapBuilder& map, ValueId value, const Index& index,
                         const std::function<Scalar(ValueId, const Index&)>& read);

/// Text that is equal for Attention nodes which treat their scores alike.
std::string masking_of(const Graph& graph, Node node);

}  // namespace smelt
