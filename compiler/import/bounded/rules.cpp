#include "compiler/import/bounded/rules.h"

#include <algorithm>
#include <array>
#include <map>

#include "compiler/import/bounded/propagate.h"
#include "compiler/import/helpers.h"

namespace smelt::importer {
namespace {

/// The operators that need no rule of their own, where those of whole families do not have one.
std::map<std::string_view, Licence> usual_operators() {
  std::map<std::string_view, Licence> table;
  const auto add = [&](std::initializer_list<Family> families, const Licence& licence) {
    for (const Family& family : families) {
      for (const Operator& entry : family.operators) table[entry.name] = licence;
    }
  };
  add({activation_operators(), contrib_block_operators(), contrib_fused_operators(), contrib_quantised_operators(),
       control_operators(), elementwise_operators(), matrix_operators(), ml_operators(), normalisation_operators(),
       quantisation_operators(), random_operators(), selection_operators()},
      {});
  add({reduction_operators()}, {.sums = true});
  add({attention_operators(), contrib_attention_operators(), contrib_decoder_operators(),
       contrib_normalisation_operators()},
      {.fits_tables = true});
  for (const std::string_view name : {"Affine",
                                      "Concat",
                                      "Conv",
                                      "ConvTranspose",
                                      "Dropout",
                                      "GlobalMaxPool",
                                      "GridSample",
                                      "Identity",
                                      "ImageScaler",
                                      "MemcpyFromHost",
                                      "MemcpyToHost",
                                      "OneHot",
                                      "ParametricSoftplus",
                                      "RoiAlign",
                                      "Scale",
                                      "ScaledTanh",
                                      "SimplifiedLayerNormalization",
                                      "Transpose",
                                      "Trilu",
                                      "Unsqueeze"}) {
    table[name] = {};
  }
  for (const std::string_view name : {"Einsum", "GlobalLpPool", "LpNormalization"}) table[name] = {.sums = true};
  // These would divide by the bound.
  for (const std::string_view name : {"QLinearAveragePool", "QLinearGlobalAveragePool"}) table.erase(name);
  table["EmbedLayerNormalization"].sums = true;
  return table;
}

const Licence* licence_of(const Operator& entry) {
  static const std::map<std::string_view, Licence> table = usual_operators();
  static const Licence none;
  if (const auto found = table.find(entry.name); found != table.end()) return &found->second;
  return entry.import == import_by_function_body ? &none : nullptr;
}

const BoundedRule* rule_of(const Operator& entry) {
  for (const auto rules : {bounded_indexing_rules(), bounded_shape_rules(), bounded_window_rules()}) {
    if (const auto found = std::ranges::find(rules, entry.name, &BoundedRule::name); found != rules.end())
      return &*found;
  }
  return nullptr;
}

bool is_in(const Family& family, const Operator& entry) {
  return std::ranges::count(family.operators, entry.name, &Operator::name) > 0;
}

/// Two axes that meet may have different bounds, such as a mask's and that of the past and the new tokens together.
/// They are equally long, so the smaller holds for both. Each is an input and an axis of it.
void share_bound(NodeContext& node, const std::vector<std::pair<int, int64_t>>& axes) {
  Tracker& tracker = node.lengths;
  std::optional<Scalar> common;
  for (const auto& [input, axis] : axes) {
    if (node.shape(input)[axis] == 1) continue;
    const Scalar length = tracker.length(node.input(input), axis);
    common = common ? tracker.space.unify(*common, length) : length;
  }
  for (const auto& [input, axis] : axes) {
    if (!tracker.is_bounded(node.input(input), axis)) continue;
    Index shape = tracker.shape_of(node.input(input));
    shape[axis] = common.value();
    node.replace_input(input, tracker.trimmed(node.input(input), shape));
  }
}

void share_bounds(NodeContext& node, const Operator& entry) {
  const bool is_product = entry.name == "MatMul";
  const bool is_concat = entry.name == "Concat";
  if (!is_product && !is_concat &&
      (!is_in(elementwise_operators(), entry) || node.has("axis") || entry.name == "CastLike"))
    return;
  int64_t rank = 0;
  for (int input = 0; input < node.input_count(); ++input) rank = std::max(rank, node.rank(input));
  for (int64_t back = is_product ? 3 : 1; back <= rank; ++back) {
    if (is_concat && rank - back == node.axis("axis", {}, rank)) continue;
    std::vector<std::pair<int, int64_t>> axes;
    for (int input = 0; input < node.input_count(); ++input) {
      const bool takes_part = is_concat ? node.rank(input) == rank : node.rank(input) >= back;
      if (takes_part) axes.emplace_back(input, node.rank(input) - back);
    }
    share_bound(node, axes);
  }
  if (is_product && node.rank(0) > 0 && node.rank(1) > 0)
    share_bound(node, {{0, node.rank(0) - 1}, {1, std::max<int64_t>(node.rank(1) - 2, 0)}});
}

bool has_fixed_pads(NodeContext& node, const Operator& entry) {
  if (entry.name == "ConvTranspose") return !node.has("output_shape");
  if (!node.has("auto_pad") || !node.text("auto_pad").starts_with("SAME")) return true;
  return std::ranges::all_of(node.integers("strides"), [](int64_t stride) { return stride == 1; });
}

/// Each tensor among some operands.
std::vector<ValueId> tensors_of(const std::vector<Operand>& operands) {
  std::vector<ValueId> values;
  for (const Operand& operand : operands) {
    if (operand.value != kNoValue) values.push_back(operand.value);
    if (operand.sequence) values.insert(values.end(), operand.sequence->begin(), operand.sequence->end());
  }
  return values;
}

/// Whether an output has the bound of an input as an extent, though it was not computed from that input.
bool may_have_lost_length(NodeContext& node, const std::vector<ValueId>& inputs, ValueId output) {
  if (node.lengths.is_derived(output) || std::ranges::count(inputs, output) > 0) return false;
  return std::ranges::any_of(inputs, [&](ValueId input) {
    return std::ranges::any_of(node.lengths.bounded_axes(input), [&](int64_t axis) {
      return std::ranges::count(node.graph[output].shape, node.graph[input].shape[axis]) > 0;
    });
  });
}

bool follows_lengths_itself(const Operator& entry) {
  return entry.name == "RoiAlign" ||
         std::ranges::any_of(std::array{control_operators(), random_operators(), selection_operators()},
                             [&](const Family& family) { return is_in(family, entry); });
}

bool takes_sizes_from_data(NodeContext& node, const BoundedRule& rule) {
  bool does = false;
  for (const char digit : rule.sizes) {
    const int input = digit - '0';
    if (!node.has_input(input) || !node.lengths.is_measurable(node.input(input))) continue;
    if (rule.measures_settings || node.lengths.space.subject.bound || !node.is_setting(node.input(input))) {
      does = true;
    } else {
      node.replace_input(
          input, node.graph.add_constant(node.fold(node.input(input), rule.name == "Reshape" ? "shape" : "size")));
    }
  }
  return does;
}

Index settled(LengthSpace& space, Index shape) {
  for (Scalar& length : shape) length = space.settle(length);
  return shape;
}

}  // namespace

bool takes_bounded_axes(const Operator& entry) { return rule_of(entry) != nullptr || licence_of(entry) != nullptr; }

void import_with_lengths(NodeContext& node, const Operator& entry) {
  Tracker& tracker = node.lengths;
  const auto set_first = [&](ValueId first) {
    if (first != kNoValue) node.set_output(0, first);
  };
  tracker.licence = {};
  const BoundedRule* rule = rule_of(entry);
  const bool takes_data = rule != nullptr && takes_sizes_from_data(node, *rule);
  if (takes_data) tracker.activate();
  if (!tracker.is_needed()) {
    set_first(entry.import(node));
    tracker.catch_up();  // The operator may have activated it.
    return;
  }

  tracker.catch_up();
  std::vector<Operand> inputs;
  for (int input = 0; input < node.input_count(); ++input) inputs.push_back(node.operand(input));
  const bool is_bounded = std::ranges::any_of(tensors_of(inputs), [&](ValueId id) { return tracker.is_bounded(id); });
  require(!is_bounded || takes_bounded_axes(entry), "it does not take a bounded axis\n{}",
          "give the dimension a fixed extent, or a list of them");
  const auto settings = tail(inputs, rule != nullptr ? std::min(rule->first_setting, node.input_count()) : 0);
  const bool takes_lengths =
      takes_data || std::ranges::any_of(tensors_of(settings), [&](ValueId id) { return tracker.is_symbolic(id); });

  tracker.licence = licence_of(entry) != nullptr ? *licence_of(entry) : Licence();
  tracker.licence.has_fixed_pads = has_fixed_pads(node, entry);
  if (is_bounded && entry.name.ends_with("Attention"))
    require(node.rank(0) == 0 || !tracker.is_bounded(node.input(0), node.rank(0) - 1),
            "its heads must have a fixed size");
  if (is_bounded) share_bounds(node, entry);
  const bool has_rule = rule != nullptr && (is_bounded || takes_lengths);
  set_first(has_rule ? rule->import(node, entry.import) : entry.import(node));
  tracker.catch_up();

  const bool is_trusted = has_rule || follows_lengths_itself(entry) || entry.import == import_by_function_body;
  for (int index = 0; index < node.output_count(); ++index) {
    const ValueId output = node.output(index).value;
    if (!node.wants_output(index) || output == kNoValue) continue;
    require(is_trusted || entry.name == "CastLike" || !may_have_lost_length(node, tensors_of(inputs), output),
            "its output {} is not supported with a bounded axis", index);
    if (tracker.is_derived(output)) node.set_output(index, tracker.trimmed(output, tracker.shape_of(output)));
  }
  tracker.catch_up();
  tracker.licence = {};
}

std::optional<Index> integers_from(NodeContext& node, int index, std::string_view name) {
  LengthSpace& space = node.lengths.space;
  if (!node.has_input(index) && !node.has(name)) return std::nullopt;
  Index list;
  if (node.has_input(index)) {
    for (const Scalar element : node.lengths.elements(node.input(index), name))
      list.push_back(cast(element, DType::I64));
  } else {
    for (const int64_t number : node.integers(name)) list.push_back(space.integer(number));
  }
  return list;
}

BoundedMap::BoundedMap(NodeContext& node, Index shape)
    : MapBuilder(node.graph, Tracker::bounds_of(settled(node.lengths.space, shape))),
      tracker_(node.lengths),
      shape_(std::move(shape)) {
  element_count(domain());  // Refuses an overflowing shape.
}

Index unflatten_true(Scalar position, const Index& shape) {
  Index index(shape.size());
  for (size_t axis = shape.size(); axis-- > 1;) {
    ExprBuilder& map = *position.builder;
    const int64_t most = position.instr().range.max;
    const std::optional<int64_t> extent = LengthSpace::number(shape[axis]);
    const Scalar divisor = maximum(shape[axis], 1);
    // In 32 bits where it can be, since a GPU divides those far faster.
    const DType type = std::max(most, LengthSpace::bound(divisor)) <= INT32_MAX ? DType::I32 : DType::I64;
    const Scalar outer = extent ? map.quotient(position, std::max<int64_t>(*extent, 1))
                                : clamp(cast(cast(position, type) / cast(divisor, type), DType::I64), 0, most);
    index[axis] = extent ? map.remainder(position, std::max<int64_t>(*extent, 1)) : position - outer * divisor;
    position = outer;
  }
  if (!shape.empty()) index[0] = position;
  return index;
}

Scalar flatten_true(ExprBuilder& map, const Index& index, const Index& shape) {
  Scalar position = map.integer(0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t most = checked_mul(position.instr().range.max, LengthSpace::bound(shape[axis]));
    position = clamp(position * shape[axis], 0, most) + index[axis];
  }
  return position;
}

}  // namespace smelt::importer
