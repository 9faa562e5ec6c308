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

/// The sides of an image, or the widths of a decoder's heads, to try until the model takes one.
constexpr int64_t kSides[] = {kUsualSide, 256, 64, 128, 1};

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

/// Takes out the extents that --dim gives to formulas, where they contradict the others.
void drop_contradictions(const std::vector<DeclaredPort>& inputs, Proposal& proposal) {
  const Formulas formulas(dimension_names(inputs));
  for (const auto& [name, message] : formulas.contradictions(named_extents(inputs, proposal.options))) {
    if (proposal.options.dims.erase(name) == 0) continue;
    proposal.edits.push_back({Kind::Rename, "--dim", name, ""});
    proposal.effects.push_back(fmt::format("works {} out", quote(name)));
  }
}

/// Gives each open dimension an extent: first those with a plain name, since formulas follow from them.
class ShapeGuesser {
 public:
  ShapeGuesser(const std::vector<DeclaredPort>& inputs, int64_t side, Proposal& proposal)
      : inputs_(inputs), names_(dimension_names(inputs)), formulas_(names_), side_(side), proposal_(proposal) {}

  void run() {
    for (const DeclaredPort& input : inputs_) guess_names(input);
    for (const std::string& name : names_) {
      NamedExtents extents = named_extents(inputs_, proposal_.options);
      const std::string part = counted_by(name);
      if (!part.empty() && !extents.contains(name)) add_dim(name, checked_add(extents["past_" + part], extents[part]));
    }
    for (const DeclaredPort& input : inputs_) guess_rest(input);
    if (!guesses_.empty())
      proposal_.effects.push_back("guesses " + join(guesses_, ", ") + ", so put in your own sizes");
  }

 private:
  /// X, for a decoder's dimension "total_X" beside "past_X" and X. It is mostly their sum. Otherwise empty.
  std::string counted_by(const std::string& name) const {
    constexpr std::string_view kTotal = "total_";
    const std::string part = name.starts_with(kTotal) ? name.substr(kTotal.size()) : "";
    return names_.contains(part) && names_.contains("past_" + part) ? part : "";
  }

  std::vector<Dimension> shape_of(const DeclaredPort& input) const {
    return open_shape(input, inputs_, proposal_.options).value_or(std::vector<Dimension>(4));
  }

  int64_t guess(const std::vector<Dimension>& shape, size_t axis) {
    proposal_.depends_on_side = proposal_.depends_on_side || axis > 0;
    return guess_extent(shape, axis, side_);
  }

  void add(const char* flag, const std::string& name, const std::string& value) {
    proposal_.edits.push_back({Kind::Add, flag, name + "=" + value});
    guesses_.push_back(printable(name) + "=" + value);
  }

  void add_dim(const std::string& name, int64_t extent) {
    proposal_.options.dims[name] = extent;
    add("--dim", name, std::to_string(extent));
  }

  void guess_names(const DeclaredPort& input) {
    const std::vector<Dimension> shape = shape_of(input);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::string& name = shape[axis].name;
      if (shape[axis].extent || name.empty() || name == "?" || formulas_.contains(name) || !counted_by(name).empty())
        continue;
      if (!named_extents(inputs_, proposal_.options).contains(name)) add_dim(name, guess(shape, axis));
    }
  }

  void guess_rest(const DeclaredPort& input) {
    const std::vector<Dimension> open = shape_of(input);
    if (std::ranges::all_of(open, [](const Dimension& dimension) { return dimension.extent.has_value(); })) return;
    Shape shape;
    for (const Dimension& dimension : open)
      shape.push_back(dimension.extent ? *dimension.extent : guess(open, shape.size()));
    proposal_.options.shapes[input.name] = shape;
    add("--shape", input.name, format_shape(shape));
  }

  const std::vector<DeclaredPort>& inputs_;
  const std::set<std::string> names_;
  const Formulas formulas_;
  const int64_t side_;
  Proposal& proposal_;
  std::vector<std::string> guesses_;
};

/// Guesses each bound that is asked for. One may hide the need for the next.
std::unique_ptr<Attempt> add_bounds(const Attempt& attempt, Proposal& proposal) {
  constexpr int kMostRounds = 8;
  std::unique_ptr<Attempt> last;
  for (int round = 0; round < kMostRounds && lacks_only_bounds(last ? *last : attempt); ++round) {
    for (const UnsupportedNode& node : (last ? *last : attempt).nodes) {
      const std::string& value = node.edits[0].value;
      const size_t equals = value.rfind('=');
      if (proposal.options.bounds.emplace(value.substr(0, equals), std::stoll(value.substr(equals + 1))).second)
        proposal.edits.push_back(node.edits[0]);
    }
    last = std::make_unique<Attempt>(attempt.model, proposal.options);
  }
  if (last) proposal.effects.emplace_back("guesses each --bound, so put in the most that your data needs");
  return last;
}

/// Returns whether --const is all that the refused nodes ask for. Without the files, that cannot be tried.
bool add_constants(const Attempt& attempt, Proposal& proposal) {
  const auto asks = [](const UnsupportedNode& node) { return !node.edits.empty() && node.edits[0].flag == "--const"; };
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
    try {
      drop_contradictions(inputs, proposal);
      ShapeGuesser(inputs, side, proposal).run();
      std::unique_ptr<Attempt> again =
          proposal.edits.empty() ? nullptr : attempt_import(failed.model, proposal.options);
      if (std::unique_ptr<Attempt> bounded = add_bounds(again ? *again : failed, proposal)) again = std::move(bounded);
      const Attempt& attempt = again ? *again : failed;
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
