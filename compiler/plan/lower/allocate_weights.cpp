#include <algorithm>
#include <map>

#include "compiler/plan/lower/allocate.h"
#include "compiler/support/checked.h"

namespace smelt {
namespace {

/// A table this large equals a matrix only because the two are tied.
constexpr int64_t kFewestTiedElements = 65536;

/// A constant, and the strides with which a step reads it.
using Piece = std::pair<ValueId, Dims>;

/// Whether a MatMul's weights, with each column contiguous, are the rows of a table byte for byte.
bool is_tied(const Value& matrix, const Dims& strides, const Value& table) {
  if (matrix.type != table.type || matrix.size() != table.size() || matrix.shape.back() != table.shape[0] ||
      matrix.shape.end()[-2] != table.shape[1] || strides.back() != table.shape[1] || strides.end()[-2] != 1) {
    return false;
  }
  const auto starts_alike = [&](int64_t terms) {
    const Tensor turned =
        Tensor::gather(table.type, {terms, table.shape[0]}, {1, table.shape[1]}, table.constant->bytes());
    return matrix.constant->byte_view().starts_with(turned.byte_view());
  };
  return starts_alike(1) && starts_alike(table.shape[1]);
}

/// Finds the tables of embeddings, which a language model's last product often shares.
class Tables {
 public:
  explicit Tables(const Graph& graph) : graph_(graph), is_matrix_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      if (node.is<MatMul>()) is_matrix_[node.inputs[1]] = true;
      if (!node.is<Map>() || !node.as<Map>()->expr.contains(Op::CheckIndex)) continue;
      for (const ValueId id : node.inputs) {
        const Value& value = graph[id];
        if (value.constant && value.rank() == 2 && value.size() >= kFewestTiedElements &&
            std::ranges::count(tables_, id) == 0) {
          tables_.push_back(id);
        }
      }
    }
  }

  /// The piece that holds the same bytes: the table, or else the piece itself.
  Piece holder_of(const Piece& piece) const {
    const auto& [id, strides] = piece;
    for (const ValueId table : tables_) {
      if (is_matrix_[id] && is_tied(graph_[id], strides, graph_[table]))
        return {table, row_major_strides(graph_[table].shape)};
    }
    return piece;
  }

 private:
  const Graph& graph_;
  std::vector<bool> is_matrix_;
  std::vector<ValueId> tables_;
};

}  // namespace

void allocate_weights(const Graph& graph, const StepOperands& operands, Program& program) {
  const Tables tables(graph);
  std::map<Piece, int64_t> offsets;
  int64_t bytes = 0;
  for (size_t index = 0; index < operands.size(); ++index) {
    Step& step = program.steps[index];
    for (size_t operand = 0; operand < operands[index].size(); ++operand) {
      const ValueId id = operands[index][operand];
      if (!graph[id].constant) continue;
      const auto [entry, is_new] =
          offsets.try_emplace(tables.holder_of({id, step.task.operand_value(operand).layout->strides}), bytes);
      if (is_new) bytes = round_up(checked_add(bytes, step.task.operand_span(operand)), kBufferAlignment);
      step.addresses[operand] = {.space = Address::Space::Weights, .offset = entry->second};
    }
  }
  program.weights = Tensor(DType::U8, {bytes});
  for (const auto& [key, offset] : offsets)
    graph[key.first].constant->scatter(key.second, program.weights.bytes() + offset);
}

}  // namespace smelt
