#include "compiler/tools/common/target_flag.h"

#include "compiler/support/cure.h"
#include "compiler/support/spelling.h"
#include "compiler/support/text.h"

namespace smelt {

int parse_target(const std::string& text) {
  constexpr int kOldest = 75;
  const std::string word = lower_case(trimmed(text));
  std::string digits = word.starts_with("sm_") ? word.substr(3) : "";
  if (digits == "90a") digits = "90";
  const auto is_architecture = [](const std::string& number) {
    return number.size() >= 2 && number.size() <= 3 && number.find_first_not_of("0123456789") == std::string::npos &&
           std::stoi(number) >= kOldest;
  };
  if (!is_architecture(digits)) {
    // Other tools spell it 8.6, 86, sm86 or compute_86.
    std::string meant = word;
    for (const char* part : {"sm", "compute", "_", "-", "."}) meant = replace_all(meant, part, "");
    throw Curable(
        InputError("--target {} is no architecture from sm_{} on\nwrite it like sm_86 or sm_90", quote(text), kOldest),
        is_architecture(meant) ? Cure::set("--target", "sm_" + meant, "this command does") : Cure());
  }
  return std::stoi(digits);
}

}  // namespace smelt
