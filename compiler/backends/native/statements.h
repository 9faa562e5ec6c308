#pragma once

#include "compiler/backends/native/kernel_writer.h"

namespace smelt::native {

/// The body of one generated function, parted into the statements before the loop over the lanes and those in it.
class Statements {
 public:
  /// Where loads go that are started early.
  struct Ahead {
    Holding holding;
    Statements& weights;
    Statements& activations;
    Prefetched& result;
    int count = 0;
  };

  explicit Statements(KernelWriter& writer, Ahead* ahead = nullptr);

  int64_t lanes() const { return lanes_; }
  void add(bool in_loop, const std::string& line) { (in_loop ? in_loop_ : before_loop_) += line + "\n"; }
  /// Adds a statement that sets the lane's element of an array.
  void fill(const std::string& array, Scalar value);

  /// The spelling of a value, once the statements that compute it are added.
  std::string of(int id);
  /// Where an instruction makes a code of a float, the spelling of what `quantise` or `encode` is to get.
  std::optional<std::string> before_encoding(const Instr& instr);
  /// Whether a value depends on the lane.
  bool varies(int id);
  /// A pointer to lane 0's element, if the lanes' elements are adjacent and aligned.
  std::optional<std::string> vector_pointer(int operand, Scalar address);

  std::string text() const;

 private:
  std::string operation(const Instr& instr);
  bool reads_memory(int id) const;
  /// Starts a load early if it can be, and gives its spelling if it is then held.
  std::optional<std::string> load_ahead(int operand, Scalar address);
  std::string load(const Instr& instr);

  KernelWriter& writer_;
  Ahead* ahead_;
  int64_t lanes_ = 1;
  std::optional<Scalar> lane_;
  std::map<int, std::string> spellings_;
  std::map<int, bool> varies_;
  int count_ = 0;
  std::string before_loop_;
  std::string in_loop_;
};

}  // namespace smelt::native
