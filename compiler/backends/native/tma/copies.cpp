#include "compiler/backends/native/tma/copies.h"

#include <fmt/ranges.h>

#include "compiler/backends/native/tma/maps.h"

namespace smelt::native {

std::vector<std::string> TmaCopies::parameters(const std::vector<std::string>& own) {
  std::vector<std::string> all{"SharedAddress to", "SharedAddress barrier", "TensorMapRef map"};
  all.insert(all.end(), own.begin(), own.end());
  return all;
}

void TmaCopies::describe_inputs() {
  const std::optional<Halo>& halo = tiling_.halo;
  const int64_t bytes = tiling_.row_bytes;
  writer_.op().constants({{"kRowBytes", bytes},
                          {"kInputBytes", tiling_.input_bytes()},
                          {"kTaps", tiling_.taps()},
                          {"kEightRowsBytes", bytes * (halo ? halo->between_eights() : 8)},
                          {"kTileBytes", bytes * (halo ? halo->between_tiles() : 64)},
                          {"kWarpgroupBytes", bytes * (halo ? halo->between_warpgroups() : 4 * tiling_.warp_rows())}});
  Scalar pixels = writer_.integer(0);
  if (halo) {
    const Index tap = writer_.unflatten(writer_.variable("tap"), halo->size);
    pixels = tap[0] * (halo->dilations[0] * halo->input[1]) + tap[1] * halo->dilations[1];
  }
  writer_.define("int tap_offset", {"tap"}, writer_.returning(pixels * bytes));
}

Scalar TmaCopies::tap(const Product::Term& term) {
  if (term.taps == tiling_.taps()) return writer_.integer(0);
  return writer_.quotient(writer_.variable("step"), tiling_.steps_per_tap(term)) * tiling_.taps();
}

Scalar TmaCopies::channel(const Product::Term& term) {
  const Scalar step = writer_.variable("step");
  return (term.taps == tiling_.taps() ? step : writer_.remainder(step, tiling_.steps_per_tap(term))) *
         tiling_.k_per_step;
}

std::string TmaCopies::copy(const std::string& function, const std::vector<Index>& lists, int64_t offset) {
  std::string call = fmt::format("{}(to{}, barrier, map", function, offset > 0 ? fmt::format(" + {}", offset) : "");
  Index values;
  for (const Index& list : lists) {
    call += fmt::format(", {{{{{}}}}}", fmt::join(std::vector<std::string>(list.size(), "int({})"), ", "));
    values.insert(values.end(), list.begin(), list.end());
  }
  return writer_.compute(values, call + ");");
}

std::string TmaCopies::inputs(const Product::Term& term) {
  const int64_t rows = writer_.skipped_units().items_each;
  maps_.push_back((tiling_.halo ? patch_layout(product_, tiling_.row_bytes, tiling_.halo->input)
                                : rows_layout(product_, term, tiling_.row_bytes, rows))
                      .value());
  Index start{writer_.variable("group") * term.channels + channel(term)};
  if (maps_.back().rank == 2) return copy("copy_box", {{start[0], writer_.variable("row")}});
  const Window& window = term.node.as<Conv>()->window;
  const Index position = writer_.result_position(writer_.variable("row"), writer_.integer(0));
  const Index taps = writer_.unflatten(tap(term), window.size);
  Index offsets;
  for (auto axis = std::ssize(taps) - 1; axis >= 0; --axis) {
    start.push_back(position[axis + 2] * window.strides[axis] - window.pads_begin[axis]);
    offsets.push_back(taps[axis] * window.dilations[axis]);
  }
  start.push_back(position[0]);
  if (!tiling_.halo) return copy("copy_windows", {start, offsets});
  for (size_t i = 0; i < offsets.size(); ++i) start[i + 1] = start[i + 1] + offsets[i];
  start.resize(maps_.back().rank, writer_.integer(0));
  return copy("copy_box", {start});
}

/// Where a tap's last step runs on into the next tap's weights, they meet zeros.
Scalar TmaCopies::first_term(const Product::Term& term) {
  return (tap(term) + writer_.variable("tap")) * term.channels + channel(term);
}

std::string TmaCopies::weights(const Product::Term& term, Scalar k) {
  const Scalar zero = writer_.integer(0);
  const int64_t share = tiling_.columns / tiling_.multicast;
  const bool in_sets = has_whole_sets(product_);
  const bool are_neighbours = !product_.pairs || product_.pairs->distance == kColumnSet;
  const int64_t columns = in_sets && are_neighbours ? share : kColumnSet;
  const std::string function = tiling_.multicast > 1 ? fmt::format("multicast_box<{}>", tiling_.multicast) : "copy_box";
  maps_.push_back(weights_layout(product_, term, tiling_.row_bytes, columns));
  std::string copies;
  for (int64_t first = 0; first < share; first += columns) {
    const Scalar column =
        writer_.variable("group") * product_.columns + writer_.column_at(writer_.variable("column") + first);
    const Index corner{k, zero, in_sets ? zero : writer_.quotient(column, kRun), zero,
                       in_sets ? writer_.quotient(column, kColumnSet) : zero};
    const std::string one = copy(function, {corner}, first * tiling_.row_bytes);
    copies += columns == share ? one : fmt::format("{{\n{}}}\n", one);
  }
  return copies;
}

std::string TmaCopies::unpermuted_weights(const Product::Term& term, Scalar column) {
  maps_.push_back(unpermuted_layout(product_, term, tiling_.row_bytes, tiling_.columns));
  return copy("copy_box", {{first_term(term), column}});
}

}  // namespace smelt::native
