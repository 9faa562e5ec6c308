#include "compiler/backends/native/statements.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/fast_math.h"
#include "compiler/ir/quantiser.h"

namespace smelt::native {

Statements::Statements(KernelWriter& writer, Ahead* ahead) : writer_(writer), ahead_(ahead) {
  const auto lane = std::ranges::find(writer.names_, "lane");
  if (lane != writer.names_.end()) lanes_ = writer.domain()[lane - writer.names_.begin()];
  if (lanes_ > 1) lane_ = writer.variable("lane");
}

void Statements::fill(const std::string& array, Scalar value) {
  add(lane_.has_value(), fmt::format("{}[{}] = {};", array, lane_ ? "lane" : "0", of(value.id)));
}

std::string Statements::of(int id) {
  if (const auto known = spellings_.find(id); known != spellings_.end()) return known->second;
  const Instr instr = writer_.instr(id);
  std::string text = instr.op == Op::Coord  ? writer_.names_[instr.integer]
                     : instr.op == Op::Load ? load(instr)
                                            : operation(instr);
  if (!instr.args.empty()) {
    const std::string name = fmt::format("v{}", count_++);
    add(varies(id), fmt::format("const {} {} = {};", variable_type(instr), name, text));
    text = name;
  }
  return spellings_[id] = text;
}

bool Statements::varies(int id) {
  if (const auto known = varies_.find(id); known != varies_.end()) return known->second;
  const bool result =
      (lane_ && id == lane_->id) || std::ranges::any_of(writer_.instr(id).args, [&](int arg) { return varies(arg); });
  return varies_[id] = result;
}

std::optional<std::string> Statements::vector_pointer(int operand, Scalar address) {
  const int64_t size = size_of(writer_.task_.operand_value(operand).type);
  const int64_t alignment = std::min(lanes_ * size, kAccessAlignment);
  if (!lane_ || writer_.task_.operands[operand].alignment < alignment) return std::nullopt;
  const Scalar base = address - *lane_;
  const Instr rest = writer_.remainder(base, alignment / size).instr();
  if (varies(base.id) || rest.op != Op::Constant || rest.integer != 0) return std::nullopt;
  const std::string offset = of(base.id);
  return writer_.operand_name(operand) + (offset == "0" ? "" : " + " + offset);
}

std::string Statements::text() const {
  if (in_loop_.empty()) return before_loop_;
  return fmt::format("{}#pragma unroll\nfor (int lane = 0; lane < {}; ++lane) {{\n{}}}\n", before_loop_, lanes_,
                     in_loop_);
}

std::optional<std::string> Statements::before_encoding(const Instr& instr) {
  if (instr.op == Op::Cast && instr.type == DType::E4M3 && writer_.instr(instr.args[0]).type == DType::F32)
    return of(instr.args[0]);
  const auto quantiser = quantiser_of(instr, [&](int id) -> const Instr& { return writer_.instr(id); });
  if (!quantiser) return std::nullopt;
  const std::string real = of(quantiser->real);
  return quantiser->zero ? fmt::format("round_and_add({}, {})", real, of(*quantiser->zero)) : real;
}

std::string Statements::operation(const Instr& instr) {
  if (const std::optional<std::string> real = is_integer(instr.type) ? before_encoding(instr) : std::nullopt)
    return fmt::format("quantise<{}>({})", name_of(instr.type), *real);
  std::vector<std::string> args;
  for (const int arg : instr.args) args.push_back(of(arg));
  writer_.reports_faults_ = writer_.reports_faults_ || instr.op == Op::CheckIndex;
  const std::optional<std::string> fast = writer_.fast_math_ ? spell_fast(writer_, instr, args) : std::nullopt;
  return fast ? *fast : spell(writer_, instr, args);
}

bool Statements::reads_memory(int id) const {
  const Instr& instr = writer_.instr(id);
  return instr.op == Op::Load || std::ranges::any_of(instr.args, [&](int arg) { return reads_memory(arg); });
}

std::optional<std::string> Statements::load_ahead(int operand, Scalar address) {
  const bool of_weight = writer_.task_.operands[operand].kind == Operand::Kind::Weight;
  Statements& early = of_weight ? ahead_->weights : ahead_->activations;
  // A weight is never just prefetched: all blocks would ask for the same few lines at once, which stalls the cache.
  if (of_weight && !ahead_->holding.weights) return std::nullopt;
  const auto pointer = reads_memory(address.id) ? std::nullopt : early.vector_pointer(operand, address);
  if (pointer && (of_weight || ahead_->holding.activations)) {
    const std::string name = fmt::format("run{}", ahead_->count++);
    ahead_->result.held.add(
        fmt::format("Vector<{}, {}> {};", storage_name(writer_.task_.operand_value(operand).type), lanes_, name));
    early.add(false, fmt::format("held.{} = load_vector<{}>({});", name, lanes_, *pointer));
    return fmt::format("widen(held.{}[lane])", name);
  }
  if (pointer) early.add(false, fmt::format("prefetch({});", *pointer));
  ahead_->result.reads_late = ahead_->result.reads_late || !of_weight;
  return std::nullopt;
}

std::string Statements::load(const Instr& instr) {
  const auto operand = static_cast<int>(instr.integer);
  if (const int64_t given = operand - std::ssize(writer_.task_.operands); given >= 0)
    return fmt::format(fmt::runtime(writer_.given_[given]), of(instr.args[0]));
  if (const auto held = ahead_ != nullptr ? load_ahead(operand, {&writer_, instr.args[0]}) : std::nullopt) return *held;
  if (const std::optional<std::string> pointer = vector_pointer(operand, {&writer_, instr.args[0]})) {
    const std::string name = fmt::format("v{}", count_++);
    add(false, fmt::format("const auto {} = load_vector<{}>({});", name, lanes_, *pointer));
    return fmt::format("widen({}[lane])", name);
  }
  return fmt::format("widen({}[{}])", writer_.operand_name(operand), of(instr.args[0]));
}

}  // namespace smelt::native
