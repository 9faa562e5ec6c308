// RegionPool. With `lanes`, a thread takes that many adjacent channels.

#include "compiler/backends/native/cuda_syntax.h"
#include "compiler/backends/native/family.h"
#include "compiler/backends/native/skipping.h"

namespace smelt::native {
namespace {

const Value& images_of(const Task& task) { return task.graph[task.anchor().inputs[0]]; }
bool is_channels_last(const Task& task) { return images_of(task).layout->strides[1] == 1; }

std::vector<Setting> offer(const Task& task, const GpuModel& /*gpu*/) {
  if (!anchored_by<RegionPool>(task) || !is_channels_last(task)) return {};
  std::vector<Knobs> knobs;
  for (const int64_t lanes : {8, 4}) {
    if (images_of(task).shape[1] % lanes == 0) knobs.push_back({{"lanes", lanes}});
  }
  return settings_of(knobs);
}

Kernel generate(const Task& task, const Knobs& knobs, const GpuModel& /*gpu*/) {
  const Node& node = task.anchor();
  const RegionPool& pool = *node.as<RegionPool>();
  const Value& images = images_of(task);
  const int64_t lanes = knob(knobs, "lanes", 1);
  const DType type = compute_type(images.type);
  Shape items = task.graph[node.output()].shape;
  items[1] /= lanes;
  // Neighbouring threads read neighbouring elements.
  const Dims order = is_channels_last(task) ? channels_last_order(4) : identity_order(4);
  KernelWriter writer(task, {{"item", element_count(items)},
                             {"axis", 2},
                             {"part", 3},
                             {"row", images.shape[2]},
                             {"column", images.shape[3]},
                             {"lane", lanes}});
  const Index arranged = writer.unflatten(writer.variable("item"), permute(items, order));
  Index at;
  for (const int64_t place : inverse_order(order)) at.push_back(arranged[place]);
  at[1] = at[1] * lanes + writer.variable("lane");

  writer.op()
      .alias("Real", compute_name(type))
      .constants({{"kLanes", lanes},
                  {"kSamples", pool.samples},
                  {"kRowBins", pool.bins[0]},
                  {"kColumnBins", pool.bins[1]},
                  {"kHeight", images.shape[2]},
                  {"kWidth", images.shape[3]}})
      .flags({{"kTakesMaximum", pool.takes_maximum}});
  const Scalar axis = writer.variable("axis");
  writer.define("Real region", {"item", "axis", "part"},
                writer.returning(writer.read(node.inputs[1], {at[0], axis, writer.variable("part")})));
  writer.define("int bin", {"item", "axis"}, writer.returning(select(equal(axis, 0), at[2], at[3])));
  const Index source{writer.read(node.inputs[2], {at[0]}), at[1], writer.variable("row"), writer.variable("column")};
  writer.define("void read", {"Real* x", "item", "row", "column"},
                writer.fill("x", writer.read(node.inputs[0], source)));
  writer.define("void store", {"const Real* x", "item"},
                writer.store(node.output(), at, writer.given_lanes("x", type)));
  const Launch launch = writer.share_out(element_count(items));
  define_skipping(writer, {order, launch.threads, {{1, lanes}}});
  return writer.finish("regions", launch);
}

}  // namespace

const Family kRegions{"regions", anchored_by<RegionPool>, offer, generate};

}  // namespace smelt::native
