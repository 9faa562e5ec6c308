#include "serving/sequences.h"

#include <algorithm>

#include "serving/failure.h"

namespace smelt::serving {

Sequences::Sequences(const api::BoundedFunctions& functions, const api::Model* weights, int64_t count,
                     api::Stream stream)
    : functions_(functions), stream_(stream) {
  for (int64_t slot = 0; slot < count; ++slot) {
    api::State* handle = nullptr;
    const api::Status status = functions.state_create(weights, &handle);
    slots_.push_back({{handle, functions.state_destroy}, ""});
    if (status != api::Status::Ok) {
      throw std::runtime_error(std::string(functions.state_error(handle)) +
                               "\nlower max_candidate_sequences in config.pbtxt, each of which has a state");
    }
  }
}

std::list<Sequences::Slot>::iterator Sequences::find(const std::string& id) {
  return std::find_if(slots_.begin(), slots_.end(), [&](const Slot& slot) { return slot.id == id; });
}

api::State* Sequences::enter(const SequenceStep& step) {
  auto slot = find(step.id);
  if (step.starts) {
    // Triton admits no more sequences than there are slots, and says nothing when it drops one that was idle too long.
    if (slot == slots_.end()) slot = slots_.begin();
    slot->id.clear();
    if (functions_.state_reset(slot->state.get(), stream_) != api::Status::Ok)
      throw std::runtime_error(functions_.state_error(slot->state.get()));
    slot->id = step.id;
  }
  if (slot == slots_.end()) throw BadRequest("the state of sequence " + step.id + " is lost; start it again");
  slots_.splice(slots_.end(), slots_, slot);
  length_at_entry_ = functions_.state_length(slot->state.get());
  return slot->state.get();
}

void Sequences::undo_run() noexcept {
  const Slot& slot = slots_.back();
  if (functions_.state_roll_back(slot.state.get(), length_at_entry_) != api::Status::Ok) end(slot.id);
}

void Sequences::end(const std::string& id) noexcept {
  const auto slot = find(id);
  if (slot == slots_.end()) return;
  slot->id.clear();
  slots_.splice(slots_.begin(), slots_, slot);
}

}  // namespace smelt::serving
