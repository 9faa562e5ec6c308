#include "compiler/backends/native/kernel_writer.h"

#include <fmt/args.h>
#include <fmt/format.h>

#include <algorithm>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/fast_math.h"
#include "compiler/backends/native/kernel_name.h"
#include "compiler/backends/native/statements.h"
#include "compiler/ir/lengths.h"
#include "compiler/ir/quantiser.h"
#include "compiler/support/checked.h"
#include "compiler/support/hash.h"
#include "compiler/support/text.h"

namespace smelt::native {
namespace {

constexpr int64_t kThreads = 256;
/// Fewer blocks than this leave multiprocessors idle, so a small grid gets smaller blocks.
constexpr int64_t kEnoughBlocks = 256;

Shape extents_of(const KernelWriter::Variables& variables) {
  Shape extents;
  for (const auto& [name, extent] : variables) extents.push_back(extent);
  return extents;
}

}  // namespace

Encoding::Encoding(Scalar result) : real(result), type_(result.type()) {
  if (!is_byte(type_)) return;
  ExprBuilder& builder = *result.builder;
  const Instr& instr = result.instr();
  if (const auto quantiser = quantiser_of(instr, [&](int id) -> const Instr& { return builder.instr(id); })) {
    real = {&builder, quantiser->real};
    if (quantiser->zero) zero_ = {&builder, *quantiser->zero};
    rounds_ = true;
  } else if (instr.op == Op::Cast && builder.instr(instr.args[0]).type == DType::F32) {
    real = {&builder, instr.args[0]};
  } else {
    real = cast(result, DType::F32);
  }
}

Scalar Encoding::result_from(Scalar x) const {
  if (rounds_) x = unary(Op::Round, x);
  return cast(zero_ ? x + *zero_ : x, type_);
}

KernelWriter::KernelWriter(Task task, const Variables& variables)
    : ExprBuilder(extents_of(variables)), task_(std::move(task)), fast_math_(hides_fast_math(task_)) {
  for (const auto& [name, extent] : variables) names_.push_back(name);
}

Scalar KernelWriter::variable(const std::string& name) {
  return coord(std::ranges::find(names_, name) - names_.begin());
}

Scalar KernelWriter::given(const std::string& spelling, DType type, std::optional<Scalar> index) {
  given_.push_back(spelling);
  return load(std::ssize(task_.operands) + std::ssize(given_) - 1, type, {INT32_MAX}, {index ? *index : integer(0)});
}

Scalar KernelWriter::given_lanes(const std::string& array, DType type) {
  return given(array + "[{}]", type, variable("lane"));
}

std::string KernelWriter::operand_name(int operand) const {
  const auto inputs = static_cast<int>(task_.input_count());
  return operand < inputs ? fmt::format("in{}", operand) : fmt::format("out{}", operand - inputs);
}

Scalar KernelWriter::address(ValueId operand, const Index& index) {
  const Value& value = task_.graph[operand];
  Index clamped;
  for (size_t axis = 0; axis < index.size(); ++axis) clamped.push_back(clamp(index[axis], 0, value.shape[axis] - 1));
  return flatten(clamped, value.layout->strides);
}

Scalar KernelWriter::read(ValueId value, const Index& index) {
  const Value& source = task_.graph[value];
  if (source.size() == 0) return integer(0, source.type);
  if (const int operand = task_.operand_of(value); operand >= 0 && operand < task_.input_count()) {
    // Each axis is in range by now, so the address needs no bound of its own.
    return load(operand, source.type, {INT64_MAX / 8}, {address(value, index)});
  }
  Index position;
  for (size_t axis = 0; axis < index.size(); ++axis) position.push_back(clamp(index[axis], 0, source.shape[axis] - 1));
  const Node& map = *task_.prologue(value);
  return splice(map.as<Map>()->expr, position,
                [&](int64_t input, const Index& at) { return read(map.inputs[input], at); })
      .back();
}

Scalar KernelWriter::apply_map(const Node& map, const Index& index, const std::map<ValueId, Scalar>& known) {
  const auto read_input = [&](int64_t input, const Index& at) {
    const auto found = known.find(map.inputs[input]);
    return found != known.end() ? found->second : read(map.inputs[input], at);
  };
  return splice(map.as<Map>()->expr, index, read_input).back();
}

Scalar KernelWriter::apply_epilogue(Scalar result, const Index& index, const Node* node) {
  if (node == nullptr) node = &task_.anchor();
  const Node* map = task_.epilogue(*node);
  return map != nullptr ? apply_map(*map, index, {{node->output(), result}}) : result;
}

std::string KernelWriter::compute(const std::vector<Scalar>& values, const std::string& statement) {
  Statements statements(*this);
  fmt::dynamic_format_arg_store<fmt::format_context> spellings;
  for (const Scalar value : values) spellings.push_back(statements.of(value.id));
  const bool in_loop = std::ranges::any_of(values, [&](Scalar value) { return statements.varies(value.id); });
  statements.add(in_loop, fmt::vformat(statement, spellings));
  return statements.text();
}

std::string KernelWriter::fill(const std::string& array, Scalar value) {
  Statements statements(*this);
  statements.fill(array, value);
  return statements.text();
}

Prefetched KernelWriter::fill_prefetched(const std::string& array, Scalar value, Holding holding) {
  Prefetched result;
  Statements weights(*this);
  Statements activations(*this);
  Statements::Ahead ahead{holding, weights, activations, result};
  Statements statements(*this, &ahead);
  statements.fill(array, value);
  result.weights = weights.text();
  result.activations = activations.text();
  result.arithmetic = statements.text();
  return result;
}

std::string KernelWriter::returning_chunk(ValueId operand, const Index& index, Scalar exists) {
  return compute({flatten(index, task_.graph[operand].layout->strides), exists},
                 "return {{" + operand_name(task_.operand_of(operand)) + ", {}, {}}};");
}

std::string KernelWriter::returning_words(Scalar value) {
  return fmt::format("f32 x[{}];\n{}return pack_pairs<T>(x);", kRun, fill("x", value));
}

std::string KernelWriter::store(ValueId output, const Index& index, Scalar value, const Reader& read_ahead) {
  const Value& stored = task_.graph[output];
  const auto of_lengths = [&](const Expr& expr) {
    const ValueId lengths = lengths_of(task_.graph);
    const auto read_length = [&](int64_t, const Index& at) {
      return read_ahead ? read_ahead(lengths, at) : read(lengths, at);
    };
    return splice(expr, index, read_length).back();
  };
  std::string text;
  for (const auto& [target, place, condition] : stored.appends) {
    const Scalar rounded = task_.graph[target].type == stored.type ? value : cast(value, stored.type);
    text += fmt::format("[&] {{\n{}}}();\n", store_at(target, of_lengths(place), rounded, of_lengths(condition)));
  }
  std::optional<Scalar> guard;
  if (const Node& last = task_.graph.nodes.back(); last.is<Map>() && last.as<Map>()->guard) {
    const auto read_input = [&](int64_t input, const Index& at) { return read(last.inputs[input], at); };
    guard = splice(*last.as<Map>()->guard, index, read_input).back();
  }
  return text + store_at(output, address(output, index), value, guard);
}

std::string KernelWriter::store_at(ValueId output, Scalar place, Scalar value, std::optional<Scalar> guard) {
  Statements statements(*this);
  const int operand = task_.operand_of(output);
  const DType type = task_.graph[output].type;
  std::string lane_condition;
  if (guard && statements.varies(guard->id)) lane_condition = fmt::format("if ({}) ", statements.of(guard->id));
  if (guard && lane_condition.empty()) statements.add(false, fmt::format("if (!{}) return;", statements.of(guard->id)));
  const bool packs = is_byte(type) && lane_condition.empty() && statements.lanes() % 4 == 0;
  if (const auto first = packs ? statements.vector_pointer(operand, place) : std::nullopt) {
    if (const std::optional<std::string> real = statements.before_encoding(Instr(value.instr()))) {
      statements.add(false, fmt::format("f32 stored[{}];", statements.lanes()));
      statements.add(true, fmt::format("stored[lane] = {};", *real));
      return statements.text() + fmt::format("store_codes({}, stored);\n", *first);
    }
  }
  const std::string result = statements.of(value.id);
  const auto pointer = lane_condition.empty() ? statements.vector_pointer(operand, place) : std::nullopt;
  if (!pointer) {
    statements.add(
        statements.varies(place.id) || statements.varies(value.id) || !lane_condition.empty(),
        fmt::format("{}assign({}[{}], {});", lane_condition, operand_name(operand), statements.of(place.id), result));
    return statements.text();
  }
  if (is_half(type)) {
    statements.add(false, fmt::format("f32 stored[{}];", statements.lanes()));
    statements.fill("stored", value);
    return statements.text() + fmt::format("store_narrowed({}, stored);\n", *pointer);
  }
  statements.add(false, fmt::format("Vector<{}, {}> stored;", storage_name(type), statements.lanes()));
  statements.add(true, fmt::format("assign(stored[lane], {});", result));
  return statements.text() + fmt::format("store_vector({}, stored);\n", *pointer);
}

void KernelWriter::define(const std::string& head, std::vector<std::string> parameters, const std::string& body) {
  for (std::string& parameter : parameters) {
    const auto name = std::ranges::find(names_, parameter);
    if (name != names_.end()) parameter.insert(0, domain()[name - names_.begin()] > INT32_MAX ? "i64 " : "int ");
  }
  op_.function(fmt::format("{}({})", head, join(parameters, ", ")), body);
}

void KernelWriter::define_tensor(const std::string& name, ValueId operand) {
  const Value& value = task_.graph[operand];
  const int number = task_.operand_of(operand);
  std::string type =
      fmt::format("Strided<{}{}", number < task_.input_count() ? "const " : "", storage_name(value.type));
  for (size_t axis = 0; axis < value.shape.size(); ++axis)
    type += fmt::format(", {}", value.shape[axis] == 1 ? 0 : value.layout->strides[axis]);
  define(fmt::format("{}> {}", type, name), {}, fmt::format("return {{{}}};", operand_name(number)));
}

Launch KernelWriter::share_out(int64_t items, int64_t team, bool adjacent_team) {
  int64_t threads = kThreads;
  while (adjacent_team && threads > 64 && items * team < threads * kEnoughBlocks) threads /= 2;
  threads = std::max(threads, team);
  op_.constants({{"kItems", items}});
  op_.alias("Team", fmt::format("smelt::Team<{}, {}, {}>", team, adjacent_team ? 1 : threads / team, threads));
  return {.blocks = ceil_div(items, threads / team), .threads = threads};
}

Kernel KernelWriter::finish(const std::string& body, const Launch& launch) {
  if (launch.blocks > INT32_MAX) throw InputError("{} has more elements than a GPU can hold", task_.summary());
  std::vector<std::string> parameters;
  std::vector<std::string> arguments;
  const auto pass = [&](const std::string& type, const std::string& name) {
    parameters.push_back(type + "* " + name);
    arguments.push_back(name);
    op_.add(parameters.back() + ";");
  };
  op_.constants({{"kThreads", launch.threads}});
  for (int operand = 0; operand < std::ssize(task_.operands); ++operand)
    pass((operand < task_.input_count() ? "const " : "") + storage_name(task_.operand_value(operand).type),
         operand_name(operand));
  if (launch.workspace_bytes > 0) pass("void", "workspace");
  if (reports_faults_) pass("int", "fault");
  const bool has_maps = !launch.tensor_maps.empty();
  if (has_maps) parameters.push_back(fmt::format("SMELT_TENSOR_MAPS({}) maps", launch.tensor_maps.size()));

  std::string attributes = launch.resident > 0 ? fmt::format("SMELT_KERNEL({}, {})", launch.threads, launch.resident)
                                               : fmt::format("SMELT_KERNEL({})", launch.threads);
  if (launch.cluster > 1) attributes += fmt::format(" SMELT_CLUSTER({})", launch.cluster);
  const std::string name = fmt::format("{}_{}_{}", descriptive_name(task_), body,
                                       fingerprint(op_.definition("") + attributes).substr(0, 12));
  const std::string source =
      fmt::format("{0}\n{1} {2}({3}) {{\n{4}_kernel({2}_op{{{5}}}{6});\n}}\n", op_.definition(name + "_op"), attributes,
                  name, join(parameters, ", "), body, join(arguments, ", "), has_maps ? ", maps" : "");
  return {task_,
          {{.name = name,
            .source = indent(source),
            .header = fmt::format("kernels/families/{}.cuh", body),
            .blocks = launch.blocks,
            .threads = launch.threads,
            .shared_bytes = launch.shared_bytes,
            .reports_faults = reports_faults_,
            .launches_early = true,
            .uses_tensor_cores = launch.uses_tensor_cores,
            .cluster = launch.cluster,
            .tensor_maps = launch.tensor_maps}},
          launch.workspace_bytes};
}

}  // namespace smelt::native
