// Interprets a Map one instruction at a time over blocks of positions, so that dispatch costs little per element.

#include <algorithm>

#include "compiler/ir/access.h"
#include "compiler/ir/reference/kernels.h"
#include "compiler/ir/reference/lane_operations.h"
#include "compiler/ir/reference/lanes.h"

namespace smelt::reference {
namespace {

constexpr int64_t kBlock = 512;
constexpr int64_t kTile = 128 * kBlock;

/// The values of a strided function at consecutive positions of a domain.
class Walk {
 public:
  /// Merges the axes that are walked as one, so that runs are long.
  Walk(const Shape& domain, const StridedAccess& access) : offset_(access.offset) {
    for (int64_t axis = std::ssize(domain) - 1; axis >= 0; --axis) {
      if (domain[axis] == 1) continue;
      if (!axes_.empty() && axes_.back().stride * axes_.back().extent == access.strides[axis]) {
        axes_.back().extent *= domain[axis];
      } else {
        axes_.push_back({domain[axis], access.strides[axis]});
      }
    }
    if (axes_.empty()) axes_.push_back({1, 0});
  }

  void fill(int64_t position, int64_t count, int64_t* values) const {
    const auto [extent, stride] = axes_.front();
    for (const int64_t end = position + count; position < end;) {
      int64_t value = offset_;
      int64_t rest = position;
      for (const Axis& axis : axes_) {
        value += rest % axis.extent * axis.stride;
        rest /= axis.extent;
      }
      const int64_t run = std::min(end - position, extent - position % extent);
      for (int64_t i = 0; i < run; ++i, value += stride) *values++ = value;
      position += run;
    }
  }

 private:
  struct Axis {
    int64_t extent;
    int64_t stride;
  };

  int64_t offset_;
  std::vector<Axis> axes_;  ///< Innermost first.
};

void load(const Tensor& source, const int64_t* addresses, int64_t count, Tensor& lane) {
  const auto gather = [&]<typename Stored, typename Lane>(const Stored* from, Lane* to, auto convert) {
    for (int64_t i = 0; i < count; ++i) to[i] = convert(from[addresses[i]]);
  };
  switch (source.type()) {
    case DType::F16: return gather(source.data<uint16_t>(), lane.data<float>(), f16_to_float);
    case DType::BF16: return gather(source.data<uint16_t>(), lane.data<float>(), bf16_to_float);
    case DType::F32: return gather(source.data<float>(), lane.data<float>(), std::identity());
    case DType::F64: return gather(source.data<double>(), lane.data<double>(), std::identity());
    default:
      for (int64_t i = 0; i < count; ++i) lane.data<int64_t>()[i] = source.integer(addresses[i]);
  }
}

void store(const Tensor& lane, int64_t count, Tensor& result, int64_t first) {
  if (lane.type() == result.type()) {
    const int64_t size = size_of(lane.type());
    std::copy_n(lane.bytes(), count * size, result.bytes() + first * size);
  } else if (is_half(result.type())) {
    std::transform(lane.data<float>(), lane.data<float>() + count, result.data<uint16_t>() + first,
                   result.type() == DType::F16 ? float_to_f16 : float_to_bf16);
  } else {
    for (int64_t i = 0; i < count; ++i) result.set_integer(first + i, lane.data<int64_t>()[i]);
  }
}

class Interpreter {
 public:
  Interpreter(const Expr& expr, const Shape& domain, const Tensors& inputs)
      : expr_(expr), inputs_(inputs), walks_(expr.code.size()), needed_(expr.code.size()) {
    for (const Tensor& input : inputs) strides_.push_back(row_major_strides(input.shape()));
    const bool worth_analysis = element_count(domain) > kBlock;
    needed_.back() = true;
    for (int id = static_cast<int>(expr.code.size()) - 1; id >= 0; --id) {
      const Instr& instr = expr[id];
      if (!needed_[id] && instr.op != Op::CheckIndex) continue;
      needed_[id] = true;
      std::optional<StridedAccess> access;
      if (instr.op == Op::Coord) {
        access = StridedAccess{Dims(domain.size())};
        access->strides[instr.integer] = 1;
      } else if (instr.op == Op::Load && worth_analysis) {
        access = strided_access(expr, domain, instr, strides_[instr.integer]);
      }
      if (access) {
        walks_[id].emplace(domain, *access);
      } else {
        for (const int arg : instr.args) needed_[arg] = true;
      }
    }
  }

  void run(int64_t first, int64_t count, Tensor& result) const {
    const int64_t block = std::min(count, kBlock);
    Tensors registers(expr_.code.size());
    for (int id = 0; id < std::ssize(registers); ++id) {
      if (needed_[id]) registers[id] = make_register(expr_[id], block);
    }
    Dims addresses(block);
    for (int64_t position = first; position < first + count; position += block) {
      const int64_t length = std::min(block, first + count - position);
      for (int id = 0; id < std::ssize(registers); ++id) {
        const Instr& instr = expr_[id];
        if (!needed_[id] || instr.op == Op::Constant) continue;
        if (instr.op == Op::Coord) {
          walks_[id]->fill(position, length, registers[id].data<int64_t>());
        } else if (instr.op == Op::Load) {
          walks_[id] ? walks_[id]->fill(position, length, addresses.data())
                     : flatten(instr, registers, length, addresses.data());
          load(inputs_[instr.integer], addresses.data(), length, registers[id]);
        } else {
          run_instruction(expr_, id, registers, length);
        }
      }
      store(registers.back(), length, result, position);
    }
  }

 private:
  static Tensor make_register(const Instr& instr, int64_t block) {
    Tensor lane(lane_type(instr.type), {block});
    if (instr.op != Op::Constant) return lane;
    with_lane(instr.type, [&]<typename T>(T) {
      std::fill_n(lane.data<T>(), block,
                  is_float(instr.type) ? static_cast<T>(instr.real) : static_cast<T>(instr.integer));
    });
    return lane;
  }

  void flatten(const Instr& load, const Tensors& registers, int64_t count, int64_t* addresses) const {
    std::fill_n(addresses, count, 0);
    for (size_t axis = 0; axis < load.args.size(); ++axis) {
      const auto* index = registers[load.args[axis]].data<int64_t>();
      const int64_t stride = strides_[load.integer][axis];
      for (int64_t i = 0; i < count; ++i) addresses[i] += index[i] * stride;
    }
  }

  const Expr& expr_;
  const Tensors& inputs_;
  std::vector<Dims> strides_;
  std::vector<std::optional<Walk>> walks_;  ///< For each Coord, and for the address of each strided Load.
  std::vector<bool> needed_;                ///< The index of a strided Load is not.
};

/// The result of a large Map that is a reshape, transpose, slice or broadcast, without interpreting it.
std::optional<Tensor> strided_copy(const Expr& expr, const Tensors& inputs, const TensorType& result) {
  const Instr& last = expr.result();
  const int64_t size = element_count(result.shape);
  if (size <= kBlock || last.op != Op::Load || expr.contains(Op::CheckIndex)) return std::nullopt;
  const Tensor& source = inputs[last.integer];
  if (source.type() != result.type) return std::nullopt;
  const auto access = strided_access(expr, result.shape, last, row_major_strides(source.shape()));
  if (!access) return std::nullopt;
  if (size == source.size() && same_addressing(result.shape, access->strides, row_major_strides(result.shape))) {
    return source.reshaped(result.shape);
  }
  return Tensor::gather(result.type, result.shape, access->strides,
                        source.bytes() + access->offset * size_of(result.type));
}

}  // namespace

Tensor evaluate_map(const Expr& expr, const Tensors& inputs, const TensorType& result) {
  if (std::optional<Tensor> moved = strided_copy(expr, inputs, result)) return *moved;
  Tensor tensor(result.type, result.shape);
  if (tensor.size() == 0) return tensor;
  const Interpreter interpreter(expr, result.shape, inputs);
  for_each_tile(tensor.size(), kTile, static_cast<double>(expr.code.size()),
                [&](int64_t first, int64_t count) { interpreter.run(first, count, tensor); });
  return tensor;
}

}  // namespace smelt::reference
