#include "compiler/tune/test_data.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "compiler/ir/node_kinds.h"
#include "compiler/ir/packed_matrix.h"
#include "compiler/ir/quantiser.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

/// A longer input repeats. The period is prime, so that no misplaced tile or wrapped index lands on equal values.
constexpr int64_t kPeriod = 131071;

/// The number of terms that a weight's elements are summed in, or 1.
int64_t fan_in(const Task& task, ValueId id) {
  const Value& value = task.graph[id];
  for (const Node& node : task.graph.nodes) {
    constexpr int64_t kSquareOfCode = 10'000;
    if (const auto matrix = packed_matrix(task.graph, node); matrix && matrix->scales == id)
      return task.graph[node.output()].shape.end()[-2] * kSquareOfCode;
    if (node.inputs.size() < 2 || node.inputs[1] != id) continue;
    if (node.is<Conv>()) return value.size() / value.shape[node.as<Conv>()->transposed ? 1 : 0];
    if (node.is<MatMul>()) return value.shape.end()[-2];
    if (node.is<Recurrent>()) return value.shape.back();
  }
  return 1;
}

/// A long sum of centred values is near 0. In fp32 a root or a reciprocal of it then magnifies mere rounding past the
/// tolerance, and in a chain it would hardly affect the result. Those sums get values of both signs with a mean.
double mean_of(const Task& task, ValueId id) {
  const Node& node = task.anchor();
  const bool is_precise = task.operand_value(task.input_count()).type == DType::F32;
  return node.is<Reduce>() && node.inputs[0] == id && (task.is_chain() || (is_precise && task.epilogue() != nullptr))
             ? 0.5
             : 0;
}

/// The size of a float that an integer product's epilogue reads. Its results must spread over the range of a byte,
/// since a wrong sum would not show in one that saturates.
double size_in_epilogue(const Task& task, ValueId id) {
  constexpr double kTypicalTerm = 8000;
  constexpr double kSpread = 64;
  const Node* map = task.epilogue();
  if (map == nullptr || is_fp8(task.graph[task.anchor().inputs[0]].type)) return 1;
  const Expr& expr = map->as<Map>()->expr;
  const auto is_load = [&](int arg) { return expr[arg].op == Op::Load && map->inputs[expr[arg].integer] == id; };
  const auto is_sum = [&](int arg) { return expr[arg].op == Op::Cast && expr[expr[arg].args[0]].type == DType::I32; };
  const bool scales_sum = std::ranges::any_of(expr.code, [&](const Instr& instr) {
    return instr.op == Op::Mul && std::ranges::any_of(instr.args, is_load) && std::ranges::any_of(instr.args, is_sum);
  });
  return scales_sum ? kSpread / kTypicalTerm / std::sqrt(fan_in(task, task.anchor().inputs[1])) : 1;
}

/// The size of the scale with which a norm or attention is quantised, if `id` is that. Smaller results would all be
/// codes near the zero point, or subnormal.
std::optional<double> size_of_last_scale(const Task& task, ValueId id) {
  constexpr double kGain = 64;
  const Node* map = task.epilogue();
  if (map == nullptr || !is_byte(task.graph[map->output()].type)) return std::nullopt;
  if (!task.anchor().is<Attention>() && !task.anchor().is<Norm>()) return std::nullopt;
  const Expr& expr = map->as<Map>()->expr;
  if (expr.result().op != Op::Cast) return std::nullopt;
  const auto quantiser = quantiser_of(expr.result(), [&](int arg) -> const Instr& { return expr[arg]; });
  const Instr& scaled = expr[quantiser ? quantiser->real : expr.result().args[0]];
  if (scaled.op != Op::Mul && scaled.op != Op::Div) return std::nullopt;
  const Instr& scale = expr[scaled.args[1]];
  if (scale.op != Op::Load || map->inputs[scale.integer] != id) return std::nullopt;
  return scaled.op == Op::Mul ? kGain : 1 / kGain;
}

/// Whether integers are numbers to compute with, and so take any value of their type.
bool spans_its_type(const Task& task, ValueId id) {
  const DType type = task.graph[id].type;
  const auto multiplies = [&](const Node& node) {
    return is_contraction(node) && !node.is<Attention>() && std::ranges::count(node.inputs, id) > 0;
  };
  return is_integer(type) && !task.anchor().is<Custom>() &&
         (size_of(type) <= 2 || std::ranges::any_of(task.graph.nodes, multiplies));
}

/// Wider integers mostly serve as indices or lengths.
int64_t integer_limit(const Task& task, ValueId id) {
  const Node& node = task.anchor();
  if (node.is<Recurrent>()) return task.graph[node.output()].shape[0] + 1;
  if (node.is<Scatter>() && id == node.inputs[1]) return task.graph[node.output()].shape[1];
  if (node.is<RegionPool>()) return task.graph[node.inputs[0]].shape[0];
  constexpr int64_t kOffsets = 1 << 14;
  if (multiplies_bytes(task.graph, node) && task.graph[id].size() > 1)
    return task.graph[id].type == DType::Bool ? 2 : kOffsets;
  return task.graph[id].type == DType::Bool ? 2 : 8;
}

Tensor random_elements(const Task& task, int input, int64_t count) {
  const ValueId id = task.operand_id(input);
  Tensor tensor(task.graph[id].type, {count});
  const double scale = std::sqrt(3.0 / static_cast<double>(std::max<int64_t>(fan_in(task, id), 3)));
  const int64_t limit = integer_limit(task, id);
  const double mean = mean_of(task, id);
  const std::optional<double> size =
      multiplies_bytes(task.graph, task.anchor()) ? size_in_epilogue(task, id) : size_of_last_scale(task, id);
  const bool is_any = spans_its_type(task, id);
  const int64_t drawn = std::min(count, kPeriod);
  uint64_t state = 0x9e3779b97f4a7c15ULL * (input + 1);
  for (int64_t i = 0; i < drawn; ++i) {
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    const double uniform = static_cast<double>(state >> 11) * 0x1p-52 - 1;
    if (is_fp8(tensor.type())) {
      tensor.set_real(i, 2 * uniform);
    } else if (is_float(tensor.type())) {
      tensor.set_real(i, size ? *size * (3 + uniform) / 4 : mean + scale * uniform);
    } else if (is_any) {
      tensor.set_integer(i, static_cast<int64_t>(std::rotr(state, 32)));
    } else {
      tensor.set_integer(i, static_cast<int64_t>(state >> 33) % limit);
    }
  }
  for (int64_t done = drawn * size_of(tensor.type()); done < tensor.byte_size(); done *= 2) {
    std::copy_n(tensor.bytes(), std::min(done, tensor.byte_size() - done), tensor.bytes() + done);
  }
  return tensor;
}

/// Masks most of the keys of each row, from alternate ends, as padding does.
void add_masks(Tensor& bias, int64_t keys) {
  const double masked = bias.type() == DType::F16 ? -65504 : -3.38e38;
  for (int64_t i = 0; i < bias.size(); ++i) {
    if ((i / keys % 2 == 0 ? i % keys : keys - 1 - i % keys) < keys * 2 / 3) bias.set_real(i, masked);
  }
}

/// Causal ranges over a cache that is seven eighths full. A sample's last query skips a few keys, as with a window.
Tensor key_ranges(const Shape& shape, int64_t keys) {
  constexpr int64_t kFewestKeys = 29;  // So that random masks leave every query a key.
  Tensor ranges(DType::I32, shape);
  const int64_t queries = shape[2];
  for (int64_t row = 0; row < shape[0] * queries; ++row) {
    const int64_t later_queries = queries - 1 - row % queries;
    const int64_t filled = std::max(keys - keys / 8 - row / queries % 4, std::min(queries, keys));
    const int64_t end = std::max(filled - later_queries, std::min(keys, kFewestKeys));
    ranges.set_integer(2 * row, later_queries == 0 ? std::min<int64_t>(3, end / 4) : 0);
    ranges.set_integer(2 * row + 1, end);
  }
  return ranges;
}

Tensor causal_ranges(const Shape& shape) {
  Tensor ranges(DType::I32, shape);
  for (int64_t row = 0; row < shape[0] * shape[2]; ++row) ranges.set_integer(2 * row + 1, row % shape[2] + 1);
  return ranges;
}

/// Boxes of which some overlap, their threshold, or regions that mostly lie within their image.
std::optional<Tensor> geometry_for(const Task& task, ValueId id) {
  const Node& node = task.anchor();
  const Value& value = task.graph[id];
  if (node.is<Suppress>() && id == node.inputs[2]) return Tensor::of_reals(value.type, {1}, {0.5});
  if (!(node.is<Suppress>() && id == node.inputs[0]) && !(node.is<RegionPool>() && id == node.inputs[1]))
    return std::nullopt;
  Tensor numbers = random_elements(task, task.operand_of(id), value.size());
  for (int64_t i = 0; i < numbers.size(); ++i) {
    const double share = std::abs(numbers.real(i));
    if (node.is<Suppress>()) {
      numbers.set_real(i, i % 4 < 2 ? share : numbers.real(i - 2) + (1 + share) / 8);
    } else {
      const auto extent = static_cast<double>(task.graph[node.inputs[0]].shape[2 + i / 3 % 2]);
      numbers.set_real(i, extent * (i % 3 == 0 ? share : i % 3 == 1 ? share / 4 : 1));
    }
  }
  return numbers;
}

}  // namespace

void write_test_data(Device& device, const Task& task, int input, std::byte* destination) {
  const Value& value = task.operand_value(input);
  const int64_t bytes = task.operand_span(input);
  const int64_t count = bytes / size_of(value.type);
  const Node& node = task.anchor();
  const Attention* attention = node.as<Attention>();
  const bool is_last = attention != nullptr && node.inputs.size() > Attention::kFirstTerm &&
                       node.inputs.back() == task.operand_id(input);
  const bool is_ranges = is_last && attention->has_key_ranges;
  const bool is_mask = is_last && !is_ranges && !attention->logit;
  const bool is_weight = task.operands[input].kind == Operand::Kind::Weight;
  Tensor elements = random_elements(task, input, is_weight || is_mask ? count : std::min(count, kPeriod));
  if (is_mask) add_masks(elements, value.shape.back());
  // A recurrent step takes as long as its longest sequence, which in a model is the whole.
  if (node.is<Recurrent>() && node.inputs[Recurrent::kLengths] == task.operand_id(input) && count > 0)
    elements.set_integer(0, task.graph[node.output()].shape[0]);
  // Each length is clamped, so a step is timed at its bounds.
  const bool is_counts = node.is<Suppress>() && node.inputs[1] == task.operand_id(input);
  if (input == task.lengths_operand() || value.is_measure || is_counts)
    std::fill_n(elements.data<int32_t>(), elements.size(), INT32_MAX);
  const std::optional<Tensor> geometry = geometry_for(task, task.operand_id(input));
  if (geometry) elements = *geometry;
  if (is_ranges)
    elements =
        task.is_causal ? causal_ranges(value.shape) : key_ranges(value.shape, task.graph[node.inputs[1]].shape[2]);
  if (is_weight || is_ranges || geometry) {
    Tensor arranged(value.type, {count});
    elements.reshaped(value.shape).scatter(value.layout->strides, arranged.bytes());
    elements = arranged;
  }
  device.copy(destination, elements.bytes(), elements.byte_size());
  for (int64_t done = elements.byte_size(); done < bytes; done *= 2) {
    device.copy(destination + done, destination, std::min(done, bytes - done));
  }
}

std::vector<Tensor> shorter_lengths(const Task& task) {
  std::map<int64_t, int64_t> bounds;  // By dimension.
  for (const Limit& limit : task.operand_value(task.input_count()).limits) {
    for (const Instr& instr : limit.length.code) {
      if (limit.measure < 0 && instr.op == Op::Coord) bounds[instr.integer] = instr.range.max;
    }
  }
  if (bounds.empty()) return {};
  std::vector<Tensor> all;
  // Neither is a round share, which tiles would fit too well.
  for (const int64_t percent : {55, 20}) {
    Tensor& lengths = all.emplace_back(DType::I32, task.operand_value(task.lengths_operand()).shape);
    std::fill_n(lengths.data<int32_t>(), lengths.size(), INT32_MAX);
    for (const auto& [dimension, bound] : bounds)
      lengths.set_integer(dimension, ceil_div(bound * percent, int64_t{100}));
  }
  return all;
}

}  // namespace smelt
