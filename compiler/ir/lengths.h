#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/map_builder.h"

namespace smelt {

/// The name of the input that holds the dimensions' lengths. No ONNX tensor is confused with it: it is always the last.
inline constexpr std::string_view kLengthsInput = "(lengths)";
/// The name of the output in which a run tells the host what it found in the data. It is always the last.
inline constexpr std::string_view kReportOutput = "(report)";

/// What a graph with bounded dimensions or state knows beyond its static shapes, which are then the *bounds*.
///
/// Its inputs are the caller's, then one for each state, then `kLengthsInput`: I32, with the true length of each
/// dimension, and then the two halves of any seed. Its outputs are the caller's, then the next value of each state that
/// has one, and then any `kReportOutput`: I32, with the number of a check that failed, and the measured extents.
///
/// A caller's buffer is dense in its true shape, and no step touches a byte after that, with one exception: an input
/// without elements is still read, for at most `empty_input_bytes`. A state lies in row-major order of its `capacity`,
/// whatever its true shape. Any other value holds anything, NaN included, past its true length.
struct Lengths {
  /// A function of the dimensions' lengths, which are its coordinates. It has no Load, and gives an I64 or a Bool.
  using Formula = Expr;
  using TrueShape = std::vector<Formula>;

  /// Each is some input's or state's extent along some axis, by itself.
  struct Dimension {
    std::string name;
    int64_t bound = 0;
  };

  /// A run is refused unless all hold.
  struct Condition {
    Formula holds;
    std::string otherwise;  ///< One line for the user, which names the node.
  };

  /// A condition on the data, which the device checks. The report counts them from 1, and keeps its old number unless
  /// one fails.
  struct Check {
    std::string otherwise;
    bool is_bound = false;  ///< Whether a larger bound would make it hold.
  };

  /// An axis of a caller's output whose extent comes from the data. Its formula is its bound, so the formulas give the
  /// room that the buffer must have. What lies between the true size and the end of that is zeros.
  struct MeasuredAxis {
    size_t output = 0;
    size_t axis = 0;
    size_t place = 0;  ///< In the report.
  };

  struct State {
    enum class Update : uint8_t {
      Keep,     ///< It has no next value.
      Replace,  ///< The next value needs a buffer of its own.
      InPlace,  ///< The next value must be given the same buffer, of which a run changes a part.
      Append,   ///< Likewise, and that part lies past the old length, so a shorter length rolls the state back.
    };

    size_t input = 0;
    std::optional<size_t> output;
    Update update = Update::Replace;
    Shape capacity;  ///< The same in all variants, as is its type.
  };

  std::vector<Dimension> dimensions;
  std::vector<Condition> conditions;
  std::vector<TrueShape> inputs;  ///< Of all but `kLengthsInput`.
  std::vector<TrueShape> outputs;
  std::vector<State> states;
  int64_t empty_input_bytes = 0;
  std::vector<Check> checks;
  std::vector<MeasuredAxis> measured_axes;
  bool has_seed = false;

  bool has_report() const { return !checks.empty() || !measured_axes.empty(); }
  size_t caller_inputs() const { return inputs.size() - states.size(); }
  size_t caller_outputs() const;
  Dims bounds() const;
};

/// The coordinates that a formula mentions, each once.
Dims coordinates_of(const Lengths::Formula& formula);

/// The dimension whose length a formula simply is, if there is one.
std::optional<size_t> dimension_of(const Lengths::Formula& formula);

/// A formula's value in another expression, which gets each dimension's length, an I32, from `read`.
Scalar read_formula(ExprBuilder& builder, const Lengths::Formula& formula,
                    const std::function<Scalar(int64_t dimension)>& read);
/// The same in a Map, which reads them from `lengths`, the graph's `kLengthsInput`.
Scalar read_formula(MapBuilder& map, ValueId lengths, const Lengths::Formula& formula);

/// The value of a task's graph that has the coordinates of a limit's length.
ValueId source_of(const Graph& graph, const Limit& limit);
/// That length, in another expression.
Scalar read_limit(ExprBuilder& builder, const Graph& graph, const Limit& limit,
                  const std::function<Scalar(ValueId, const Index&)>& read);

/// The input that is kLengthsInput, also in a task's graph, or -1.
ValueId lengths_of(const Graph& graph);

/// Whether a value is a state of a graph, or the next value of one.
bool is_state(const Graph& graph, ValueId value);

}  // namespace smelt
