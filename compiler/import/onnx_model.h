#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/import/domains.h"
#include "compiler/import/import.h"

/// An ONNX model as plain structs, so that only onnx_proto.cpp has to compile protobuf's headers.
namespace smelt::importer {

using Opsets = std::map<std::string, int64_t>;

/// A checked range of a file beside the model.
struct ExternalData {
  fs::path file;
  int64_t offset = 0;
};

struct OnnxTensor;

/// The elements that are not 0. Each has a position, in [count], or an index, in [count, rank].
struct SparseData {
  std::shared_ptr<const OnnxTensor> values;
  std::shared_ptr<const OnnxTensor> indices;
};

struct OnnxTensor {
  std::string name;
  std::string problem;  ///< Why the tensor cannot be used. If it is set, the members below mean nothing.
  TensorType type;
  std::variant<Tensor, ExternalData, SparseData> data;
  int number = 0;  ///< Counts a model's tensors from 1. Those in ONNX's own functions have 0.
  /// Of an initialiser or a data file of 4-bit integers. `type` and `data` are then its bytes, as I8 or U8 by its sign.
  std::optional<Shape> four_bit_shape;
};

struct OnnxGraph;

struct OnnxAttribute {
  enum class Kind : uint8_t { Integer, Real, Text, Integers, Reals, Texts, Tensor, Graph, Other };

  std::string name;
  Kind kind = Kind::Other;
  std::string reference;  ///< In a function's body: the attribute of the call that this one stands for.
  // A single value is a list of one.
  std::vector<int64_t> integers;
  std::vector<double> reals;
  std::vector<std::string> texts;
  std::shared_ptr<const OnnxTensor> tensor;
  std::shared_ptr<const OnnxGraph> graph;
};

struct OnnxNode {
  std::string name;
  std::string domain;
  std::string op_type;
  std::string overload;
  std::vector<std::string> inputs;  ///< An empty name is an omitted input.
  std::vector<std::string> outputs;
  std::vector<OnnxAttribute> attributes;

  /// "Conv", or "com.microsoft.Gelu" outside the default domain.
  std::string full_type() const { return domain == kDefaultDomain ? op_type : domain + "." + op_type; }
};

/// A model's graph, a subgraph or the body of a function.
struct OnnxGraph {
  std::vector<DeclaredPort> inputs;
  std::vector<DeclaredPort> outputs;
  std::map<std::string, DeclaredPort> annotations;  ///< The declared types of outputs and intermediate tensors.
  std::vector<OnnxTensor> initializers;
  std::vector<OnnxNode> nodes;
  std::vector<std::string> captures;  ///< The names that it takes from the graphs around it. Set by order_nodes.
};

struct OnnxFunction {
  OnnxGraph body;
  Opsets opsets;
  std::vector<std::string> attribute_names;
  std::vector<OnnxAttribute> defaults;
};

/// Domain, name and overload.
using FunctionKey = std::tuple<std::string, std::string, std::string>;

struct OnnxModel {
  OnnxGraph graph;
  Opsets opsets;
  std::map<FunctionKey, OnnxFunction> functions;
  int tensor_count = 0;

  /// The local function that a node calls, or null.
  const OnnxFunction* function_of(const OnnxNode& node) const {
    const auto found = functions.find({node.domain, node.op_type, node.overload});
    return found != functions.end() ? &found->second : nullptr;
  }
};

/// What ONNX specifies for one version of an operator.
struct Schema {
  struct Input {
    std::string name;
    std::string type_variable;  ///< Inputs that share one have the same type. Empty where types may differ.
    std::vector<DType> types;
    bool required = false;
  };
  struct Attribute {
    OnnxAttribute::Kind kind = OnnxAttribute::Kind::Other;
    bool required = false;
  };

  int64_t version = 0;  ///< The opset that last changed the operator.
  int least_inputs = 0;
  int most_inputs = 0;
  int most_outputs = 0;
  std::vector<Input> inputs;  ///< The last stands for any further ones.
  std::map<std::string, Attribute> attributes;
};

// All that needs libonnx, in onnx_proto.cpp.

/// Nothing where the bytes are no ModelProto. `source` is the file that they came from.
std::optional<OnnxModel> parse_binary_model(std::istream& bytes, const fs::path& source);
/// Throws InputError with the parser's message.
OnnxModel parse_text_model(const std::string& text, const fs::path& source);
std::optional<OnnxTensor> parse_tensor(std::string_view bytes, const fs::path& source);

/// The type that ONNX numbers `code`. Throws InputError where smelt lacks it.
DType type_of_code(int64_t code);

/// For the number of a 4-bit integer type, I8 or U8 by its sign.
std::optional<DType> four_bit_type(int64_t code);

/// The newest opset that libonnx knows of one of ONNX's own domains.
int64_t newest_opset(std::string_view domain);
/// An operator of one of those as `opset` has it, or nothing.
std::optional<Schema> find_schema(std::string_view domain, const std::string& op_type, int64_t opset);
/// ONNX's own definition of a node in terms of other operators. An omitted input has no type. Throws InputError.
OnnxFunction standard_function(const OnnxNode& node, int64_t opset,
                               const std::vector<std::optional<TensorType>>& inputs);

}  // namespace smelt::importer
