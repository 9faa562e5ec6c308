#pragma once

#include "compiler/import/node_context.h"
#include "compiler/import/onnx_model.h"

/// Checks of a node against its schema, which spare each operator's importer from them. They throw InputError.
namespace smelt::importer {

/// The schema that an `Operator::signature` spells.
Schema parse_signature(std::string_view signature);

/// The number of inputs and outputs, and the names and kinds of the attributes.
void check_signature(const OnnxNode& node, const Schema& schema);

/// The presence and the element types of the inputs. Any float type passes where one does.
void check_inputs(const Graph& graph, const std::vector<Operand>& inputs, const Schema& schema);

}  // namespace smelt::importer
