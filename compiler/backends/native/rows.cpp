// Softmax and Norm, with their prologue and epilogue. The knobs are `team`, the threads per row, and `lanes`.

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/family.h"
#include "compiler/backends/native/reduction.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr int64_t kMostKeptElements = 64;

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

std::vector<Knobs> offer(const Task& task, int /*sm*/) {
  if (!kRows.is_plain_for(task)) return {};
  const Rows rows(task);
  const int64_t lanes = rows.contiguous ? widest_lanes(rows.shape[rows.inner.back()], lanes_per_access(task)) : 1;
  std::vector<Knobs> settings;
  for (const int64_t chunks_each : {4, 1}) {
    const auto team = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(rows.length() / lanes, chunks_each)));
    settings.push_back({{"lanes", lanes}, {"team", std::min<int64_t>(team, rows.contiguous ? 512 : 32)}});
  }
  return settings;
}

Kernel generate(const Task& task, const Knobs& knobs) {
  const Rows rows(task);
  const Node& node = task.anchor();
  const int64_t lanes = knob(knobs, "lanes", 1);
  const int64_t team = knob(knobs, "team", 1);
  const int64_t chunks = rows.length() / lanes;
  KernelWriter writer(task, {{"item", rows.count()}, {"chunk", chunks}, {"lane", lanes}});
  if (knobs.empty()) writer.keep_exact();
  Index position(rows.shape.size());
  const auto place = [&](Scalar flat, const Dims& axes) {
    const Index parts = writer.unflatten(flat, permute(rows.shape, axes));
    for (size_t i = 0; i < axes.size(); ++i) position[axes[i]] = parts[i];
  };
  place(writer.variable("item"), rows.outer);
  place(writer.variable("chunk") * lanes + writer.variable("lane"), rows.inner);

  const DType type = compute_type(task.graph[node.output()].type);
  const Scalar element = writer.given("x[lane]", type);
  const Scalar centred = element - writer.given("centre", type);
  const Scalar spread = writer.given("spread", type);
  Scalar result;
  if (const Norm* norm = node.as<Norm>()) {
    result = centred * (1 / unary(Op::Sqrt, spread + norm->epsilon));
  } else if (node.as<Softmax>()->log) {
    result = centred - unary(Op::Log, spread);
  } else {
    const Scalar power = unary(Op::Exp, centred);
    result = power * (1 / spread);
  }
  const int64_t turns = ceil_div(chunks, team);
  const std::string read = writer.compute({writer.read(node.inputs[0], position)}, "x[lane] = {};", true);
  const std::string store =
      writer.store(task.graph.outputs[0].value, position, writer.apply_epilogue(result, position), true);
  return writer.finish("rows", {rows.count(), team, rows.contiguous || team == 1},
                       {{"real", compute_name(type)},
                        {"suffix", type == DType::F32 ? "f" : ""},
                        {"softmax", node.is<Softmax>()},
                        {"centred", node.is<Norm>() && node.as<Norm>()->centred},
                        {"length", rows.length()},
                        {"lanes", lanes},
                        {"chunks", chunks},
                        {"turns", turns},
                        {"cached", !knobs.empty() && turns * lanes <= kMostKeptElements},
                        {"read", read},
                        {"store", store}});
}

}  // namespace

const Family kRows{"rows", anchored_by<Softmax, Norm>, offer, generate};

}  // namespace smelt::native
