#pragma once

namespace smelt {

/// The choices among passes that are made by timing whole plans.
struct Strategy {
  bool channels_last = true;
  bool unrolls_recurrent = false;  ///< Whether layers of middling width become a product per time, as wide ones do.
  bool multiplies_fp8 = true;      ///< The target decides this one.
  bool spends_memory = true;       ///< Whether wide heads, stems and Concats take the forms that are faster but larger.
  bool keeps_recurrent = false;    ///< Whether wide layers stay one kernel, where they fit a cluster.
  bool multiplies_codes = true;    ///< Whether quantised products stay in 8 bits.
};

}  // namespace smelt
