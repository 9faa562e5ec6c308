#include "runtime/model.h"

#include <cstdlib>
#include <future>

namespace smelt::runtime {
namespace {

/// NVIDIA promises that a restored plan works only on a device with the properties of the one that built it.
void check_like_device(const Cudnn& needs, int device) {
  const int found = count_multiprocessors(device);
  if (needs.multiprocessors == 0 || needs.multiprocessors == found || std::getenv("SMELT_TRUST_PLANS")) return;
  throw Error(Status::WrongDevice,
              "this model's cuDNN plans were built on a GPU with %d multiprocessors, but GPU %d has %d\n"
              "compile it again on this GPU, or with --cudnn none; SMELT_TRUST_PLANS=1 runs the plans unchecked",
              needs.multiprocessors, device, found);
}

}  // namespace

Model::Model(const Program& program, const ModelOptions& options) : program_(program) {
  const WeightsFile file(program, options.weights);
  // Before the driver starts threads that read the environment.
  if (program.cudnn && program.cudnn->limit_to_jit) program.cudnn->limit_to_jit(options.owns_process);
  check_driver();
  // Starting the driver and creating a context takes some 200 ms, which hides the page faults and the loading.
  std::future<void> preparation = std::async(std::launch::async, [&] {
    file.read_through();
    if (program.cudnn != nullptr) plans_.reset(program.cudnn->load(*program.cudnn));
  });
  const int device = choose_device(options.device, program.sm, program.cudnn != nullptr);
  if (program.cudnn != nullptr) check_like_device(*program.cudnn, device);
  context_ = context_on(device);
  const ContextScope scope(context_);
  preparation.get();
  try {
    upload(file.payload());
    reserve_shared_memory(device);
    if (plans_) plans_->restore();
  } catch (...) {
    release();
    throw;
  }
}

void Model::release() noexcept {
  const CaptureLock lock;
  const ContextScope scope(context_, std::nothrow);
  plans_.reset();
  weights_.reset();
}

void Model::upload(Bytes weights) {
  if (weights.size == 0) return;
  weights_ = allocate(weights.size, "the weights");
  // A plain cudaMemcpy may return before the bytes have arrived, and would disturb other threads' streams.
  const Stream stream = create_stream();
  copy(weights_.get(), weights.data, weights.size, stream.get());
  check(cudaStreamSynchronize(stream.get()), "upload the weights");
}

void Model::reserve_shared_memory(int device) const {
  for (const Variant& variant : program_.variants) {
    for (const Step& step : variant.steps) {
      for (const Kernel& kernel : step.kernels) reserve_shared_bytes(*kernel.function, kernel.shared_bytes, device);
    }
  }
}

const Variant& variant_at(const Program& program, int index) {
  if (index < 0 || static_cast<size_t>(index) >= program.variants.size()) {
    throw Error(Status::InvalidArgument, "there is no variant %d: the model has %zu, numbered from 0", index,
                program.variants.size());
  }
  return program.variants[index];
}

int find_variant(const Program& program, const int64_t* const* shapes) {
  int best = -1;
  size_t best_bytes = 0;
  for (size_t index = 0; index < program.variants.size(); ++index) {
    const Span<Port> inputs = program.variants[index].inputs;
    bool fits = true;
    size_t bytes = 0;
    for (size_t port = 0; port < inputs.size(); ++port) {
      bytes += inputs[port].bytes;
      if (shapes == nullptr || shapes[port] == nullptr) continue;
      const Span<int64_t> shape = inputs[port].shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) fits = fits && shapes[port][axis] <= shape[axis];
    }
    if (fits && (best < 0 || bytes < best_bytes)) {
      best = static_cast<int>(index);
      best_bytes = bytes;
    }
  }
  return best;
}

}  // namespace smelt::runtime
