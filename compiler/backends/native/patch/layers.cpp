#include "compiler/backends/native/patch/layers.h"

#include <algorithm>

#include "compiler/backends/native/kernel_writer.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr int64_t kLongestExpandK = 576;
constexpr int64_t kMostComputedChannels = 32;
constexpr int64_t kMostTaps = 81;
constexpr int64_t kLargestStride = 4;

Window one_pixel() { return {{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}; }

bool is_modest(const Window& window) {
  return element_count(window.size) <= kMostTaps && std::ranges::max(window.strides) <= kLargestStride &&
         std::ranges::min(window.pads_begin) >= 0 && std::ranges::max(window.pads_begin) <= kMostTaps &&
         std::ranges::max(window.dilations) <= kMostTaps;
}

class Matcher {
 public:
  explicit Matcher(const Task& task) : task_(task), graph_(task.graph), layers_{task} {}

  std::optional<PatchLayers> run() {
    const Node& first = task_.anchor();
    flowing_ = first.inputs[0];
    layers_.type = graph_[flowing_].type;
    next_ = &first - graph_.nodes.data();
    const bool computes_input = next_ > 0;
    if (!is_half(layers_.type) || !(computes_input ? reads_caller() : has_whole_chunks(task_, flowing_, 1)))
      return std::nullopt;

    if (is_dense_conv()) layers_.expand = take({0, 2, 3, 1});
    layers_.middle = graph_[flowing_].shape;
    if (is_depthwise_conv() || (layers_.expand && is_max_pool())) layers_.window = take({1, 2, 3, 0});
    if (layers_.is_depthwise() && is_dense_conv() && is_pointwise(*next<Conv>())) layers_.project = take({0, 2, 3, 1});

    const Value& result = task_.operand_value(task_.input_count());
    if (next_ != std::ssize(graph_.nodes) || result.layout->strides[1] != 1 || compute_type(result.type) != DType::F32)
      return std::nullopt;
    if (!layers_.expand) return computes_input ? std::nullopt : std::optional(layers_);
    const int64_t k = layers_.input_runs() * kRun * element_count(layers_.expand_window().size);
    // Alone, a 1x1 convolution has no neighbours to share its input with.
    const bool gains = computes_input || layers_.window || element_count(layers_.expand_window().size) > 1;
    return gains && k <= kLongestExpandK ? std::optional(layers_) : std::nullopt;
  }

 private:
  bool reads_caller() const {
    const Node& map = graph_.nodes.front();
    return next_ == 1 && map.output() == flowing_ && graph_[flowing_].shape[1] <= kMostComputedChannels &&
           std::ranges::any_of(map.inputs, [&](ValueId id) {
             return task_.operands[task_.operand_of(id)].kind == Operand::Kind::Caller;
           });
  }

  /// The next node, if it is a `T` that reads the value in hand.
  template <typename T>
  const T* next() const {
    if (next_ == std::ssize(graph_.nodes) || graph_.nodes[next_].inputs.empty() ||
        graph_.nodes[next_].inputs[0] != flowing_)
      return nullptr;
    const Node& node = graph_.nodes[next_];
    const Value& x = graph_[flowing_];
    const Value& y = graph_[node.output()];
    const auto is_small = [](const Value& value) {
      return value.size() > 0 && span_of(value.shape, value.layout->strides) < INT32_MAX / 2;
    };
    const auto is_usable = [&](ValueId id) { return is_weight(task_, id) && graph_[id].type == x.type; };
    const bool suits = x.rank() == 4 && y.rank() == 4 && x.type == layers_.type && x.shape[1] % kRun == 0 &&
                       y.shape[1] % kRun == 0 && is_small(x) && is_small(y) &&
                       std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_usable);
    return suits && node.is<T>() && is_modest(node.as<T>()->window) ? node.as<T>() : nullptr;
  }

  bool is_dense_conv() const {
    return next<Conv>() != nullptr && !next<Conv>()->transposed && next<Conv>()->groups == 1;
  }
  bool is_max_pool() const { return next<Pool>() != nullptr && next<Pool>()->combiner == Combiner::Max; }
  bool is_depthwise_conv() const {
    const Conv* conv = next<Conv>();
    return conv != nullptr && !conv->transposed && conv->groups == graph_[flowing_].shape[1] &&
           conv->groups == graph_[graph_.nodes[next_].output()].shape[1];
  }

  /// Moves on past the next node and its epilogue.
  Node take(const Dims& weight_order) {
    const Node& node = graph_.nodes[next_++];
    if (node.is<Conv>()) arrange_weight(layers_.task, node.inputs[1], weight_order);
    flowing_ = node.output();
    if (task_.epilogue(node) == &node + 1) flowing_ = graph_.nodes[next_++].output();
    return node;
  }

  const Task& task_;
  const Graph& graph_;
  PatchLayers layers_;
  int64_t next_ = 0;
  ValueId flowing_ = 0;
};

}  // namespace

Window PatchLayers::expand_window() const { return expand ? expand->as<Conv>()->window : one_pixel(); }

Window PatchLayers::middle_window() const {
  if (!window) return one_pixel();
  return is_depthwise() ? window->as<Conv>()->window : window->as<Pool>()->window;
}

int64_t PatchLayers::input_runs() const {
  return expand ? round_up(task.graph[expand->inputs[0]].shape[1], 2 * kRun) / kRun : 0;
}

int64_t PatchLayers::columns() const { return project ? round_up(result()[1], kChunk) : 0; }

std::optional<PatchLayers> patch_layers_of(const Task& task) {
  return task.anchor().is<Conv>() ? Matcher(task).run() : std::nullopt;
}

}  // namespace smelt::native
