#include "compiler/import/input_format.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "compiler/support/error.h"
#include "compiler/support/spelling.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

using Channels = InputFormat::Channels;
using Kind = InputFormat::Adjustment::Kind;

const std::map<std::string, DType> kTypes = {
    {"u8", DType::U8},   {"uint8", DType::U8},      {"i8", DType::I8},       {"int8", DType::I8},
    {"u16", DType::U16}, {"uint16", DType::U16},    {"i16", DType::I16},     {"int16", DType::I16},
    {"f16", DType::F16}, {"fp16", DType::F16},      {"float16", DType::F16}, {"bf16", DType::BF16},
    {"f32", DType::F32}, {"bfloat16", DType::BF16}, {"fp32", DType::F32},    {"float32", DType::F32}};
const std::map<std::string, Channels> kLayouts = {
    {"nhwc", Channels::Last},          {"hwc", Channels::Last},
    {"channels-last", Channels::Last}, {"channels-first", Channels::First},
    {"nchw", Channels::First},         {"chw", Channels::First}};
const std::map<std::string, std::string> kColours = {{"rgb", "rgb"},   {"bgr", "bgr"},   {"rgba", "rgba"},
                                                     {"bgra", "bgra"}, {"rgbx", "rgba"}, {"bgrx", "bgra"}};
const std::map<std::string, Kind> kAdjustments = {
    {"scale", Kind::Multiply}, {"mean", Kind::Subtract}, {"std", Kind::Divide}};

std::optional<double> parse_decimal(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

/// A decimal or a fraction of two, within the range of f32.
std::optional<double> parse_number(const std::string& text) {
  const size_t slash = text.find('/');
  const std::optional<double> above = parse_decimal(text.substr(0, slash));
  const std::optional<double> below = slash == std::string::npos ? 1.0 : parse_decimal(text.substr(slash + 1));
  if (!above || !below || *below == 0 || !std::isfinite(static_cast<float>(*above / *below))) return std::nullopt;
  return *above / *below;
}

/// The parts between the commas, without the spaces around them or the brackets of a list pasted from Python.
std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words;
  for (const std::string& part : split(lower_case(text), ',')) {
    std::vector<std::string> sides = split(part, '=');
    for (std::string& side : sides) {
      side.erase(side.find_last_not_of(" \t\r\n)]") + 1);
      side.erase(0, side.find_first_not_of(" \t\r\n(["));
    }
    if (const std::string word = join(sides, "="); !word.empty()) words.push_back(word);
  }
  return words;
}

void add_number(InputFormat::Adjustment& adjustment, const std::string& key, const std::string& text) {
  const std::optional<double> number = parse_number(text);
  if (!number) throw InputError("{} takes numbers such as 0.485 or 1/255, not {}", key, quote(text));
  if (*number == 0 && adjustment.kind != Kind::Subtract) {
    throw InputError("{} must not be 0\nwrite decimals with a point: a comma parts the channels", key);
  }
  adjustment.numbers.push_back(*number);
}

/// Gives the property that the word sets.
std::string read_word(const std::string& word, InputFormat& format) {
  const size_t equals = word.find('=');
  std::string key = word.substr(0, equals);
  const std::string value = equals == std::string::npos ? "" : word.substr(equals + 1);
  if (kTypes.contains(word)) {
    format.type = kTypes.at(word);
    return "the type";
  }
  if (kLayouts.contains(word)) {
    format.channels = kLayouts.at(word);
    return "the layout";
  }
  if (kColours.contains(word)) {
    format.colours = kColours.at(word);
    return "the order of the colours";
  }
  if (key == "pitch") {
    format.pitch = parse_integer(value, "pitch");
  } else if (key == "axis") {
    format.channel_axis = parse_integer(value, "axis");
  } else if (kAdjustments.contains(key)) {
    format.adjustments.push_back({kAdjustments.at(key)});
    add_number(format.adjustments.back(), key, value);
  } else {
    throw InputError(
        "{} is no part of a format\n"
        "join any of these with commas: u8, i8, u16, i16, f16, bf16 or f32; nhwc or nchw; rgb, bgr, rgba or bgra;\n"
        "pitch=BYTES; scale=S; mean=M; std=S; axis=N",
        quote(word));
  }
  return key;
}

}  // namespace

InputFormat parse_input_format(std::string_view text) {
  const std::vector<std::string> words = words_of(text);
  if (words.empty()) throw InputError("the format is empty\nwrite it like u8,nhwc,bgr,scale=1/255");
  InputFormat format{.text = join(words, ",")};
  std::set<std::string> given;
  std::string last;
  for (const std::string& word : words) {
    if (kAdjustments.contains(last) && std::string_view("0123456789+-.").find(word[0]) != std::string_view::npos) {
      add_number(format.adjustments.back(), last, word);
      continue;
    }
    last = read_word(word, format);
    if (!given.insert(last).second) throw InputError("{} is given twice", last);
  }
  return format;
}

std::pair<std::string, std::string> split_input_name(const std::string& text) {
  // A format starts with a letter, and within it every '=' is followed by a number.
  for (size_t at = text.rfind('='); at != std::string::npos && at > 0; at = text.rfind('=', at - 1)) {
    const size_t next = text.find_first_not_of(' ', at + 1);
    if (next == std::string::npos || std::isalpha(static_cast<unsigned char>(text[next])) == 0) continue;
    return {text.substr(0, text.find_last_not_of(' ', at - 1) + 1), text.substr(next)};
  }
  return {"", text};
}

std::string doubt_about(const InputFormat& format) {
  if (format.type != DType::U8) return "";
  double brightest = 255;
  for (const auto& [kind, numbers] : format.adjustments) {
    const double largest = std::abs(std::ranges::max(numbers, {}, [](double number) { return std::abs(number); }));
    if (kind != Kind::Subtract) {
      brightest = kind == Kind::Multiply ? brightest * largest : brightest / largest;
    } else if (largest != 0 && (largest > brightest || largest < brightest / 255)) {
      return fmt::format(
          "a mean of {:g} is subtracted from values that run from 0 to {:g}\n"
          "scale, mean and std apply in the order in which they are written",
          largest, brightest);
    }
  }
  return "";
}

}  // namespace smelt
