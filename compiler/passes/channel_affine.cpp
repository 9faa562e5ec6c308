#include "compiler/passes/channel_affine.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/map_builder.h"
#include "compiler/passes/rewriter.h"

namespace smelt {

bool is_finite(const Tensor& tensor) {
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (!std::isfinite(tensor.real(i))) return false;
  }
  return true;
}

std::optional<Affine> as_affine(Graph& graph, const Node& node, ValueId x, int64_t channel_axis) {
  const Expr& expr = node.as<Map>()->expr;
  const Shape shape = graph[x].shape;
  const DType type = compute_type(graph[x].type);
  MapBuilder map(graph, {shape[channel_axis]});
  Index position(shape.size(), map.integer(0));
  position[channel_axis] = map.coord(0);
  // With x at 0, each instruction gives its own shift.
  const std::vector<Scalar> shifts = map.splice(expr, position, [&](int64_t input, const Index& index) {
    return node.inputs[input] == x ? map.real(0, type) : map.read(node.inputs[input], index);
  });

  std::vector<std::optional<Scalar>> scales;  // None where an instruction does not depend on x.
  std::vector<bool> varies_in_space;
  for (const Instr& instr : expr.code) {
    const auto depends = [&](int arg) { return scales[arg].has_value(); };
    const bool reads_x = instr.op == Op::Load && node.inputs[instr.integer] == x;
    const bool varies = !reads_x && ((instr.op == Op::Coord && instr.integer != channel_axis) ||
                                     std::ranges::any_of(instr.args, [&](int arg) { return varies_in_space[arg]; }));
    varies_in_space.push_back(varies);
    if (reads_x || std::ranges::none_of(instr.args, depends)) {
      scales.push_back(reads_x ? std::optional(map.real(1, type)) : std::nullopt);
      continue;
    }
    if (varies || instr.args.size() != 2 || depends(instr.args[0]) == depends(instr.args[1])) return std::nullopt;
    const bool on_left = depends(instr.args[0]);
    const Scalar scale = *scales[instr.args[on_left ? 0 : 1]];
    const Scalar other = shifts[instr.args[on_left ? 1 : 0]];
    if (instr.op == Op::Add || instr.op == Op::Sub) {
      scales.emplace_back(instr.op == Op::Sub && !on_left ? -scale : scale);
    } else if (instr.op == Op::Mul || (instr.op == Op::Div && on_left)) {
      scales.emplace_back(binary(instr.op, scale, other));
    } else {
      return std::nullopt;
    }
  }
  if (!scales.back() || expr.result().op == Op::Load) return std::nullopt;

  Affine affine{.shift = fold_now(graph, map.add(shifts.back(), type))};
  if (scales.back()->id != map.real(1, type).id) affine.scale = fold_now(graph, map.add(*scales.back(), type));
  const bool finite =
      is_finite(*graph[affine.shift].constant) && (!affine.scale || is_finite(*graph[*affine.scale].constant));
  return finite ? std::optional(affine) : std::nullopt;
}

}  // namespace smelt
