#pragma once

#include <optional>

#include "compiler/ir/expr_builder.h"
#include "compiler/ir/graph.h"

/// Questions about how nodes, and above all Maps, read their inputs.
namespace smelt {

/// An address that is `offset + sum(position[i] * strides[i])` over a domain.
struct StridedAccess {
  Dims strides;
  int64_t offset = 0;
};

/// The address that a Load of `expr` reads in a tensor with the given strides, where that is a strided function of
/// the position. Axes of extent 1 get the stride 0.
std::optional<StridedAccess> strided_access(const Expr& expr, const Shape& domain, const Instr& load,
                                            const Dims& source_strides);

/// The strides with which a Map walks over the row-major `source`, if it meets every element exactly once.
std::optional<Dims> one_to_one_strides(const Graph& graph, const Node& map, ValueId source);
/// The position in `domain` at which such strides meet the element at `index` of a source with the shape `source`.
Index position_at(ExprBuilder& builder, const Index& index, const Shape& source, const Shape& domain,
                  const Dims& strides);

/// Whether a Load reads a tensor of the domain's own shape at the position in hand.
bool reads_same_position(const Expr& expr, const Shape& domain, const Instr& load, const Shape& source);

/// Whether a Map node reads `value`, and only ever at the position in hand.
bool reads_elementwise(const Graph& graph, const Node& map, ValueId value);

/// The Loads with which a Map node reads `value`.
std::vector<const Instr*> loads_of(const Node& map, ValueId value);

/// The one input of a Map node that is no constant. Nothing if it has more or fewer, or is no Map.
std::optional<ValueId> sole_variable(const Graph& graph, const Node& map);

/// Whether an expression uses the coordinate of an axis.
bool uses_axis(const Expr& expr, int64_t axis);

/// Whether a node is a Map that only moves the elements of one input about: a reshape, transpose, slice or broadcast.
bool is_movement(const Node& node);

/// The index into its input that such a node reads for `position`.
Index moved_from(ExprBuilder& builder, const Node& movement, const Index& position);

/// Whether a node is a Map that gives its one input unchanged, perhaps in another float type or layout.
bool is_copy(const Graph& graph, const Node& node);

/// For each value, whether it is an input or is computed from one.
std::vector<bool> depends_on_inputs(const Graph& graph);

/// Whether a node of a laid-out graph needs no step: a view, a Concat or a placed append.
bool is_free(const Node& node);

}  // namespace smelt
