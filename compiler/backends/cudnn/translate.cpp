#include <algorithm>
#include <limits>
#include <ranges>

#include "compiler/backends/cudnn/epilogue.h"
#include "compiler/ir/node_kinds.h"

namespace smelt::cudnn {
namespace {

/// A contraction as cuDNN is to see it.
struct Framing {
  OpKind kind = OpKind::ConvForward;
  Frame input;
  Frame weights;
  Frame result;
  Window window;
};

Dims axes_between(int64_t first, int64_t end) {
  const Dims all = identity_order(end);
  return {all.begin() + first, all.end()};
}

Window unit_window(size_t rank) { return {Dims(rank, 1), Dims(rank, 1), Dims(rank, 1), Dims(rank, 0), Dims(rank, 0)}; }

bool is_pointwise(const Conv& conv) {
  const Window unit = unit_window(conv.window.size.size());
  return conv.groups == 1 && !conv.transposed && conv.window.size == unit.size && conv.window.strides == unit.strides &&
         conv.window.pads_begin == unit.pads_begin && conv.window.pads_end == unit.pads_end;
}

/// The window of the forward convolution from `large` to `small`. Many engines take only equal pads, so the end pad
/// becomes the first wherever that gives the same extent.
std::optional<Window> forward_window(Window window, const Shape& large, const Shape& small) {
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const auto fits = [&](int64_t pad_end) {
      const int64_t room = large[axis + 2] + window.pads_begin[axis] + pad_end - window.reach(axis);
      return room >= 0 && room / window.strides[axis] + 1 == small[axis + 2];
    };
    window.pads_end[axis] =
        fits(window.pads_begin[axis]) ? window.pads_begin[axis] : std::max<int64_t>(window.pads_end[axis], 0);
    if (window.pads_begin[axis] < 0 || !fits(window.pads_end[axis])) return std::nullopt;
  }
  if (window.size.size() == 1) {
    for (Dims* dims : {&window.size, &window.strides, &window.dilations}) dims->insert(dims->begin(), 1);
    for (Dims* dims : {&window.pads_begin, &window.pads_end}) dims->insert(dims->begin(), 0);
  }
  return window;
}

std::optional<Framing> frame_conv(const Task& task, const Conv& conv, bool recast) {
  const Value& x = task.graph[task.anchor().inputs[0]];
  const Value& y = task.graph[task.anchor().output()];
  if (recast) {
    if (!is_pointwise(conv)) return std::nullopt;
    Dims rows = axes_between(1, x.rank());
    rows[0] = 0;
    const Frame matrix{{{}, rows, {1}}, {0, 1, 2}};
    return Framing{OpKind::MatMul, matrix, {{{}, {1}, {0}}, {0, 2, 1}}, matrix};
  }
  Frame frame;
  for (int64_t axis = 0; axis < x.rank(); ++axis) frame.groups.push_back({axis});
  if (x.rank() == 3) frame.groups.insert(frame.groups.begin() + 2, Dims());
  const bool channels_first = x.layout->strides[1] > 1 || y.layout->strides[1] > 1;
  frame.order = channels_first ? identity_order(frame.groups.size()) : channels_last_order(frame.groups.size());
  const std::optional<Window> window =
      conv.transposed ? forward_window(conv.window, y.shape, x.shape) : forward_window(conv.window, x.shape, y.shape);
  if (!window) return std::nullopt;
  return Framing{conv.transposed ? OpKind::ConvBackwardData : OpKind::ConvForward, frame, frame, frame, *window};
}

std::optional<Framing> frame_matmul(const Task& task, bool recast) {
  const Value& b = task.graph[task.anchor().inputs[1]];
  const int64_t column = b.rank() - 1;
  const int64_t row = column - 1;
  const bool shared = b.size() == b.shape[row] * b.shape[column];
  if (recast) {
    if (!shared) return std::nullopt;
    const Dims order = channels_last_order(4);
    const Frame image{{{}, {column}, {}, axes_between(0, column)}, order};
    return Framing{OpKind::ConvForward, image, {{{column}, {row}, {}, {}}, order}, image, unit_window(2)};
  }
  Frame frame{{axes_between(0, row), {row}, {column}}, {0, 1, 2}};
  if (shared)
    return Framing{OpKind::MatMul,
                   {{{}, axes_between(0, column), {column}}, frame.order},
                   frame,
                   {{{}, axes_between(0, column), {column}}, frame.order}};
  if (b.rank() == 4 && b.shape[0] > 1 && b.shape[1] > 1) frame = {{{0}, {1}, {2}, {3}}, {0, 1, 2, 3}};
  return Framing{OpKind::MatMul, frame, frame, frame};
}

/// Adds an operand that must keep all its elements in the frame.
std::optional<int> add_operand(OpGraph& graph, const Task& task, ValueId id, const Frame& frame) {
  const Value& value = task.graph[id];
  const std::optional<GraphTensor> tensor = frame.project(value.shape, value.layout->strides);
  if (!tensor || element_count(tensor->shape) != value.size()) return std::nullopt;
  return graph.add_argument(task, task.operand_of(id), 0, tensor->shape, tensor->strides);
}

/// Makes the last operation store its result in the task's output.
bool store_result(OpGraph& graph, const Task& task, const Frame& frame) {
  const std::optional<int> output = add_operand(graph, task, task.graph.outputs[0].value, frame);
  if (!output) return false;
  graph.tensors[graph.ops.back().output] = graph.tensors[*output];
  graph.tensors.pop_back();
  return true;
}

std::optional<OpGraph> translate_product(const Task& task, Form form) {
  const Node& node = task.anchor();
  const auto framing =
      node.is<Conv>() ? frame_conv(task, *node.as<Conv>(), form.recast) : frame_matmul(task, form.recast);
  if (!framing) return std::nullopt;
  OpGraph graph{.window = framing->window};
  const std::optional<int> x = add_operand(graph, task, node.inputs[0], framing->input);
  const std::optional<int> w = add_operand(graph, task, node.inputs[1], framing->weights);
  const Value& result = task.graph[node.output()];
  const std::optional<GraphTensor> like = framing->result.project(result.shape, result.layout->strides);
  if (!x || !w || !like) return std::nullopt;
  const std::optional<int> last = append_epilogue(
      graph, task, framing->result, graph.add_op(framing->kind, {*x, *w}, compute_type(result.type), &*like));
  if (!last) return std::nullopt;
  if (form.generic) graph.add_op(OpKind::Identity, {*last});
  return store_result(graph, task, framing->result) ? std::optional(graph) : std::nullopt;
}

/// The chain that cuDNN recognises as flash attention.
std::optional<OpGraph> translate_attention(const Task& task) {
  const Node& node = task.anchor();
  const Value& query = task.graph[node.inputs[0]];
  const Attention& attention = *node.as<Attention>();
  if (!is_half(query.type) || task.epilogue() != nullptr || attention.logit || attention.zeroes_nan_rows)
    return std::nullopt;
  // An engine would multiply whatever lies outside other ranges by 0, and that may be NaN.
  if (attention.has_key_ranges && !task.is_causal) return std::nullopt;
  const Frame frame{{{0}, {1}, {2}, {3}}, {0, 1, 2, 3}};
  OpGraph graph;
  std::vector<int> operands;
  for (const ValueId input : node.inputs | std::views::take(node.inputs.size() - (task.is_causal ? 1 : 0))) {
    const std::optional<int> tensor = add_operand(graph, task, input, frame);
    if (!tensor) return std::nullopt;
    operands.push_back(*tensor);
  }
  GraphTensor& keys = graph.tensors[operands[1]];
  std::swap(keys.shape[2], keys.shape[3]);
  std::swap(keys.strides[2], keys.strides[3]);
  const auto with_columns = [&](int64_t columns) {
    const Shape shape{query.shape[0], query.shape[1], query.shape[2], columns};
    return GraphTensor{.shape = shape, .strides = row_major_strides(shape)};
  };
  const GraphTensor per_key = with_columns(keys.shape[3]);
  const GraphTensor per_query = with_columns(1);

  int scores = graph.add_op(OpKind::MatMul, {operands[0], operands[1]}, DType::F32, &per_key);
  scores = graph.add_op(OpKind::Mul, {scores, graph.add_scalar(attention.scale, 4)});
  if (operands.size() == 4) scores = graph.add_op(OpKind::Add, {scores, operands[3]});
  if (task.is_causal) {
    const int query_number = graph.add_op(OpKind::RowNumber, {scores}, DType::I32);
    const int key_number = graph.add_op(OpKind::ColumnNumber, {scores}, DType::I32);
    const int is_seen = graph.add_op(OpKind::GreaterEqual, {query_number, key_number}, DType::Bool);
    const int hidden = graph.add_scalar(std::numeric_limits<float>::lowest(), 4);
    scores = graph.add_op(OpKind::Select, {scores, hidden, is_seen});
  }
  const int largest = graph.add_op(OpKind::ReduceMax, {scores}, DType::F32, &per_query);
  const int powers = graph.add_op(OpKind::Exp, {graph.add_op(OpKind::Sub, {scores, largest})});
  const int sum = graph.add_op(OpKind::ReduceSum, {powers}, DType::F32, &per_query);
  // Nothing reads these statistics, but without them cuDNN takes the graph for an older pattern that it no longer runs.
  graph.add_op(OpKind::Add, {largest, graph.add_op(OpKind::Log, {sum})});
  graph.add_op(OpKind::MatMul, {graph.add_op(OpKind::Div, {powers, sum}, query.type), operands[2]});
  return store_result(graph, task, frame) ? std::optional(graph) : std::nullopt;
}

/// Whether a convolution's input may hold NaN just beside the windows that matter. Winograd and FFT engines, and those
/// that pad a filter, would spread it.
bool has_garbage_nearby(const Task& task, const Node& node) {
  const auto is_spatial = [](const Limit& limit) { return limit.axis >= 2; };
  return node.is<Conv>() && element_count(node.as<Conv>()->window.size) > 1 &&
         std::ranges::any_of(task.graph[node.inputs[0]].limits, is_spatial);
}

}  // namespace

std::optional<OpGraph> translate(const Task& task, Form form) {
  const Node& node = task.anchor();
  const auto is_unusable = [&](ValueId id) {
    return task.operand_of(id) < 0 || task.graph[id].size() == 0 || !has_tensors_of(task.graph[id].type);
  };
  const bool has_floats = compute_type(task.graph[task.graph.outputs[0].value].type) == DType::F32 &&
                          compute_type(task.graph[node.output()].type) == DType::F32;
  // An engine computes the whole result, so it has no use for lengths that only the limits read.
  const int lengths = task.lengths_operand();
  const bool has_spare_lengths = lengths >= 0 && Uses(task.graph).consumers(task.operand_id(lengths)).empty();
  if (!is_contraction(node) || !(has_floats || multiplies_bytes(task.graph, node)) || task.is_chain() ||
      has_garbage_nearby(task, node) || std::ranges::any_of(node.inputs, is_unusable) ||
      is_unusable(task.graph.outputs[0].value) ||
      std::ranges::count(task.operands, Operand::Kind::Caller, &Operand::kind) > (has_spare_lengths ? 1 : 0)) {
    return std::nullopt;
  }
  if (node.is<Attention>()) return form.recast || form.generic ? std::nullopt : translate_attention(task);
  return translate_product(task, form);
}

}  // namespace smelt::cudnn
