#include "runtime/schedule.h"

#include <algorithm>

namespace smelt::runtime {
namespace {

bool is_empty(const Step& step) { return step.is_kernel() && step.kernels[0].blocks == 0; }

bool touches_caller(const Step& step) {
  return !is_empty(step) && std::any_of(step.arguments.begin(), step.arguments.end(), [](const Address& address) {
    return address.space == Address::Space::Input || address.space == Address::Space::Output;
  });
}

void* offset_by(const void* base, size_t offset) {
  return base == nullptr ? nullptr : const_cast<char*>(static_cast<const char*>(base)) + offset;
}

}  // namespace

Schedule::Schedule(Span<Step> steps, const FixedMemory& memory, PlanRunner* plans, cudaStream_t stream)
    : steps_(steps), memory_(memory), plans_(plans), bindings_(steps.size()) {
  while (first_launch_ < steps.size() && is_empty(steps[first_launch_])) ++first_launch_;
  for (const Step& step : steps) arguments_.resize(std::max(arguments_.size(), step.arguments.size()));
  argument_addresses_.resize(arguments_.size() + 1);

  const auto arguments_of = [this](const Step& step) {
    resolve_arguments(step, {});
    return std::vector<void*>(arguments_.data(), arguments_.data() + step.arguments.size());
  };
  for (size_t index = 0; index < steps.size(); ++index) {
    const Step& step = steps[index];
    if (step.is_kernel()) continue;
    bindings_[index] = plans->bind(step.call, arguments_of(step), resolve(step.call.workspace, {}));
  }
  // The caller's buffers are not known yet: they are captured as null, and the first replay fills them in.
  graph_.emplace(stream, [&] {
    for (size_t index = 0; index < steps.size(); ++index) {
      const Step& step = steps[index];
      if (!step.is_kernel()) plans_->execute(bindings_[index], stream);
      for (const Kernel& kernel : step.kernels) {
        launch(index, kernel, {}, stream);
        if (touches_caller(step))
          caller_nodes_.push_back({&step, &kernel, Graph::last_node(stream), arguments_of(step)});
      }
    }
  });
}

void* Schedule::resolve(const Address& address, const Buffers& buffers) const {
  switch (address.space) {
    case Address::Space::Null: return nullptr;
    case Address::Space::Arena: return offset_by(memory_.arena, address.offset);
    case Address::Space::Weights: return offset_by(memory_.weights, address.offset);
    case Address::Space::FaultWord: return memory_.fault_word;
    case Address::Space::Input:
      return buffers.inputs == nullptr ? nullptr : offset_by(buffers.inputs[address.port], address.offset);
    case Address::Space::Output:
      return buffers.outputs == nullptr ? nullptr : offset_by(buffers.outputs[address.port], address.offset);
  }
  return nullptr;
}

void Schedule::resolve_arguments(const Step& step, const Buffers& buffers) {
  for (size_t index = 0; index < step.arguments.size(); ++index) {
    arguments_[index] = resolve(step.arguments[index], buffers);
    argument_addresses_[index] = static_cast<void*>(&arguments_[index]);
  }
  argument_addresses_[step.arguments.size()] = tensor_maps_;
}

void Schedule::make_tensor_maps(const Step& step, const Kernel& kernel) {
  const int status = kernel.make_maps != nullptr ? kernel.make_maps(arguments_.data(), tensor_maps_) : 0;
  if (status != 0) throw Error(Status::Failure, "cannot make the tensor maps of %s: error %d", step.summary, status);
}

void Schedule::launch(size_t index, const Kernel& kernel, const Buffers& buffers, cudaStream_t stream) {
  const Step& step = steps_[index];
  if (is_empty(step)) return;

  cudaLaunchAttribute early = {};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  // What precedes the first launch is the caller's work, which must have finished.
  const bool is_early = can_start_early_ && kernel.start == Start::Early && index > first_launch_;
  const cudaLaunchConfig_t config{dim3(kernel.blocks), dim3(kernel.threads), kernel.shared_bytes, stream, &early,
                                  is_early ? 1U : 0U};
  resolve_arguments(step, buffers);
  make_tensor_maps(step, kernel);
  if (const cudaError_t result = cudaLaunchKernelExC(&config, *kernel.function, argument_addresses_.data())) {
    cudaGetLastError();
    throw Error(Status::Failure, "cannot launch step %zu (%s): %s", index, step.summary, cudaGetErrorString(result));
  }
}

void Schedule::enqueue(const Buffers& buffers, cudaStream_t stream, size_t step_count) {
  for (size_t index = 0; index < std::min(step_count, steps_.size()); ++index) {
    if (!steps_[index].is_kernel()) plans_->execute(bindings_[index], stream);
    for (const Kernel& kernel : steps_[index].kernels) launch(index, kernel, buffers, stream);
  }
}

void Schedule::replay(const Buffers& buffers, cudaStream_t stream) {
  for (CallerNode& caller : caller_nodes_) {
    resolve_arguments(*caller.step, buffers);
    if (std::equal(caller.arguments.begin(), caller.arguments.end(), arguments_.begin())) continue;
    const Kernel& kernel = *caller.kernel;
    make_tensor_maps(*caller.step, kernel);
    graph_->update(caller.node, {const_cast<void*>(*kernel.function), dim3(kernel.blocks), dim3(kernel.threads),
                                 kernel.shared_bytes, argument_addresses_.data(), nullptr});
    std::copy_n(arguments_.begin(), caller.arguments.size(), caller.arguments.begin());
  }
  graph_->launch(stream);
}

}  // namespace smelt::runtime
