#include "serving/runner.h"

#include <algorithm>

#include "serving/failure.h"
#include "serving/fit.h"

namespace smelt::serving {
namespace {

std::shared_ptr<api::Instance> create_instance(ServedModel& model, int device) {
  const api::Functions& functions = model.functions();
  api::Instance* handle = nullptr;
  const api::Status status = functions.instance_create(model.weights_on(device), nullptr, &handle);
  std::shared_ptr<api::Instance> instance(handle, functions.instance_destroy);
  if (status != api::Status::Ok) throw std::runtime_error(functions.instance_error(handle));
  return instance;
}

int64_t rows_of(const std::vector<Request*>& batch) {
  int64_t rows = 0;
  for (const Request* request : batch) rows += request->rows();
  return rows;
}

}  // namespace

Runner::Runner(triton::Instance* handle, ServedModel& model, int device)
    : handle_(handle),
      model_(model),
      instance_(create_instance(model, device)),
      stream_(device),
      inputs_(allocate_buffers(&Variant::inputs)),
      outputs_(allocate_buffers(&Variant::outputs)) {
  if (model.has_state())
    sequences_.emplace(*model.bounded(), model.weights_on(device), model.sequences(), stream_.handle());
}

std::vector<void*> Runner::allocate_buffers(std::vector<Tensor> Variant::* side) {
  std::vector<void*> buffers;
  for (size_t index = 0; index < (model_.variants()[0].*side).size(); ++index) {
    size_t bytes = 0;
    for (const Variant& variant : model_.variants()) {
      bytes = std::max<size_t>(bytes, variant.rows * (variant.*side)[index].row_bytes);
    }
    buffers.push_back(memory_.emplace_back(stream_.allocate(bytes)).get());
  }
  return buffers;
}

Variant Runner::fit(const Request& request, int64_t rows, api::State* state) const {
  return fit_variant(model_, instance_.get(), state, request.row_shapes(), rows);
}

bool Runner::can_join(const Batch& batch, const Request& request) const {
  if (!model_.batches() || request.row_shapes() != batch[0]->row_shapes()) return false;
  triton::Error* refusal = attempt([&] { fit(request, rows_of(batch) + request.rows()); });
  ignore(refusal);
  return refusal == nullptr;
}

void Runner::answer(triton::Request* const* handles, size_t count) noexcept {
  std::vector<Request> requests(handles, handles + count);
  Batch batch;
  for (Request& request : requests) {
    if (sequences_) {
      answer_in_sequence(request);
      continue;
    }
    if (triton::Error* error = attempt([&] {
          request.read(model_);
          request.check_bytes(fit(request, request.rows()));
        })) {
      request.finish(handle_, {}, error);
      continue;
    }
    if (!batch.empty() && !can_join(batch, request)) {
      answer_batch(batch);
      batch.clear();
    }
    batch.push_back(&request);
  }
  if (!batch.empty()) answer_batch(batch);
}

void Runner::answer_in_sequence(Request& request) {
  SequenceStep step;
  api::State* state = nullptr;
  triton::Error* refusal = attempt([&] {
    step = request.sequence_step();
    state = sequences_->enter(step);
    request.read(model_);
    request.check_bytes(fit(request, 1, state));
  });
  if (refusal != nullptr) {
    request.finish(handle_, {}, refusal);
  } else if (!answer_batch({&request}, state)) {
    sequences_->undo_run();
  }
  if (step.ends) sequences_->end(step.id);
}

bool Runner::answer_batch(const Batch& batch, api::State* state) {
  const int64_t rows = rows_of(batch);
  Variant variant{};
  const auto wait = [&] { return attempt([&] { stream_.wait(); }); };
  Times times;
  triton::Error* failure = attempt([&] {
    variant = fit(*batch[0], rows, state);
    gather(batch, variant);
    times.run_start = Times::now();
    if (rows > 0) run(variant);
    if (model_.bounded() != nullptr) variant = in_true_shapes(model_, instance_.get(), variant.index, variant.rows);
    times.run_end = Times::now();
  });
  if (failure != nullptr) {
    ignore(wait());  // Copies may still be reading the requests.
    if (batch.size() == 1) {
      batch[0]->finish(handle_, times, failure);
      return false;
    }
    // A run cannot tell which row was at fault.
    ignore(failure);
    for (Request* request : batch) answer_batch({request});
    return false;
  }

  std::vector<triton::Error*> errors;
  int64_t first_row = 0;
  for (Request* request : batch) {
    errors.push_back(attempt([&] { scatter(*request, variant, first_row); }));
    first_row += request->rows();
  }
  failure = wait();
  ignore(TRITONBACKEND_ModelInstanceReportBatchStatistics(handle_, rows, times.start, times.run_start, times.run_end,
                                                          Times::now()));
  const bool all_succeed = failure == nullptr && std::count(errors.begin(), errors.end(), nullptr) == errors.size();
  for (size_t at = 0; at < batch.size(); ++at) {
    if (errors[at] == nullptr && failure != nullptr) {
      errors[at] = TRITONSERVER_ErrorNew(triton::ErrorCode::Internal, TRITONSERVER_ErrorMessage(failure));
    }
    batch[at]->finish(handle_, times, errors[at]);
  }
  ignore(failure);
  return all_succeed;
}

void Runner::gather(const Batch& batch, const Variant& variant) const {
  for (size_t input = 0; input < inputs_.size(); ++input) {
    char* buffer = static_cast<char*>(inputs_[input]);
    size_t filled = 0;
    for (const Request* request : batch) {
      for (const Request::Piece& piece : request->pieces_of(input)) {
        stream_.copy(buffer + filled, piece.data, piece.bytes);
        filled += piece.bytes;
      }
    }
    // Spare rows repeat real ones. Zeros, or an earlier request's rows, might hold an index that is out of range.
    const size_t bytes = variant.rows * variant.inputs[input].row_bytes;
    for (; filled > 0 && filled < bytes; filled *= 2) {
      stream_.copy(buffer + filled, buffer, std::min(filled, bytes - filled));
    }
  }
}

void Runner::run(const Variant& variant) const {
  const api::Functions& functions = model_.functions();
  api::Status status = functions.run(instance_.get(), variant.index, inputs_.data(), outputs_.data(), stream_.handle());
  if (status == api::Status::Ok) status = functions.synchronize(instance_.get(), stream_.handle());
  if (status == api::Status::IndexOutOfRange || status == api::Status::InvalidArgument ||
      status == api::Status::PastBound)
    throw BadRequest(functions.instance_error(instance_.get()));
  if (status != api::Status::Ok) throw std::runtime_error(functions.instance_error(instance_.get()));
}

void Runner::scatter(Request& request, const Variant& variant, int64_t first_row) const {
  for (const size_t output : request.wanted_outputs()) {
    const Tensor& tensor = variant.outputs[output];
    const char* rows = static_cast<const char*>(outputs_[output]) + first_row * tensor.row_bytes;
    stream_.copy(request.add_output(tensor, model_.batches()), rows, request.rows() * tensor.row_bytes);
  }
}

}  // namespace smelt::serving
