// The constant tables of a model with bounded dimensions or state. Only such a model has this folder.
//
// A Variant lists the caller's ports, whose shapes are the bounds. Its steps address further ones. The inputs go on
// with each state tensor and then the lengths and any seed, as int32_t; the outputs go on with the state's next values
// and then any report.
#pragma once

#include "runtime/error.h"
#include "runtime/program.h"

namespace smelt::runtime {

/// A position among a variant's values: first the length of each dimension, then the result of each formula.
using ValueIndex = size_t;
using TrueShape = Span<ValueIndex>;
using Formula = int64_t (*)(const int64_t* lengths);

struct Dimension {
  const char* name;
  int64_t bound;
  int64_t example;  ///< The bound, or less where the model does not take all bounds at once.
};

struct Condition {
  ValueIndex holds;
  const char* otherwise;
};

/// What a variant's run does to a state tensor.
struct StateUpdate {
  enum class Kind : uint8_t {
    Keep,
    Replace,  ///< The next value goes to a second buffer.
    InPlace,
    Append,  ///< In place, and only past the old length.
  };

  Kind kind;
  size_t output;  ///< The port of the next value, unless it is kept.
};

/// A condition on the data, which the GPU checks.
struct Check {
  Status status;
  const char* otherwise;
};

/// An axis of an output whose extent comes from the data. Its formula gives the most that it may be.
struct MeasuredAxis {
  size_t output;
  size_t axis;
  size_t place;  ///< In the report.
};

struct VariantRules {
  Span<Dimension> dimensions;
  Span<Formula> formulas;
  Span<Condition> conditions;
  Span<TrueShape> inputs;  ///< Of all but the lengths.
  Span<TrueShape> outputs;
  Span<StateUpdate> updates;  ///< By state tensor.
  Span<Check> checks;
  Span<MeasuredAxis> measured_axes;

  bool has_report() const { return checks.size() + measured_axes.size() > 0; }
};

/// What all variants agree on about a state tensor, beyond its port.
struct StateRules {
  const char* next_label;  ///< Of the output that is its next value, or null.
  int growing_axis;        ///< The one that runs append to, or -1.
};

struct Rules {
  Span<VariantRules> variants;
  Span<int> smallest_first;  ///< The variants.
  Span<Port> state_ports;    ///< Their shapes are the capacities.
  Span<StateRules> states;
  size_t empty_input_bytes;  ///< That a step may read of an input without elements.
  /// A kernel of one thread. It takes a pointer and, by value, `most_lengths` int32_t to store there.
  const void* const* store_lengths;
  size_t most_lengths;
  bool has_seed;
};

/// Defined by the generated source.
extern const Rules kRules;

}  // namespace smelt::runtime
