#include "runtime/lengths/state.h"

#include <algorithm>
#include <utility>

namespace smelt::runtime {
namespace {

using UpdateKind = StateUpdate::Kind;

/// The first tensor of which a run loses something, or the number of tensors.
size_t first_overwritten(Span<StateUpdate> updates) {
  const auto overwrites = [](const StateUpdate& update) {
    return update.kind == UpdateKind::Replace || update.kind == UpdateKind::InPlace;
  };
  return std::find_if(updates.begin(), updates.end(), overwrites) - updates.begin();
}

bool overwrites_state(const VariantRules& variant) {
  return first_overwritten(variant.updates) < variant.updates.size();
}

/// The least extents that the variants give a tensor when all dimensions are 0.
Extents open_shape_of(const Rules& rules, size_t index) {
  const Span<int64_t> capacity = rules.state_ports[index].shape;
  const Extents zeros(rules.most_lengths);
  Extents extents(capacity.begin(), capacity.end());
  for (const VariantRules& variant : rules.variants) {
    const TrueShape& shape = variant.inputs[variant.inputs.size() - rules.states.size() + index];
    const size_t count = variant.dimensions.size();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t extent = shape[axis] < count ? 0 : variant.formulas[shape[axis] - count](zeros.data());
      extents[axis] = std::clamp<int64_t>(extent, 0, extents[axis]);
    }
  }
  return extents;
}

/// Copies between a corner of a row-major tensor and dense memory.
struct CornerCopy {
  const int64_t* shape;
  const int64_t* capacity;
  size_t last_short_axis;  ///< The axes after it are whole, so it begins a contiguous row.
  bool writes;
  cudaStream_t stream;

  /// The sizes are those of the parts from `axis` on.
  void from_axis(size_t axis, char* tensor, size_t tensor_bytes, char* dense, size_t dense_bytes) const {
    constexpr size_t kLargestPitch = INT32_MAX;
    char* to = writes ? tensor : dense;
    const char* from = writes ? dense : tensor;
    if (axis >= last_short_axis) return copy(to, from, dense_bytes, stream);
    const size_t pitch = tensor_bytes / capacity[axis];
    const size_t row = dense_bytes / shape[axis];
    if (axis + 1 == last_short_axis && pitch <= kLargestPitch) {
      return check(cudaMemcpy2DAsync(to, writes ? pitch : row, from, writes ? row : pitch, row, shape[axis],
                                     cudaMemcpyDefault, stream),
                   "copy to or from the state");
    }
    for (int64_t at = 0; at < shape[axis]; ++at) from_axis(axis + 1, tensor + at * pitch, pitch, dense + at * row, row);
  }
};

}  // namespace

State::State(std::shared_ptr<const Model> model, const Rules& rules) : model_(std::move(model)), rules_(rules) {
  try {
    const CaptureLock lock;
    const ContextScope scope(model_->context());
    allocate_tensors();
    last_use_ = create_event();
    const Stream stream = create_stream();
    reset(stream.get());
    check(cudaStreamSynchronize(stream.get()), "clear the state");
  } catch (...) {
    release();
    throw;
  }
}

void State::allocate_tensors() {
  std::vector<std::pair<char**, size_t>> places;
  tensors_.resize(rules_.states.size());
  for (size_t index = 0; index < tensors_.size(); ++index) {
    Tensor& tensor = tensors_[index];
    tensor.shape = tensor.open_shape = open_shape_of(rules_, index);
    const bool is_replaced = std::any_of(rules_.variants.begin(), rules_.variants.end(), [&](const auto& variant) {
      return variant.updates[index].kind == UpdateKind::Replace;
    });
    const size_t bytes = std::max<size_t>(rules_.state_ports[index].bytes, 1);
    for (char** buffer : {&tensor.buffer, &tensor.spare}) {
      if (buffer == &tensor.spare && !is_replaced) continue;
      places.emplace_back(buffer, bytes_);
      bytes_ += (bytes + kArenaAlignment - 1) / kArenaAlignment * kArenaAlignment;
    }
  }
  memory_ = allocate(bytes_, "a state");
  for (const auto& [buffer, offset] : places) *buffer = memory_.get() + offset;
}

void State::release() noexcept {
  const CaptureLock lock;
  const ContextScope scope(model_->context(), std::nothrow);
  if (last_use_) cudaEventSynchronize(last_use_.get());
  last_use_.reset();
  memory_.reset();
}

size_t State::checked(int index) const {
  if (index >= 0 && static_cast<size_t>(index) < tensors_.size()) return index;
  throw Error(Status::InvalidArgument, "there is no state tensor %d: the model has %zu, numbered from 0", index,
              tensors_.size());
}

void State::acquire(cudaStream_t stream) {
  check(cudaStreamWaitEvent(stream, last_use_.get(), 0), "order the streams");
}

void State::mark(cudaStream_t stream) { check(cudaEventRecord(last_use_.get(), stream), "order the streams"); }

void State::begin(cudaStream_t stream, const char* action) {
  if (is_capturing(stream)) {
    throw Error(Status::InvalidArgument, "the host keeps a state's shapes, so %s one cannot be captured", action);
  }
  acquire(stream);
}

void State::reset(cudaStream_t stream) {
  const ContextScope scope(model_->context());
  begin(stream, "resetting");
  if (bytes_ > 0) check(cudaMemsetAsync(memory_.get(), 0, bytes_, stream), "clear the state");
  for (Tensor& tensor : tensors_) {
    tensor.shape = tensor.open_shape;
    tensor.is_open = true;
  }
  shortest_length_ = 0;
  mark(stream);
}

void State::copy_from(State& source, cudaStream_t stream) {
  if (source.model_ != model_) throw Error(Status::InvalidArgument, "the two states were made from different models");
  if (&source == this) return;
  const ContextScope scope(model_->context());
  begin(stream, "copying");
  source.acquire(stream);
  for (size_t index = 0; index < tensors_.size(); ++index) {
    const Tensor& theirs = source.tensors_[index];
    copy(tensors_[index].buffer, theirs.buffer, rules_.state_ports[index].bytes, stream);
    tensors_[index].shape = theirs.shape;
    tensors_[index].is_open = theirs.is_open;
  }
  shortest_length_ = source.shortest_length_;
  mark(stream);
  source.mark(stream);
}

int64_t State::length() const {
  for (size_t index = 0; index < tensors_.size(); ++index) {
    if (const int axis = rules_.states[index].growing_axis; axis >= 0) return tensors_[index].shape[axis];
  }
  return -1;
}

void State::roll_back(int64_t length) {
  const auto has = static_cast<long long>(this->length());
  if (std::all_of(rules_.variants.begin(), rules_.variants.end(), overwrites_state)) {
    throw Error(Status::InvalidArgument,
                "this state cannot be rolled back: each run overwrites \"%s\"\ncopy the state, and go on from the copy",
                rules_.state_ports[first_overwritten(rules_.variants[0].updates)].label);
  }
  if (has < 0) throw Error(Status::InvalidArgument, "this state cannot be rolled back: no run appends to it");
  if (length < 0 || length > has) {
    throw Error(Status::InvalidArgument, "cannot roll back to a length of %lld: the state's is %lld",
                static_cast<long long>(length), has);
  }
  if (length < shortest_length_) {
    throw Error(Status::InvalidArgument,
                "cannot roll back to a length of %lld: a part of the state was overwritten at %lld\nreset it instead",
                static_cast<long long>(length), static_cast<long long>(shortest_length_));
  }
  for (size_t index = 0; index < tensors_.size(); ++index) {
    const int axis = rules_.states[index].growing_axis;
    if (axis < 0 || tensors_[index].shape[axis] == has) continue;
    throw Error(Status::InvalidArgument, "this state has no one length to roll back: \"%s\" has %lld, and others %lld",
                rules_.state_ports[index].label, static_cast<long long>(tensors_[index].shape[axis]), has);
  }
  for (size_t index = 0; index < tensors_.size(); ++index) {
    if (const int axis = rules_.states[index].growing_axis; axis >= 0) tensors_[index].shape[axis] = length;
  }
}

void State::transfer(size_t index, const int64_t* shape, char* dense, bool writes, cudaStream_t stream) {
  const Port& port = rules_.state_ports[index];
  const size_t bytes = bytes_in_shape(port, shape);
  if (bytes > 0 && dense == nullptr) throw Error(Status::InvalidArgument, "the data of \"%s\" is null", port.label);
  const ContextScope scope(model_->context());
  begin(stream, writes ? "writing" : "reading");
  CornerCopy corner{shape, port.shape.begin(), 0, writes, stream};
  for (size_t axis = 0; axis < port.shape.size(); ++axis) {
    if (shape[axis] < port.shape[axis]) corner.last_short_axis = axis;
  }
  if (bytes > 0) corner.from_axis(0, tensors_[index].buffer, port.bytes, dense, bytes);
  check(cudaStreamSynchronize(stream), "copy to or from the state");
}

void State::write(int index, const int64_t* shape, const void* data, cudaStream_t stream) {
  const Port& port = rules_.state_ports[checked(index)];
  const size_t rank = port.shape.size();
  if (rank > 0 && shape == nullptr) throw Error(Status::InvalidArgument, "the shape of \"%s\" is null", port.label);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] >= 0 && shape[axis] <= port.shape[axis]) continue;
    throw Error(shape[axis] < 0 ? Status::InvalidArgument : Status::PastBound,
                "state \"%s\" cannot be %s: there is room for %s", port.label, shape_text(shape, rank).c_str(),
                shape_text(port.shape.begin(), rank).c_str());
  }
  transfer(index, shape, const_cast<char*>(static_cast<const char*>(data)), true, stream);
  for (size_t axis = 0; axis < rank; ++axis) tensors_[index].shape[axis] = shape[axis];
  tensors_[index].is_open = false;
  if (std::any_of(rules_.variants.begin(), rules_.variants.end(), overwrites_state)) shortest_length_ = length();
}

void State::read(int index, void* data, cudaStream_t stream) {
  transfer(index, shape(index).data(), static_cast<char*>(data), false, stream);
}

const int64_t* State::known_shape(size_t index) const {
  return tensors_[index].is_open ? nullptr : tensors_[index].shape.data();
}

bool State::stays_the_same(Span<StateUpdate> updates, const Solver& solution) const {
  for (size_t index = 0; index < tensors_.size(); ++index) {
    if (updates[index].kind == UpdateKind::Replace || solution.next_shape(index) != solution.state_shape(index))
      return false;
  }
  return true;
}

void State::advance(Span<StateUpdate> updates, const Solver& solution) {
  for (size_t index = 0; index < tensors_.size(); ++index) {
    Tensor& tensor = tensors_[index];
    if (updates[index].kind == UpdateKind::Replace) std::swap(tensor.buffer, tensor.spare);
    std::copy_n(solution.next_shape(index).begin(), tensor.shape.size(), tensor.shape.begin());
    tensor.is_open = false;
  }
  if (first_overwritten(updates) < updates.size()) shortest_length_ = length();
}

}  // namespace smelt::runtime
