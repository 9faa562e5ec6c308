// The part of Tracker that takes lengths from the data, checks them on the device, and seeds random tensors.

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/import/bounded/tracker.h"
#include "compiler/support/hash.h"

namespace smelt::importer {
namespace {

/// A size that may be larger than this is as good as unbounded.
constexpr double kLargestInferred = 1 << 24;

}  // namespace

bool Tracker::is_measurable(ValueId value) {
  catch_up();
  if (is_symbolic(value) || graph_[value].size() == 0 || constants_.is_known(value)) return false;
  if (graph_[value].size() > kMostElements || is_bounded(value)) return false;
  return !constants_.setting_behind(value) || !fixes_settings_;
}

Scalar Tracker::add_measure(MapBuilder& map, Scalar value, Range range, bool is_open) {
  const Scalar held = clamp(cast(value, DType::I64), range.min, range.max) - range.min;
  const ValueId id = map.add(select(in(map, space.findings.is_active), held, 0), DType::I32);
  graph_[id].is_measure = true;
  shapes_[id] = {};
  const Scalar formula = space.add_measure(id, range, is_open);
  memory.measured[id] = {cast(formula - range.min, DType::I32)};
  return formula;
}

Scalar Tracker::measure(ValueId value, int64_t place, std::optional<Range> range) {
  if (constants_.is_known(value)) return space.integer(constants_.require(value, "size").integer(place));
  activate();
  bool is_open = false;
  if (!range) {
    const auto [low, high] = ranges_.of(value);
    is_open = low < -kLargestInferred || high > kLargestInferred;
    range = is_open ? Range{low < 0 ? -kFar : 0, kFar} : Range{std::llround(low), std::llround(high)};
  }
  MapBuilder map(graph_, {});
  Scalar element = map.read(value, map.unflatten(map.integer(place), graph_[value].shape));
  if (element.type() == DType::U64) element = minimum(element, kFar);
  return add_measure(map, element, *range, is_open);
}

Scalar Tracker::stored(Scalar formula, Range range) {
  MapBuilder map(graph_, {});
  return add_measure(map, in(map, formula), range, false);
}

ValueId Tracker::verdict(size_t first, ValueId otherwise) {
  constexpr int kChecksPerMap = 12;
  std::vector<LengthSpace::Check>& checks = space.checks;
  // The earliest that fails wins, since it may be why later ones do.
  for (size_t end = checks.size(); end > first;) {
    MapBuilder map(graph_, {});
    Scalar number = map.read(otherwise, {});
    for (int taken = 0; end > first && taken < kChecksPerMap; --end) {
      Scalar& holds = checks[end - 1].holds;
      if (LengthSpace::number(holds) == 1) continue;
      number = select(in(map, std::exchange(holds, space.integer(1, DType::Bool))), number, end);
      ++taken;
    }
    otherwise = map.add(number, DType::I32);
  }
  accept();
  return otherwise;
}

ValueId Tracker::final_verdict() {
  ValueId number = graph_.add_constant(Tensor(DType::I32, {}));
  for (const ValueId earlier : verdicts_)
    number = elementwise(graph_, {number, earlier}, [](const auto& e) { return select(e[0] > 0, e[0], e[1]); });
  number = verdict(0, number);
  graph_[number].is_measure = true;
  return number;
}

std::pair<Scalar, uint64_t> Tracker::next_stream(MapBuilder& map) {
  const int64_t first = std::ssize(space.dimensions());
  graph_[lengths_].shape = {first + 2};
  const auto half = [&](int64_t at) {
    return cast(cast(map.read(lengths_, {map.integer(at)}), DType::U32), DType::U64);
  };
  const std::string node = graph_.current_origins.empty() ? "" : graph_.current_origins[0].name;
  ++stream_count_;
  const std::string digits = fingerprint(fmt::format("{} {}", node, streams_[node]++)).substr(0, 16);
  return {half(first) + binary(Op::ShiftLeft, half(first + 1), 32), std::stoull(digits, nullptr, 16)};
}

}  // namespace smelt::importer
