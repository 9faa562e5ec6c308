#include <fmt/format.h>

#include <algorithm>

#include "compiler/import/attempt.h"
#include "compiler/import/cut.h"
#include "compiler/import/inputs.h"
#include "compiler/import/model_file.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

using Dimension = DeclaredPort::Dimension;
using Kind = FlagEdit::Kind;

/// The sides of an image to try, until the model takes one.
constexpr int64_t kSides[] = {kUsualSide, 256, 64, 1};

/// Options, and the edits that lead to them.
struct Proposal {
  ImportOptions options;
  std::vector<FlagEdit> edits;
  std::vector<std::string> effects;
  bool depends_on_side = false;

  Cure cure() const { return {edits, "this command " + join(effects, ",\nand ")}; }
};

/// Where a flag has one name that is not among `known`, and lacks just one that is, the first was meant as the second.
template <typename T>
void mend_names(const std::string& flag, std::map<std::string, T>& given, const std::set<std::string>& known,
                Proposal& proposal) {
  std::vector<std::string> unknown;
  std::set<std::string> unused = known;
  for (const auto& [name, value] : given) {
    if (unused.erase(name) == 0 && !name.empty()) unknown.push_back(name);
  }
  const std::string meant = unknown.size() == 1 && unused.size() == 1 ? *unused.begin() : "";
  // Without its format or its shape, an input would be compiled as something that was not asked for.
  if (meant.empty() && flag != "--dim") return;
  for (const std::string& name : unknown) {
    if (!meant.empty()) given.emplace(meant, given.at(name));
    given.erase(name);
    proposal.edits.push_back({Kind::Rename, flag, name, meant});
    if (flag == "--dim") proposal.edits.push_back({Kind::Rename, "--variant", name, meant});
    proposal.effects.push_back(meant.empty() ? fmt::format("leaves out {} {}", flag, printable(name))
                                             : fmt::format("has {} for {}", quote(meant), quote(name)));
  }
}

void mend_names(const std::vector<DeclaredPort>& inputs, Proposal& proposal) {
  std::set<std::string> names;
  for (const DeclaredPort& input : inputs) names.insert(input.name);
  mend_names("--dim", proposal.options.dims, dimension_names(inputs), proposal);
  mend_names("--shape", proposal.options.shapes, names, proposal);
  mend_names("--input-format", proposal.options.formats, names, proposal);
}

void guess_shapes(const std::vector<DeclaredPort>& inputs, int64_t side, Proposal& proposal) {
  ImportOptions& options = proposal.options;
  std::vector<std::string> guesses;
  const auto add = [&](const char* flag, const std::string& name, const std::string& value) {
    proposal.edits.push_back({Kind::Add, flag, name + "=" + value});
    guesses.push_back(printable(name) + "=" + value);
  };
  for (const DeclaredPort& input : inputs) {
    const std::vector<Dimension> open = open_shape(input, inputs, options).value_or(std::vector<Dimension>(4));
    Shape shape;
    bool needs_shape = false;
    for (const Dimension& dimension : open) {
      const auto given = options.dims.find(dimension.name);
      shape.push_back(dimension.extent.value_or(given != options.dims.end() ? given->second
                                                                            : guess_extent(open, shape.size(), side)));
      if (dimension.extent || given != options.dims.end()) continue;
      proposal.depends_on_side = proposal.depends_on_side || shape.size() > 1;
      if (dimension.name.empty() || dimension.name == "?") {
        needs_shape = true;
      } else {
        options.dims[dimension.name] = shape.back();
        add("--dim", dimension.name, std::to_string(shape.back()));
      }
    }
    if (!needs_shape) continue;
    options.shapes[input.name] = shape;
    add("--shape", input.name, format_shape(shape));
  }
  if (!guesses.empty()) proposal.effects.push_back("guesses " + join(guesses, ", ") + ", so put in your own sizes");
}

/// Returns whether --const is all that the refused nodes ask for. Without the files, that cannot be tried.
bool add_constants(const Attempt& attempt, Proposal& proposal) {
  const auto asks = [](const UnsupportedNode& node) { return !node.edits.empty(); };
  if (!attempt.problems.empty() || !std::ranges::all_of(attempt.nodes, asks)) return false;
  std::set<std::string> added;
  for (const UnsupportedNode& node : attempt.nodes) {
    for (const FlagEdit& edit : node.edits) {
      if (added.insert(edit.value).second) proposal.edits.push_back(edit);
    }
  }
  proposal.effects.emplace_back("takes the values from .npy files, so save them there first");
  return true;
}

/// Returns whether the model then imports.
bool add_cut(const Attempt& attempt, Proposal& proposal) {
  const std::vector<std::string> cut = suggest_cut(attempt.model.graph, attempt.scope);
  if (cut.empty()) return false;
  proposal.options.outputs = cut;
  const Attempt shortened(attempt.model, proposal.options);
  add_list(proposal.edits, Kind::Set, "--outputs", cut);
  const size_t all = attempt.model.graph.nodes.size();
  proposal.effects.push_back(fmt::format("ends the model early, which leaves {} of its {} nodes to your own code",
                                         all - shortened.model.graph.nodes.size(), all));
  return shortened.succeeded();
}

}  // namespace

Cure find_cure(const Attempt& failed) {
  const std::vector<DeclaredPort> inputs = fed_inputs(failed.model.graph);
  Cure best;
  size_t fewest_refused = SIZE_MAX;
  for (const int64_t side : kSides) {
    // Without pixels a model may skip its tail, which proves nothing.
    if (side == 1 && !best.edits.empty()) break;
    Proposal proposal{failed.options};
    mend_names(inputs, proposal);
    guess_shapes(inputs, side, proposal);
    try {
      std::optional<Attempt> again;
      const Attempt& attempt = proposal.edits.empty() ? failed : again.emplace(failed.model, proposal.options);
      if (attempt.succeeded() || add_constants(attempt, proposal)) return proposal.cure();
      // A size that the model does not take gets more nodes refused, and an earlier cut.
      if (attempt.nodes.size() < fewest_refused && add_cut(attempt, proposal)) {
        best = proposal.cure();
        fewest_refused = attempt.nodes.size();
      }
    } catch (const InputError& error) {
      trace(fmt::format("no cure with a side of {}: {}", side, error.what()));
    }
    if (!proposal.depends_on_side) break;
  }
  return best;
}

}  // namespace smelt::importer
