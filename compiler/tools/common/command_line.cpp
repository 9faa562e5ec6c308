#include "compiler/tools/common/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <map>

#include "compiler/support/cure.h"
#include "compiler/support/leftover.h"
#include "compiler/support/spelling.h"
#include "compiler/support/text.h"
#include "compiler/support/version.h"

namespace smelt {
namespace {

/// A choice in lower case, and a float type as smelt names it rather than as PyTorch, NumPy or Rust does.
std::string usual_spelling(const std::string& value) {
  static const std::map<std::string, std::string> kSynonyms{
      {"float16", "fp16"}, {"half", "fp16"},  {"f16", "fp16"}, {"bfloat16", "bf16"},
      {"float32", "fp32"}, {"float", "fp32"}, {"f32", "fp32"}};
  const std::string word = replace_all(lower_case(trimmed(value)), "torch.", "");
  return kSynonyms.contains(word) ? kSynonyms.at(word) : word;
}

/// Joins again what the shell has parted in a list of numbers, such as `--shape x=[1, 3]` or `--variant n=1, m=2`.
std::vector<std::string> with_whole_lists(std::span<char*> arguments) {
  const auto is_item = [](std::string_view word) {
    const std::string_view value = word.substr(word.rfind('=') + 1);
    return !word.starts_with('-') && !value.empty() &&
           value.find_first_not_of("0123456789.,])") == std::string_view::npos;
  };
  std::vector<std::string> words;
  for (const char* word : arguments) {
    if (words.size() > 1 && words.back().ends_with(',') && is_item(word)) {
      words.back() += word;
    } else {
      words.emplace_back(word);
    }
  }
  return words;
}

}  // namespace

void Flags::flag(const std::string& name, bool& target, const std::string& help) {
  app_.add_flag_callback(name, [&target] { target = true; }, help);
}

void Flags::option(const std::string& name, const std::string& value_name, const Handler& handler,
                   const std::string& help) {
  app_.add_option_function<std::string>(name, handler, help)->type_name(value_name);
}

void Flags::option(const std::string& name, const std::string& value_name, std::string& target,
                   const std::string& help) {
  option(name, value_name, [&target](const std::string& value) { target = value; }, help);
}

void Flags::repeated(const std::string& name, const std::string& value_name, const Handler& handler,
                     const std::string& help) {
  const auto handle_all = [handler](const std::vector<std::string>& values) { std::ranges::for_each(values, handler); };
  CLI::Option* option =
      app_.add_option_function<std::vector<std::string>>(name, handle_all, help)->type_name(value_name);
  // CLI11 would take a value in square brackets for several.
  if (name.starts_with('-')) option->expected(1)->take_all()->allow_extra_args(false);
}

void Flags::require(const std::string& name) { app_.get_option(name)->required(); }

void Flags::choose(const std::string& name, std::span<const std::string_view> names,
                   const std::function<void(size_t)>& handler, const std::string& help) {
  const std::string choices = join({names.begin(), names.end()}, "|");
  const auto handle = [=](const std::string& value) {
    const auto found = std::ranges::find(names, usual_spelling(value));
    if (found == names.end()) throw InputError("{} takes {}, not {}", name, choices, quote(value));
    handler(found - names.begin());
  };
  option(name, choices, handle, help);
}

std::vector<std::string> Flags::given_except(const std::vector<std::string>& names) const {
  std::vector<std::string> words;
  for (const CLI::Option* option : app_.get_options()) {
    const std::string name = option->get_name();
    if (option->get_positional() || std::ranges::count(names, name) > 0) continue;
    for (const std::string& value : option->results()) words.push_back(name + "=" + value);
  }
  return words;
}

void parse_flags(std::vector<std::string> words, const std::function<void(Flags&)>& declare) {
  CLI::App app;
  app.set_help_flag();
  Flags flags(app);
  declare(flags);
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    throw InputError("this smelt cannot read the recorded flags: {}", error.what());
  }
}

namespace {

int parse_and_run(const Command& program, const std::vector<Command>& subcommands) {
  CLI::App app(program.help, program.name);
  app.set_version_flag("--version", program.name + " " + version());
  std::vector<std::pair<CLI::App*, Action>> actions;
  const auto declare = [&](CLI::App& target, const Command& command) {
    Flags flags(target);
    actions.emplace_back(&target, command.declare(flags));
  };
  if (subcommands.empty()) declare(app, program);
  for (const Command& command : subcommands) declare(*app.add_subcommand(command.name, command.help), command);
  app.require_subcommand(0, 1);
  try {
    app.parse(std::vector(own_command().rbegin(), std::prev(own_command().rend())));
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    const std::string subcommand = app.get_subcommands().empty() ? "" : " " + app.get_subcommands()[0]->get_name();
    throw InputError("{}\nsee {}{} --help", error.what(), program.name, subcommand);
  }
  for (const auto& [target, action] : actions) {
    if (target->parsed()) return action();
  }
  throw InputError("a subcommand is required\nsee {} --help", program.name);
}

}  // namespace

int run_main(int argc, char** argv, const Command& program, const std::vector<Command>& subcommands) {
  clean_up_on_signals();
  own_command() = with_whole_lists({argv, argv + argc});
  try {
    return parse_and_run(program, subcommands);
  } catch (const InternalError& error) {
    report(std::string("internal fault: ") + error.what() +
           "\nthis is a bug in smelt; please report it with the command");
    return error.status();
  } catch (const Error& error) {
    const auto* cure = dynamic_cast<const Cure*>(&error);
    report(error.what() + (cure != nullptr && changes_command(*cure) ? "\n" + corrected_command(*cure) : ""));
    return error.status();
  } catch (const std::filesystem::filesystem_error& error) {
    report(quote(error.path1().string()) + ": " + error.code().message());
    return kBadEnvironment;
  } catch (const std::bad_alloc&) {
    report("the host ran out of memory");
    return kBadEnvironment;
  } catch (const std::exception& error) {
    report(std::string("internal fault: ") + error.what());
    return kInternalFault;
  }
}

}  // namespace smelt
