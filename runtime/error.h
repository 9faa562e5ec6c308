#pragma once

#include <exception>

namespace smelt::runtime {

/// The values are those of the C API.
enum class Status {
  Ok,
  InvalidArgument,
  IndexOutOfRange,
  BadWeights,
  NoDevice,
  WrongDevice,
  BadLibrary,
  OutOfMemory,
  Failure,
  PastBound,  ///< Only from a model with bounded dimensions or state.
};

const char* name_of(Status status);

/// A message names the thing at fault on its first line, and the way out on the following ones.
class Error : public std::exception {
 public:
  Error() = default;
  [[gnu::format(printf, 3, 4)]] Error(Status status, const char* format, ...);

  Status status() const { return status_; }
  const char* what() const noexcept override { return message_; }

 private:
  Status status_ = Status::Ok;
  char message_[1024] = {};
};

/// The exception that is being handled, whatever its type.
Error current_error() noexcept;

}  // namespace smelt::runtime
