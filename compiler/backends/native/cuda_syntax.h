#pragma once

#include <string>
#include <vector>

#include "compiler/ir/expr_builder.h"
#include "compiler/ir/operations.h"

/// How the IR's types and scalar operations are spelled in a kernel, with the helpers of kernels/device.
namespace smelt::native {

/// An element in memory, such as "f16", and the type that it is computed in, such as "f32".
std::string storage_name(DType type);
std::string compute_name(DType type);

/// The accumulator of team.cuh, such as "Sum<f32>".
std::string accumulator_name(Combiner combiner, DType type);

/// The type of the variable that holds an instruction: an I64 whose range fits 32 bits is kept in 32.
std::string variable_type(const Instr& instr);

std::string literal(double value, DType type);

/// Any instruction but a Coord or a Load, given the spelling of its arguments.
std::string spell(const ExprBuilder& builder, const Instr& instr, std::vector<std::string> args);

/// Indents source by its braces, whatever indentation it had.
std::string indent(const std::string& source);

}  // namespace smelt::native
