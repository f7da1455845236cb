#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace plait {

inline constexpr int64_t kBufferAlignment = 64;

/// Uninitialised, aligned memory that returns to a bounded, thread-safe pool when its last owner goes, so that a
/// steady loop takes no page faults. An impossible size throws. At least `kBufferAlignment` bytes are readable.
std::shared_ptr<std::byte> allocate_buffer(int64_t bytes);

}  // namespace plait
