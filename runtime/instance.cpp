#include "runtime/instance.h"

#include <algorithm>
#include <utility>

namespace smelt::runtime {
namespace {

uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

bool overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  return a_bytes > 0 && b_bytes > 0 && address_of(a) < address_of(b) + b_bytes &&
         address_of(b) < address_of(a) + a_bytes;
}

void check_pointers(const char* kind, Span<Port> ports, const void* const* pointers, size_t alignment) {
  if (ports.size() > 0 && pointers == nullptr) throw Error(Status::InvalidArgument, "the array of %ss is null", kind);
  for (size_t index = 0; index < ports.size(); ++index) {
    const Port& port = ports[index];
    if (port.bytes == 0) continue;
    if (pointers[index] == nullptr)
      throw Error(Status::InvalidArgument, "%s %zu (%s) is null", kind, index, port.label);
    if (address_of(pointers[index]) % alignment != 0) {
      throw Error(Status::InvalidArgument, "%s %zu (%s) is at %p, which is not a multiple of %zu", kind, index,
                  port.label, pointers[index], alignment);
    }
  }
}

}  // namespace

PortBuffers::PortBuffers(const Program& program) {
  std::vector<size_t> offsets{0};
  for (const auto ports : {&Variant::inputs, &Variant::outputs}) {
    for (size_t index = 0; index < (program.variants[0].*ports).size(); ++index) {
      size_t bytes = 0;
      for (const Variant& variant : program.variants) bytes = std::max(bytes, (variant.*ports)[index].bytes);
      offsets.push_back(offsets.back() + (bytes + kArenaAlignment - 1) / kArenaAlignment * kArenaAlignment);
    }
  }
  memory_ = allocate(offsets.back(), "the inputs and outputs");
  for (size_t index = 0; index + 1 < offsets.size(); ++index) {
    (index < program.variants[0].inputs.size() ? inputs_ : outputs_).push_back(memory_.get() + offsets[index]);
  }
}

void PortBuffers::upload(const Variant& variant, const void* const* host, cudaStream_t stream) const {
  for (size_t at = 0; at < inputs_.size(); ++at) copy(inputs_[at], host[at], variant.inputs[at].bytes, stream);
}

void PortBuffers::download(const Variant& variant, void* const* host, cudaStream_t stream) const {
  for (size_t at = 0; at < outputs_.size(); ++at) copy(host[at], outputs_[at], variant.outputs[at].bytes, stream);
}

Instance::Instance(std::shared_ptr<const Model> model, const InstanceOptions& options) : model_(std::move(model)) {
  try {
    prepare(options);
  } catch (...) {
    release();
    throw;
  }
}

void Instance::prepare(const InstanceOptions& options) {
  const Program& program = model_->program();
  const CaptureLock lock;
  const ContextScope scope(model_->context());
  arena_ = prepare_arena(options);
  if (program.reports_faults) fault_word_ = allocate_mapped(1);
  if (options.host_runs) staging_.emplace(program);
  arrival_ = create_event();
  finish_ = create_event();
  capture_stream_ = create_stream();
  if (model_->plans() != nullptr) plans_ = model_->plans()->create_runner();

  const FixedMemory memory{arena_, model_->weights(), fault_word_.get()};
  schedules_.reserve(program.variants.size());
  for (const Variant& variant : program.variants) {
    schedules_.emplace_back(variant.steps, memory, plans_.get(), capture_stream_.get());
  }
}

void Instance::release() noexcept {
  const CaptureLock lock;
  const ContextScope scope(model_->context(), std::nothrow);
  schedules_.clear();
  plans_.reset();
  capture_stream_.reset();  // After the cuDNN handle that was pointed at it.
  arrival_.reset();
  finish_.reset();
  staging_.reset();
  fault_word_.reset();
  own_arena_.reset();
}

char* Instance::prepare_arena(const InstanceOptions& options) {
  const size_t needed = model_->program().arena_bytes;
  if (options.arena == nullptr) {
    own_arena_ = allocate(needed, "the arena");
    return own_arena_.get();
  }
  if (options.arena_bytes < needed) {
    throw Error(Status::InvalidArgument, "the arena has %zu bytes, and the model needs %zu", options.arena_bytes,
                needed);
  }
  if (address_of(options.arena) % kArenaAlignment != 0) {
    throw Error(Status::InvalidArgument, "the arena is at %p, which is not a multiple of %zu", options.arena,
                kArenaAlignment);
  }
  return static_cast<char*>(options.arena);
}

void Instance::check_device_buffers(const Variant& variant, const Buffers& device) const {
  check_pointers("input", variant.inputs, device.inputs, kPortAlignment);
  check_pointers("output", variant.outputs, device.outputs, kPortAlignment);
  // Nothing that a run writes may overlap anything else that it touches.
  const auto check_apart = [&](const char* label, const void* written, size_t bytes, size_t earlier_outputs) {
    for (size_t index = 0; index < variant.inputs.size() + earlier_outputs; ++index) {
      const bool is_input = index < variant.inputs.size();
      const size_t at = is_input ? index : index - variant.inputs.size();
      const Port& port = is_input ? variant.inputs[at] : variant.outputs[at];
      if (!overlap(written, bytes, is_input ? device.inputs[at] : device.outputs[at], port.bytes)) continue;
      throw Error(Status::InvalidArgument, "%s overlaps %s %zu (%s)\ngive each its own memory", label,
                  is_input ? "input" : "output", at, port.label);
    }
  };
  check_apart("the arena", arena_, model_->program().arena_bytes, variant.outputs.size());
  for (size_t index = 0; index < variant.outputs.size(); ++index) {
    check_apart(variant.outputs[index].label, device.outputs[index], variant.outputs[index].bytes, index);
  }
}

void Instance::report_fault(const char* which_run) {
  if (!fault_word_ || __atomic_load_n(fault_word_.get(), __ATOMIC_RELAXED) == 0) return;
  __atomic_store_n(fault_word_.get(), 0, __ATOMIC_RELAXED);
  throw Error(Status::IndexOutOfRange,
              "%s met an index that is out of range, so its outputs mean nothing\n"
              "check the inputs that the model uses as indices",
              which_run);
}

void Instance::launch(int variant, const Buffers& device, cudaStream_t stream, std::optional<size_t> step_count) {
  step_count ? schedules_[variant].enqueue(device, stream, *step_count) : schedules_[variant].replay(device, stream);
}

void Instance::run(int variant, const Buffers& device, cudaStream_t stream, std::optional<size_t> step_count) {
  check_device_buffers(ports_for_run(variant), device);
  report_fault("an earlier run");
  const ContextScope scope(model_->context());
  launch(variant, device, stream, !step_count && is_capturing(stream) ? kAllSteps : step_count);
}

void Instance::run_among(int variant, const Buffers& device, cudaStream_t stream, const cudaStream_t* others,
                         int other_count) {
  if (other_count < 0 || (other_count > 0 && others == nullptr)) {
    throw Error(Status::InvalidArgument, "the array of streams is null, or its length is negative");
  }
  const ContextScope scope(model_->context());
  const auto wait = [](cudaStream_t waiter, const Event& event) {
    check(cudaStreamWaitEvent(waiter, event.get(), 0), "order the streams");
  };
  const auto mark = [](cudaStream_t marked, const Event& event) {
    check(cudaEventRecord(event.get(), marked), "order the streams");
  };
  // A captured run happens when its graph is launched, so only the streams of that capture bear on it.
  const bool captured = is_capturing(stream);
  const auto counts = [&](cudaStream_t other) {
    return other != stream && (!captured || (other != nullptr && other != cudaStreamLegacy && is_capturing(other)));
  };
  if (!captured && may_be_running_) wait(stream, finish_);
  for (int index = 0; index < other_count; ++index) {
    if (!counts(others[index])) continue;
    mark(others[index], arrival_);
    wait(stream, arrival_);
  }
  run(variant, device, stream);
  const Event& end = captured ? arrival_ : finish_;
  mark(stream, end);
  may_be_running_ = may_be_running_ || !captured;
  for (int index = 0; index < other_count; ++index) {
    if (counts(others[index])) wait(others[index], end);
  }
}

void Instance::run_host(int variant, const Buffers& host, cudaStream_t stream) {
  const Variant& ports = ports_for_run(variant);
  if (!staging_) {
    throw Error(Status::InvalidArgument, "this instance cannot run on host memory\nset host_runs when you create it");
  }
  check_pointers("input", ports.inputs, host.inputs, 1);
  check_pointers("output", ports.outputs, host.outputs, 1);
  report_fault("an earlier run");
  const ContextScope scope(model_->context());
  if (is_capturing(stream)) {
    throw Error(Status::InvalidArgument, "a run on host memory waits, so it cannot be captured\nuse device memory");
  }
  if (may_be_running_) check(cudaStreamWaitEvent(stream, finish_.get(), 0), "order the streams");
  staging_->upload(ports, host.inputs, stream);
  launch(variant, staging_->buffers(), stream, std::nullopt);
  if (measures_outputs()) synchronize(stream);
  staging_->download(ports, host.outputs, stream);
  synchronize(stream);
}

void Instance::synchronize(cudaStream_t stream) {
  const ContextScope scope(model_->context());
  check(cudaStreamSynchronize(stream), "finish the run");
  if (std::exchange(may_be_running_, false)) check(cudaEventSynchronize(finish_.get()), "finish the run");
  report_fault("the run");
}

}  // namespace smelt::runtime
