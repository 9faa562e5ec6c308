#include <fmt/format.h>

#include <algorithm>

#include "compiler/support/text.h"
#include "compiler/tools/inspect/reports.h"
#include "compiler/tools/inspect/roofline.h"

namespace smelt {
namespace {

using Rows = std::vector<std::vector<std::string>>;

/// As `quote`, without the quotes: a model's text must not steer the terminal.
std::string printable(std::string_view text) {
  const std::string quoted = quote(text);
  return quoted.substr(1, quoted.size() - 2);
}

/// A heading and its table, or nothing where there are no rows. `alignments` has '<' or '>' for each column.
std::string section(std::string_view heading, const Rows& rows, std::string_view alignments) {
  if (rows.empty()) return "";
  std::vector<size_t> widths(alignments.size());
  for (const auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text = fmt::format("\n{}\n", heading);
  for (const auto& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - row[column].size(), ' ');
      line += "  " + (alignments[column] == '>' ? padding + row[column] : row[column] + padding);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string ports_section(std::string_view heading, const std::vector<DeclaredPort>& ports) {
  Rows rows;
  for (const DeclaredPort& port : ports)
    rows.push_back({quote(port.name), port.type_name, printable(port.shape_text())});
  return section(heading, rows, "<<<");
}

std::string ports_section(std::string_view heading, const std::vector<CompiledModel::Port>& ports) {
  Rows rows;
  for (const CompiledModel::Port& port : ports) {
    rows.push_back({quote(port.name), printable(port.type), format_shape(port.shape), format_bytes(port.bytes)});
  }
  return section(heading, rows, "<<<>");
}

std::string lengths_sections(const CompiledModel& model) {
  Rows rows;
  for (const auto& [name, bound] : model.bounds) rows.push_back({quote(name), fmt::format("up to {}", bound)});
  return (model.states.empty() ? "" : ports_section("state", model.states)) +
         (rows.empty() ? "" : section("bounded dimensions", rows, "<<"));
}

/// Messages whose further lines give the way out.
std::string messages_section(std::string_view heading, const std::vector<std::string>& messages) {
  Rows rows;
  for (const std::string& message : messages) rows.push_back({replace_all(message, "\n", "\n    ")});
  return section(heading, rows, "<");
}

/// The other subcommands take the same flags.
std::string cure_section(const Cure& cure) {
  return changes_command(cure) ? "\n" + corrected_command(cure) + "\n" : "";
}

std::string time_text(double time_us) { return time_us > 0 ? fmt::format("{:.1f}", time_us) : "-"; }

std::string steps_section(const CompiledModel& model) {
  const Card* card = find_card(model.gpu);
  Rows rows{{"#", "us", "floor", "task", "engine"}};
  double floors = 0;
  for (const CompiledModel::Step& step : model.steps) {
    const double floor = card != nullptr ? floor_of(step, *card).time_us : 0;
    floors += floor;
    rows.push_back({std::to_string(rows.size() - 1), time_text(step.choice.time_us), time_text(floor),
                    printable(step.summary), printable(step.choice.candidate.describe())});
  }
  if (model.time_us() > 0) rows.push_back({"sum", time_text(model.time_us()), time_text(floors)});
  return section("steps", rows, ">>><<");
}

std::string variants_section(const CompiledModel& model) {
  if (model.variants.empty()) return "";
  Rows rows{{"#", "dimensions", "steps", "us", "arena", "weights alone"}};
  for (const CompiledModel::Variant& variant : model.variants) {
    rows.push_back({std::to_string(rows.size() - 1), variant.dims, std::to_string(variant.step_count),
                    time_text(variant.time_us), format_bytes(variant.arena_bytes), format_bytes(variant.weight_bytes)});
  }
  rows.push_back({"all", "", "", "", format_bytes(model.arena_bytes), format_bytes(model.weight_bytes)});
  return section("variants", rows, "><>>>>") +
         fmt::format("\nwhat follows is variant {}; --show N gives another\n", model.variant);
}

std::string memory_section(const CompiledModel& model) {
  const std::string arena =
      fmt::format("per instance; live bytes peak at {}, and unshared buffers would take {}",
                  format_bytes(model.arena_lower_bound_bytes), format_bytes(model.unshared_bytes()));
  return section("device memory",
                 {{"weights", format_bytes(model.weight_bytes), "shared by all instances"},
                  {"arena", format_bytes(model.arena_bytes), arena},
                  {"inputs, outputs", format_bytes(model.port_bytes()), "the caller's"}},
                 "<><");
}

std::string shipped_section(const CompiledModel& model) {
  Rows rows;
  for (const auto& [label, bytes] : model.shipped) {
    rows.push_back({printable(label), bytes ? format_bytes(*bytes) : "not found"});
  }
  rows.push_back({"sum", format_bytes(model.shipped_bytes())});
  return section("to ship", rows, "<>");
}

}  // namespace

std::string model_report(const ModelDescription& model) {
  std::vector<std::string> opsets;
  for (const auto& [domain, version] : model.opsets) opsets.push_back(fmt::format("{} {}", printable(domain), version));
  Rows operators;
  for (const auto& [name, count] : model.operator_counts) operators.push_back({printable(name), std::to_string(count)});
  const std::vector<std::string> unsupported = group_refusals(model.unsupported);
  const bool compiles = unsupported.empty() && model.problems.empty();
  return fmt::format("opsets: {}\n", join(opsets, ", ")) + ports_section("inputs", model.inputs) +
         ports_section("outputs", model.outputs) + section("operators", operators, "<>") +
         messages_section("unsupported nodes", unsupported) + messages_section("to settle first", model.problems) +
         (compiles ? "\nevery node is supported\n" : "") + cure_section(model.cure);
}

std::string folder_report(const CompiledModel& model) {
  const std::string tuning = model.gpu.empty() ? "not tuned" : "tuned on " + printable(model.gpu);
  return fmt::format("{}: {}; {}\n", model.name, printable(model.requirements()), tuning) + variants_section(model) +
         ports_section("inputs", model.inputs) + ports_section("outputs", model.outputs) + lengths_sections(model) +
         steps_section(model) + memory_section(model) + shipped_section(model);
}

}  // namespace smelt
