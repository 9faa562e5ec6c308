#pragma once

#include <span>
#include <string_view>

#include "compiler/import/domains.h"
#include "compiler/import/node_context.h"

/// The table of ONNX operators. To add one, write its function in the file of its family in operators/, add a row to
/// the table at the end of that file, and regenerate docs/operators.md with `smelt operators`.
namespace smelt::importer {

struct Operator {
  std::string_view name;
  /// Adds the node's work to the graph. Returns its first output, or kNoValue if it has set that as it does the others.
  ValueId (*import)(NodeContext& node);
  std::string_view limits;  ///< For the manual.
  /// Only where ONNX has no schema. "X:T bias?:T -> 2 | axis:int" has the inputs X and, optionally, bias, at most two
  /// outputs, and an attribute. The types are T (one float type), F (any float), I (i32 or i64), Q (i8 or u8) and A
  /// (any), and "rest*:A" takes any number more. The kinds of attributes are int, float, string, ints and floats.
  std::string_view signature;
};

struct Family {
  std::string_view title;
  std::span<const Operator> operators;
  std::string_view domain = kDefaultDomain;
};

Family activation_operators();
Family attention_operators();
Family contrib_attention_operators();
Family contrib_block_operators();
Family contrib_decoder_operators();
Family contrib_fused_operators();
Family contrib_normalisation_operators();
Family contrib_quantised_operators();
Family control_operators();
Family convolution_operators();
Family elementwise_operators();
Family generator_operators();
Family indexing_operators();
Family matrix_operators();
Family ml_operators();
Family nonstandard_operators();
Family normalisation_operators();
Family quantisation_operators();
Family random_operators();
Family recurrent_operators();
Family reduction_operators();
Family sampling_operators();
Family selection_operators();
Family shape_operators();
Family signal_operators();

/// Imports the node as if it were this operator of the default domain, whose inputs and attributes it has.
ValueId import_as(NodeContext& node, std::string_view op_type);

/// The importer of an operator that ONNX defines well enough in terms of others.
ValueId import_by_function_body(NodeContext& node);

}  // namespace smelt::importer
