#include <algorithm>
#include <bitset>
#include <map>

#include "compiler/ir/lengths.h"
#include "compiler/plan/lower/allocate.h"
#include "compiler/support/error.h"

namespace smelt {
namespace {

struct Access {
  int64_t begin = 0;
  int64_t end = 0;
  bool writes = false;
};

/// A step's accesses to the arena, reads first. Steps also read the next value of a state, which counts as one byte
/// after the arena. No step reads any other output.
std::vector<Access> accesses_of(const Program& program, const Step& step) {
  std::vector<Access> accesses;
  for (size_t operand = 0; operand < step.addresses.size(); ++operand) {
    const Address& address = step.addresses[operand];
    const bool writes = operand >= step.task.input_count();
    if (address.space == Address::Space::Arena)
      accesses.push_back({address.offset, address.offset + step.task.operand_span(operand), writes});
    if (address.space == Address::Space::Output && program.lengths && address.port >= program.lengths->caller_outputs())
      accesses.push_back({program.arena_bytes + address.port, program.arena_bytes + address.port + 1, writes});
  }
  accesses.push_back({step.workspace_offset, step.workspace_offset + step.choice.workspace_bytes, true});
  std::erase_if(accesses, [](const Access& access) { return access.begin == access.end; });
  return accesses;
}

/// Who last wrote each stretch of the arena, and who has read it since.
class ArenaHistory {
 public:
  void record(int step, const Access& access, std::vector<int>& after) {
    const auto first = cut_at(access.begin);
    const auto last = cut_at(access.end);
    // A crowded read is ordered as if it wrote. It then stands for all that came before, which keeps time and memory
    // linear where thousands of steps slice one tensor.
    const auto is_crowded = [](const auto& stretch) { return stretch.second.readers.size() >= kCrowd; };
    const bool writes = access.writes || std::distance(first, last) > kCrowd || std::any_of(first, last, is_crowded);
    for (auto stretch = first; stretch != last; ++stretch) {
      auto& [writer, readers] = stretch->second;
      if (writer >= 0) after.push_back(writer);
      if (writes) after.insert(after.end(), readers.begin(), readers.end());
      readers.push_back(step);
    }
    if (!writes) return;
    first->second = {step, {}};
    stretches_.erase(std::next(first), last);
  }

 private:
  static constexpr int kCrowd = 64;

  struct Stretch {
    int writer = -1;
    std::vector<int> readers;
  };

  std::map<int64_t, Stretch>::iterator cut_at(int64_t offset) {
    return stretches_.try_emplace(offset, std::prev(stretches_.upper_bound(offset))->second).first;
  }

  std::map<int64_t, Stretch> stretches_{{0, {}}};  ///< By their first byte.
};

/// Compares every pair of steps up to a fixed distance apart, which keeps the time linear.
void validate_dependencies(const Program& program) {
  constexpr int kDistance = 256;
  std::vector<std::vector<Access>> accesses;
  std::vector<std::bitset<kDistance>> follows(program.steps.size());  // Bit d: after the step d earlier.
  for (int index = 0; index < std::ssize(program.steps); ++index) {
    accesses.push_back(accesses_of(program, program.steps[index]));
    follows[index][0] = true;
    for (const int earlier : program.steps[index].after) follows[index] |= follows[earlier] << (index - earlier);
    for (const Access& access : accesses[index]) {
      SMELT_CHECK(access.begin >= 0 && (access.end <= program.arena_bytes || program.lengths));
      for (int distance = 1; distance < kDistance && distance <= index; ++distance) {
        if (follows[index][distance]) continue;
        for (const Access& other : accesses[index - distance]) {
          SMELT_CHECK(!(access.writes || other.writes) || access.end <= other.begin || other.end <= access.begin);
        }
      }
    }
  }
}

}  // namespace

void add_dependencies(Program& program) {
  ArenaHistory history;
  for (int index = 0; index < std::ssize(program.steps); ++index) {
    std::vector<int>& after = program.steps[index].after = {};
    for (const Access& access : accesses_of(program, program.steps[index])) history.record(index, access, after);
    std::erase(after, index);
    std::ranges::sort(after);
    after.erase(std::unique(after.begin(), after.end()), after.end());
  }
  validate_dependencies(program);
}

}  // namespace smelt
