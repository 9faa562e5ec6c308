#include "serving/request.h"

#include <algorithm>
#include <chrono>

#include "serving/failure.h"

namespace smelt::serving {

uint64_t Times::now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

void Request::read(const ServedModel& model) {
  for (const Tensor& input : model.variants()[0].inputs) {
    Shape shape = read_input(input);
    if (model.batches()) {  // Triton has seen to it that all inputs have this axis, with one extent.
      rows_ = shape.at(0);
      shape.erase(shape.begin());
    }
    if (shape.size() != input.row_shape.size())
      throw std::runtime_error("config.pbtxt and the model disagree on the rank of " + input.name);
    row_shapes_.push_back(std::move(shape));
  }
  read_wanted_outputs(model.variants()[0].outputs);
}

void Request::check_bytes(const Variant& variant) const {
  for (size_t input = 0; input < pieces_.size(); ++input) {
    size_t bytes = 0;
    for (const Piece& piece : pieces_[input]) bytes += piece.bytes;
    const Tensor& tensor = variant.inputs[input];
    if (bytes == rows_ * tensor.row_bytes) continue;
    throw BadRequest("input " + tensor.name + " has " + std::to_string(bytes) + " bytes, and its shape needs " +
                     std::to_string(rows_ * tensor.row_bytes));
  }
}

SequenceStep Request::sequence_step() const {
  uint32_t flags = 0;
  check(TRITONBACKEND_RequestFlags(handle_, &flags));
  SequenceStep step{"", (flags & triton::kSequenceStart) != 0, (flags & triton::kSequenceEnd) != 0};
  uint64_t number = 0;
  if (triton::Error* is_text = TRITONBACKEND_RequestCorrelationId(handle_, &number)) {
    ignore(is_text);
    const char* text = nullptr;
    check(TRITONBACKEND_RequestCorrelationIdString(handle_, &text));
    step.id = '"' + std::string(text) + '"';
    return step;
  }
  if (number == 0) throw BadRequest("this model has state, so a request needs a sequence ID");
  step.id = std::to_string(number);
  return step;
}

Shape Request::read_input(const Tensor& tensor) {
  triton::Input* input = nullptr;
  check(TRITONBACKEND_RequestInput(handle_, tensor.name.c_str(), &input));
  triton::Type type{};
  const int64_t* shape = nullptr;
  uint32_t rank = 0;
  uint32_t piece_count = 0;
  check(TRITONBACKEND_InputProperties(input, nullptr, &type, &shape, &rank, nullptr, &piece_count));
  if (type != tensor.type)
    throw std::runtime_error("config.pbtxt and the model disagree on the type of " + tensor.name);
  std::vector<Piece>& pieces = pieces_.emplace_back();
  for (uint32_t index = 0; index < piece_count; ++index) {
    const void* data = nullptr;
    uint64_t bytes = 0;
    auto memory = triton::Memory::Host;
    int64_t device = 0;
    check(TRITONBACKEND_InputBuffer(input, index, &data, &bytes, &memory, &device));
    pieces.push_back({data, bytes});
  }
  return {shape, shape + rank};
}

void Request::read_wanted_outputs(const std::vector<Tensor>& outputs) {
  uint32_t count = 0;
  check(TRITONBACKEND_RequestOutputCount(handle_, &count));
  for (uint32_t index = 0; index < count; ++index) {
    const char* name = nullptr;
    check(TRITONBACKEND_RequestOutputName(handle_, index, &name));
    const auto found = std::find_if(outputs.begin(), outputs.end(), [&](const Tensor& t) { return t.name == name; });
    if (found == outputs.end()) throw BadRequest(std::string("the model has no output ") + name);
    wanted_outputs_.push_back(found - outputs.begin());
  }
}

void* Request::add_output(const Tensor& tensor, bool batches) {
  if (response_ == nullptr) check(TRITONBACKEND_ResponseNew(&response_, handle_));
  Shape shape = tensor.row_shape;
  if (batches) shape.insert(shape.begin(), rows_);
  triton::Output* output = nullptr;
  check(TRITONBACKEND_ResponseOutput(response_, &output, tensor.name.c_str(), tensor.type, shape.data(), shape.size()));
  void* data = nullptr;
  auto memory = triton::Memory::PinnedHost;  // A wish: a client's shared memory is wherever it is.
  int64_t device = 0;
  const size_t bytes = rows_ * tensor.row_bytes;
  check(TRITONBACKEND_OutputBuffer(output, &data, bytes, &memory, &device));
  if (data == nullptr && bytes > 0) throw std::runtime_error("Triton has no memory for the output " + tensor.name);
  return data;
}

void Request::finish(triton::Instance* instance, const Times& times, triton::Error* error) noexcept {
  // First, so that a client that has its answer finds it counted.
  ignore(TRITONBACKEND_ModelInstanceReportStatistics(instance, handle_, error == nullptr, times.start, times.run_start,
                                                     times.run_end, Times::now()));
  if (response_ == nullptr) ignore(TRITONBACKEND_ResponseNew(&response_, handle_));
  if (response_ != nullptr) ignore(TRITONBACKEND_ResponseSend(response_, triton::kFinalResponse, error));
  ignore(error);
  ignore(TRITONBACKEND_RequestRelease(handle_, triton::kReleaseAll));
}

}  // namespace smelt::serving
