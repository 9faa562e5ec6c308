// Softmax and Norm, with their prologue and epilogue. The knobs are `team`, the threads per row; `lanes`,
// the elements per access; and `rows`, those that one team takes with the same weights in its registers.

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/family.h"
#include "compiler/backends/native/reduction.h"
#include "compiler/backends/native/skipping.h"
#include "compiler/ir/access.h"
#include "compiler/support/checked.h"
#include "compiler/support/text.h"

namespace smelt::native {
namespace {

/// What a thread may keep in registers of its rows, and again of the weights.
constexpr int64_t kMostKeptElements = 64;
/// From this many threads on, a grid fills the GPU even with two rows to a team.
constexpr int64_t kManyThreads = 65536;

/// The axes in the input's memory order, parted into those that tell rows apart and those within a row.
struct Rows {
  Dims outer;
  Dims inner;
  Shape shape;
  bool contiguous = false;

  explicit Rows(const Task& task) : shape(task.graph[task.anchor().inputs[0]].shape) {
    const Node& node = task.anchor();
    const Dims& axes = node.is<Softmax>() ? node.as<Softmax>()->axes : node.as<Norm>()->axes;
    for (const int64_t axis : input_order(task)) {
      contiguous = std::ranges::binary_search(axes, axis);
      (contiguous ? inner : outer).push_back(axis);
    }
  }

  int64_t count() const { return element_count(permute(shape, outer)); }
  int64_t length() const { return element_count(permute(shape, inner)); }
};

std::vector<Setting> offer(const Task& task, const GpuModel& /*gpu*/) {
  if (!kRows.is_plain_for(task)) return {};
  const Rows rows(task);
  const int64_t lanes = rows.contiguous ? widest_lanes(rows.shape[rows.inner.back()], lanes_per_access(task)) : 1;
  std::vector<Knobs> settings;
  for (const int64_t chunks_each : {4, 1}) {
    const auto team = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(rows.length() / lanes, chunks_each)));
    settings.push_back({{"lanes", lanes}, {"team", std::min<int64_t>(team, rows.contiguous ? 512 : 32)}});
  }
  if (!rows.contiguous && rows.length() > 256 && rows.count() * 32 < kManyThreads) {
    // Few long rows gain more from many threads, which keep them in registers, than from neighbours that share sectors.
    const auto many = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(rows.length(), 8)));
    settings.insert(settings.begin(), {{"lanes", 1}, {"team", std::min<int64_t>(many, 512)}});
  }
  const int64_t team = settings.front().at("team");
  if (rows.contiguous && rows.count() * team >= kManyThreads && 2 * rows.length() <= kMostKeptElements * team &&
      std::ranges::count(task.operands, Operand::Kind::Weight, &Operand::kind) > 0) {
    settings.push_back({{"lanes", lanes}, {"team", team}, {"rows", 2}});
  }
  return settings_of(std::move(settings));
}

/// The epilogue, with up to `most` of its reads of weights that are the same for every row made ahead of time. It
/// defines `Held` and `load_weights` for those.
Scalar apply_epilogue(KernelWriter& writer, Scalar result, const Index& position, int64_t most) {
  const Task& task = writer.task();
  const Node* map = task.epilogue();
  OpStruct held;
  std::vector<std::string> early;
  const auto read = [&](int64_t input, const Index& index) {
    const ValueId id = map->inputs[input];
    if (id == task.anchor().output()) return result;
    const Scalar element = writer.read(id, index);
    const Expr expr = writer.ExprBuilder::finish(element);
    if (std::ssize(early) >= most || task.operands[task.operand_of(id)].kind != Operand::Kind::Weight ||
        element.type() != result.type() || std::ranges::count(expr.code, Op::Load, &Instr::op) != 1 ||
        uses_axis(expr, 0)) {
      return element;
    }
    const std::string name = fmt::format("weights{}", early.size());
    held.add(fmt::format("Real {}[kLanes];", name));
    early.push_back(fmt::format("{{\n{}}}\n", writer.fill("held." + name, element)));
    return writer.given_lanes("held." + name, element.type());
  };
  if (map != nullptr) result = writer.splice(map->as<Map>()->expr, position, read).back();
  writer.op().nested("Held", held);
  writer.define("void load_weights", {"Held& held", "chunk"}, join(early, ""));
  return result;
}

Kernel generate(const Task& task, const Knobs& knobs, const GpuModel& /*gpu*/) {
  const Rows rows(task);
  const Node& node = task.anchor();
  const int64_t lanes = knob(knobs, "lanes", 1);
  const int64_t team = knob(knobs, "team", 1);
  const int64_t chunks = rows.length() / lanes;
  KernelWriter writer(task, {{"row", rows.count()}, {"chunk", chunks}, {"lane", lanes}});
  if (knobs.empty()) writer.keep_exact();
  Index position(rows.shape.size());
  const auto place = [&](Scalar flat, const Dims& axes) {
    const Index parts = writer.unflatten(flat, permute(rows.shape, axes));
    for (size_t i = 0; i < axes.size(); ++i) position[axes[i]] = parts[i];
  };
  place(writer.variable("row"), rows.outer);
  place(writer.variable("chunk") * lanes + writer.variable("lane"), rows.inner);

  const DType type = compute_type(task.graph[node.output()].type);
  const Scalar centre = writer.given("centre", type);
  const Scalar centred = writer.given_lanes("x", type) - centre;
  const Scalar spread = writer.given("spread", type);
  Scalar result;
  if (const Norm* norm = node.as<Norm>()) {
    result = centred * (1 / unary(Op::Sqrt, spread + norm->epsilon));
  } else if (node.as<Softmax>()->log) {
    result = centred - unary(Op::Log, spread);
  } else {
    result = unary(Op::Exp, centred) * (1 / spread);
  }
  const int64_t turns = ceil_div(chunks, team);
  const int64_t rows_each = knob(knobs, "rows", 1);
  const bool cached = !knobs.empty() && turns * lanes <= kMostKeptElements;
  writer.op()
      .alias("Real", compute_name(type))
      .constants({{"kRowCount", rows.count()},
                  {"kRowsEach", rows_each},
                  {"kLength", rows.length()},
                  {"kChunks", chunks},
                  {"kLanes", lanes}})
      .flags({{"kSoftmax", node.is<Softmax>()},
              {"kCentred", node.is<Norm>() && node.as<Norm>()->centred},
              {"kCached", cached}});
  writer.define("void read", {"Real* x", "row", "chunk"}, writer.fill("x", writer.read(node.inputs[0], position)));
  if (node.is<Softmax>()) {
    writer.define("Real power", {"Real element", "Real centre"},
                  writer.returning(unary(Op::Exp, writer.given("element", type) - centre)));
  }
  result = apply_epilogue(writer, result, position, cached ? kMostKeptElements / (turns * lanes) : 0);
  writer.define("void store", {"const Real* x", "Real centre", "Real spread", "const Held& held", "row", "chunk"},
                writer.store(task.graph.outputs[0].value, position, result));
  const Launch launch = writer.share_out(ceil_div(rows.count(), rows_each), team, rows.contiguous || team == 1);
  define_skipping(writer, {rows.outer, launch.threads / team * rows_each});
  return writer.finish("rows", launch);
}

}  // namespace

const Family kRows{"rows", anchored_by<Softmax, Norm>, offer, generate};

}  // namespace smelt::native
