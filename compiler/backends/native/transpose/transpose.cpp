// A large Map that would read an operand across its rows. It has no knobs but `side`, that of a block's square.

#include <algorithm>

#include "compiler/backends/native/family.h"
#include "compiler/backends/native/kernel_writer.h"
#include "compiler/support/checked.h"

namespace smelt::native {
namespace {

constexpr int64_t kThreads = 256;
constexpr int64_t kFewestElements = int64_t{1} << 18;
constexpr int64_t kShortestSide = 16;

/// The load that goes through shared memory.
struct Crossing {
  size_t load;         ///< Counted among the Map's.
  int64_t load_axis;   ///< Of the result, along which it is contiguous.
  int64_t store_axis;  ///< The result's innermost.
};

/// The address of each load at a position, or nothing for one that depends on the data or reads little.
std::vector<std::optional<int64_t>> addresses_at(const Task& task, const Dims& position) {
  const Node& map = task.anchor();
  KernelWriter writer(task, {});
  Index index;
  for (const int64_t place : position) index.push_back(writer.integer(place));
  std::vector<std::optional<int64_t>> addresses;
  writer.splice(map.as<Map>()->expr, index, [&](int64_t input, const Index& at) {
    const Value& value = task.graph[map.inputs[input]];
    const Instr address = writer.flatten(at, value.layout->strides).instr();
    const bool counts =
        address.op == Op::Constant && compute_type(value.type) == DType::F32 && value.size() >= kFewestElements;
    addresses.push_back(counts ? std::optional(address.integer) : std::nullopt);
    return writer.read(map.inputs[input], at);
  });
  return addresses;
}

std::optional<Crossing> crossing_of(const Task& task) {
  const Value& output = output_of(task);
  if (task.graph.nodes.size() != 1 || !task.anchor().is<Map>() || output.size() < kFewestElements ||
      !output.limits.empty())
    return std::nullopt;
  const int64_t store_axis = memory_order(output).back();
  if (output.shape[store_axis] < kShortestSide) return std::nullopt;
  Dims middle;  // Away from any padding.
  for (const int64_t extent : output.shape) middle.push_back(extent / (2 * kRun) * kRun);
  const auto here = addresses_at(task, middle);
  const auto one_along = [&](int64_t axis) {
    Dims next = middle;
    ++next[axis];
    return addresses_at(task, next);
  };
  const auto across = one_along(store_axis);
  for (int64_t axis = 0; axis < output.rank(); ++axis) {
    if (axis == store_axis || output.shape[axis] < kShortestSide) continue;
    const auto along = one_along(axis);
    for (size_t load = 0; load < here.size(); ++load) {
      if (here[load] && along[load] == *here[load] + 1 && across[load] >= *here[load] + kShortestSide)
        return Crossing{load, axis, store_axis};
    }
  }
  return std::nullopt;
}

std::vector<Setting> offer(const Task& task, const GpuModel& /*gpu*/) {
  return crossing_of(task) ? settings_of({{{"side", 64}}}) : std::vector<Setting>();
}

/// Writes one of a block's two passes over its square. Its lanes and neighbouring threads follow the axis `inner`.
class PassWriter : public KernelWriter {
 public:
  PassWriter(const Task& task, int64_t side, int64_t outer, int64_t inner)
      : KernelWriter(task, {{"square", element_count(squares_of(task, side, outer, inner))},
                            {"line", side},
                            {"item", side / lanes_along(task, inner)},
                            {"lane", lanes_along(task, inner)}}),
        lanes(lanes_along(task, inner)),
        position(place_of_square(side, outer, inner)),
        is_inside(integer(0) < 1) {
    const Shape& shape = output_of(task).shape;
    const Scalar line = position[outer] * side + variable("line");
    const Scalar item = position[inner] * (side / lanes) + variable("item");
    is_inside = line < shape[outer] && item < shape[inner] / lanes;
    position[outer] = clamp(line, 0, shape[outer] - 1);
    position[inner] = clamp(item, 0, shape[inner] / lanes - 1) * lanes + variable("lane");
  }

  int64_t squares() const { return domain()[0]; }

  /// Gives the Map's result, and what the load of that number reads. With `given`, that stands in for the latter.
  std::pair<Scalar, Scalar> evaluate(size_t load, std::optional<Scalar> given = std::nullopt) {
    const Node& map = task().anchor();
    Index loads;
    const auto read_input = [&](int64_t input, const Index& at) {
      return loads.emplace_back(given && loads.size() == load ? *given : read(map.inputs[input], at));
    };
    const Scalar result = splice(map.as<Map>()->expr, position, read_input).back();
    return {result, loads.at(load)};
  }

  int64_t lanes;
  Index position;
  Scalar is_inside;

 private:
  static int64_t lanes_along(const Task& task, int64_t axis) {
    return widest_lanes(output_of(task).shape[axis], lanes_per_access(task));
  }

  static Shape squares_of(const Task& task, int64_t side, int64_t first, int64_t second) {
    Shape shape = output_of(task).shape;
    for (const int64_t axis : {first, second}) shape[axis] = ceil_div(shape[axis], side);
    return shape;
  }

  /// The squares go in the order of the result's memory.
  Index place_of_square(int64_t side, int64_t outer, int64_t inner) {
    const Dims order = memory_order(output_of(task()));
    const Index in_order = unflatten(variable("square"), permute(squares_of(task(), side, outer, inner), order));
    Index place;
    for (const int64_t axis : inverse_order(order)) place.push_back(in_order[axis]);
    return place;
  }
};

Kernel generate(const Task& task, const Knobs& knobs, const GpuModel& /*gpu*/) {
  const Crossing crossing = crossing_of(task).value();
  const int64_t side = knobs.at("side");
  PassWriter loading(task, side, crossing.store_axis, crossing.load_axis);
  PassWriter storing(task, side, crossing.load_axis, crossing.store_axis);
  storing.op().constants({{"kSide", side}, {"kLoadLanes", loading.lanes}, {"kStoreLanes", storing.lanes}});
  storing.define("void read", {"f32* x", "square", "line", "item"},
                 loading.fill("x", loading.evaluate(crossing.load).second));
  const Scalar result = storing.evaluate(crossing.load, storing.given_lanes("x")).first;
  storing.define("void store", {"const f32* x", "square", "line", "item"},
                 storing.returning_unless(storing.is_inside) +
                     storing.store(task.graph.outputs[0].value, storing.position, result));
  return storing.finish(
      "transpose",
      {.blocks = storing.squares(), .threads = kThreads, .shared_bytes = side * (side + 1) * size_of(DType::F32)});
}

}  // namespace

const Family kTranspose{"transpose", never_plain, offer, generate};

}  // namespace smelt::native
