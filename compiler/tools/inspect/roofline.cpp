#include "compiler/tools/inspect/roofline.h"

#include <algorithm>

namespace smelt {
namespace {

constexpr Card kCards[] = {
    {"NVIDIA H200", 4800, 67, 495, 989},
    {"NVIDIA H100 80GB HBM3", 3350, 67, 495, 989},
    {"NVIDIA H100 PCIe", 2000, 51, 378, 756},
    {"NVIDIA A100-SXM4-80GB", 2039, 19.5, 156, 312},
    {"NVIDIA A100-SXM4-40GB", 1555, 19.5, 156, 312},
    {"NVIDIA A100 80GB PCIe", 1935, 19.5, 156, 312},
    {"NVIDIA A100-PCIE-40GB", 1555, 19.5, 156, 312},
    {"NVIDIA A10", 600, 31.2, 62.5, 125},
    {"NVIDIA L4", 300, 30.3, 60, 121},
    {"NVIDIA L40S", 864, 91.6, 183, 362},
    {"NVIDIA GeForce RTX 4090", 1008, 82.6, 82.6, 165},
    {"NVIDIA GeForce RTX 3090", 936, 35.6, 35.6, 71},
    {"Tesla T4", 320, 8.1, 8.1, 65},
};

/// The table has no rates for f64 and integers, which get that of f32.
double teraflops_in(std::string_view arithmetic, const Card& card) {
  if (arithmetic == "f16" || arithmetic == "bf16") return card.half_teraflops;
  return arithmetic == "tf32" ? card.tf32_teraflops : card.fp32_teraflops;
}

}  // namespace

const Card* find_card(std::string_view name) {
  const Card* found = std::ranges::find(kCards, name, &Card::name);
  return found != std::end(kCards) ? found : nullptr;
}

Floor floor_of(const CompiledModel::Step& step, const Card& card) {
  const double arithmetic_us = static_cast<double>(step.flops) / (teraflops_in(step.arithmetic, card) * 1e6);
  const double memory_us = static_cast<double>(step.bytes) / (card.gigabytes_per_second * 1e3);
  return {std::max(arithmetic_us, memory_us), arithmetic_us > memory_us};
}

}  // namespace smelt
