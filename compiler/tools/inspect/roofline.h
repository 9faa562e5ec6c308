#pragma once

#include <string_view>

#include "compiler/tools/inspect/compiled_model.h"

namespace smelt {

/// A card's peak rates as its datasheet gives them: dense, and with fp32 accumulation.
struct Card {
  std::string_view name;  ///< As the driver reports it.
  double gigabytes_per_second = 0;
  double fp32_teraflops = 0;
  double tf32_teraflops = 0;
  double half_teraflops = 0;
};

/// Null for a card that the table lacks.
const Card* find_card(std::string_view name);

/// The time of a step that runs at the card's peak rates, and takes all its operands from main memory.
struct Floor {
  double time_us = 0;
  bool bound_by_arithmetic = false;
};

Floor floor_of(const CompiledModel::Step& step, const Card& card);

}  // namespace smelt
