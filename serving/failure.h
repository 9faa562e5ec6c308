#pragma once

#include <stdexcept>
#include <string>

#include "serving/triton_api.h"

namespace smelt::serving {

/// The client's fault. Any other exception is reported as the server's.
struct BadRequest : std::runtime_error {
  using runtime_error::runtime_error;
};

inline void check(triton::Error* error) {
  if (error == nullptr) return;
  const std::string message = TRITONSERVER_ErrorMessage(error);
  TRITONSERVER_ErrorDelete(error);
  throw std::runtime_error(message);
}

/// For a failure that nobody is left to be told of.
inline void ignore(triton::Error* error) {
  if (error != nullptr) TRITONSERVER_ErrorDelete(error);
}

/// Null, or what the action threw, which the caller then owns.
template <typename Action>
triton::Error* attempt(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const BadRequest& error) {
    return TRITONSERVER_ErrorNew(triton::ErrorCode::InvalidArgument, error.what());
  } catch (const std::exception& error) {
    return TRITONSERVER_ErrorNew(triton::ErrorCode::Internal, error.what());
  }
}

}  // namespace smelt::serving
