#include "compiler/ir/tape.h"

#include <utility>

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

Tape*& newest_tape() {
  thread_local Tape* tape = nullptr;
  return tape;
}

}  // namespace

Tape::Tape() : outer_(std::exchange(newest_tape(), this)) {}

Tape::~Tape() { newest_tape() = outer_; }

Tape* Tape::current() { return newest_tape(); }

int Tape::add(Entry entry) {
  const auto next = static_cast<int>(entries_.size());
  if (const auto* source = std::get_if<Source>(&entry.how)) {
    const auto [known, is_new] = sources_.try_emplace({source->tensor, entry.type.shape}, next);
    if (!is_new) return known->second;
  }
  entries_.push_back(std::move(entry));
  return next;
}

Tensor Tape::tag(const Tensor& tensor, int entry) {
  if (tensor.size() == 0) return tensor;
  Tag& tag = tags_[tensor.bytes()];
  std::shared_ptr<Tensor> owner = tag.owner.lock();
  if (!owner) {
    owner = std::make_shared<Tensor>(tensor);
    tag = {owner, entry};
  }
  return {tensor.type(), tensor.shape(), {owner, owner->bytes()}};
}

std::optional<int> Tape::find(const Tensor& tensor) const {
  const auto found = tags_.find(tensor.bytes());
  if (tensor.size() == 0 || found == tags_.end() || found->second.owner.expired()) return std::nullopt;
  const TensorType& type = entries_[found->second.entry].type;
  SMELT_CHECK(type.type == tensor.type() && element_count(type.shape) == tensor.size());
  return found->second.entry;
}

int Tape::entry_of(const Tensor& tensor) {
  const TensorType type{tensor.type(), tensor.shape()};
  if (const std::optional<int> entry = find(tensor))
    return entries_[*entry].type == type ? *entry : add({type, Reshape{}, {*entry}});
  return add({type, Literal{tag(tensor, static_cast<int>(entries_.size()))}});
}

int Tape::entry_of(const Value& value) {
  if (value.size() == 0) return entry_of(Tensor(value.type, value.shape));
  if (value.trained && !find(*value.constant))
    throw InternalError("a weight was computed from {} without a record of how", quote(value.trained->initialiser));
  return entry_of(*value.constant);
}

void Tape::pin(int entry) {
  for (std::vector<int> pending{entry}; !pending.empty();) {
    const Entry& next = entries_[pending.back()];
    const bool is_new = pinned_entries_.insert(pending.back()).second;
    pending.pop_back();
    if (!is_new) continue;
    if (const auto* source = std::get_if<Source>(&next.how)) pinned_tensors_.insert(source->tensor);
    pending.insert(pending.end(), next.operands.begin(), next.operands.end());
  }
}

Tensor record_source(int tensor, const Tensor& contents) {
  Tape* tape = Tape::current();
  if (tape == nullptr) return contents;
  return tape->tag(contents, tape->add({{contents.type(), contents.shape()}, Tape::Source{tensor}}));
}

std::vector<Tensor> record_results(const Graph& graph, const Node& node, std::vector<Tensor> results) {
  Tape* tape = Tape::current();
  if (tape == nullptr) return results;
  std::vector<int> operands;
  for (const ValueId input : node.inputs) operands.push_back(tape->entry_of(graph[input]));
  for (size_t index = 0; index < results.size(); ++index) {
    Tensor& result = results[index];
    result = tape->tag(result, tape->add({{result.type(), result.shape()}, Tape::Result{node.op, index}, operands}));
  }
  return results;
}

Tensor convert_constant(const Value& value, DType type) {
  Tensor result = value.constant->converted(type);
  Tape* tape = Tape::current();
  if (tape == nullptr) return result;
  return tape->tag(result, tape->add({{type, value.shape}, Tape::Convert{}, {tape->entry_of(value)}}));
}

void pin(const Tensor& constant) {
  Tape* tape = Tape::current();
  if (tape == nullptr) return;
  if (const std::optional<int> entry = tape->find(constant)) tape->pin(*entry);
}

bool have_same_source(const Tensor& a, const Tensor& b) {
  const Tape* tape = Tape::current();
  return tape == nullptr || tape->find(a) == tape->find(b);
}

}  // namespace smelt
