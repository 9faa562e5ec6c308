#include "compiler/tools/refit/cut_recipe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "compiler/support/hash.h"
#include "compiler/support/text.h"
#include "compiler/tools/refit/stored_operation.h"

namespace smelt {
namespace {

/// Equal for entries that give equal tensors.
std::string identity_of(const Tape::Entry& entry) {
  const std::string how =
      std::visit(Overloaded{[](const Tape::Source& source) { return std::to_string(source.tensor); },
                            [](const Tape::Literal& literal) { return fingerprint(literal.contents.byte_view()); },
                            [](const Tape::Peaks& peaks) { return fmt::format("{} {}", peaks.groups, peaks.run); },
                            [](const Tape::Result& result) {
                              return fmt::format("{} {}", result.index, store_operation(result.op).dump());
                            },
                            [](const auto& /*without_attributes*/) { return std::string(); }},
                 entry.how);
  return fingerprint(fmt::format("{} {} {} {} {}", name_of(entry.type.type), entry.type.shape, entry.operands,
                                 entry.how.index(), how));
}

class Cutter {
 public:
  Cutter(const Tape& tape, const Network& network)
      : tape_(tape), network_(network), values_(tape.entries().size()), peaks_of_(tape.entries().size()) {
    for (int use = 0; use < std::ssize(network.uses); ++use) uses_of_[network.uses[use].tensor].push_back(use);
  }

  Recipe run(const std::vector<Recipe::Place>& places) {
    std::vector<int> placed;
    for (const Recipe::Place& place : places) placed.push_back(place.value);
    find_free_uses(reach(placed));
    const std::vector<Tape::Limit> limits = breakable_limits();
    order_peaks(limits);

    std::set<Recipe::Place> seen;
    for (Recipe::Place place : places) {
      place.value = keep(place.value);
      if (seen.insert(place).second) recipe_.places.push_back(std::move(place));
    }
    for (const Tape::Limit& limit : limits) keep(limit);
    const std::vector<std::string> nodes = network_.fingerprints(recipe_.free);
    recipe_.network = fingerprint(join(nodes, ""));
    for (const std::string& node : nodes) recipe_.nodes += node.substr(0, kNodeDigits);
    return std::move(recipe_);
  }

 private:
  /// For each entry, whether one of `roots` needs it.
  std::vector<bool> reach(const std::vector<int>& roots) const {
    std::vector<bool> is_needed(values_.size());
    for (const int root : roots) is_needed[root] = true;
    for (auto id = std::ssize(is_needed) - 1; id >= 0; --id) {
      if (!is_needed[id]) continue;
      for (const int operand : tape_.entries()[id].operands) is_needed[operand] = true;
    }
    return is_needed;
  }

  void find_free_uses(const std::vector<bool>& is_weight) {
    std::set<int> in_weights;
    for (size_t id = 0; id < is_weight.size(); ++id) {
      const auto* source = std::get_if<Tape::Source>(&tape_.entries()[id].how);
      if (source != nullptr && is_weight[id]) in_weights.insert(source->tensor);
    }
    for (int index = 0; index < std::ssize(network_.uses); ++index) {
      const Network::Use& use = network_.uses[index];
      // What gives no weight may belong to a branch that is never taken. If it looks like a setting, it is held to be
      // one.
      const bool may_be_trained = is_float(use.type.type) && element_count(use.type.shape) > 1;
      if (!use.is_attribute && !tape_.is_pinned(use.tensor) && (in_weights.contains(use.tensor) || may_be_trained))
        recipe_.free.insert(index);
    }
  }

  std::vector<Tape::Limit> breakable_limits() const {
    std::vector<bool> varies;
    for (const Tape::Entry& entry : tape_.entries()) {
      const auto* source = std::get_if<Tape::Source>(&entry.how);
      const auto uses = source != nullptr ? uses_of_.find(source->tensor) : uses_of_.end();
      varies.push_back((uses != uses_of_.end() && recipe_.free.contains(uses->second.front())) ||
                       std::ranges::any_of(entry.operands, [&](int operand) { return varies[operand]; }));
    }
    std::vector<Tape::Limit> limits = tape_.limits();
    std::erase_if(limits, [&](const Tape::Limit& limit) { return !varies[limit.entry]; });
    return limits;
  }

  /// The peaks of a value come straight after it, so that `refit` need not hold it until the end.
  void order_peaks(const std::vector<Tape::Limit>& limits) {
    std::vector<int> limited;
    for (const Tape::Limit& limit : limits) limited.push_back(limit.entry);
    const std::vector<bool> is_needed = reach(limited);
    for (int id = 0; id < std::ssize(is_needed); ++id) {
      const Tape::Entry& entry = tape_.entries()[id];
      if (is_needed[id] && std::holds_alternative<Tape::Peaks>(entry.how)) peaks_of_[entry.operands[0]].push_back(id);
    }
  }

  /// The recipe's value for an entry, which it adds depth first.
  int keep(int root) {
    for (std::vector<int> pending{root}; !pending.empty();) {
      const int id = pending.back();
      const size_t depth = pending.size();
      for (const int operand : tape_.entries()[id].operands | std::views::reverse) {
        if (!values_[operand]) pending.push_back(operand);
      }
      if (pending.size() > depth) continue;
      pending.pop_back();
      if (values_[id]) continue;
      values_[id] = add(tape_.entries()[id]);
      pending.insert(pending.end(), peaks_of_[id].begin(), peaks_of_[id].end());
    }
    return *values_[root];
  }

  int add(Tape::Entry entry) {
    for (int& operand : entry.operands) operand = *values_[operand];
    if (auto* source = std::get_if<Tape::Source>(&entry.how)) {
      const auto [tensor, is_new] = tensors_.try_emplace(source->tensor, recipe_.tensors.size());
      SMELT_CHECK(uses_of_.contains(source->tensor));
      if (is_new) recipe_.tensors.push_back(uses_of_.at(source->tensor));
      source->tensor = tensor->second;
    }
    const auto [value, is_new] = identities_.try_emplace(identity_of(entry), recipe_.values.size());
    if (is_new) recipe_.values.push_back(std::move(entry));
    return value->second;
  }

  void keep(Tape::Limit limit) {
    limit.entry = keep(limit.entry);
    const auto [position, is_new] = limits_.try_emplace({limit.entry, limit.decision}, recipe_.limits.size());
    if (is_new) recipe_.limits.push_back(limit);
    Tape::Limit& kept = recipe_.limits[position->second];
    kept.least = std::max(kept.least, limit.least);
    kept.most = std::min(kept.most, limit.most);
  }

  const Tape& tape_;
  const Network& network_;
  Recipe recipe_;
  std::map<int, std::vector<int>> uses_of_;  ///< By the tape's number for a tensor.
  std::map<int, int> tensors_;               ///< The recipe's number for each of those.
  std::vector<std::optional<int>> values_;   ///< By entry.
  std::vector<std::vector<int>> peaks_of_;   ///< By entry.
  std::map<std::string, int> identities_;
  std::map<std::pair<int, Tape::Limit::Decision>, size_t> limits_;
};

}  // namespace

Recipe cut_recipe(const Tape& tape, const Network& network, const std::vector<Recipe::Place>& places) {
  return Cutter(tape, network).run(places);
}

}  // namespace smelt
