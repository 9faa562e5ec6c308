#include "compiler/passes/row_dependence.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "compiler/ir/access.h"
#include "compiler/ir/origins.h"
#include "compiler/ir/scalar.h"

namespace smelt {
namespace {

/// Where a value has its rows: an element belongs to row `index[axis] / inner % rows`.
struct RowAxis {
  int64_t axis = 0;
  int64_t inner = 1;

  auto operator<=>(const RowAxis&) const = default;
};

bool depends_on(Scalar value, Scalar coord) { return uses_axis(value.builder->finish(value), coord.instr().integer); }

/// By how much an index grows with `term`, where that is one of its terms; else 0.
int64_t factor_of(Scalar index, Scalar term) {
  if (index.id == term.id) return 1;
  const Instr& sum = index.instr();
  const auto found = std::ranges::find(sum.args, term.id);
  return sum.op == Op::Affine && found != sum.args.end() ? sum.factors[found - sum.args.begin()] : 0;
}

/// The element of a constant such as arange, as arithmetic on its index. Exporters pick each row's own data by these.
std::optional<Scalar> as_arithmetic(const Value& value, const Index& index) {
  if (!value.constant || value.trained || (value.type != DType::I64 && value.type != DType::I32)) return std::nullopt;
  const Tensor& table = *value.constant;
  const auto is_moderate = [&](int64_t at) { return table.integer(at) >= INT32_MIN && table.integer(at) <= INT32_MAX; };
  if (!std::ranges::all_of(std::views::iota(int64_t{0}, table.size()), is_moderate)) return std::nullopt;
  // Only the part that the index reaches counts: GatherND's table has a column for each axis.
  const Dims strides = row_major_strides(value.shape);
  Shape reached = value.shape;
  int64_t first = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis].instr().op != Op::Constant) continue;
    reached[axis] = 1;
    first += index[axis].instr().integer * strides[axis];
  }
  Dims steps(strides.size());
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    if (reached[axis] > 1) steps[axis] = table.integer(first + strides[axis]) - table.integer(first);
  }
  for (int64_t at = 0; at < table.size(); ++at) {
    int64_t position = first;
    int64_t expected = table.integer(first);
    for (size_t axis = 0; axis < steps.size(); ++axis) {
      const int64_t coord = at / strides[axis] % reached[axis];
      position += coord * strides[axis];
      expected += coord * steps[axis];
    }
    if (table.integer(position) != expected) return std::nullopt;
  }
  return cast(index[0].builder->flatten(index, steps) + table.integer(first), value.type);
}

/// Works back from the outputs. A *claim* on a value says that each of its rows, along some RowAxis, is the same
/// function of that row of the inputs. A node meets a claim on its result by claims on its operands.
class RowProof {
 public:
  RowProof(const Graph& graph, int64_t rows)
      : graph_(graph), uses_(graph), rows_(rows), claims_(graph.values.size()), varies_(depends_on_inputs(graph)) {}

  std::string run() {
    for (const Port& port : graph_.outputs) {
      if (!claim(port.value, {})) return "an output is a constant whose rows differ";
    }
    for (const Node& node : graph_.nodes | std::views::reverse) {
      for (size_t result = 0; result < node.outputs.size(); ++result) {
        for (const RowAxis rows : claims_[node.outputs[result]]) {
          if (!meets(node, result, rows)) return "rows may be mixed or told apart in " + describe(node.origins);
        }
      }
    }
    return "";
  }

 private:
  /// False where it is plain already that the claim fails.
  bool claim(ValueId id, RowAxis rows) {
    const Value& value = graph_[id];
    if (value.size() == 0) return true;
    if (value.shape[rows.axis] % (rows.inner * rows_) != 0) return false;
    if (uses_.is_input(id)) return rows == RowAxis{};
    const bool is_new = claims_[id].insert(rows).second;
    return !is_new || !value.constant || has_equal_rows(*value.constant, rows);
  }

  bool has_equal_rows(const Tensor& tensor, RowAxis rows) const {
    const size_t run = size_of(tensor.type(), row_major_strides(tensor.shape())[rows.axis] * rows.inner);
    const std::string_view bytes = tensor.byte_view();
    for (size_t start = 0; start < bytes.size(); start += run * rows_) {
      if (bytes.substr(start, run * (rows_ - 1)) != bytes.substr(start + run, run * (rows_ - 1))) return false;
    }
    return true;
  }

  /// Claims the same rows of the operands in `own`, or that they broadcast. All rows share the other operands.
  bool passes_on(const Node& node, RowAxis rows, const std::function<bool(size_t)>& own) {
    for (size_t at = 0; at < node.inputs.size(); ++at) {
      const ValueId id = node.inputs[at];
      if (own(at) && graph_[id].shape[rows.axis] != 1 ? !claim(id, rows) : varies_[id]) return false;
    }
    return true;
  }

  bool meets(const Node& node, size_t result, RowAxis rows) {
    const int64_t axis = rows.axis;
    const auto all = [](size_t) { return true; };
    const auto spares = [&](const Dims& axes) { return !std::ranges::count(axes, axis) && passes_on(node, rows, all); };
    return std::visit(
        Overloaded{
            [&](const Map& map) { return map_meets(node, map.expr, rows); },
            [&](const Conv&) { return axis == 0 && passes_on(node, rows, [](size_t at) { return at == 0; }); },
            [&](const MatMul&) {
              const int64_t m = graph_[node.output()].rank() - 2;
              return axis <= m && passes_on(node, rows, [&](size_t at) { return at == 0 || (at == 1 && axis < m); });
            },
            [&](const Attention&) {
              if (axis == 1 && graph_[node.inputs[1]].shape[1] != graph_[node.output()].shape[1]) return false;
              return axis <= 2 && passes_on(node, rows, [&](size_t at) { return axis < 2 || (at != 1 && at != 2); });
            },
            [&](const Recurrent&) { return recurrent_meets(node, result, rows); },
            [&](const Pool&) { return axis < 2 && spares({}); },
            [&](const Scatter&) { return spares({1}); },
            [&](const auto& op) {
              if constexpr (requires { op.axes; }) {
                return spares(op.axes);
              } else if constexpr (requires { op.axis; }) {
                return spares({op.axis});
              } else {
                return false;
              }
            },
        },
        node.op);
  }

  bool recurrent_meets(const Node& node, size_t result, RowAxis rows) {
    if (rows.axis != (result == 0 ? 2 : 1)) return false;
    for (size_t at = 0; at < node.inputs.size(); ++at) {
      const ValueId id = node.inputs[at];
      const bool is_shared = at == Recurrent::kWeights || at == Recurrent::kBias || at == Recurrent::kPeepholes;
      if (is_shared ? varies_[id] : !claim(id, {at == Recurrent::kLengths ? 0 : 1, rows.inner})) return false;
    }
    return true;
  }

  /// Evaluates the Map with the row as a coordinate of its own. That may serve to load the same row of an operand, and
  /// for nothing else.
  bool map_meets(const Node& node, const Expr& expr, RowAxis rows) {
    Shape domain = graph_[node.output()].shape;
    const int64_t rank = std::ssize(domain);
    domain[rows.axis] /= rows.inner * rows_;
    domain.insert(domain.end(), {rows_, rows.inner});
    ExprBuilder builder(domain);
    const Scalar row = builder.coord(rank);
    Index position = builder.coords();
    position[rows.axis] = (position[rows.axis] * rows_ + row) * rows.inner + position.back();
    position.resize(rank);

    bool holds = true;
    const auto read = [&](int64_t input, Index index) {
      const ValueId id = node.inputs[input];
      const Value& value = graph_[id];
      const auto found = std::ranges::find_if(index, [&](Scalar part) { return depends_on(part, row); });
      if (found == index.end()) {
        holds = holds && !varies_[id];
      } else if (const std::optional<Scalar> arithmetic = as_arithmetic(value, index)) {
        return *arithmetic;
      } else if (const int64_t inner = factor_of(*found, row); inner > 0) {
        holds = holds && builder.remainder(builder.quotient(*found, inner), rows_).id == row.id &&
                claim(id, {found - index.begin(), inner});
        *found = *found - row * inner;
      } else {
        holds = false;
      }
      return builder.load(input, value.type, value.shape, index);
    };
    return !depends_on(builder.splice(expr, position, read).back(), row) && holds;
  }

  const Graph& graph_;
  Uses uses_;
  int64_t rows_;
  std::vector<std::set<RowAxis>> claims_;
  std::vector<bool> varies_;  ///< Whether a value is computed from an input.
};

}  // namespace

std::string row_dependence(const Graph& graph) {
  if (graph.lengths) return "it has bounded dimensions or state";
  std::set<int64_t> extents;
  for (const std::vector<Port>* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports) extents.insert(graph[port.value].rank() > 0 ? graph[port.value].shape[0] : 0);
  }
  if (graph.inputs.empty() || extents.size() != 1 || extents.contains(0)) return "there is no common first axis";
  const int64_t rows = *extents.begin();
  return rows == 1 ? "" : RowProof(graph, rows).run();
}

}  // namespace smelt
