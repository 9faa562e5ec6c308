// The one file that includes protobuf and libonnx, whose headers are slow to compile.

#include <fmt/format.h>
#include <onnx/defs/parser.h>
#include <onnx/defs/schema.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "compiler/import/model_file.h"
#include "compiler/import/onnx_model.h"
#include "compiler/support/error.h"
#include "compiler/support/spelling.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

using Kind = OnnxAttribute::Kind;
using onnx::AttributeProto;
using onnx::TensorProto;

struct TypeCode {
  DType type;
  int code;
  std::string_view onnx_name;
};

constexpr TypeCode kTypeCodes[] = {{DType::Bool, TensorProto::BOOL, "bool"},
                                   {DType::I8, TensorProto::INT8, "int8"},
                                   {DType::I16, TensorProto::INT16, "int16"},
                                   {DType::I32, TensorProto::INT32, "int32"},
                                   {DType::I64, TensorProto::INT64, "int64"},
                                   {DType::U8, TensorProto::UINT8, "uint8"},
                                   {DType::U16, TensorProto::UINT16, "uint16"},
                                   {DType::U32, TensorProto::UINT32, "uint32"},
                                   {DType::U64, TensorProto::UINT64, "uint64"},
                                   {DType::F16, TensorProto::FLOAT16, "float16"},
                                   {DType::BF16, TensorProto::BFLOAT16, "bfloat16"},
                                   {DType::F32, TensorProto::FLOAT, "float"},
                                   {DType::F64, TensorProto::DOUBLE, "double"},
                                   {DType::E4M3, TensorProto::FLOAT8E4M3FN, "float8e4m3fn"},
                                   {DType::E5M2, TensorProto::FLOAT8E5M2, "float8e5m2"}};

constexpr std::pair<Kind, AttributeProto::AttributeType> kAttributeKinds[] = {
    {Kind::Integer, AttributeProto::INT},         {Kind::Real, AttributeProto::FLOAT},
    {Kind::Text, AttributeProto::STRING},         {Kind::Integers, AttributeProto::INTS},
    {Kind::Reals, AttributeProto::FLOATS},        {Kind::Texts, AttributeProto::STRINGS},
    {Kind::Tensor, AttributeProto::TENSOR},       {Kind::Graph, AttributeProto::GRAPH},
    {Kind::Tensor, AttributeProto::SPARSE_TENSOR}};

std::optional<DType> find_type(int64_t code) {
  const auto* found = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  return found != std::end(kTypeCodes) ? std::optional(found->type) : std::nullopt;
}

std::string name_of_code(int64_t code) {
  if (const std::optional<DType> type = find_type(code)) return std::string(name_of(*type));
  if (code < 0 || code > onnx::TensorProto_DataType_DataType_MAX) return fmt::format("number {}", code);
  return lower_case(onnx::TensorProto_DataType_Name(static_cast<int>(code)));
}

Kind kind_of(AttributeProto::AttributeType type) {
  for (const auto& [kind, code] : kAttributeKinds) {
    if (code == type) return kind;
  }
  return Kind::Other;
}

std::string domain_of(const std::string& spelling) { return spelling.empty() ? std::string(kDefaultDomain) : spelling; }

std::string spelling_of(std::string_view domain) { return std::string(domain == kDefaultDomain ? "" : domain); }

/// From one of the typed lists, which hold narrow types widened and the 16-bit floats as their bits.
template <typename List>
Tensor tensor_from_list(const TensorType& type, const List& list) {
  if (list.size() != element_count(type.shape)) {
    throw InputError("it holds {} elements, but has the shape {}", list.size(), format_shape(type.shape));
  }
  Tensor tensor(type.type, type.shape);
  const int64_t width = size_of(type.type);
  for (int i = 0; i < list.size(); ++i) std::memcpy(tensor.bytes() + i * width, &list[i], width);
  return tensor;
}

Tensor inline_tensor(const TensorProto& proto, const TensorType& type) {
  if (proto.has_raw_data()) {
    const std::string& raw = proto.raw_data();
    const int64_t bytes = element_count(type.shape) * size_of(type.type);
    if (std::ssize(raw) != bytes) {
      throw InputError("it holds {} bytes, but its shape {} takes {}", raw.size(), format_shape(type.shape), bytes);
    }
    Tensor tensor(type.type, type.shape);
    std::memcpy(tensor.bytes(), raw.data(), raw.size());
    return tensor;
  }
  switch (type.type) {
    case DType::F32: return tensor_from_list(type, proto.float_data());
    case DType::F64: return tensor_from_list(type, proto.double_data());
    case DType::I64: return tensor_from_list(type, proto.int64_data());
    case DType::U32:
    case DType::U64: return tensor_from_list(type, proto.uint64_data());
    default: return tensor_from_list(type, proto.int32_data());
  }
}

DeclaredPort convert_port(const onnx::ValueInfoProto& proto) {
  DeclaredPort port{.name = proto.name()};
  const onnx::TypeProto& type = proto.type();
  if (!type.has_tensor_type()) {
    port.type_name = type.has_sequence_type()        ? "sequence"
                     : type.has_optional_type()      ? "optional"
                     : type.has_map_type()           ? "map"
                     : type.has_sparse_tensor_type() ? "sparse tensor"
                                                     : "undefined";
    return port;
  }
  port.type = find_type(type.tensor_type().elem_type());
  port.type_name = name_of_code(type.tensor_type().elem_type());
  if (!type.tensor_type().has_shape()) return port;
  port.shape.emplace();
  for (const auto& dim : type.tensor_type().shape().dim()) {
    // Some exporters write -1 for an open dimension.
    const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    port.shape->push_back({fixed ? std::optional(dim.dim_value()) : std::nullopt, dim.dim_param()});
  }
  const std::optional<DType> bytes = four_bit_type(type.tensor_type().elem_type());
  if (!bytes || !std::ranges::all_of(*port.shape, [](const auto& dim) { return dim.extent.has_value(); })) return port;
  Shape& shape = port.four_bit_shape.emplace();
  for (const DeclaredPort::Dimension& dim : *port.shape) shape.push_back(dim.extent.value_or(0));
  port.type = bytes;
  port.shape.emplace(1, DeclaredPort::Dimension{(element_count(shape) + 1) / 2});
  return port;
}

template <typename List>
Opsets convert_opsets(const List& list) {
  Opsets opsets;
  for (const onnx::OperatorSetIdProto& opset : list) opsets[domain_of(opset.domain())] = opset.version();
  return opsets;
}

/// Turns protobuf's messages into the structs of onnx_model.h.
struct Converter {
  fs::path source;
  mutable int tensor_count = 0;

  OnnxTensor tensor(const TensorProto& proto, bool takes_four_bits = false) const {
    OnnxTensor result{.name = proto.name(), .number = source.empty() ? 0 : ++tensor_count};
    try {
      const int code = proto.data_type();
      const std::optional<DType> bytes = takes_four_bits ? four_bit_type(code) : std::nullopt;
      result.type = {bytes ? *bytes : type_of_code(code), {proto.dims().begin(), proto.dims().end()}};
      check_size(result.type);
      if (bytes) result.four_bit_shape = std::exchange(result.type.shape, {(element_count(result.type.shape) + 1) / 2});
      if (proto.has_segment()) throw InputError("it is stored in segments, which smelt does not read");
      if (proto.data_location() == TensorProto::EXTERNAL) {
        std::map<std::string, std::string> fields;
        for (const auto& entry : proto.external_data()) fields[entry.key()] = entry.value();
        result.data = locate_external_data(fields, result.type, source);
      } else {
        result.data = inline_tensor(proto, result.type);
      }
    } catch (const InputError& error) {
      result.problem = error.what();
    }
    return result;
  }

  OnnxTensor tensor(const onnx::SparseTensorProto& proto) const {
    const auto values = std::make_shared<OnnxTensor>(tensor(proto.values()));
    const auto indices = std::make_shared<OnnxTensor>(tensor(proto.indices()));
    OnnxTensor result{values->name,
                      values->problem,
                      {values->type.type, {proto.dims().begin(), proto.dims().end()}},
                      SparseData{values, indices},
                      values->number};
    try {
      if (result.problem.empty()) check_sparse(result);
    } catch (const InputError& error) {
      result.problem = error.what();
    }
    return result;
  }

  OnnxAttribute attribute(const AttributeProto& proto) const {
    OnnxAttribute result{.name = proto.name(), .kind = kind_of(proto.type()), .reference = proto.ref_attr_name()};
    if (!result.reference.empty()) return result;
    switch (result.kind) {
      case Kind::Integer: result.integers = {proto.i()}; break;
      case Kind::Real: result.reals = {proto.f()}; break;
      case Kind::Text: result.texts = {proto.s()}; break;
      case Kind::Integers: result.integers.assign(proto.ints().begin(), proto.ints().end()); break;
      case Kind::Reals: result.reals.assign(proto.floats().begin(), proto.floats().end()); break;
      case Kind::Texts: result.texts.assign(proto.strings().begin(), proto.strings().end()); break;
      case Kind::Tensor:
        result.tensor =
            std::make_shared<OnnxTensor>(proto.has_sparse_tensor() ? tensor(proto.sparse_tensor()) : tensor(proto.t()));
        break;
      case Kind::Graph: result.graph = std::make_shared<OnnxGraph>(graph(proto.g())); break;
      case Kind::Other: break;
    }
    return result;
  }

  OnnxNode node(const onnx::NodeProto& proto) const {
    OnnxNode result{proto.name(), domain_of(proto.domain()), proto.op_type(), proto.overload()};
    result.inputs.assign(proto.input().begin(), proto.input().end());
    result.outputs.assign(proto.output().begin(), proto.output().end());
    for (const auto& each : proto.attribute()) result.attributes.push_back(attribute(each));
    return result;
  }

  OnnxGraph graph(const onnx::GraphProto& proto) const {
    OnnxGraph result;
    for (const auto& each : proto.input()) result.inputs.push_back(convert_port(each));
    for (const auto& each : proto.output()) result.outputs.push_back(convert_port(each));
    for (const auto& each : proto.value_info()) result.annotations[each.name()] = convert_port(each);
    for (const DeclaredPort& port : result.outputs) result.annotations[port.name] = port;
    for (const auto& each : proto.initializer()) result.initializers.push_back(tensor(each, true));
    for (const auto& each : proto.sparse_initializer()) result.initializers.push_back(tensor(each));
    for (const auto& each : proto.node()) result.nodes.push_back(node(each));
    order_nodes(result);
    return result;
  }

  OnnxFunction function(const onnx::FunctionProto& proto) const {
    OnnxFunction result{.opsets = convert_opsets(proto.opset_import())};
    for (const std::string& name : proto.input()) result.body.inputs.push_back({name});
    for (const std::string& name : proto.output()) result.body.outputs.push_back({name});
    for (const auto& each : proto.node()) result.body.nodes.push_back(node(each));
    result.attribute_names.assign(proto.attribute().begin(), proto.attribute().end());
    for (const auto& each : proto.attribute_proto()) {
      result.attribute_names.push_back(each.name());
      result.defaults.push_back(attribute(each));
    }
    order_nodes(result.body);
    return result;
  }

  OnnxModel model(const onnx::ModelProto& proto) const {
    OnnxModel result{graph(proto.graph()), convert_opsets(proto.opset_import())};
    for (const auto& each : proto.functions()) {
      const FunctionKey key{domain_of(each.domain()), each.name(), each.overload()};
      if (!result.functions.emplace(key, function(each)).second) {
        throw InputError("the model defines the function {} twice", quote(each.name()));
      }
    }
    result.tensor_count = tensor_count;
    return result;
  }
};

/// Enough of a node for libonnx to choose its function body.
onnx::NodeProto node_proto(const OnnxNode& node) {
  onnx::NodeProto proto;
  proto.set_op_type(node.op_type);
  for (const std::string& name : node.inputs) proto.add_input(name);
  for (const std::string& name : node.outputs) proto.add_output(name);
  for (const OnnxAttribute& attribute : node.attributes) {
    AttributeProto& added = *proto.add_attribute();
    added.set_name(attribute.name);
    for (const auto& [kind, code] : kAttributeKinds) {
      if (kind == attribute.kind) added.set_type(code);
    }
    switch (attribute.kind) {
      case Kind::Integer: added.set_i(attribute.integers[0]); break;
      case Kind::Real: added.set_f(static_cast<float>(attribute.reals[0])); break;
      case Kind::Text: added.set_s(attribute.texts[0]); break;
      case Kind::Integers: added.mutable_ints()->Add(attribute.integers.begin(), attribute.integers.end()); break;
      default: throw InputError("the attribute {} is not supported", quote(attribute.name));
    }
  }
  return proto;
}

onnx::TypeProto type_proto(const std::optional<TensorType>& type) {
  onnx::TypeProto proto;
  if (!type) return proto;
  proto.mutable_tensor_type()->set_elem_type(std::ranges::find(kTypeCodes, type->type, &TypeCode::type)->code);
  onnx::TensorShapeProto& shape = *proto.mutable_tensor_type()->mutable_shape();
  for (const int64_t extent : type->shape) shape.add_dim()->set_dim_value(extent);
  return proto;
}

}  // namespace

std::optional<OnnxModel> parse_binary_model(std::istream& bytes, const fs::path& source) {
  onnx::ModelProto proto;
  if (!proto.ParseFromIstream(&bytes) || !proto.has_graph()) return std::nullopt;
  return Converter{source}.model(proto);
}

OnnxModel parse_text_model(const std::string& text, const fs::path& source) {
  onnx::ModelProto proto;
  std::string failure;
  try {
    onnx::OnnxParser parser(text.c_str());
    if (const auto status = parser.Parse(proto); !status.IsOK()) failure = status.ErrorMessage();
  } catch (const std::exception& error) {
    failure = fmt::format("a malformed or too large number ({})", error.what());
  }
  if (!failure.empty()) throw InputError("the text is no valid ONNX model: {}", failure);
  return Converter{source}.model(proto);
}

std::optional<OnnxTensor> parse_tensor(std::string_view bytes, const fs::path& source) {
  TensorProto proto;
  if (!proto.ParseFromString(bytes) || !proto.has_data_type()) return std::nullopt;
  return Converter{source}.tensor(proto, true);
}

std::optional<DType> four_bit_type(int64_t code) {
  if (code != TensorProto::INT4 && code != TensorProto::UINT4) return std::nullopt;
  return code == TensorProto::INT4 ? DType::I8 : DType::U8;
}

DType type_of_code(int64_t code) {
  if (const std::optional<DType> type = find_type(code)) return *type;
  throw InputError("the element type {} is not supported", name_of_code(code));
}

int64_t newest_opset(std::string_view domain) {
  return onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at(spelling_of(domain)).second;
}

std::optional<Schema> find_schema(std::string_view domain, const std::string& op_type, int64_t opset) {
  const onnx::OpSchema* found =
      onnx::OpSchemaRegistry::Instance()->GetSchema(op_type, static_cast<int>(opset), spelling_of(domain));
  if (found == nullptr) return std::nullopt;
  Schema schema{found->since_version(), found->min_input(), found->max_input(), found->max_output()};
  for (const auto& formal : found->inputs()) {
    Schema::Input& input = schema.inputs.emplace_back();
    input.name = formal.GetName();
    input.required = formal.GetOption() == onnx::OpSchema::Single;
    if (formal.GetIsHomogeneous()) input.type_variable = formal.GetTypeStr();
    for (const std::string* allowed : formal.GetTypes()) {
      for (const TypeCode& entry : kTypeCodes) {
        if (*allowed == fmt::format("tensor({})", entry.onnx_name)) input.types.push_back(entry.type);
      }
    }
  }
  for (const auto& [name, attribute] : found->attributes()) {
    schema.attributes[name] = {kind_of(attribute.type), attribute.required};
  }
  return schema;
}

OnnxFunction standard_function(const OnnxNode& node, int64_t opset,
                               const std::vector<std::optional<TensorType>>& inputs) {
  const int version = static_cast<int>(opset);
  const onnx::OpSchema& schema = *onnx::OpSchemaRegistry::Instance()->GetSchema(node.op_type, version, "");
  onnx::FunctionProto proto;
  bool built = false;
  if (schema.HasContextDependentFunction()) {
    const onnx::NodeProto call = node_proto(node);
    std::vector<onnx::TypeProto> types;
    for (const std::optional<TensorType>& input : inputs) types.push_back(type_proto(input));
    try {
      built = schema.BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(call, types), proto, version);
    } catch (const std::exception& error) {
      throw InputError("ONNX cannot expand it: {}", error.what());
    }
  } else if (const onnx::FunctionProto* body = schema.GetFunction(version)) {
    proto = *body;
    built = true;
  }
  if (!built) throw InputError("ONNX has no function body for these inputs and attributes in opset {}", opset);
  OnnxFunction function = Converter{}.function(proto);
  function.opsets.try_emplace(std::string(kDefaultDomain), opset);
  for (const auto& [name, attribute] : schema.attributes()) {
    function.attribute_names.push_back(name);
    if (!attribute.default_value.has_type()) continue;
    function.defaults.push_back(Converter{}.attribute(attribute.default_value));
    function.defaults.back().name = name;
  }
  return function;
}

}  // namespace smelt::importer
