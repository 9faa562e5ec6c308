#include "compiler/import/formulas.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <functional>

#include "compiler/support/checked.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

/// This also bounds the recursion.
constexpr size_t kLongestFormula = 256;

struct Numbers {
  using Value = int64_t;

  static Value number(int64_t value) { return value; }
  static Value add(Value a, Value b) { return checked_add(a, b); }
  static Value multiply(Value a, Value b) { return checked_mul(a, b); }
  static Value divide(Value a, Value b) { return b > 0 ? floor_div(a, b) : throw InputError("no divisor"); }
};

struct Scalars {
  using Value = Scalar;

  Value number(int64_t value) const { return builder.integer(value); }
  static Value add(Value a, Value b) { return a + b; }
  static Value multiply(Value a, Value b) { return a * b; }
  Value divide(Value a, Value b) const {
    return b.instr().op == Op::Constant && b.instr().integer > 0 ? builder.quotient(a, b.instr().integer) : a / b;
  }

  ExprBuilder& builder;
};

/// Evaluates +, -, *, // and brackets as Python does. Throws InputError for any other text, and on overflow.
template <typename Arithmetic>
class Evaluator {
 public:
  using Value = Arithmetic::Value;
  using Variables = std::function<Value(const std::string&)>;

  Evaluator(std::string_view text, Variables variables, Arithmetic arithmetic = {})
      : rest_(text), variables_(std::move(variables)), arithmetic_(arithmetic) {}

  Value run() {
    const Value value = sum();
    if (!rest_.empty()) throw InputError("no formula");
    return value;
  }

 private:
  bool take(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  Value sum() {
    Value value = product();
    for (bool adds = take("+"); adds || take("-"); adds = take("+"))
      value = arithmetic_.add(value, arithmetic_.multiply(product(), arithmetic_.number(adds ? 1 : -1)));
    return value;
  }

  Value product() {
    Value value = factor();
    for (bool times = take("*"); times || take("//"); times = take("*")) {
      const Value operand = factor();
      value = times ? arithmetic_.multiply(value, operand) : arithmetic_.divide(value, operand);
    }
    return value;
  }

  Value factor() {
    if (take("(")) {
      const Value value = sum();
      if (!take(")")) throw InputError("no formula");
      return value;
    }
    const auto ends_word = [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; };
    const std::string word(rest_.begin(), std::ranges::find_if(rest_, ends_word));
    rest_.remove_prefix(word.size());
    const bool is_number = word.empty() || std::isdigit(static_cast<unsigned char>(word[0])) != 0;
    return is_number ? arithmetic_.number(parse_integer(word, "a formula")) : variables_(word);
  }

  std::string_view rest_;
  Variables variables_;
  Arithmetic arithmetic_;
};

std::optional<int64_t> evaluate(std::string_view text, const Evaluator<Numbers>::Variables& variables) {
  try {
    return Evaluator<Numbers>(text, variables).run();
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::optional<int64_t> evaluate(std::string_view text, const NamedExtents& extents) {
  return evaluate(text, [&](const std::string& name) { return extents.at(name); });
}

/// Optimum long wrote "past_sequence_length + 1" for the past and the new tokens, however many of those a model takes.
std::string meaning_of(const std::string& name, const std::set<std::string>& names) {
  for (const std::string& fresh : names) {
    if (name == "past_" + fresh + " + 1") return fmt::format("past_{0} + {0}", fresh);
  }
  return name;
}

/// The extent of `unknown` with which a formula gives `wanted`, where it is linear in that.
std::optional<int64_t> solve(std::string_view text, NamedExtents extents, const std::string& unknown, int64_t wanted) {
  const auto at = [&](int64_t extent) {
    extents[unknown] = extent;
    return evaluate(text, extents);
  };
  const std::optional<int64_t> start = at(0);
  const std::optional<int64_t> next = at(1);
  if (text.find("//") != std::string_view::npos || !start || !next || *start == *next) return std::nullopt;
  const int64_t minus_start = checked_mul(*start, -1);
  const int64_t extent = checked_add(wanted, minus_start) / checked_add(*next, minus_start);
  return std::max<int64_t>(extent, 0);  // If this does not fit, it shows as a contradiction.
}

}  // namespace

Formulas::Formulas(const std::set<std::string>& names) {
  for (const std::string& name : names) {
    if (name.size() > kLongestFormula) continue;
    Formula formula{meaning_of(name, names)};
    const auto collect = [&](const std::string& variable) {
      formula.variables.insert(variable);
      return int64_t{1};
    };
    if (evaluate(formula.text, collect) && !formula.variables.empty() && !formula.variables.contains(name) &&
        std::ranges::includes(names, formula.variables)) {
      formulas_.emplace(name, std::move(formula));
    }
  }
}

std::optional<Scalar> Formulas::build(const std::string& name, ExprBuilder& builder,
                                      const std::map<std::string, Scalar>& variables) const {
  const Formula& formula = formulas_.at(name);
  if (!std::ranges::all_of(formula.variables, [&](const std::string& each) { return variables.contains(each); }))
    return std::nullopt;
  return Evaluator<Scalars>(formula.text, [&](const std::string& each) { return variables.at(each); }, {builder}).run();
}

void Formulas::complete(NamedExtents& extents) const {
  for (size_t known = 0; known < extents.size();) {
    known = extents.size();
    for (const auto& [name, formula] : formulas_) {
      std::set<std::string> unknown = formula.variables;
      std::erase_if(unknown, [&](const std::string& variable) { return extents.contains(variable); });
      if (unknown.empty()) {
        extents.emplace(name, std::max<int64_t>(evaluate(formula.text, extents).value_or(0), 0));
      } else if (unknown.size() == 1 && extents.contains(name)) {
        const std::string& variable = *unknown.begin();
        if (const auto extent = solve(formula.text, extents, variable, extents.at(name))) extents[variable] = *extent;
      }
    }
  }
}

std::map<std::string, std::string> Formulas::contradictions(const NamedExtents& extents) const {
  std::map<std::string, std::string> messages;
  for (const auto& [name, formula] : formulas_) {
    std::vector<std::string> given;
    for (const std::string& variable : formula.variables) {
      if (extents.contains(variable)) given.push_back(fmt::format("{}={}", variable, extents.at(variable)));
    }
    if (given.size() < formula.variables.size()) continue;
    const std::optional<int64_t> value = evaluate(formula.text, extents);
    if (value == extents.at(name)) continue;
    const std::string subject = fmt::format("with {}, the dimension {}", join(given, " and "), quote(name));
    messages[name] = value.value_or(-1) < 0
                         ? subject + " has no valid extent\nchoose other sizes"
                         : fmt::format("{} is {}, and not {}\nit follows from the others, so it need not be given",
                                       subject, *value, extents.at(name));
  }
  return messages;
}

}  // namespace smelt::importer
