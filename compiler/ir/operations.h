#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "compiler/ir/expr.h"

/// The operations of the IR. Shapes are logical, as ONNX has them, whatever the layout in memory.
///
/// Every operation reads its operands in their compute type, accumulates in that type, and converts to the result's
/// type as it stores. So an operand or result may be F16, BF16 or F32 independently of the others.
namespace smelt {

/// `result[i] = expr(i)` for every index of the result. Loads name the node's inputs by position.
struct Map {
  Expr expr;
  /// Set by the layout pass where the result is just another way to address the input, so that nothing runs.
  bool is_view = false;
  /// A Bool over the same domain and inputs. Where it is false nothing is stored, so the buffer keeps what it held.
  /// Only `guard_stores` sets it, on Maps that write an output.
  std::optional<Expr> guard;
  /// Set by `place_appends` where the step before stores the result, so that nothing runs. See Append.
  bool is_placed = false;
};

/// A sliding window, with one entry per spatial axis. Output position o and tap k meet the input at
/// `o * stride - pad_begin + k * dilation`; taps outside the input are left out.
struct Window {
  Dims size;
  Dims strides;
  Dims dilations;
  Dims pads_begin;
  Dims pads_end;

  int64_t reach(size_t axis) const;  ///< From the first tap to the last, inclusive.
};

/// x [N, C, spatial...], w [K, C / groups, size...], and optionally bias [K]. One to three spatial axes.
///
/// Transposed: w is [C, K / groups, size...], and *input* position i and tap k meet the output at
/// `i * stride - pad_begin + k * dilation`. Its pads may be negative, which is how output padding is expressed.
struct Conv {
  Window window;
  int64_t groups = 1;
  bool transposed = false;
};

/// a [batch..., M, K], b [batch..., K, N], and optionally bias [N]. Equal ranks; a batch axis of extent 1 broadcasts.
/// Here and in Conv, I8 or U8 times I8 gives I32, and E4M3 times E4M3 gives F32. Those take no bias.
struct MatMul {};

/// `softmax(logits) v`, with q [B, H, Q, D], k [B, G, S, D] and v [B, G, S, E]. Gives [B, H, Q, E].
/// G divides H, and each of its heads serves H / G heads of q in a row.
/// The logits come from the scores `scale * q k^T` and from the *terms*, the inputs after v. A term holds floats or
/// Bools, and is [B, H, Q, S], of which any axis may be 1.
struct Attention {
  static constexpr size_t kFirstTerm = 3;

  double scale = 1;
  /// A logit as a function of scalar inputs: its score, and then its element of each term. Without one there is at most
  /// one term, a bias, which is added.
  std::optional<Expr> logit;
  /// Whether a row of the softmax that is NaN, such as one whose logits are all -infinity, becomes zeros.
  bool zeroes_nan_rows = false;
  /// Whether the last input is no term, but I32 [B, 1, Q, 2], of which B and Q may be 1: the first key that a query
  /// sees, and the one after its last. Keys and values that no query of a sample sees may hold anything.
  bool has_key_ranges = false;
};

/// How values are combined. Max and Min give NaN if any value is one; over no values they give the lowest and highest
/// value of the type (infinity for floats). The Arg kinds give an I64 position, counting NaN as the extreme, and the
/// first of equal extremes.
enum class Combiner : uint8_t { Sum, Product, Max, Min, ArgMax, ArgMin };

/// x [N, C, spatial...], with Sum, Max or ArgMax. ArgMax gives the tap's row-major position within the window.
/// An average is a Sum and then a Map; rounding the output size up is extra padding at the end.
struct Pool {
  Combiner combiner = Combiner::Max;
  Window window;
};

/// Reduces the ascending `axes` to extent 1. An Arg kind gives the row-major position within those axes.
struct Reduce {
  Combiner combiner = Combiner::Sum;
  Dims axes;
};

/// Softmax, or its logarithm, over the ascending `axes` together.
struct Softmax {
  Dims axes;
  bool log = false;
};

/// `(x - mean) / sqrt(variance + epsilon)` over the ascending `axes`; with `centred` off, the mean is taken as 0 (RMS
/// norm). Scale and bias are a Map after it.
struct Norm {
  Dims axes;
  double epsilon = 0;
  bool centred = true;
};

/// The recurrent part of ONNX's RNN, GRU and LSTM, with ONNX's gate order and equations. With D directions, G gates
/// (1, 3 or 4) and hidden size H, the inputs are, in the order of the enumeration:
///
///   projected [T, B, D * G * H]   x W^T + Wb, which is a MatMul before this node
///   weights   [D, G * H, H]       R
///   bias      [D, G * H]          Rb
///   lengths   [B], an integer     each within 0 to T; a sample's state stops at its length, and y is 0 after it
///   hidden    [D, B, H]           the initial state
///   cell      [D, B, H]           LSTM only
///   peepholes [D, 3 * H]          LSTM only, and optional
///
/// It gives y [T, D, B, H], the last hidden state [D, B, H] and, for an LSTM, the last cell state.
struct Recurrent {
  enum class Cell : uint8_t { Rnn, Gru, Lstm };
  enum Input { kProjected, kWeights, kBias, kLengths, kHidden, kCell, kPeepholes };

  struct Direction {
    bool reverse = false;
    /// ONNX's f, g and h, as far as the cell has them, clipping included. Each is a function of the scalar input 0.
    std::vector<Expr> activations;
  };

  Cell cell = Cell::Rnn;
  std::vector<Direction> directions;
  bool linear_before_reset = false;  ///< GRU.
  bool couple_input_forget = false;  ///< LSTM: the forget gate is 1 minus the input gate.

  int64_t gate_count() const;
};

/// Joins its inputs. It never runs: the layout pass has each input written into its part of the result.
struct Concat {
  int64_t axis = 0;
};

/// A running Sum or Product along an axis.
struct Scan {
  Combiner combiner = Combiner::Sum;
  int64_t axis = 0;
  bool exclusive = false;
  bool reverse = false;
};

/// The `count` largest or smallest along an axis, best first, and their I64 positions. Equal values keep their order,
/// and NaN is larger than any number.
struct TopK {
  int64_t axis = 0;
  int64_t count = 0;
  bool largest = true;
};

/// data [A, N, B], I64 indices [A, U, B] that all lie in 0 to N - 1, and updates [A, U, B]. Gives data with, for u
/// ascending, `result[a, indices[a, u, b], b]` replaced by `updates[a, u, b]` or combined with it.
struct Scatter {
  bool replaces = true;
  Combiner combiner = Combiner::Sum;  ///< Sum, Product, Max or Min; unused where it replaces.
};

/// Greedy non-maximum suppression along each line of boxes [L, N, 4], which come best first, as their two low and then
/// their two high coordinates. I32 counts [L] says how many of them exist. A box is kept unless its intersection over
/// union with an earlier kept one is above threshold [1]. Gives I32 [L, most]: the kept positions, and then -1.
struct Suppress {
  int64_t most = 0;
};

/// Bilinear samples of x [N, C, H, W], combined within each bin of each region, as in ONNX's RoiAlign. regions is
/// [R, 2, 3]: for rows and for columns the start, the size, and the part of x's extent that exists. I64 images [R] lie
/// in 0 to N - 1. Gives [R, C, bins...].
struct RegionPool {
  Shape bins;
  int64_t samples = 0;  ///< Per bin and axis. With 0, a bin has as many as its size, rounded up.
  bool takes_maximum = false;
};

struct CustomKernel;

/// A user's own kernel. Unlike any other operation, it needs its operands and results dense, and in their exact types.
struct Custom {
  std::shared_ptr<const CustomKernel> kernel;  ///< See custom.h.
};

using Operation = std::variant<Map, Conv, MatMul, Attention, Pool, Reduce, Softmax, Norm, Recurrent, Concat, Scan, TopK,
                               Scatter, Suppress, RegionPool, Custom>;

/// "conv", "matmul" and so on.
std::string_view name_of(const Operation& operation);
std::string_view name_of(Combiner combiner);

constexpr bool gives_position(Combiner combiner) { return combiner >= Combiner::ArgMax; }

struct TensorType {
  DType type = DType::F32;
  Shape shape;

  bool operator==(const TensorType&) const = default;
};

/// The results of any operation but a Map; those that hold values take the type of the first operand.
/// Throws InputError where the operands or attributes do not fit the operation.
std::vector<TensorType> infer_results(const Operation& operation, const std::vector<TensorType>& operands);

/// Makes one visitor for std::visit out of several lambdas.
template <typename... Lambdas>
struct Overloaded : Lambdas... {
  using Lambdas::operator()...;
};
template <typename... Lambdas>
Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

}  // namespace smelt
