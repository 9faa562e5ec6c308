#pragma once

#include <map>
#include <set>
#include <string>

namespace smelt::audit {

struct Location {
  std::string file;
  unsigned line = 0;
  unsigned column = 0;

  auto operator<=>(const Location&) const = default;
};

/// From the weakest evidence to the strongest.
enum class UseKind {
  kName,       ///< A string that is just the routine's name, as `dlsym` takes it.
  kReference,  ///< Its address or its type.
  kCall,
};

struct Use {
  UseKind kind = UseKind::kName;
  std::string function;  ///< The one that it is in, if any.
  std::string macro;     ///< The outermost one that it came through, if any.

  auto operator<=>(const Use&) const = default;
};

struct RoutineUses {
  bool deprecated = false;  ///< By the header that declares it.
  std::map<Location, Use> uses;

  /// Of several uses at one place, as a macro makes them, the strongest is kept.
  void add(const Location& location, const Use& use);
};

/// A node of the call graph. A call through a pointer goes to a node for the pointer's type, whose callees are all the
/// functions of that type whose address is taken. The callees of a virtual function include its overriders.
struct Function {
  std::string name;  ///< Qualified, and without template arguments.
  bool in_system_header = false;
  bool needs_definition = false;  ///< It is one of the project's own C++ functions, so some source has its body.
  bool defined = false;
  /// By id, with the place of the first call. What only builds an exception to be thrown is left out.
  std::map<std::string, Location> callees;
};

/// What parsing has found in any number of sources.
struct Facts {
  std::map<std::string, RoutineUses> routines;  ///< All that is named like a cuDNN routine and not defined on the spot.
  std::map<std::string, Function> functions;    ///< By an id that is the same in every source.
  std::set<std::string> errors;                 ///< From the parser, apart from those about undeclared routines.

  /// The result does not depend on the order of merging.
  void merge(const Facts& other);
};

}  // namespace smelt::audit
