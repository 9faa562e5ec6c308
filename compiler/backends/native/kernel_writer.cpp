#include "compiler/backends/native/kernel_writer.h"

#include <fmt/args.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/fast_math.h"
#include "compiler/support/checked.h"
#include "compiler/support/hash.h"
#include "compiler/support/templates/render.h"
#include "compiler/support/text.h"

namespace smelt::native {
namespace {

constexpr int64_t kThreads = 256;
/// Fewer blocks than this leave multiprocessors idle, so a small grid gets smaller blocks.
constexpr int64_t kEnoughBlocks = 256;
constexpr const char* kNamePlaceholder = "SMELT_KERNEL_NAME";

Shape extents_of(const KernelWriter::Variables& variables) {
  Shape extents;
  for (const auto& [name, extent] : variables) extents.push_back(extent);
  return extents;
}

}  // namespace

/// Where loads go that are started early.
struct KernelWriter::Ahead {
  Holding holding;
  Statements& weights;
  Statements& activations;
  Prefetched result;
  int count = 0;
};

/// The statements of one scope, parted into those before the loop over the lanes and those in it.
class KernelWriter::Statements {
 public:
  explicit Statements(KernelWriter& writer, Ahead* ahead = nullptr) : writer_(writer), ahead_(ahead) {
    const auto lane = std::ranges::find(writer.names_, "lane");
    if (lane != writer.names_.end()) lanes_ = writer.domain()[lane - writer.names_.begin()];
    if (lanes_ > 1) lane_ = writer.variable("lane");
  }

  int64_t lanes() const { return lanes_; }
  void add(bool in_loop, const std::string& line) { (in_loop ? in_loop_ : before_loop_) += line + "\n"; }

  /// The spelling of a value, once the statements that compute it are added.
  std::string of(int id) {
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

  /// A pointer to lane 0's element, if the lanes' elements are adjacent and aligned.
  std::optional<std::string> vector_pointer(int operand, Scalar address) {
    const int64_t size = size_of(writer_.task_.operand_value(operand).type);
    const int64_t alignment = std::min(lanes_ * size, kAccessAlignment);
    if (!lane_ || writer_.task_.operands[operand].alignment < alignment) return std::nullopt;
    const Scalar base = address - *lane_;
    const Instr rest = writer_.remainder(base, alignment / size).instr();
    if (varies(base.id) || rest.op != Op::Constant || rest.integer != 0) return std::nullopt;
    return fmt::format("{} + {}", writer_.operand_name(operand), of(base.id));
  }

  std::string text(bool for_each_lane) const {
    if (!for_each_lane) return before_loop_ + in_loop_;
    if (lanes_ == 1) return before_loop_ + replace_all(in_loop_, "lane]", "0]");
    return fmt::format("{}#pragma unroll\nfor (int lane = 0; lane < {}; ++lane) {{\n{}}}\n", before_loop_, lanes_,
                       in_loop_);
  }

 private:
  bool is_given(const Instr& load) const { return load.integer >= std::ssize(writer_.task_.operands); }
  const std::string& given(const Instr& load) const {
    return writer_.given_[load.integer - writer_.task_.operands.size()];
  }

  bool varies(int id) {
    if (const auto known = varies_.find(id); known != varies_.end()) return known->second;
    const Instr instr = writer_.instr(id);
    const bool mentions_lane =
        instr.op == Op::Load && is_given(instr) && given(instr).find("lane]") != std::string::npos;
    const bool result = (lane_ && id == lane_->id) || mentions_lane ||
                        std::ranges::any_of(instr.args, [&](int arg) { return varies(arg); });
    return varies_[id] = result;
  }

  std::string operation(const Instr& instr) {
    std::vector<std::string> args;
    for (const int arg : instr.args) args.push_back(of(arg));
    writer_.reports_faults_ = writer_.reports_faults_ || instr.op == Op::CheckIndex;
    const std::optional<std::string> fast = writer_.fast_math_ ? spell_fast(writer_, instr, args) : std::nullopt;
    return fast ? *fast : spell(writer_, instr, args);
  }

  bool reads_memory(int id) const {
    const Instr& instr = writer_.instr(id);
    return instr.op == Op::Load || std::ranges::any_of(instr.args, [&](int arg) { return reads_memory(arg); });
  }

  /// Starts a load early if it can be, and gives its spelling if it is then held.
  std::optional<std::string> load_ahead(int operand, Scalar address) {
    const bool of_weight = writer_.task_.operands[operand].kind == Operand::Kind::Weight;
    Statements& early = of_weight ? ahead_->weights : ahead_->activations;
    // A weight is never just prefetched: all blocks would ask for the same few lines at once, which stalls the cache.
    if (of_weight && !ahead_->holding.weights) return std::nullopt;
    const auto pointer = reads_memory(address.id) ? std::nullopt : early.vector_pointer(operand, address);
    if (pointer && (of_weight || ahead_->holding.activations)) {
      const std::string name = fmt::format("held{}", ahead_->count++);
      ahead_->result.declarations += fmt::format("Vector<{}, {}> {}[kSlots];\n",
                                                 storage_name(writer_.task_.operand_value(operand).type), lanes_, name);
      early.add(false, fmt::format("{}[slot] = load_vector<{}>({});", name, lanes_, *pointer));
      return fmt::format("widen({}[slot][lane])", name);
    }
    if (pointer) early.add(false, fmt::format("prefetch({});", *pointer));
    ahead_->result.reads_late = ahead_->result.reads_late || !of_weight;
    return std::nullopt;
  }

  std::string load(const Instr& instr) {
    if (is_given(instr)) return given(instr);
    const auto operand = static_cast<int>(instr.integer);
    if (const auto held = ahead_ != nullptr ? load_ahead(operand, {&writer_, instr.args[0]}) : std::nullopt)
      return *held;
    if (const std::optional<std::string> pointer = vector_pointer(operand, {&writer_, instr.args[0]})) {
      const std::string name = fmt::format("v{}", count_++);
      add(false, fmt::format("const auto {} = load_vector<{}>({});", name, lanes_, *pointer));
      return fmt::format("widen({}[lane])", name);
    }
    return fmt::format("widen({}[{}])", writer_.operand_name(operand), of(instr.args[0]));
  }

  KernelWriter& writer_;
  Ahead* ahead_;
  int64_t lanes_ = 1;
  std::optional<Scalar> lane_;
  std::map<int, std::string> spellings_;
  std::map<int, bool> varies_;
  int count_ = 0;
  std::string before_loop_;
  std::string in_loop_;
};

KernelWriter::KernelWriter(Task task, const Variables& variables)
    : ExprBuilder(extents_of(variables)), task_(std::move(task)), fast_math_(hides_fast_math(task_)) {
  for (const auto& [name, extent] : variables) names_.push_back(name);
}

Scalar KernelWriter::variable(const std::string& name) {
  return coord(std::ranges::find(names_, name) - names_.begin());
}

Scalar KernelWriter::given(const std::string& spelling, DType type) {
  given_.push_back(spelling);
  return load(std::ssize(task_.operands) + std::ssize(given_) - 1, type, {}, {});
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

Prefetched KernelWriter::compute_prefetched(Scalar value, const std::string& statement, Holding holding) {
  Statements weights(*this);
  Statements activations(*this);
  Ahead ahead{holding, weights, activations};
  Statements statements(*this, &ahead);
  statements.add(true, fmt::format(fmt::runtime(statement), statements.of(value.id)));
  ahead.result.weights = weights.text(false);
  ahead.result.activations = activations.text(false);
  ahead.result.arithmetic = statements.text(true);
  return ahead.result;
}

std::string KernelWriter::compute(const std::vector<Scalar>& values, const std::string& statement, bool for_each_lane) {
  Statements statements(*this);
  fmt::dynamic_format_arg_store<fmt::format_context> spellings;
  for (const Scalar value : values) spellings.push_back(statements.of(value.id));
  statements.add(true, fmt::vformat(statement, spellings));
  return statements.text(for_each_lane);
}

std::string KernelWriter::store(ValueId output, const Index& index, Scalar value, bool for_each_lane) {
  Statements statements(*this);
  const int operand = task_.operand_of(output);
  const Scalar place = address(output, index);
  const std::string result = statements.of(value.id);
  if (const auto pointer = for_each_lane ? statements.vector_pointer(operand, place) : std::nullopt) {
    if (is_half(task_.graph[output].type)) {
      statements.add(false, fmt::format("f32 stored[{}];", statements.lanes()));
      statements.add(true, fmt::format("stored[lane] = {};", result));
      return statements.text(true) + fmt::format("store_narrowed({}, stored);\n", *pointer);
    }
    statements.add(false,
                   fmt::format("Vector<{}, {}> stored;", storage_name(task_.graph[output].type), statements.lanes()));
    statements.add(true, fmt::format("assign(stored[lane], {});", result));
    return statements.text(true) + fmt::format("store_vector({}, stored);\n", *pointer);
  }
  statements.add(true, fmt::format("assign({}[{}], {});", operand_name(operand), statements.of(place.id), result));
  return statements.text(for_each_lane);
}

std::vector<std::string> KernelWriter::strided(const std::vector<ValueId>& operands) const {
  std::vector<std::string> initialisers;
  for (const ValueId id : operands) {
    const Value& value = task_.graph[id];
    const int operand = task_.operand_of(id);
    std::string text =
        fmt::format("Strided<{}{}", operand < task_.input_count() ? "const " : "", storage_name(value.type));
    for (size_t axis = 0; axis < value.shape.size(); ++axis) {
      text += fmt::format(", {}", value.shape[axis] == 1 ? 0 : value.layout->strides[axis]);
    }
    initialisers.push_back(fmt::format("{}>{{{}}}", text, operand_name(operand)));
  }
  return initialisers;
}

Kernel KernelWriter::finish(const std::string& family, const Launch& launch, nlohmann::json data) const {
  std::vector<std::string> parameters;
  for (int operand = 0; operand < std::ssize(task_.operands); ++operand) {
    parameters.push_back(fmt::format("{}smelt::{}* {}", operand < task_.input_count() ? "const " : "",
                                     storage_name(task_.operand_value(operand).type), operand_name(operand)));
  }
  if (launch.workspace_bytes > 0) parameters.emplace_back("void* workspace");
  if (reports_faults_) parameters.emplace_back("int* fault");

  int64_t threads = kThreads;
  while (launch.adjacent_team && threads > 64 && launch.items * launch.team < threads * kEnoughBlocks) threads /= 2;
  threads = launch.whole_blocks ? launch.team : std::max(threads, launch.team);
  const int64_t blocks = ceil_div(launch.items, threads / launch.team);
  if (blocks > INT32_MAX) throw InputError("{} has more elements than a GPU can hold", task_.summary());
  data.update({{"name", kNamePlaceholder},
               {"parameters", join(parameters, ", ")},
               {"threads", threads},
               {"items", launch.items},
               {"index", blocks * threads > INT32_MAX ? "i64" : "int"},
               {"team", launch.team},
               {"team_stride", launch.adjacent_team ? 1 : threads / launch.team}});
  const std::string source = indent(render("kernels/" + family + ".inja", data));
  const std::string name = fmt::format("{}_{}", name_of(task_.anchor().op), fingerprint(source).substr(0, 12));
  return {task_,
          {.name = name,
           .source = replace_all(source, kNamePlaceholder, name),
           .headers = {launch.header},
           .blocks = blocks,
           .threads = threads,
           .shared_bytes = launch.shared_bytes,
           .reports_faults = reports_faults_,
           .launches_early = true,
           .uses_tensor_cores = launch.uses_tensor_cores,
           .cluster = launch.cluster},
          launch.workspace_bytes};
}

void arrange_weight(Task& task, ValueId operand, const Dims& order) {
  if (is_weight(task, operand)) task.graph[operand].layout->strides = dense_strides(task.graph[operand].shape, order);
}

bool has_whole_chunks(const Task& task, ValueId id, int64_t axis) {
  const int operand = task.operand_of(id);
  if (operand < 0 || task.operands[operand].alignment < kAccessAlignment) return false;
  const Value& value = task.graph[id];
  const int64_t chunk = kAccessAlignment / size_of(value.type);
  for (int64_t other = 0; other < value.rank(); ++other) {
    if (other != axis && value.layout->strides[other] % chunk != 0) return false;
  }
  return value.size() > 0 && value.layout->strides[axis] == 1 && value.shape[axis] % chunk == 0;
}

bool is_weight(const Task& task, ValueId id) {
  const int operand = task.operand_of(id);
  return operand >= 0 && task.operands[operand].kind == Operand::Kind::Weight;
}

bool is_pointwise(const Conv& conv) {
  const Window& window = conv.window;
  const Dims ones(window.size.size(), 1);
  const Dims zeros(window.size.size(), 0);
  return window.size == ones && window.strides == ones && window.pads_begin == zeros && window.pads_end == zeros;
}

int64_t widest_lanes(int64_t extent, int64_t limit) {
  return extent == 0 ? 1 : std::min(extent & -extent, static_cast<int64_t>(std::bit_floor<uint64_t>(limit)));
}

int64_t lanes_per_access(const Task& task) {
  int64_t lanes = 1;
  for (size_t operand = 0; operand < task.operands.size(); ++operand) {
    lanes = std::max(lanes, kAccessAlignment / size_of(task.operand_value(operand).type));
  }
  return std::min<int64_t>(lanes, 8);
}

Dims memory_order(const Value& value) {
  Dims order = value.layout ? order_of(value.layout->strides) : identity_order(value.rank());
  std::ranges::stable_partition(order, [&](int64_t axis) {
    return value.shape[axis] == 1 || (value.layout && value.layout->strides[axis] == 0);
  });
  return order;
}

}  // namespace smelt::native
