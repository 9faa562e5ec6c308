#pragma once

#include <gmock/gmock.h>

#include "compiler/ir/map_builder.h"
#include "compiler/ir/print.h"
#include "compiler/ir/reference/evaluate.h"
#include "compiler/ir/verify.h"
#include "compiler/tools/verify/compare.h"
#include "compiler/tools/verify/sample.h"

namespace smelt {

/// Builds a graph with one Map per operator, as the importer does, and checks that a pass keeps its results.
class RewriteTest : public testing::Test {
 protected:
  ValueId input(const Shape& shape, DType type = DType::F32) { return graph.add_input("", type, shape); }
  ValueId number(double value) { return graph.add_constant(Tensor::of_reals(DType::F32, {}, {value})); }

  ValueId apply(Op op, const std::vector<ValueId>& operands) {
    return elementwise(
        graph, operands, [&](const std::vector<Scalar>& x) { return x[0].builder->apply(op, x); },
        op == Op::Select ? graph[operands[2]].type : graph[operands[0]].type);
  }

  /// Runs the pass on the graph with `output` as its last output. `edit` may change the random inputs.
  void rewrite(Graph (*pass)(Graph), ValueId output, const std::function<void(std::vector<Tensor>&)>& edit = {},
               double tolerance = 1e-6) {
    Graph original = graph;
    original.outputs.push_back({"y", output});
    rewritten = pass(original);
    verify(rewritten, "the pass");
    std::vector<Tensor> inputs = seeded_sample(original).inputs;
    if (edit) edit(inputs);
    const Comparison result = compare(reference::evaluate(rewritten, inputs).back(),
                                      reference::evaluate(original, inputs).back(), {tolerance});
    EXPECT_TRUE(result.agrees) << result.summary << "\n" << print(rewritten);
  }

  /// The nodes of the rewritten graph that are a T.
  template <typename T>
  std::vector<Node> nodes() const {
    std::vector<Node> found;
    std::ranges::copy_if(rewritten.nodes, std::back_inserter(found), &Node::is<T>);
    return found;
  }

  Graph graph;
  Graph rewritten;
};

}  // namespace smelt
