#include "compiler/ir/reference/run_program.h"

#include <gmock/gmock.h>

#include "compiler/support/error.h"
#include "test/unit/reference/doubling_program.h"
#include "test/unit/reference/tensors.h"

namespace smelt {
namespace {

using reference::run_program;
using testing::ElementsAre;
using testing::IsNan;
using Space = Address::Space;

class RunProgram : public testing::Test {
 protected:
  std::vector<double> run(const reference::RunOptions& options = {}) {
    return reals(run_program(program, {ramp({4})}, options)[0]);
  }

  void expect_fault(const char* message, const reference::RunOptions& options = {}) {
    EXPECT_THAT([&] { run(options); }, testing::ThrowsMessage<InternalError>(testing::HasSubstr(message)));
  }

  Program program = doubling_program();
};

TEST_F(RunProgram, ShowsEachStepToTheObserver) {
  std::vector<double> seen;
  EXPECT_THAT(run({.observer = [&](int, const std::vector<Tensor>& outputs,
                                   const auto&) { seen.push_back(outputs[0].real(1)); }}),
              ElementsAre(0, 8, 16, 24));
  EXPECT_THAT(seen, ElementsAre(2, 4, 8));
}

TEST_F(RunProgram, ShufflingExposesAMissingDependency) {
  const auto wrong_orders = [&] {
    int count = 0;
    for (uint64_t seed = 0; seed < 20; ++seed) count += run({.shuffle_seed = seed})[1] == 8 ? 0 : 1;
    return count;
  };
  EXPECT_EQ(wrong_orders(), 0);
  program.steps[2].after.clear();
  EXPECT_GT(wrong_orders(), 0);
}

TEST_F(RunProgram, AWorkspaceDestroysWhatItOverlaps) {
  program.steps[0].choice.workspace_bytes = 4;
  EXPECT_THAT(run(), ElementsAre(IsNan(), 8, 16, 24));
}

TEST_F(RunProgram, RunsInPlaceOnlyWhereTheCandidateAllows) {
  program.steps[1].addresses[1].offset = program.steps[2].addresses[0].offset = 0;
  expect_fault("step 1 (map 4 f32) is broken: it writes over its own input 0");
  program.steps[1].choice.overwritable = {0};
  EXPECT_THAT(run(), ElementsAre(0, 8, 16, 24));
}

TEST_F(RunProgram, RefusesBadAddresses) {
  program.arena_bytes = 271;
  expect_fault("16 bytes at offset 256 leave a buffer of 271");
  program.steps[0].addresses[1].offset = 4;
  expect_fault("operand 1 is not aligned to 16 bytes");
  program.steps[0].addresses[1] = {Space::Input};
  expect_fault("read-only");
}

TEST_F(RunProgram, ARunnerGetsAlignedAndGuardedBuffers) {
  const auto copying = [](int bytes) {
    return reference::RunOptions{.runner = [=](const Step&, const std::vector<std::byte*>& operands, std::byte*) {
      EXPECT_EQ(reinterpret_cast<uintptr_t>(operands[1]) % kBufferAlignment, 0);
      std::fill_n(operands[1], bytes, std::byte{});
      std::copy_n(operands[0], 16, operands[1]);
    }};
  };
  EXPECT_THAT(run(copying(16)), ElementsAre(0, 1, 2, 3));
  expect_fault("step 1 (map 4 f32) is broken: it writes outside its buffers", copying(17));
}

}  // namespace
}  // namespace smelt
