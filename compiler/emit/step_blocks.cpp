#include "compiler/emit/step_blocks.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "compiler/emit/names.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

using nlohmann::json;

constexpr size_t kNoteWidth = 100;
/// What the runtime's Schedule has room for.
constexpr size_t kMostTensorMaps = 4;

/// For the floor that --profile shows.
double cycles_of(const Task& task, const GpuModel& gpu) {
  const DType type = task.graph[task.anchor().is<Map>() ? task.anchor().output() : task.anchor().inputs[0]].type;
  const bool on_tensor_cores = gpu.multiplies(type) && (size_of(type) < 4 || task.allow_tf32);
  const double products = on_tensor_cores ? gpu.products_per_cycle() * 2 / static_cast<double>(size_of(type))
                                          : gpu.scalar_products_per_cycle();
  return static_cast<double>(task.flops()) / (2 * products);
}

std::string address_source(const Address& address, int64_t extra = 0) {
  const int64_t offset = address.offset + extra;
  switch (address.space) {
    case Address::Space::Arena: return fmt::format("arena({})", offset);
    case Address::Space::Weights: return fmt::format("weights({})", offset);
    case Address::Space::Input: return fmt::format("input({}, {})", address.port, offset);
    case Address::Space::Output: return fmt::format("output({}, {})", address.port, offset);
  }
  throw InternalError("an address has no space");
}

/// Nine digits identify a float.
std::string float_source(float value) {
  if (std::isnan(value)) return "__builtin_nanf(\"\")";
  if (std::isinf(value)) return value > 0 ? "__builtin_inff()" : "-__builtin_inff()";
  return fmt::format("{:#.9g}f", value);
}

json argument(const std::string& address, const std::string& note) {
  return {{"address", address}, {"note", comment_text(note)}};
}

json operand_argument(const Step& step, size_t operand, int64_t extra_offset = 0) {
  const Value& value = step.task.operand_value(operand);
  std::string note = fmt::format("{} {} {}", operand < step.task.input_count() ? "reads" : "writes",
                                 name_of(value.type), format_shape(value.shape));
  if (value.layout && !same_addressing(value.shape, value.layout->strides, row_major_strides(value.shape))) {
    note += ", strides " + format_dims(value.layout->strides);
  }
  if (!value.name.empty()) note += ": " + quote(value.name);
  return argument(address_source(step.addresses.at(operand), extra_offset), note);
}

std::vector<std::string> notes_on(const Step& step) {
  std::vector<std::string> notes;
  for (const Origin& origin : step.origins) {
    const std::string node = origin.op_type + (origin.name.empty() ? "" : " " + quote(origin.name));
    if (notes.empty() || notes.back().size() + node.size() > kNoteWidth) {
      notes.push_back((notes.empty() ? "Nodes:  " : "        ") + node);
    } else {
      notes.back() += ", " + node;
    }
  }
  notes.push_back("Engine: " + step.choice.candidate.describe());
  if (step.choice.time_us > 0) notes.back() += fmt::format(", {:.1f} us", step.choice.time_us);
  if (!step.reason.empty()) notes.push_back("Why:    " + step.reason);
  for (std::string& note : notes) note = comment_text(note);
  return notes;
}

void add_launches(const Step& step, const Launches& launches, bool may_start_early, json& block) {
  json& arguments = block["arguments"];
  for (size_t operand = 0; operand < step.addresses.size(); ++operand) {
    arguments.push_back(operand_argument(step, operand));
  }
  if (step.choice.workspace_bytes > 0) {
    arguments.push_back(argument(fmt::format("arena({})", step.workspace_offset),
                                 "a workspace of " + format_bytes(step.choice.workspace_bytes)));
  }
  if (reports_faults(launches)) arguments.push_back(argument("fault_word()", "set where an index is out of range"));
  for (const KernelCode& kernel : launches) {
    SMELT_CHECK(kernel.blocks >= 0 && kernel.blocks <= INT32_MAX);
    SMELT_CHECK(kernel.tensor_maps.size() <= (block.contains("tensor_maps") ? 0 : kMostTensorMaps));
    if (!kernel.tensor_maps.empty()) block["tensor_maps"] = kernel.tensor_map_source();
    block["kernels"].push_back({{"name", kernel.name},
                                {"blocks", kernel.blocks},
                                {"threads", kernel.threads},
                                {"shared_bytes", kernel.shared_bytes},
                                {"start", kernel.launches_early && may_start_early ? "Early" : "InOrder"},
                                {"has_maps", !kernel.tensor_maps.empty()}});
  }
}

void add_plan(const Step& step, const PlanCode& plan, json& block) {
  for (const PlanCode::Argument& tensor : plan.arguments) {
    // A captured cuDNN call cannot be pointed at other buffers.
    const Address::Space space = step.addresses.at(tensor.operand).space;
    SMELT_CHECK(space == Address::Space::Arena || space == Address::Space::Weights);
    block["arguments"].push_back(operand_argument(step, tensor.operand, tensor.offset));
  }
  std::vector<std::string> scalars;
  for (const float scalar : plan.scalars) scalars.push_back(float_source(scalar));
  block["scalars"] = "{" + join(scalars, ", ") + "}";
  block["workspace"] = step.choice.workspace_bytes > 0
                           ? fmt::format("arena({}) /*{} bytes*/", step.workspace_offset, step.choice.workspace_bytes)
                           : "{}";
}

}  // namespace

json step_blocks(const Program& program, std::vector<std::string_view>& plans) {
  json blocks = json::array();
  std::map<std::string_view, size_t> plan_numbers;
  for (const std::string_view plan : plans) plan_numbers.emplace(plan, plan_numbers.size());
  for (const Step& step : program.steps) {
    const std::string summary = step.task.summary();
    json block = {
        {"name", identifier_part(fmt::format("step_{}_{}", blocks.size(), summary.substr(0, summary.find(' '))))},
        {"title", comment_text(summary)},
        {"summary", c_string(summary)},
        {"engine", c_string(step.choice.candidate.describe())},
        {"notes", notes_on(step)},
        {"arguments", json::array()},
        {"cycles", fmt::format("{:.1f}", cycles_of(step.task, program.target))},
        {"bytes", fmt::format("{}.0", step.task.bytes())},
    };
    if (const auto* launches = std::get_if<Launches>(&step.code)) {
      add_launches(step, *launches, program.target.has_early_launch() && !blocks.empty(), block);
    } else {
      const auto& plan = std::get<PlanCode>(step.code);
      const auto [entry, is_new] = plan_numbers.emplace(plan.json, plans.size());
      if (is_new) plans.push_back(plan.json);
      block["plan"] = entry->second;
      add_plan(step, plan, block);
    }
    blocks.push_back(std::move(block));
  }
  return blocks;
}

}  // namespace smelt
