#include "serving/runner.h"

#include <algorithm>

#include "serving/failure.h"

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
      outputs_(allocate_buffers(&Variant::outputs)) {}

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

void Runner::answer(triton::Request* const* handles, size_t count) noexcept {
  std::vector<Request> requests(handles, handles + count);
  Batch batch;
  for (Request& request : requests) {
    if (triton::Error* error = attempt([&] { request.read(model_); })) {
      request.finish(handle_, {}, error);
      continue;
    }
    if (!batch.empty() && (request.row_shapes() != batch[0]->row_shapes() ||
                           !model_.find_variant(request.row_shapes(), rows_of(batch) + request.rows()))) {
      answer_batch(batch);
      batch.clear();
    }
    batch.push_back(&request);
  }
  if (!batch.empty()) answer_batch(batch);
}

void Runner::answer_batch(const Batch& batch) {
  const int64_t rows = rows_of(batch);
  const Variant& variant = *model_.find_variant(batch[0]->row_shapes(), rows);
  const auto wait = [&] { return attempt([&] { stream_.wait(); }); };
  Times times;
  triton::Error* failure = attempt([&] {
    gather(batch, variant);
    times.run_start = Times::now();
    if (rows > 0) run(variant);
    times.run_end = Times::now();
  });
  if (failure != nullptr) {
    ignore(wait());  // Copies may still be reading the requests.
    if (batch.size() == 1) return batch[0]->finish(handle_, times, failure);
    // A run cannot tell which row was at fault.
    ignore(failure);
    for (Request* request : batch) answer_batch({request});
    return;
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
  for (size_t at = 0; at < batch.size(); ++at) {
    if (errors[at] == nullptr && failure != nullptr) {
      errors[at] = TRITONSERVER_ErrorNew(triton::ErrorCode::Internal, TRITONSERVER_ErrorMessage(failure));
    }
    batch[at]->finish(handle_, times, errors[at]);
  }
  ignore(failure);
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
  if (status == api::Status::IndexOutOfRange) throw BadRequest(functions.instance_error(instance_.get()));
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
