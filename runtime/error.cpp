#include "runtime/error.h"

#include <cstdarg>
#include <cstdio>
#include <new>

namespace smelt::runtime {

const char* name_of(Status status) {
  constexpr const char* kNames[] = {"ok",        "invalid argument", "index out of range", "bad weights",
                                    "no device", "wrong device",     "bad library",        "out of memory",
                                    "failure",   "past bound"};
  return status >= Status::Ok && status <= Status::PastBound ? kNames[static_cast<int>(status)] : "unknown status";
}

Error::Error(Status status, const char* format, ...) : status_(status) {
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message_, sizeof message_, format, arguments);
  va_end(arguments);
}

Error current_error() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Status::OutOfMemory, "the host is out of memory"};
  } catch (const std::exception& error) {
    return {Status::Failure, "%s", error.what()};
  } catch (...) {
    return {Status::Failure, "a library threw an unknown exception"};
  }
}

}  // namespace smelt::runtime
