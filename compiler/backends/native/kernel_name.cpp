#include "compiler/backends/native/kernel_name.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/support/text.h"

namespace smelt::native {
namespace {

constexpr size_t kMostWordsPerMap = 3;
constexpr size_t kMostWords = 8;

std::vector<std::string> words_for(const Expr& expr) {
  std::vector<std::string> words;
  for (const Instr& instr : expr.code) {
    const bool is_plumbing = instr.op == Op::Constant || instr.op == Op::Load || instr.op == Op::Cast;
    if (!is_float(instr.type) || is_plumbing) continue;
    const auto is_zero = [&](int arg) { return expr[arg].op == Op::Constant && expr[arg].real == 0; };
    const std::string word(instr.op == Op::Max && std::ranges::any_of(instr.args, is_zero) ? "relu"
                                                                                           : name_of(instr.op));
    if (words.size() < kMostWordsPerMap && std::ranges::count(words, word) == 0) words.push_back(word);
  }
  return words;
}

std::vector<std::string> words_for(const Task& task, const Node& node) {
  if (const Map* map = node.as<Map>()) return words_for(map->expr);
  const Conv* conv = node.as<Conv>();
  if (conv == nullptr) return {std::string(name_of(node.op))};
  const bool is_depthwise = conv->groups > 1 && conv->groups == task.graph[node.inputs[0]].shape[1];
  const char* kind = conv->transposed ? "deconv" : is_depthwise ? "depthwise" : "conv";
  return {fmt::format("{}{}", kind, fmt::join(conv->window.size, "x"))};
}

}  // namespace

std::string descriptive_name(const Task& task) {
  std::vector<std::string> words;
  for (const Node& node : task.graph.nodes) std::ranges::move(words_for(task, node), std::back_inserter(words));
  words.resize(std::min(words.size(), kMostWords));
  return words.empty() ? "copy" : join(words, "_");
}

}  // namespace smelt::native
