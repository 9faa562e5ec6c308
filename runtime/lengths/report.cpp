#include "runtime/lengths/report.h"

#include <algorithm>

namespace smelt::runtime {

Report::Report(const Rules& rules) : rules_(rules) {
  constexpr size_t kWordsPerAccess = kPortAlignment / sizeof(int32_t);
  for (const VariantRules& variant : rules.variants) {
    if (variant.has_report())
      stride_ = std::max(stride_, (variant.measured_axes.size() / kWordsPerAccess + 1) * kWordsPerAccess);
  }
  if (stride_ == 0) return;
  words_ = allocate_mapped(stride_ * rules.variants.size());
}

const Check* Report::take_failure() {
  for (size_t variant = 0; stride_ > 0 && variant < rules_.variants.size(); ++variant) {
    const int32_t number = __atomic_load_n(of(variant), __ATOMIC_RELAXED);
    if (number == 0) continue;
    __atomic_store_n(of(variant), 0, __ATOMIC_RELAXED);
    return &rules_.variants[variant].checks[number - 1];
  }
  return nullptr;
}

}  // namespace smelt::runtime
