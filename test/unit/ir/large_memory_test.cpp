#include "compiler/support/large_memory.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <vector>

namespace smelt {
namespace {

constexpr int64_t kMebibyte = int64_t{1} << 20;

int64_t resident_bytes() {
  int64_t total = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> total >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

TEST(LargeMemory, KeepsMoreThanIsResident) {
  const TemporaryDirectory cache;
  setenv("SMELT_CACHE_DIR", cache.path().c_str(), 1);
  constexpr int64_t kBlock = 32 * kMebibyte;
  const int64_t before = resident_bytes();
  std::vector<SharedBytes> blocks;
  for (int index = 0; index < 32; ++index) {
    blocks.push_back(allocate_bytes(kBlock));
    ASSERT_EQ(blocks.back()[kBlock - 1], std::byte{0});
    std::memset(blocks.back().get(), index + 1, kBlock);
  }
  EXPECT_LT(resident_bytes() - before, 700 * kMebibyte);
  for (int index = 0; index < 32; ++index) EXPECT_EQ(blocks[index][kBlock / 2], static_cast<std::byte>(index + 1));
  EXPECT_TRUE(fs::is_empty(cache.path()));
}

TEST(LargeMemory, MapsAFileFromAnyOffset) {
  const TemporaryDirectory folder;
  write_file(folder.path() / "data", std::string(4100, 'a') + std::string(kMebibyte, 'b') + "c");
  const SharedBytes bytes = map_bytes(folder.path() / "data", 4099, kMebibyte + 2);
  ASSERT_NE(bytes, nullptr);
  EXPECT_EQ(bytes[0], std::byte{'a'});
  EXPECT_EQ(bytes[1], std::byte{'b'});
  EXPECT_EQ(bytes[kMebibyte + 1], std::byte{'c'});
}

}  // namespace
}  // namespace smelt
