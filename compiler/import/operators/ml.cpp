// The operators of ai.onnx.ml that take and give tensors of numbers. Where their specification is silent on shapes,
// they follow ONNX Runtime. Their float attributes, and most of their results, are f32.

#include <algorithm>

#include "compiler/import/helpers.h"
#include "compiler/import/operators.h"

namespace smelt::importer {
namespace {

using Elements = std::vector<Scalar>;

ValueId as_f32(NodeContext& node, int index) { return stored_as(node.graph, node.input(index), DType::F32); }

/// An input as f32 [samples, features]. A vector is one sample.
ValueId samples(NodeContext& node, int index) {
  require(node.rank(index) == 1 || node.rank(index) == 2, "the input must be [N, C] or [C], not {}",
          format_shape(node.shape(index)));
  return with_rank(node.graph, as_f32(node, index), 2);
}

ValueId list_of(Graph& graph, const std::vector<double>& numbers) {
  return real_constant(graph, DType::F32, {std::ssize(numbers)}, numbers);
}
ValueId list_of(Graph& graph, const Dims& numbers) { return integer_constant(graph, {std::ssize(numbers)}, numbers); }

/// A list of one number, or of one per feature, in a shape that broadcasts to the input.
ValueId per_feature(NodeContext& node, ValueId list, std::string_view name) {
  const int64_t count = node.graph[list].size();
  if (count == 1) return reshape(node.graph, list, {});
  require(node.rank(0) > 0 && count == node.shape(0).back(), "{} has {} numbers for the input {}", name, count,
          format_shape(node.shape(0)));
  return list;
}

/// Equality under which NaN matches NaN.
Scalar matches(Scalar a, Scalar b) {
  if (!is_float(a.type())) return equal(a, b);
  const Scalar same = equal(a, b);
  const Scalar either_is_number = equal(a, a) || equal(b, b);
  return same || !either_is_number;
}

ValueId import_array_feature_extractor(NodeContext& node) {
  require(node.rank(0) > 0, "a scalar has no features");
  const ValueId data = with_rank(node.graph, node.input(0), std::max<int64_t>(node.rank(0), 2));
  const ValueId indices = reshaped(node.graph, node.input(1), {element_count(node.shape(1))});
  return gather(node.graph, data, indices, node.graph[data].rank() - 1);
}

ValueId import_binarizer(NodeContext& node) {
  const DType type = is_float(node.type(0)) ? compute_type(node.type(0)) : DType::F64;
  return elementwise(node.graph, {node.input(0)},
                     [&](const Elements& e) { return cast(e[0], type) > node.real("threshold", 0); });
}

ValueId import_feature_vectorizer(NodeContext& node) {
  const Dims widths = node.integers("inputdimensions");
  require(std::ssize(widths) == node.input_count(), "inputdimensions {} must have an entry per input",
          format_dims(widths));
  std::vector<ValueId> parts;
  for (int index = 0; index < node.input_count(); ++index) {
    const ValueId features = samples(node, index);
    const Shape shape{node.graph[features].shape[0], widths[index]};
    element_count(shape);  // Refuses a negative or overflowing shape.
    parts.push_back(crop(node.graph, features, shape, {0, 0}));
  }
  return concatenate(node.graph, parts, 1);
}

ValueId import_imputer(NodeContext& node) {
  Graph& graph = node.graph;
  const bool is_real = is_float(node.type(0));
  const std::string_view name = is_real ? "imputed_value_floats" : "imputed_value_int64s";
  const ValueId imputed =
      per_feature(node, is_real ? list_of(graph, node.reals(name)) : list_of(graph, node.integers(name)), name);
  const double real = node.real("replaced_value_float", 0);
  const int64_t integer = node.integer("replaced_value_int64", 0);
  return elementwise(graph, {node.input(0), imputed}, [&](const Elements& e) {
    const Scalar is_missing = matches(e[0], is_real ? scalar_like(e[0], real) : scalar_like(e[0], integer));
    return select(is_missing, cast(e[1], e[0].type()), e[0]);
  });
}

/// LabelEncoder's "keys" or "values", from whichever attribute has them.
ValueId labels(NodeContext& node, const std::string& prefix) {
  if (node.has(prefix + "_tensor")) {
    const ValueId tensor = node.tensor(prefix + "_tensor");
    return reshaped(node.graph, tensor, {node.graph[tensor].size()});
  }
  if (node.has(prefix + "_floats")) return list_of(node.graph, node.reals(prefix + "_floats"));
  require(node.has(prefix + "_int64s"), "its {} must be numbers", prefix);
  return list_of(node.graph, node.integers(prefix + "_int64s"));
}

/// Whether each element of `x` is each of `keys`, along a new last axis. `term` makes the result of that and the key's
/// position.
ValueId compare_with_keys(Graph& graph, ValueId x, ValueId keys, DType type,
                          Scalar (*term)(Scalar found, Scalar position)) {
  const int64_t rank = graph[x].rank();
  MapBuilder map(graph, joined({graph[x].shape, graph[keys].shape}));
  const Index at = map.coords();
  const Scalar key = map.read(keys, {at[rank]});
  return map.add(term(matches(cast(map.read(x, part(at, 0, rank)), key.type()), key), at[rank]), type);
}

ValueId import_label_encoder(NodeContext& node) {
  Graph& graph = node.graph;
  const ValueId keys = labels(node, "keys");
  const ValueId values = labels(node, "values");
  require(graph[keys].size() > 0 && graph[keys].shape == graph[values].shape, "it has {} keys and {} values",
          graph[keys].size(), graph[values].size());
  require(is_float(graph[keys].type) == is_float(node.type(0)), "its keys are {}, but its input is {}",
          name_of(graph[keys].type), name_of(node.type(0)));
  node.ignore({"default_float", "default_int64", "default_string"});
  const DType type = graph[values].type;
  const ValueId fallback = node.has("default_tensor") ? reshaped(graph, node.tensor("default_tensor"), {})
                           : is_float(type) ? real_constant(graph, DType::F32, {}, {node.real("default_float", -0.0)})
                                            : integer_constant(graph, {}, {node.integer("default_int64", -1)});
  // Of equal keys, the last counts.
  const ValueId positions =
      compare_with_keys(graph, node.input(0), keys, DType::I32,
                        [](Scalar found, Scalar position) { return select(found, position, -1); });
  const ValueId last = reshape(graph, graph.add(Reduce{Combiner::Max, {node.rank(0)}}, {positions}), node.shape(0));
  MapBuilder map(graph, node.shape(0));
  const Scalar position = cast(map.read(last), DType::I64);
  const Scalar value = map.read(values, {position});
  const Scalar otherwise = cast(map.read(fallback), value.type());
  return map.add(select(position < 0, otherwise, value), type);
}

/// The input times the coefficients, which have a row per result, plus the intercepts.
ValueId linear_scores(NodeContext& node, int64_t results) {
  Graph& graph = node.graph;
  const ValueId x = samples(node, 0);
  const ValueId rows = real_constant(graph, DType::F32, {results, graph[x].shape[1]}, node.reals("coefficients"));
  std::vector<ValueId> operands{x, transpose(graph, rows, {1, 0})};
  if (node.has("intercepts")) operands.push_back(real_constant(graph, DType::F32, {results}, node.reals("intercepts")));
  return graph.add(MatMul{}, operands);
}

ValueId import_linear_classifier(NodeContext& node) {
  Graph& graph = node.graph;
  node.ignore({"multi_class"});  // It only tells how the model was trained.
  const Dims classes = node.integers("classlabels_ints");
  require(classes.size() >= 2, "it needs two or more classlabels_ints");
  const ValueId scores = linear_scores(node, std::ssize(classes));
  const std::string_view transform = node.choice("post_transform", {"NONE", "LOGISTIC", "SOFTMAX"});
  node.set_output(1, transform == "NONE" ? scores
                     : transform == "SOFTMAX"
                         ? graph.add(Softmax{{1}}, {scores})
                         : elementwise(graph, {scores}, [](const Elements& e) { return unary(Op::Sigmoid, e[0]); }));
  const ValueId best = pick(graph, graph.add(Reduce{Combiner::ArgMax, {1}}, {scores}), 1, 0);
  return gather(graph, list_of(graph, classes), best, 0);
}

ValueId import_linear_regressor(NodeContext& node) {
  node.choice("post_transform", {"NONE"});
  return linear_scores(node, node.integer("targets", 1));
}

ValueId import_normalizer(NodeContext& node) {
  Graph& graph = node.graph;
  const std::string_view norm = node.choice("norm", {"MAX", "L1", "L2"});
  const ValueId x = samples(node, 0);
  const auto measure = [&](const Elements& e) {
    return norm == "MAX" ? e[0] : norm == "L1" ? unary(Op::Abs, e[0]) : e[0] * e[0];
  };
  const ValueId totals =
      graph.add(Reduce{norm == "MAX" ? Combiner::Max : Combiner::Sum, {1}}, {elementwise(graph, {x}, measure)});
  const auto divide = [&](const Elements& e) {
    const Scalar quotient = e[0] / (norm == "L2" ? unary(Op::Sqrt, e[1]) : e[1]);
    return select(equal(e[1], 0), e[0], quotient);
  };
  return reshaped(graph, elementwise(graph, {x, totals}, divide), node.shape(0));
}

ValueId import_one_hot_encoder(NodeContext& node) {
  require(node.has("cats_int64s"), "its categories must be integers");
  require(node.flag("zeros", true),
          "zeros is 0, but a run cannot fail on an unknown category\nexport it with handle_unknown=\"ignore\"");
  return compare_with_keys(node.graph, node.input(0), list_of(node.graph, node.integers("cats_int64s")), DType::F32,
                           [](Scalar found, Scalar /*position*/) { return found; });
}

ValueId import_scaler(NodeContext& node) {
  Graph& graph = node.graph;
  const ValueId offset = per_feature(node, list_of(graph, node.reals("offset")), "offset");
  const ValueId scale = per_feature(node, list_of(graph, node.reals("scale")), "scale");
  const DType type = node.type(0) == DType::F64 ? DType::F64 : DType::F32;
  const auto rescale = [&](const Elements& e) {
    const Scalar x = cast(e[0], type);
    const Scalar centred = x - cast(e[1], type);
    return centred * cast(e[2], type);
  };
  return elementwise(graph, {node.input(0), offset, scale}, rescale, DType::F32);
}

constexpr Operator kOperators[] = {
    {"ArrayFeatureExtractor", import_array_feature_extractor},
    {"Binarizer", import_binarizer},
    {"FeatureVectorizer", import_feature_vectorizer},
    {"Imputer", import_imputer},
    {"LabelEncoder", import_label_encoder, "Numbers as keys and values."},
    {"LinearClassifier", import_linear_classifier,
     "Integer labels, with coefficients for each. `post_transform` NONE, LOGISTIC or SOFTMAX."},
    {"LinearRegressor", import_linear_regressor, "No `post_transform`."},
    {"Normalizer", import_normalizer},
    {"OneHotEncoder", import_one_hot_encoder, "Integer categories, with `zeros` 1."},
    {"Scaler", import_scaler},
};

}  // namespace

Family ml_operators() { return {"Traditional machine learning", kOperators, kMlDomain}; }

}  // namespace smelt::importer
