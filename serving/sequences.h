#pragma once

#include <list>

#include "serving/request.h"

namespace smelt::serving {

/// The states of the sequences that Triton has given one of its instances. All are allocated at the start.
class Sequences {
 public:
  Sequences(const api::BoundedFunctions& functions, const api::Model* weights, int64_t count, api::Stream stream);

  /// The state for a request, which is reset where that starts a sequence. Throws a BadRequest if there is none.
  api::State* enter(const SequenceStep& step);
  /// Takes back what a failed run did to the state last entered, or else gives its sequence up.
  void undo_run() noexcept;
  void end(const std::string& id) noexcept;

 private:
  struct Slot {
    std::shared_ptr<api::State> state;
    std::string id;  ///< Empty while it is free.
  };

  std::list<Slot>::iterator find(const std::string& id);

  const api::BoundedFunctions& functions_;
  api::Stream stream_;
  std::list<Slot> slots_;  ///< The free ones, and then the others from the longest idle on.
  int64_t length_at_entry_ = 0;
};

}  // namespace smelt::serving
