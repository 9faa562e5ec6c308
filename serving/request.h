#pragma once

#include "serving/served_model.h"

namespace smelt::serving {

/// Nanoseconds on the clock of Triton's statistics.
struct Times {
  static uint64_t now();

  uint64_t start = now();
  uint64_t run_start = 0;
  uint64_t run_end = 0;
};

/// A request's place in a conversation or stream.
struct SequenceStep {
  std::string id;  ///< A number, or text in quotes.
  bool starts = false;
  bool ends = false;
};

/// One of Triton's requests, from its arrival to its answer.
class Request {
 public:
  struct Piece {
    const void* data;
    size_t bytes;
  };

  explicit Request(triton::Request* handle) : handle_(handle) {}

  void read(const ServedModel& model);
  /// Throws a BadRequest unless its inputs have the bytes of their shapes.
  void check_bytes(const Variant& variant) const;
  SequenceStep sequence_step() const;

  int64_t rows() const { return rows_; }
  const std::vector<Shape>& row_shapes() const { return row_shapes_; }
  const std::vector<Piece>& pieces_of(size_t input) const { return pieces_[input]; }
  /// Positions among the model's outputs.
  const std::vector<size_t>& wanted_outputs() const { return wanted_outputs_; }

  /// Adds an output to the answer, and gives the memory that is to take it.
  void* add_output(const Tensor& tensor, bool batches);
  /// Answers, with the error if there is one, and gives the request back. Takes over the error.
  void finish(triton::Instance* instance, const Times& times, triton::Error* error) noexcept;

 private:
  Shape read_input(const Tensor& tensor);
  void read_wanted_outputs(const std::vector<Tensor>& outputs);

  triton::Request* handle_;
  triton::Response* response_ = nullptr;
  int64_t rows_ = 1;
  std::vector<Shape> row_shapes_;
  std::vector<std::vector<Piece>> pieces_;
  std::vector<size_t> wanted_outputs_;
};

}  // namespace smelt::serving
