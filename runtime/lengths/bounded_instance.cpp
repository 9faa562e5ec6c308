#include "runtime/lengths/bounded_instance.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace smelt::runtime {

BoundedInstance::BoundedInstance(std::shared_ptr<const Model> model, const InstanceOptions& options, const Rules& rules)
    : Instance(model, options),
      model_(std::move(model)),
      rules_(rules),
      solver_(model_->program(), rules),
      shapes_(rules.variants[0].inputs.size()),
      lengths_(rules.most_lengths),
      inputs_(shapes_.size() + 1) {
  for (const Port& port : model_->program().variants[0].inputs) input_shapes_.emplace_back(port.shape.size());
  for (const VariantRules& variant : rules.variants) outputs_.resize(std::max(outputs_.size(), variant.outputs.size()));
  try {
    const CaptureLock lock;
    const ContextScope scope(model_->context());
    // Kernels read whole vectors.
    const size_t stand_in_bytes = rules.empty_input_bytes + kPortAlignment;
    lengths_memory_ = allocate(lengths_.size() * sizeof(int32_t) + kPortAlignment, "the lengths");
    stand_in_ = allocate(stand_in_bytes, "the empty inputs");
    report_.emplace(rules);
    const Stream stream = create_stream();
    check(cudaMemsetAsync(stand_in_.get(), 0, stand_in_bytes, stream.get()), "clear GPU memory");
    store_lengths({}, stream.get());  // CUDA loads a kernel at its first launch, which is then not a run's.
    check(cudaStreamSynchronize(stream.get()), "clear GPU memory");
  } catch (...) {
    release_memory();
    throw;
  }
}

void BoundedInstance::release_memory() noexcept {
  const CaptureLock lock;
  const ContextScope scope(model_->context(), std::nothrow);
  lengths_memory_.reset();
  stand_in_.reset();
  report_.reset();
}

int BoundedInstance::set_shapes(const std::shared_ptr<State>& state, const int64_t* const* input_shapes) {
  refuse_runs();
  if (state && &state->model() != model_.get())
    throw Error(Status::InvalidArgument, "the state and the instance were made from different models");
  chosen_state_ = state;
  for (size_t index = 0; index < input_shapes_.size(); ++index) {
    Extents& own = input_shapes_[index];
    const int64_t* given = input_shapes != nullptr ? input_shapes[index] : nullptr;
    for (size_t axis = 0; given != nullptr && axis < own.size(); ++axis) own[axis] = given[axis];
    shapes_[index] = given != nullptr ? own.data() : nullptr;
  }
  gather_state_shapes();
  const int variant = solver_.choose(shapes_.data());
  is_refused_ = false;
  is_solved_ = true;
  return variant;
}

void BoundedInstance::gather_state_shapes() {
  if (rules_.states.size() == 0) return;
  state_ = chosen_state_.lock().get();
  if (state_ == nullptr) {
    throw Error(Status::InvalidArgument,
                "this model needs a state, and the instance has none, or one that was destroyed\n"
                "create one, and give it to %s_prepare",
                model_->program().name);
  }
  for (size_t index = 0; index < rules_.states.size(); ++index)
    shapes_[input_shapes_.size() + index] = state_->known_shape(index);
}

const Variant& BoundedInstance::ports_for_run(int variant) {
  if (is_refused_) {
    throw Error(Status::InvalidArgument, "the last shapes were refused\ncall %s_prepare with others",
                model_->program().name);
  }
  is_solved_ = false;
  launched_.reset();
  gather_state_shapes();
  solver_.solve(variant, shapes_.data());
  is_solved_ = true;
  return solver_.ports();
}

void BoundedInstance::store_lengths(const VariantRules& variant, cudaStream_t stream) {
  for (size_t index = 0; index < variant.dimensions.size(); ++index)
    lengths_[index] = static_cast<int32_t>(solver_.lengths()[index]);
  if (rules_.has_seed) std::memcpy(&lengths_[variant.dimensions.size()], &seed_, sizeof seed_);
  void* target = lengths_memory_.get();
  void* arguments[] = {static_cast<void*>(&target), lengths_.data()};
  const cudaLaunchConfig_t config{dim3(1), dim3(1), 0, stream, nullptr, 0};
  check(cudaLaunchKernelExC(&config, *rules_.store_lengths, arguments), "hand the lengths to the GPU");
}

Buffers BoundedInstance::all_buffers(int variant, const Buffers& device) {
  const VariantRules& rules = rules_.variants[variant];
  const Variant& ports = solver_.ports();
  for (size_t index = 0; index < ports.inputs.size(); ++index)
    inputs_[index] = ports.inputs[index].bytes > 0 ? device.inputs[index] : stand_in_.get();
  for (size_t index = 0; index < ports.outputs.size(); ++index)
    outputs_[index] = ports.outputs[index].bytes > 0 ? device.outputs[index] : stand_in_.get();
  for (size_t index = 0; index < rules.updates.size(); ++index) {
    const auto [kind, output] = rules.updates[index];
    inputs_[ports.inputs.size() + index] = state_->buffer(index);
    if (kind == StateUpdate::Kind::Keep) continue;
    outputs_[output] = kind == StateUpdate::Kind::Replace ? state_->spare_buffer(index) : state_->buffer(index);
  }
  if (rules.has_report()) outputs_[rules.outputs.size() - 1] = report_->of(variant);
  inputs_.back() = lengths_memory_.get();
  return {inputs_.data(), outputs_.data()};
}

void BoundedInstance::launch(int variant, const Buffers& device, cudaStream_t stream,
                             std::optional<size_t> step_count) {
  const VariantRules& rules = rules_.variants[variant];
  const bool advances = state_ != nullptr && !holds_state_;
  // The caller orders the replays of a capture, and held runs.
  const bool is_ordered = advances && !is_capturing(stream);
  if (advances && !is_ordered && !state_->stays_the_same(rules.updates, solver_)) {
    throw Error(Status::InvalidArgument,
                "this run changes the state's shapes or swaps its buffers, which a captured graph would not repeat\n"
                "run it outside the capture");
  }
  if (is_ordered) state_->acquire(stream);
  if (rules.dimensions.size() > 0 || rules_.has_seed) store_lengths(rules, stream);
  Instance::launch(variant, all_buffers(variant, device), stream, step_count);
  launched_ = variant;
  ++seed_;
  if (advances) state_->advance(rules.updates, solver_);
  if (is_ordered) state_->mark(stream);
}

void BoundedInstance::report_fault(const char* which_run) {
  const Check* failed = report_->take_failure();
  try {
    Instance::report_fault(which_run);
  } catch (const Error&) {
    // Indices may be out of range just because a tensor was cut short.
    if (failed == nullptr) throw;
  }
  if (failed != nullptr)
    throw Error(failed->status, "the outputs of %s mean nothing: %s", which_run, failed->otherwise);
}

bool BoundedInstance::measures_outputs() const {
  return launched_ && rules_.variants[*launched_].measured_axes.size() > 0;
}

void BoundedInstance::synchronize(cudaStream_t stream) {
  Instance::synchronize(stream);
  if (!launched_) return;
  for (const auto& [output, axis, place] : rules_.variants[*launched_].measured_axes)
    solver_.shorten(*launched_, output, axis, __atomic_load_n(report_->of(*launched_) + place, __ATOMIC_RELAXED));
}

}  // namespace smelt::runtime
