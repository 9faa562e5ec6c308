#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/ir/dtype.h"

namespace smelt {

/// How the caller's buffer, the *frame*, differs from the tensor that the model takes. See docs/input-formats.md.
struct InputFormat {
  enum class Channels : uint8_t { AsInModel, First, Last };

  /// One of `scale`, `mean` and `std`, with a number for all channels or for each of the model's.
  struct Adjustment {
    enum class Kind : uint8_t { Multiply, Subtract, Divide };

    Kind kind = Kind::Multiply;
    std::vector<double> numbers;
  };

  std::optional<DType> type;  ///< Default: the model's.
  Channels channels = Channels::AsInModel;
  std::string colours;           ///< "rgb", "bgr", "rgba", "bgra", or empty for any channels in the model's order.
  std::optional<int64_t> pitch;  ///< Bytes from one row to the next.
  std::optional<int64_t> channel_axis;  ///< Of the model's input. Default: told from its shape.
  std::vector<Adjustment> adjustments;  ///< In the order in which they apply.
  std::string text;                     ///< What was parsed, without spaces and in lower case.
};

/// Reads "u8,nhwc,bgr,pitch=2048,scale=1/255,mean=0.485,0.456,0.406" and the like. Throws InputError.
InputFormat parse_input_format(std::string_view text);

/// Parts "INPUT=FORMAT" into the two. The name is empty where `text` is a format alone.
std::pair<std::string, std::string> split_input_name(const std::string& text);

/// A warning where a mean looks meant for another place in the order of the adjustments; otherwise empty.
std::string doubt_about(const InputFormat& format);

}  // namespace smelt
