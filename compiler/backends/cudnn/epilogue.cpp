#include "compiler/backends/cudnn/epilogue.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "compiler/ir/access.h"
#include "compiler/ir/quantiser.h"

namespace smelt::cudnn {
namespace {

/// An instruction's value where instruction `variable` is x, if it is a smooth function of that alone.
std::optional<double> value_at(const Expr& expr, int id, int variable, double x) {
  std::vector<std::optional<double>> values(id + 1);
  for (int i = 0; i <= id; ++i) {
    const Instr& instr = expr[i];
    if (i == variable || instr.op == Op::Constant) values[i] = i == variable ? x : instr.real;
    if (values[i] || instr.args.empty() || !values[instr.args.front()] || !values[instr.args.back()]) continue;
    const double a = *values[instr.args.front()];
    const double b = *values[instr.args.back()];
    if (instr.op == Op::Add) values[i] = a + b;
    if (instr.op == Op::Mul) values[i] = a * b;
    if (instr.op == Op::Div) values[i] = a / b;
    if (instr.op == Op::Erf) values[i] = std::erf(a);
    if (instr.op == Op::Tanh) values[i] = std::tanh(a);
    if (instr.op == Op::Sigmoid) values[i] = 1 / (1 + std::exp(-a));
  }
  return values[id];
}

/// Exporters order the factors of these activations in many ways, so they are known by their values. Both sides are
/// analytic, so agreeing to float precision over a range is agreeing everywhere.
std::optional<OpKind> known_activation(const Expr& expr, int id, int variable) {
  using Function = double (*)(double);
  static constexpr std::pair<OpKind, Function> kKnown[] = {
      {OpKind::Swish, [](double x) { return x / (1 + std::exp(-x)); }},
      {OpKind::Gelu, [](double x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2)); }},
      {OpKind::GeluTanh,
       [](double x) { return x / 2 * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x))); }}};
  for (const auto& [kind, function] : kKnown) {
    const auto agrees = [&, function = function](double x) {
      const std::optional<double> value = value_at(expr, id, variable, x);
      return value && std::abs(*value - function(x)) <= 3e-7 * std::abs(x);
    };
    if (std::ranges::all_of(
            std::initializer_list<double>{0.7, -1e4, -9.0, -3.1, -1.6, -0.8, -0.1, 0.01, 0.3, 1.3, 2.2, 3.7, 11.0, 1e4},
            agrees)) {
      return kind;
    }
  }
  return std::nullopt;
}

class EpilogueTranslator {
 public:
  EpilogueTranslator(OpGraph& graph, const Task& task, const Frame& frame, int product)
      : graph_(graph),
        task_(task),
        frame_(frame),
        product_(product),
        map_(task.epilogue()),
        domain_(task.graph[task.anchor().output()].shape) {}

  std::optional<int> run() {
    if (map_ == nullptr) return with_bias(product_);
    for (const Instr& instr : expr().code) {
      follows_product_.push_back(reads_product(instr) ||
                                 std::ranges::any_of(instr.args, [&](int arg) { return follows_product_[arg]; }));
    }
    const Instr& result = expr().result();
    if (result.type == DType::F32) return translate(static_cast<int>(expr().code.size()) - 1);
    if (result.op == Op::Cast && result.type == DType::E4M3) {
      constexpr double kLargest = 448;
      return apply(OpKind::Max, {apply(OpKind::Min, {translate(result.args[0]), scalar(kLargest)}), scalar(-kLargest)});
    }
    // An engine rounds and saturates as it stores a byte, and can add no zero point in between.
    const auto quantiser = quantiser_of(result, [&](int id) -> const Instr& { return expr()[id]; });
    return quantiser && !quantiser->zero ? translate(quantiser->real) : std::nullopt;
  }

 private:
  const Expr& expr() const { return map_->as<Map>()->expr; }
  bool reads_product(const Instr& instr) const {
    return instr.op == Op::Load && map_->inputs[instr.integer] == task_.anchor().output();
  }
  bool is_literal(int id, double value) const { return expr()[id].op == Op::Constant && expr()[id].real == value; }

  bool multiplies_codes() const { return multiplies_bytes(task_.graph, task_.anchor()); }
  int scalar(double value) { return graph_.add_scalar(value, frame_.groups.size()); }

  std::optional<int> argument(ValueId value, const StridedAccess& access) {
    const std::optional<GraphTensor> tensor = frame_.project(domain_, access.strides);
    const DType type = task_.graph[value].type;
    if (!tensor || !(multiplies_codes() ? has_tensors_of(type) : compute_type(type) == DType::F32)) return std::nullopt;
    return graph_.add_argument(task_, task_.operand_of(value), access.offset, tensor->shape, tensor->strides);
  }

  std::optional<int> apply(OpKind kind, const std::vector<std::optional<int>>& inputs, DType type = DType::F32) {
    std::vector<int> tensors;
    for (const std::optional<int>& input : inputs) {
      if (!input) return std::nullopt;
      tensors.push_back(*input);
    }
    return graph_.add_op(kind, tensors, type);
  }

  std::optional<int> with_bias(std::optional<int> tensor) {
    const Node& anchor = task_.anchor();
    if (anchor.inputs.size() < 3) return tensor;
    StridedAccess access{Dims(domain_.size())};
    access.strides[anchor.is<Conv>() ? 1 : domain_.size() - 1] = task_.graph[anchor.inputs[2]].layout->strides[0];
    return apply(OpKind::Add, {tensor, argument(anchor.inputs[2], access)});
  }

  std::optional<int> translate(int id) {
    if (const auto known = tensors_.find(id); known != tensors_.end()) return known->second;
    const Instr& instr = expr()[id];
    std::optional<int> tensor;
    if (instr.op == Op::Constant && instr.type == DType::F32) {
      tensor = scalar(instr.real);
    } else if (reads_product(instr)) {
      tensor = with_bias(product_);
    } else if (instr.op == Op::Load) {
      const ValueId source = map_->inputs[instr.integer];
      const auto access = strided_access(expr(), domain_, instr, task_.graph[source].layout->strides);
      tensor = access ? argument(source, *access) : std::nullopt;
    } else if (instr.op == Op::Cast && instr.type == DType::F32 && multiplies_codes()) {
      tensor = translate(instr.args[0]);  // All arithmetic is in f32.
    } else if (follows_product_[id]) {
      tensor = translate_operation(id);
    }
    return tensors_[id] = tensor;
  }

  std::optional<int> translate_operation(int id) {
    static const std::map<Op, OpKind> kUnary{
        {Op::Neg, OpKind::Neg}, {Op::Abs, OpKind::Abs}, {Op::Sqrt, OpKind::Sqrt}, {Op::Exp, OpKind::Exp},
        {Op::Log, OpKind::Log}, {Op::Erf, OpKind::Erf}, {Op::Tanh, OpKind::Tanh}, {Op::Sigmoid, OpKind::Sigmoid}};
    const Instr& instr = expr()[id];
    const bool takes_off_zero_point = instr.op == Op::Sub && reads_product(expr()[instr.args[0]]);
    if (expr()[instr.args.back()].type != DType::F32 && !takes_off_zero_point) return std::nullopt;
    for (int variable = id - 1; variable >= 0 && instr.op == Op::Mul; --variable) {
      if (!follows_product_[variable]) continue;
      if (const std::optional<OpKind> kind = known_activation(expr(), id, variable))
        return apply(*kind, {translate(variable)});
    }
    if (kUnary.contains(instr.op)) return apply(kUnary.at(instr.op), {translate(instr.args[0])});
    if (instr.op == Op::Select && follows_product_[instr.args[0]] && follows_product_[instr.args[1]]) {
      return apply(OpKind::Select, {translate(instr.args[1]), translate(instr.args[2]), translate(instr.args[0])});
    }
    if (instr.args.size() != 2) return std::nullopt;
    const bool swapped = !follows_product_[instr.args[0]];
    return translate_binary(instr.op, instr.args[swapped ? 1 : 0], instr.args[swapped ? 0 : 1], swapped);
  }

  /// `main` follows from the product. It was the right operand if `swapped`.
  std::optional<int> translate_binary(Op op, int main, int other, bool swapped) {
    const Instr& left = expr()[main];
    const Instr& right = expr()[other];
    if (op == Op::Add && reads_product(left) && right.op == Op::Load && main != other && is_used_once(main)) {
      // The precompiled engines take the residual before the bias.
      return with_bias(apply(OpKind::Add, {product_, translate(other)}));
    }
    if (op == Op::Max && is_literal(other, 0)) return apply(OpKind::Relu, {translate(main)});
    if (op == Op::Min && right.op == Op::Constant && right.real > 0 && left.op == Op::Max &&
        is_literal(left.args[1], 0)) {
      const std::optional<int> clipped = apply(OpKind::Relu, {translate(left.args[0])});
      if (clipped) graph_.ops.back().ceiling = right.real;
      return clipped;
    }
    const auto plain = [&](OpKind kind, DType type = DType::F32) {
      return apply(kind, {translate(main), translate(other)}, type);
    };
    switch (op) {
      case Op::Add: return plain(OpKind::Add);
      case Op::Mul: return plain(OpKind::Mul);
      case Op::Min: return plain(OpKind::Min);
      case Op::Max: return plain(OpKind::Max);
      case Op::Sub: return swapped ? apply(OpKind::Neg, {plain(OpKind::Sub)}) : plain(OpKind::Sub);
      case Op::Div:
        return swapped ? apply(OpKind::Mul, {apply(OpKind::Reciprocal, {translate(main)}), translate(other)})
                       : plain(OpKind::Div);
      case Op::Less: return plain(swapped ? OpKind::Greater : OpKind::Less, DType::Bool);
      case Op::LessEqual: return plain(swapped ? OpKind::GreaterEqual : OpKind::LessEqual, DType::Bool);
      default: return std::nullopt;
    }
  }

  bool is_used_once(int id) const {
    return std::ranges::count_if(expr().code,
                                 [&](const Instr& instr) { return std::ranges::count(instr.args, id) > 0; }) == 1;
  }

  OpGraph& graph_;
  const Task& task_;
  const Frame& frame_;
  int product_;
  const Node* map_;
  Shape domain_;
  std::vector<bool> follows_product_;
  std::map<int, std::optional<int>> tensors_;
};

}  // namespace

std::optional<int> append_epilogue(OpGraph& graph, const Task& task, const Frame& frame, int product) {
  return EpilogueTranslator(graph, task, frame, product).run();
}

}  // namespace smelt::cudnn
