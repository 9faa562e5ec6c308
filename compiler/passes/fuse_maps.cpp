#include <algorithm>

#include "compiler/ir/access.h"
#include "compiler/ir/lengths.h"
#include "compiler/ir/map_builder.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/ir/origins.h"
#include "compiler/passes/passes.h"

namespace smelt {
namespace {

/// Bounds the size of a kernel, its parameter list, and the time that this pass takes per node.
constexpr size_t kMostInstructions = 320;
constexpr size_t kMostInputs = 24;
/// A Map of no more work than this is recomputed rather than stored. Arithmetic counts 1, and a function 8.
constexpr int kCheapWork = 6;
/// A load, a cast, and a scale and a shift that are each selected among four channels.
constexpr int kConversionWork = 12;
/// Per element of the input. Padding its channels for the tensor cores takes up to this many.
constexpr double kMostConversions = 8;
constexpr size_t kMostRecomputingReaders = 4;

bool is_function(Op op) { return op >= Op::Sqrt || op == Op::Pow; }

int work_of(const Graph& graph, const Node& node) {
  int work = 0;
  for (const Instr& instr : node.as<Map>()->expr.code) {
    if (instr.op == Op::Load) work += graph[node.inputs[instr.integer]].constant ? 1 : 3;
    if (instr.op > Op::CheckIndex && is_float(instr.type)) work += is_function(instr.op) ? 8 : 1;
  }
  return work;
}

/// Visits the nodes from last to first. By the time that a Map is visited, its readers have been inlined into theirs,
/// so a value that is used twice within one formula has a single reader.
class Fuser {
 public:
  explicit Fuser(Graph& graph)
      : graph_(graph), uses_(graph), readers_(graph.values.size()), epilogue_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      if (!node.is<Map>() || is_movement(node)) continue;
      epilogue_[node.output()] = std::ranges::any_of(node.inputs, [&](ValueId input) {
        const int producer = uses_.producer(input);
        return producer != Uses::kNone && (epilogue_[input] || takes_epilogue(graph.nodes[producer])) &&
               reads_elementwise(graph, node, input);
      });
    }
  }

  void run() {
    for (int index = static_cast<int>(graph_.nodes.size()) - 1; index >= 0; --index) {
      const Node& node = graph_.nodes[index];
      if (!node.is<Map>() || !working_on(node.origins, [&] { return inline_into_readers(node); }))
        note_reader(index, node);
    }
  }

 private:
  void note_reader(int reader, const Node& of_inputs) {
    for (const ValueId input : of_inputs.inputs) readers_[input].push_back(reader);
  }

  /// Returns whether the Map is no longer needed.
  bool inline_into_readers(const Node& node) {
    std::vector<int>& readers = readers_[node.output()];
    std::ranges::sort(readers);
    readers.erase(std::unique(readers.begin(), readers.end()), readers.end());
    if (graph_[node.output()].is_measure) return false;
    if (uses_.is_output(node.output()) || !(is_movement(node) || pays_to_inline(node, readers))) return false;
    bool all_inlined = true;
    for (const int index : readers) {
      Node& reader = graph_.nodes[index];
      if (reader.is<Map>() && !is_entry_of_cache(node, reader) && try_inline(node, reader)) {
        note_reader(index, node);
      } else {
        all_inlined = false;
      }
    }
    return all_inlined;
  }

  /// Whether a Map gives what `reader` adds to a state. It can be a view, or join the product that it reads.
  bool is_entry_of_cache(const Node& node, const Node& reader) const {
    return uses_.is_output(reader.output()) && is_state(graph_, reader.output()) && !is_movement(reader) &&
           graph_[node.output()].size() < graph_[reader.output()].size();
  }

  bool pays_to_inline(const Node& node, const std::vector<int>& readers) const {
    const ValueId value = node.output();
    double computed = 0;
    for (const int index : readers) {
      const Node& reader = graph_.nodes[index];
      if (!reader.is<Map>()) return false;
      if (is_movement(reader) && graph_[reader.output()].size() > graph_[value].size()) return false;  // May be a view.
      computed +=
          static_cast<double>(loads_of(reader, value).size()) * static_cast<double>(graph_[reader.output()].size());
    }
    if (epilogue_[value]) {
      return readers.size() == 1 && reads_elementwise(graph_, graph_.nodes[readers[0]], value) &&
             !(is_byte(graph_[value].type) && would_store_wider(graph_.nodes[readers[0]]));
    }
    if (converts_an_input(node) && computed <= kMostConversions * static_cast<double>(graph_[value].size()))
      return true;
    if (readers.size() == 1 && computed <= 2 * static_cast<double>(graph_[value].size())) return true;
    return readers.size() <= kMostRecomputingReaders && work_of(graph_, node) <= kCheapWork;
  }

  /// Whether a quantised result would be stored in more bytes, were it computed in its reader: that gives a wider one
  /// which need not be stored, or finishes another product already.
  bool would_store_wider(const Node& reader) const {
    const auto is_unfinished = [&](ValueId id) {
      const int producer = uses_.producer(id);
      return size_of(graph_[id].type) > 1 &&
             (epilogue_[id] || (producer != Uses::kNone && is_contraction(graph_.nodes[producer])));
    };
    const auto multiplies = [&](int index) { return is_contraction(graph_.nodes[index]); };
    const bool is_stored =
        uses_.is_output(reader.output()) || std::ranges::any_of(readers_[reader.output()], multiplies);
    return (size_of(graph_[reader.output()].type) > 1 && !is_stored) ||
           std::ranges::any_of(reader.inputs, is_unfinished);
  }

  /// Whether a Map only converts and scales one of the caller's buffers, which a step of its own would write out again.
  bool converts_an_input(const Node& node) const {
    const std::optional<ValueId> source = sole_variable(graph_, node);
    return source && uses_.is_input(*source) && loads_of(node, *source).size() == 1 &&
           work_of(graph_, node) <= kConversionWork &&
           std::ranges::none_of(node.as<Map>()->expr.code, is_function, &Instr::op);
  }

  bool try_inline(const Node& node, Node& reader) {
    const Expr& expr = reader.as<Map>()->expr;
    const size_t copies = loads_of(reader, node.output()).size();
    if (copies * node.as<Map>()->expr.code.size() > 4 * kMostInstructions) return false;
    MapBuilder map(graph_, graph_[reader.output()].shape);
    const auto read = [&](int64_t input, const Index& index) {
      return reader.inputs[input] == node.output() ? map.inline_map(node, index)
                                                   : map.read(reader.inputs[input], index);
    };
    graph_.current_origins = node.origins;
    merge_origins(graph_.current_origins, reader.origins);
    Node fused = map.make_node(map.splice(expr, map.coords(), read).back(), reader.output());
    if (fused.as<Map>()->expr.code.size() > std::max(kMostInstructions, expr.code.size()) ||
        fused.inputs.size() > std::max(kMostInputs, reader.inputs.size())) {
      return false;
    }
    reader = std::move(fused);
    return true;
  }

  Graph& graph_;
  Uses uses_;
  std::vector<std::vector<int>> readers_;
  /// Whether a value is computed, position for position, from the result of a node that takes an epilogue.
  std::vector<bool> epilogue_;
};

}  // namespace

Graph fuse_maps(Graph graph) {
  // Rebuilding turns the constants of one element that folding has left into literals.
  for (Node& node : graph.nodes) {
    if (!node.is<Map>()) continue;
    MapBuilder map(graph, graph[node.output()].shape);
    graph.current_origins = node.origins;
    node = map.make_node(map.inline_map(node, map.coords()), node.output());
  }
  Fuser(graph).run();
  return prune(std::move(graph));
}

}  // namespace smelt
