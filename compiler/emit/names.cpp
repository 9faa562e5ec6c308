#include "compiler/emit/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "compiler/support/cure.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

constexpr size_t kLongestName = 100;

/// Each is between spaces.
constexpr std::string_view kReservedNames =
    // Keywords of C++ and C, and names that their compilers or libraries define as macros or namespaces.
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class"
    " co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype "
    "default defined"
    " delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long"
    " mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register"
    " reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct switch"
    " template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void "
    "volatile"
    " wchar_t while xor xor_eq linux unix std smelt stdin stdout stderr size_t int64_t NULL EOF NAN INFINITY Model"
    " Instance"
    // Keywords of Python, and modules that the generated one imports.
    " False None True as async await def del elif except finally from global import in is lambda nonlocal pass raise"
    " with yield collections ctypes dataclasses numpy os pathlib sys typing weakref"
    // Headers and libraries that NAME.h and libNAME would hide.
    " alloca assert complex ctype dlfcn endian errno fcntl features fenv inttypes limits link locale malloc math memory"
    " pthread sched setjmp signal stdarg stdbool stddef stdint stdio stdlib string strings time unistd wchar wctype "
    "cuda"
    " cuda_runtime cudart cudnn c dl gcc m rt z ";

/// The header declares NAME_OK, NAME_FAILURE, name_info and so on. With these prefixes, the headers that the runtime
/// includes have those names already: R_OK, EXIT_FAILURE, Dl_info. The constants are in capitals whatever the name is.
constexpr std::string_view kTakenConstantPrefixes[] = {"CUDNN_DATA", "CUDNN_TYPE", "EXIT", "F", "R", "W", "X"};
constexpr std::string_view kTakenTypePrefixes[] = {"Dl", "dl_phdr"};

bool is_reserved(const std::string& name) {
  return kReservedNames.find(" " + name + " ") != std::string_view::npos ||
         std::ranges::count(kTakenConstantPrefixes, upper_case(name)) > 0 ||
         std::ranges::count(kTakenTypePrefixes, name) > 0;
}

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_alphanumeric(char c) { return is_letter(c) || (c >= '0' && c <= '9'); }

std::string file_label(std::string_view name) {
  std::string label(name.substr(0, kLongestName));
  std::ranges::replace_if(label, [](char c) { return !is_alphanumeric(c) && c != '.' && c != '-'; }, '_');
  if (label.empty()) return "unnamed";
  if (label[0] == '.' || label[0] == '-') label[0] = '_';
  return label;
}

std::string macro_label(std::string_view name) {
  const std::string label = upper_case(identifier_part(name.substr(0, kLongestName)));
  return label.empty() ? "UNNAMED" : label;
}

/// Names that needed no change keep their labels. Twins among the rest end in _2, _3 and so on.
std::vector<std::string> distinct_labels(const std::vector<std::string>& names,
                                         std::string (*sanitise)(std::string_view)) {
  std::vector<std::string> labels(names.size());
  std::set<std::string> taken;
  for (size_t index = 0; index < names.size(); ++index) {
    if (sanitise(names[index]) == names[index] && taken.insert(names[index]).second) labels[index] = names[index];
  }
  std::map<std::string, int> twins;
  for (size_t index = 0; index < names.size(); ++index) {
    if (!labels[index].empty()) continue;
    const std::string base = sanitise(names[index]);
    labels[index] = base;
    while (!taken.insert(labels[index]).second) labels[index] = fmt::format("{}_{}", base, 2 + twins[base]++);
  }
  return labels;
}

}  // namespace

std::string identifier_part(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (is_alphanumeric(c)) {
      result += c;
    } else if (!result.empty() && result.back() != '_') {
      result += '_';
    }
  }
  if (result.ends_with('_')) result.pop_back();
  return result;
}

std::string upper_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return result;
}

std::string model_identifier(std::string_view text) {
  std::string name = identifier_part(text);
  if (name.empty() || !is_letter(name[0])) name = "model_" + name;
  name = identifier_part(name.substr(0, kLongestName));
  return is_reserved(name) ? name + "_model" : name;
}

void check_model_name(std::string_view name) {
  const std::string usable = model_identifier(name);
  if (usable == name) return;
  throw Curable(
      InputError("{} cannot be a model's name: {}\ntry --name {}", quote(name),
                 usable == std::string(name) + "_model"
                     ? "it is a keyword, or clashes with a system header or library"
                     : "a name is up to 100 letters and digits, a letter first, with single underscores between",
                 usable),
      Cure::set("--name", usable, "this command does"));
}

std::vector<std::string> file_labels(const std::vector<std::string>& names) {
  return distinct_labels(names, file_label);
}

std::vector<std::string> macro_labels(const std::vector<std::string>& names) {
  return distinct_labels(names, macro_label);
}

std::string c_string(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '?') {  // Question marks could form trigraphs.
      literal += {'\\', c};
    } else if (c >= ' ' && c <= '~') {
      literal += c;
    } else {
      literal += fmt::format("\\{:03o}", static_cast<unsigned char>(c));
    }
  }
  return literal + '"';
}

std::string comment_text(std::string_view text) {
  std::string line(text);
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  line.erase(line.find_last_not_of(' ') + 1);
  return line.ends_with('\\') || line.ends_with("?\?/") ? line + '.' : line;
}

std::string cmake_string(std::string_view text) {
  std::string argument = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '$' || c == ';') argument += '\\';
    argument += c;
  }
  return argument + '"';
}

}  // namespace smelt
