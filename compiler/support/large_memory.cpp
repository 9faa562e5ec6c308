#include "compiler/support/large_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

namespace smelt {
namespace {

constexpr int64_t kLargeBlock = int64_t{256} << 10;
/// Of large blocks. Most models never get beyond it, and so never touch a temporary file.
constexpr int64_t kHeapBudget = int64_t{512} << 20;
constexpr int64_t kTrafficPerRelease = int64_t{64} << 20;

struct Mappings {
  std::mutex mutex;
  std::map<void*, int64_t> sizes;
};

/// Never destroyed, since a static object may hold a block.
Mappings& mappings() {
  static auto* const instance = new Mappings;
  return *instance;
}

/// Maps part of an open file, and closes that. Null on failure.
SharedBytes map_and_close(int descriptor, int64_t offset, int64_t size, int protection) {
  const int64_t lead = offset % sysconf(_SC_PAGESIZE);
  void* start = mmap(nullptr, lead + size, protection, MAP_SHARED, descriptor, offset - lead);
  close(descriptor);
  if (start == MAP_FAILED) return nullptr;
  const std::scoped_lock lock(mappings().mutex);
  mappings().sizes[start] = lead + size;
  return {static_cast<std::byte*>(start) + lead, [start](std::byte* /*first*/) {
            const std::scoped_lock unmapping(mappings().mutex);
            munmap(start, mappings().sizes.extract(start).mapped());
          }};
}

SharedBytes map_temporary_file(int64_t size) {
  const fs::path folder = cache_directory();
  std::error_code unwritable;
  fs::create_directories(folder, unwritable);
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (descriptor < 0) return nullptr;
  // Without the room reserved, a full disk would be a signal at some later store.
  if (posix_fallocate(descriptor, 0, size) == 0) return map_and_close(descriptor, 0, size, PROT_READ | PROT_WRITE);
  close(descriptor);
  return nullptr;
}

}  // namespace

SharedBytes allocate_bytes(int64_t size) {
  static std::atomic<int64_t> on_heap = 0;
  if (size < kLargeBlock) return SharedBytes(new std::byte[size]());
  note_traffic(size);
  if (on_heap + size > kHeapBudget) {
    if (SharedBytes mapped = map_temporary_file(size)) return mapped;
  }
  auto* bytes = new std::byte[size]();
  on_heap += size;
  return {bytes, [size](const std::byte* first) {
            delete[] first;
            on_heap -= size;
          }};
}

SharedBytes map_bytes(const fs::path& file, int64_t offset, int64_t size) {
  const int descriptor = size >= kLargeBlock ? open(file.c_str(), O_RDONLY | O_CLOEXEC) : -1;
  return descriptor >= 0 ? map_and_close(descriptor, offset, size, PROT_READ) : nullptr;
}

void note_traffic(int64_t size) {
  static std::atomic<int64_t> traffic = 0;
  if (size < kLargeBlock || traffic.fetch_add(size) + size < kTrafficPerRelease) return;
  traffic = 0;
  const std::scoped_lock lock(mappings().mutex);
  for (const auto& [start, length] : mappings().sizes) madvise(start, length, MADV_DONTNEED);
}

void in_pieces(int64_t size, const std::function<void(int64_t, int64_t)>& visit) {
  for (int64_t first = 0; first < size; first += kTrafficPerRelease) {
    const int64_t count = std::min(kTrafficPerRelease, size - first);
    visit(first, count);
    note_traffic(count);
  }
}

}  // namespace smelt
