#pragma once

#include <map>
#include <memory>
#include <set>
#include <unordered_map>

#include "compiler/ir/graph.h"

namespace smelt {

/// Records how each constant is computed from the model's tensors, as an autodiff tape does, and what the compiler
/// assumed about their values. The recipe for `smelt refit` is cut from it.
///
/// It knows a tensor by its bytes, which copies and reshapes share, and keeps no computed one alive. While it exists it
/// is its thread's `current` one. Without a tape, the functions after this class record nothing.
class Tape {
 public:
  // The ways to get an entry's tensor.
  struct Source {
    int tensor = 0;  ///< Which of the model's.
  };
  struct Literal {
    Tensor contents;
  };
  struct Reshape {};
  struct Convert {};
  /// The largest magnitude in F64: of all finite elements for a scalar, and else of each channel. See `channel_peaks`.
  struct Peaks {
    int64_t groups = 1;
    int64_t run = 1;
  };
  struct Result {
    Operation op;
    size_t index = 0;
  };

  struct Entry {
    TensorType type;
    std::variant<Source, Literal, Reshape, Convert, Peaks, Result> how;
    std::vector<int> operands;  ///< Earlier entries.
  };

  /// A decision holds as long as each element of an entry is 0, or has a magnitude from `least` to `most`.
  struct Limit {
    enum class Decision : uint8_t { FoldAffine, StoreF16 };

    int entry = 0;
    double least = 0;
    double most = 0;
    Decision decision = Decision::FoldAffine;
    std::string node;  ///< The name of an ONNX node that it concerns.
  };

  Tape();
  ~Tape();
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

  /// The newest of this thread's, or null.
  static Tape* current();

  int add(Entry entry);
  /// The same contents, by which the tape finds `entry` for as long as a copy of them lives.
  Tensor tag(const Tensor& tensor, int entry);
  /// Nothing for a tensor that was not tagged. A reshaped one has the entry of the original.
  std::optional<int> find(const Tensor& tensor) const;
  /// An entry of exactly this shape. A tensor that was not tagged becomes a Literal.
  int entry_of(const Tensor& tensor);
  /// As above, for a constant. It is an InternalError that a trained one was computed behind the tape's back.
  int entry_of(const Value& value);

  void add_limit(Limit limit) { limits_.push_back(std::move(limit)); }
  void pin(int entry);

  const std::vector<Entry>& entries() const { return entries_; }
  const std::vector<Limit>& limits() const { return limits_; }
  /// Whether the value of one of the model's tensors has become part of the code.
  bool is_pinned(int tensor) const { return pinned_tensors_.contains(tensor); }

 private:
  struct Tag {
    std::weak_ptr<Tensor> owner;  ///< Once it has expired, other bytes may have the same address.
    int entry = 0;
  };

  Tape* outer_;
  std::vector<Entry> entries_;
  std::vector<Limit> limits_;
  std::map<std::pair<int, Shape>, int> sources_;
  std::unordered_map<const std::byte*, Tag> tags_;
  std::set<int> pinned_entries_;
  std::set<int> pinned_tensors_;
};

/// The contents of the model's tensor number `tensor`.
Tensor record_source(int tensor, const Tensor& contents);
/// The results of a node whose inputs are all constants or empty.
std::vector<Tensor> record_results(const Graph& graph, const Node& node, std::vector<Tensor> results);
/// A constant in another type.
Tensor convert_constant(const Value& value, DType type);

/// Says that a constant's elements have decided something, or were copied into the code. Call it wherever that happens:
/// `smelt refit` then refuses a model that changes what they come from.
void pin(const Tensor& constant);

/// Whether two equal tensors stay equal whatever the model's values are.
bool have_same_source(const Tensor& a, const Tensor& b);

}  // namespace smelt
