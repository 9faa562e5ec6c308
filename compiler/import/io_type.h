#pragma once

#include "compiler/import/import.h"

/// --io-type: the caller's float inputs and outputs have a type other than the model's. An input with a format keeps
/// that. Each function does nothing without the flag.
namespace smelt {

/// Reads "fp16" or "bf16". Throws InputError.
DType parse_io_type(const std::string& text);

/// Whether the flag decides the type of an input, which the model declares as `type`.
bool takes_io_type(const ImportOptions& options, const std::string& input, DType type);

/// Puts a converting Map behind each such input and in front of each float output. Fusion later absorbs them.
void convert_ports(Graph& graph, const ImportOptions& options);
void convert_ports(ModelDescription& description, const ImportOptions& options);

/// Gives float data for those inputs the types that the model declares.
void restore_declared_types(std::map<std::string, Tensor>& data, const std::vector<DeclaredPort>& inputs,
                            const ImportOptions& options);

}  // namespace smelt
