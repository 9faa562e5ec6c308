#include "compiler/plan/lower/weight_pool.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/support/checked.h"
#include "compiler/support/large_memory.h"

namespace smelt {
namespace {

/// One constant in one arrangement. It reaches to where the next begins.
struct Piece {
  ValueId value = 0;
  std::string description;
  int64_t least_bytes = 0;
  int rank = 0;  ///< Among the pieces of the same description.
};

std::string describe(const Value& constant, const Value& operand) {
  std::string text(name_of(operand.type));
  for (int64_t axis = 0; axis < operand.rank(); ++axis) {
    if (operand.shape[axis] > 1) text += fmt::format(" {}*{}", operand.shape[axis], operand.layout->strides[axis]);
  }
  return constant.trained ? text + " of " + constant.trained->initialiser : text;
}

/// By offset.
std::map<int64_t, Piece> find_pieces(const Graph& graph, const StepOperands& operands, const Program& program) {
  std::map<int64_t, Piece> pieces;
  for (size_t index = 0; index < operands.size(); ++index) {
    const Step& step = program.steps[index];
    for (size_t operand = 0; operand < operands[index].size(); ++operand) {
      const int64_t bytes = step.task.operand_span(operand);
      if (step.addresses[operand].space != Address::Space::Weights || bytes == 0) continue;
      const ValueId id = operands[index][operand];
      pieces.try_emplace(step.addresses[operand].offset,
                         Piece{id, describe(graph[id], step.task.operand_value(operand)), bytes});
    }
  }
  // The order of the values is the model's, where that of the steps depends on the tuning.
  std::set<std::pair<ValueId, int64_t>> in_order;
  for (const auto& [offset, piece] : pieces) in_order.emplace(piece.value, offset);
  std::map<std::string, int> counts;
  for (const auto& [value, offset] : in_order) pieces.at(offset).rank = counts[pieces.at(offset).description]++;
  return pieces;
}

}  // namespace

int64_t WeightPool::place(const Identity& identity, Tensor& block, int64_t first, int64_t count) {
  // The first variant's block is kept whole. Of the others, only the pieces that are new.
  const bool is_first = block.bytes() == first_block_.bytes();
  Tensor piece(DType::U8, {count}, SharedBytes(SharedBytes(), block.bytes() + first));
  for (auto [twin, end] = places_.equal_range(identity); twin != end; ++twin) {
    note_traffic(count);
    if (twin->second.bytes.byte_view() == piece.byte_view()) return twin->second.offset;
  }
  places_.emplace(identity, Place{bytes_, is_first ? piece : Tensor::gather(DType::U8, {count}, {1}, piece.bytes())});
  return std::exchange(bytes_, round_up(checked_add(bytes_, count), kBufferAlignment));
}

void WeightPool::add(const Graph& graph, const StepOperands& operands, Variant& variant) {
  Program& program = variant.program;
  Tensor own = std::exchange(program.weights, {});
  if (places_.empty()) first_block_ = own;
  variant.own_weight_bytes = own.byte_size();
  const std::map<int64_t, Piece> pieces = find_pieces(graph, operands, program);
  std::map<int64_t, int64_t> moved;
  for (auto entry = pieces.begin(); entry != pieces.end(); ++entry) {
    const auto& [offset, piece] = *entry;
    const int64_t end = std::next(entry) == pieces.end() ? own.byte_size() : std::next(entry)->first;
    SMELT_CHECK(offset % kBufferAlignment == 0 && offset + piece.least_bytes <= end);
    moved[offset] = place({piece.description, piece.rank}, own, offset, end - offset);
  }
  for (Step& step : program.steps) {
    for (Address& address : step.addresses) {
      // An empty operand may lie anywhere.
      if (address.space == Address::Space::Weights) address.offset = moved[address.offset];
    }
  }
}

void WeightPool::finish(std::vector<Variant>& variants) {
  Tensor block = first_block_;
  if (bytes_ != block.byte_size()) {
    block = Tensor(DType::U8, {bytes_});
    for (const auto& [identity, place] : places_) place.bytes.scatter({1}, block.bytes() + place.offset);
  }
  *this = {};
  for (Variant& variant : variants) variant.program.weights = block;
}

}  // namespace smelt
