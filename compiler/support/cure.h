#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/support/error.h"

namespace smelt {

/// A change to a command line.
struct FlagEdit {
  enum class Kind : uint8_t {
    Add,     ///< Appends the flag, with `value` unless that is empty.
    Set,     ///< As Add, in place of all other uses of the flag.
    Rename,  ///< In `FLAG NAME=...`, changes the NAME `value` to `new_name`, or drops the flag where that is empty.
    Drop,    ///< Removes a flag that takes no value.
  };

  Kind kind = Kind::Add;
  std::string flag;
  std::string value;
  std::string new_name;
};

/// How to change a command so that it is no longer refused.
struct Cure {
  std::vector<FlagEdit> edits;
  std::string effect = "this command should work";  ///< What the user must know before pasting it.

  static Cure set(std::string flag, std::string value, std::string effect) {
    return {{{FlagEdit::Kind::Set, std::move(flag), std::move(value)}}, std::move(effect)};
  }
};

inline Cure without_cudnn() { return Cure::set("--cudnn", "none", "this command uses native kernels only"); }

/// An error that flags can cure. `run_main` ends its message with the corrected command.
template <typename Base>
struct Curable : Base, Cure {
  Curable(Base error, Cure cure) : Base(std::move(error)), Cure(std::move(cure)) {}
};

/// The items of a flag's list: what lies between the commas, without the spaces around it, unless that is nothing.
std::vector<std::string> split_list(const std::string& text);

/// Adds edits that give `flag` these items: as one list, or one by one where `split_list` would not give them back.
void add_list(std::vector<FlagEdit>& edits, FlagEdit::Kind kind, const std::string& flag,
              const std::vector<std::string>& items);

/// `words` with the edits made. It knows both `--flag value` and `--flag=value`.
std::vector<std::string> edit_command(std::vector<std::string> words, const std::vector<FlagEdit>& edits);

/// One line that a shell reads back as these words.
std::string shell_command(const std::vector<std::string>& words);

/// The arguments of this process, which `run_main` fills in.
std::vector<std::string>& own_command();

/// Whether the cure would change the command of this process.
bool changes_command(const Cure& cure);

/// The cure's effect, and below it the command of this process with the cure's edits.
std::string corrected_command(const Cure& cure);

}  // namespace smelt
