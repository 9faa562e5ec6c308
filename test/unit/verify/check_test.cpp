#include "compiler/tools/verify/check.h"

#include <gmock/gmock.h>

#include "compiler/ir/map_builder.h"
#include "test/unit/reference/doubling_program.h"

namespace smelt {
namespace {

using testing::HasSubstr;

/// The program that doubles three times, and the graph that it stands for.
class CheckProgram : public testing::Test {
 protected:
  CheckProgram() {
    ValueId value = graph.add_input("x", DType::F32, {4});
    for (Step& step : program.steps) {
      value = elementwise(graph, {value}, [](const auto& x) { return x[0] * 2; });
      graph[value].name = result_of(step).name = "v" + std::to_string(value);
      step.origins = {{"Mul", "mul" + std::to_string(value)}};
    }
    graph.outputs.push_back({"y", value});
  }

  static Value& result_of(Step& step) { return step.task.graph[step.task.operand_id(1)]; }

  Verdict check(uint64_t seed = 0) { return check_program(program, graph, seeded_sample(graph), {1e-6}, {}, seed); }

  Program program = doubling_program();
  Graph graph;
};

TEST_F(CheckProgram, NamesTheFirstStepThatDeparts) {
  EXPECT_TRUE(check().agrees);
  result_of(program.steps[0]).name.clear();
  program.steps[0].addresses[1].offset = 16;
  const Verdict verdict = check();
  EXPECT_FALSE(verdict.agrees);
  EXPECT_THAT(verdict.report, HasSubstr("is step 1: map 4 f32, from \"mul2\" (Mul)\n  tensor \"v2\""));
  EXPECT_THAT(verdict.report, HasSubstr("no ONNX name to check it by, step 0"));
}

TEST_F(CheckProgram, BlamesAMissingDependencyWhereOnlyAShuffledOrderDiffers) {
  program.steps[2].after.clear();
  std::string reports;
  for (uint64_t seed = 0; seed < 8; ++seed) reports += check(seed).report;
  EXPECT_THAT(reports, HasSubstr("a dependency is missing\nthe first to depart from the unoptimised graph is step 2"));
}

}  // namespace
}  // namespace smelt
