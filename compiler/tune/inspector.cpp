#include "compiler/tune/inspector.h"

#include <fmt/format.h>

#include <numeric>

#include "compiler/support/error.h"

namespace smelt {
namespace {

constexpr int64_t kThreads = 256;

}  // namespace

Inspector::Inspector(Device& device)
    : device_(device),
      // The cache's size stands in for the device's: this gives a large GPU a few blocks per multiprocessor.
      blocks_(1 + device.cache_bytes() / 65536),
      count_(device.allocate(sizeof(int64_t))),
      report_(device.allocate(blocks_ * sizeof(Difference))) {
  const int64_t words = 2 * device.cache_bytes() / 8 + 1;
  eviction_ = device.allocate(8 * words);
  if (!count_ || !report_ || !eviction_) throw EnvironmentError("the GPU has no free memory");
  device.fill(eviction_.get(), 1, 8 * words);
  device.copy(eviction_.get(), &words, sizeof words);
}

const Device::Launcher& Inspector::kernel(const std::string& body, const std::string& parameters,
                                          const std::string& arguments) {
  const std::string source = fmt::format(
      "SMELT_KERNEL({0}) {1}_kernel({2}, const i64* count, void* report) {{ {1}<{3}, {0}>({4}, *count, report); }}\n",
      kThreads, body, parameters, blocks_, arguments);
  Device::Launcher& launcher = kernels_[source];
  if (!launcher) launcher = device_.load({body + "_kernel", source, "kernels/inspection.cuh", blocks_, kThreads});
  return launcher;
}

const Device::Launcher& Inspector::checksum_kernel() { return kernel("checksum", "const u64* words", "words"); }

void Inspector::compare(DType type, double tolerance, const std::byte* actual, const std::byte* expected, int64_t count,
                        Difference& difference) {
  device_.copy(count_.get(), &count, sizeof count);
  const std::string parameters =
      fmt::format("const {0}* actual, const {0}* expected", name_of(type == DType::Bool ? DType::U8 : type));
  kernel("compare", parameters, fmt::format("actual, expected, {}", tolerance))(
      {const_cast<std::byte*>(actual), const_cast<std::byte*>(expected), count_.get(), report_.get()});
  std::vector<Difference> parts(blocks_);
  device_.copy(parts.data(), report_.get(), blocks_ * sizeof(Difference));
  for (const Difference& part : parts) {
    difference.squared_error += part.squared_error;
    difference.squared_expected += part.squared_expected;
    difference.inexcusable += part.inexcusable;
    difference.worst_excess = std::max(difference.worst_excess, part.worst_excess);
  }
}

uint64_t Inspector::checksum(const std::byte* first, int64_t bytes) {
  const int64_t words = bytes / 8;
  device_.copy(count_.get(), &words, sizeof words);
  checksum_kernel()({const_cast<std::byte*>(first), count_.get(), report_.get()});
  std::vector<uint64_t> parts(blocks_);
  device_.copy(parts.data(), report_.get(), blocks_ * sizeof(uint64_t));
  return std::accumulate(parts.begin(), parts.end(), uint64_t{0});
}

void Inspector::evict_cache() { checksum_kernel()({eviction_.get(), eviction_.get(), report_.get()}); }

}  // namespace smelt
