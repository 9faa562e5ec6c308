#include "compiler/emit/weights_file.h"

#include <fmt/format.h>

#include "compiler/support/hash.h"
#include "compiler/support/large_memory.h"
#include "runtime/weights_format.h"

namespace smelt {

std::string weights_layout_of(const std::vector<Variant>& variants) {
  std::string text = std::to_string(variants.front().program.weights.byte_size());
  for (const Variant& variant : variants) {
    text += "\n" + variant.lowering.structure;
    for (const Step& step : variant.program.steps) {
      std::string places;
      for (size_t operand = 0; operand < step.addresses.size(); ++operand) {
        const Address& address = step.addresses[operand];
        if (address.space == Address::Space::Weights) places += fmt::format(" {}@{}", operand, address.offset);
      }
      if (places.empty()) continue;
      // Only its source says how a kernel wants its weights arranged.
      std::string source;
      if (const auto* launches = std::get_if<Launches>(&step.code)) {
        for (const KernelCode& kernel : *launches) source += kernel.source;
      }
      text += "\n" + fingerprint(step.task.signature() + source) + places;
    }
  }
  return fingerprint(text);
}

std::string weights_file(const std::string& layout, const Tensor& weights) {
  runtime::WeightsHeader header;
  std::string file;
  file.reserve(sizeof header + weights.byte_size());
  file.resize(sizeof header);
  in_pieces(weights.byte_size(),
            [&](int64_t first, int64_t count) { file += weights.byte_view().substr(first, count); });
  layout.copy(header.layout, sizeof header.layout);
  header.bytes = weights.byte_size();
  header.checksum = runtime::weights_checksum(file.data() + sizeof header, header.bytes);
  std::memcpy(file.data(), &header, sizeof header);
  return file;
}

}  // namespace smelt
