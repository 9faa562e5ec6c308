#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "compiler/support/templates/render.h"
#include "compiler/support/text.h"
#include "compiler/tools/inspect/reports.h"
#include "compiler/tools/inspect/roofline.h"

namespace smelt {
namespace {

using Json = nlohmann::json;

/// Escapes every text of the page's data, so that no field can be forgotten.
void escape_html(Json& data) {
  if (data.is_structured()) {
    for (Json& child : data) escape_html(child);
  } else if (data.is_string()) {
    std::string escaped;
    for (const char c : data.get_ref<const std::string&>()) {
      const auto code = static_cast<unsigned char>(c);
      const bool is_special = code < ' ' || std::string_view("&<>\"'").find(c) != std::string_view::npos;
      escaped += is_special ? fmt::format("&#{};", code) : std::string(1, c);
    }
    data = escaped;
  }
}

/// For CSS.
template <typename Part, typename Whole>
std::string percent(Part part, Whole whole) {
  return fmt::format("{:.3f}%", whole > 0 ? 100 * static_cast<double>(part) / static_cast<double>(whole) : 0);
}

std::string time_text(double time_us) {
  if (time_us <= 0) return "–";
  return time_us < 1e4 ? fmt::format("{:.{}f} µs", time_us, time_us < 1 ? 2 : 1)
                       : fmt::format("{:.1f} ms", time_us / 1e3);
}

std::string flops_text(int64_t flops) {
  const auto amount = static_cast<double>(flops);
  if (amount < 1e6) return fmt::format("{} FLOP", flops);
  return amount < 1e9 ? fmt::format("{:.1f} MFLOP", amount / 1e6) : fmt::format("{:.1f} GFLOP", amount / 1e9);
}

constexpr int kMostTicks = 8;

/// 1, 2 or 5 times a power of ten.
double decimal_spacing(double extent) {
  const double power = std::pow(10, std::floor(std::log10(extent / kMostTicks)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power * kMostTicks >= extent) return factor * power;
  }
  return 10 * power;
}

/// The marks of an axis from 0 to `extent`.
template <typename Label>
Json ticks(double extent, double spacing, const Label& label) {
  Json marks = Json::array();
  for (int mark = 0; mark <= kMostTicks && mark * spacing < extent; ++mark) {
    marks.push_back({{"at", percent(mark * spacing, extent)}, {"label", mark == 0 ? "0" : label(mark * spacing)}});
  }
  return marks;
}

Json step_ticks(const CompiledModel& model) {
  const auto count = static_cast<double>(model.steps.size());
  return ticks(count, decimal_spacing(std::max<double>(count, kMostTicks)),
               [](double step) { return fmt::format("{:.0f}", step); });
}

Json arena_data(const CompiledModel& model) {
  constexpr int kShades = 4;
  const auto extent = static_cast<double>(model.arena_bytes);
  const double spacing = std::exp2(std::ceil(std::log2(std::max(extent / kMostTicks, 1.0))));
  Json buffers = Json::array();
  for (const ArenaBuffer& buffer : model.buffers) {
    buffers.push_back(
        {{"kind", buffer.is_workspace ? "workspace" : fmt::format("shade{}", buffers.size() % kShades)},
         {"step", buffer.first_step},
         {"left", percent(buffer.first_step, model.steps.size())},
         {"width", percent(buffer.last_step - buffer.first_step + 1, model.steps.size())},
         {"bottom", percent(buffer.offset, extent)},
         {"height", percent(buffer.bytes, extent)},
         {"title", fmt::format("{}\n{} at offset {}, steps {} to {}", buffer.label, format_bytes(buffer.bytes),
                               buffer.offset, buffer.first_step, buffer.last_step)}});
  }
  return {{"bytes", format_bytes(model.arena_bytes)},
          {"lower_bound", format_bytes(model.arena_lower_bound_bytes)},
          {"unshared", format_bytes(model.unshared_bytes())},
          {"buffers", buffers},
          {"ticks", ticks(extent, spacing, [](double bytes) { return format_bytes(std::llround(bytes)); })}};
}

Json candidate_data(const Measurement& measurement, const Measurement& choice) {
  const bool comparable = measurement.time_us > 0 && choice.time_us > 0;
  return {{"name", measurement.candidate.describe()},
          {"rejection", measurement.rejection},
          {"time", time_text(measurement.time_us)},
          {"ratio", comparable ? fmt::format("{:.2f}×", measurement.time_us / choice.time_us) : ""},
          {"workspace", measurement.workspace_bytes > 0 ? format_bytes(measurement.workspace_bytes) : ""},
          {"deterministic", measurement.deterministic}};
}

Json step_data(const CompiledModel::Step& step, const Floor& floor, double axis_us) {
  Json origins = Json::array();
  for (const Origin& origin : step.origins) origins.push_back({{"op_type", origin.op_type}, {"name", origin.name}});
  Json candidates = Json::array({candidate_data(step.choice, step.choice)});
  int rejected = 0;
  for (const Measurement& other : step.others) {
    candidates.push_back(candidate_data(other, step.choice));
    rejected += other.rejection.empty() ? 0 : 1;
  }
  return {{"summary", step.summary},
          {"backend", name_of(step.choice.candidate.backend)},
          {"engine", step.choice.candidate.engine},
          {"reason", step.reason},
          {"origins", origins},
          {"candidates", candidates},
          {"rejected", rejected},
          {"flops", step.flops > 0 ? flops_text(step.flops) + " in " + step.arithmetic : ""},
          {"bytes", format_bytes(step.bytes)},
          {"bound", floor.bound_by_arithmetic ? "arithmetic" : "memory"},
          {"time", time_text(step.choice.time_us)},
          {"floor", time_text(floor.time_us)},
          {"time_share", percent(step.choice.time_us, axis_us)},
          {"floor_share", percent(floor.time_us, axis_us)}};
}

Json timing_data(const CompiledModel& model) {
  const Card* card = find_card(model.gpu);
  std::vector<Floor> floors;
  double floor_us = 0;
  double longest_us = 0;
  for (const CompiledModel::Step& step : model.steps) {
    floors.push_back(card != nullptr ? floor_of(step, *card) : Floor());
    floor_us += floors.back().time_us;
    longest_us = std::max({longest_us, floors.back().time_us, step.choice.time_us});
  }
  const double axis_us = longest_us * 1.05;
  Json steps = Json::array();
  for (size_t step = 0; step < floors.size(); ++step)
    steps.push_back(step_data(model.steps[step], floors[step], axis_us));
  const auto label = [](double time_us) { return fmt::format("{:g} µs", time_us); };
  return {
      {"steps", steps},
      {"is_timed", model.time_us() > 0},
      {"total", time_text(model.time_us())},
      {"untimed", std::ranges::count(model.steps, 0, [](const auto& step) { return step.choice.time_us; })},
      {"has_floor", card != nullptr},
      {"floor", time_text(floor_us)},
      {"rates", card == nullptr ? ""
                                : fmt::format("{:g} GB/s, and {:g} TFLOP/s in f32, {:g} in tf32 and {:g} in 16 bits",
                                              card->gigabytes_per_second, card->fp32_teraflops, card->tf32_teraflops,
                                              card->half_teraflops)},
      {"ticks", ticks(axis_us, decimal_spacing(axis_us), label)}};
}

Json ports_data(const CompiledModel& model) {
  Json rows = Json::array();
  for (const auto& [role, ports] :
       {std::pair("input", &model.inputs), std::pair("output", &model.outputs), std::pair("state", &model.states)}) {
    for (const CompiledModel::Port& port : *ports) {
      rows.push_back({{"role", role},
                      {"name", port.name},
                      {"type", port.type},
                      {"shape", format_shape(port.shape)},
                      {"bytes", format_bytes(port.bytes)}});
    }
  }
  return rows;
}

Json variants_data(const CompiledModel& model) {
  Json rows = Json::array();
  for (const CompiledModel::Variant& variant : model.variants) {
    rows.push_back({{"dims", variant.dims},
                    {"steps", variant.step_count},
                    {"time", variant.time_us > 0 ? fmt::format("{:.1f} us", variant.time_us) : "-"},
                    {"arena", format_bytes(variant.arena_bytes)},
                    {"weights", format_bytes(variant.weight_bytes)}});
  }
  return rows;
}

Json shipped_data(const CompiledModel& model) {
  const int64_t total = model.shipped_bytes();
  Json files = Json::array();
  bool is_complete = true;
  for (const auto& [label, bytes] : model.shipped) {
    is_complete = is_complete && bytes;
    files.push_back({{"label", label},
                     {"bytes", bytes ? format_bytes(*bytes) : "not found"},
                     {"share", percent(bytes.value_or(0), total)}});
  }
  return {{"files", files}, {"total", format_bytes(total)}, {"is_complete", is_complete}};
}

}  // namespace

std::string folder_page(const CompiledModel& model) {
  Json data = {{"name", model.name},
               {"requirements", model.requirements()},
               {"gpu", model.gpu},
               {"weights", format_bytes(model.weight_bytes)},
               {"variants", variants_data(model)},
               {"variant", model.variant},
               {"ports", ports_data(model)},
               {"step_ticks", step_ticks(model)},
               {"arena", arena_data(model)},
               {"timing", timing_data(model)},
               {"shipped", shipped_data(model)}};
  escape_html(data);
  return render("inspect/page.html.inja", data);
}

}  // namespace smelt
