#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "compiler/support/files.h"

/// Keeps the compiler's resident memory bounded, however large a model's weights are. Large blocks lie in mapped files,
/// the model's own or temporary ones, and their pages are given back to the system as the work moves on.
namespace smelt {

using SharedBytes = std::shared_ptr<std::byte[]>;

/// Zeros. They lie on the heap until that holds many large blocks, and then in a nameless file in the cache folder.
SharedBytes allocate_bytes(int64_t size);

/// A part of a file, to be read only. Null where it is too small to be worth mapping, or cannot be mapped.
SharedBytes map_bytes(const fs::path& file, int64_t offset, int64_t size);

/// Says that so many bytes are being read or written. Now and then, that drops the resident pages of all mapped blocks.
/// Their contents stay as they are, so it is safe at any time.
void note_traffic(int64_t size);

/// Calls `visit(first, count)` for consecutive pieces of `size` bytes, and notes the traffic of each.
void in_pieces(int64_t size, const std::function<void(int64_t, int64_t)>& visit);

}  // namespace smelt
