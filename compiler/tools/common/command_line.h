#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// CLI11 is slow to compile, so one file includes it.
namespace CLI {
class App;
}

namespace smelt {

/// Declares the arguments of a program or subcommand. A name without dashes is positional, and "-o,--output" gives two
/// names. Targets must live until the action has run.
class Flags {
 public:
  using Handler = std::function<void(const std::string&)>;

  explicit Flags(CLI::App& app) : app_(app) {}

  void flag(const std::string& name, bool& target, const std::string& help);
  /// `handler` gets the value. It may throw InputError.
  void option(const std::string& name, const std::string& value_name, const Handler& handler, const std::string& help);
  void option(const std::string& name, const std::string& value_name, std::string& target, const std::string& help);
  /// `handler` gets each value of an option that may be repeated, or of a positional list.
  void repeated(const std::string& name, const std::string& value_name, const Handler& handler,
                const std::string& help);
  /// Makes an argument that was declared before mandatory.
  void require(const std::string& name);

  /// Once the arguments are read: the options that were given, as `--name=value`, in the order of their declaration.
  std::vector<std::string> given_except(const std::vector<std::string>& names) const;

  /// One of `names`, which are in the order of the enumeration. `given` is set where the option is used.
  template <typename Enum>
  void choice(const std::string& name, std::span<const std::string_view> names, Enum& target, const std::string& help,
              bool* given = nullptr) {
    const auto take = [&target, given](size_t index) {
      target = static_cast<Enum>(index);
      if (given != nullptr) *given = true;
    };
    choose(name, names, take, help);
  }

 private:
  void choose(const std::string& name, std::span<const std::string_view> names,
              const std::function<void(size_t)>& handler, const std::string& help);

  CLI::App& app_;
};

/// Reads `words` as if they were the command line. Throws InputError.
void parse_flags(std::vector<std::string> words, const std::function<void(Flags&)>& declare);

/// Runs once the arguments are read, and gives the exit status.
using Action = std::function<int()>;

struct Command {
  std::string name;
  std::string help;
  std::function<Action(Flags&)> declare;
};

/// The whole of a `main`: reads the arguments, runs the action, and turns an exception into a message and a status.
/// With `subcommands`, the program's own `declare` is not used.
int run_main(int argc, char** argv, const Command& program, const std::vector<Command>& subcommands = {});

}  // namespace smelt
