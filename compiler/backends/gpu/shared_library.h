#pragma once

#include <string>
#include <vector>

namespace smelt {

/// A library that stays loaded until the process ends.
class SharedLibrary {
 public:
  /// `name` is a path, or a soname for the system to search. Throws EnvironmentError.
  explicit SharedLibrary(const std::string& name);

  /// Throws EnvironmentError.
  void* symbol(const char* name) const;

 private:
  std::string name_;
  void* handle_;
};

/// The paths of the shared libraries that this process has loaded.
std::vector<std::string> loaded_libraries();

}  // namespace smelt

// CUDA's headers rename many routines to versioned ones by macro, hence the extra expansion.
#define SMELT_QUOTE(name) #name
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is the member's name, not an expression.
/// Declares a member that points to a routine, in a struct whose earlier member `library` is a SharedLibrary.
#define SMELT_ROUTINE(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.symbol(SMELT_QUOTE(name)))
// NOLINTEND(bugprone-macro-parentheses)
