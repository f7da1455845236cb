#include "core/pool.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <deque>
#include <map>

#include <malloc.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "core/fork_safe_mutex.h"
#include "core/require.h"
#include "plait/core/memory.h"

namespace plait {
namespace {

/// Up to this size, `malloc`'s per-thread caches beat a shared pool.
constexpr int64_t kTinyBytes = 2048;
constexpr int64_t kHugePageBytes = int64_t{2} << 20;
#ifdef __SANITIZE_ADDRESS__
constexpr int64_t kMaxIdleBytes = 0;  // Reuse would hide a use after free.
#else
constexpr int64_t kMaxIdleBytes = int64_t{2} << 30;
#endif
/// A block that lies idle while this many others are released is returned to the system.
constexpr int64_t kPatience = 1 << 16;

/// With swap. A system may promise more, and then kill the process that uses it.
int64_t installed_bytes() {
  static const int64_t bytes = [] {
    struct sysinfo system{};
    sysinfo(&system);
    return static_cast<int64_t>((system.totalram + system.totalswap) * system.mem_unit);
  }();
  return bytes;
}

std::byte* align_up(std::byte* address, int64_t alignment) {
  return address + (-reinterpret_cast<uintptr_t>(address) & (alignment - 1));
}

/// Four classes for each power of two, so that at most a fifth of a block is wasted.
int64_t size_class(int64_t bytes) {
  auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 4);
  return (bytes + step - 1) / step * step;
}

/// Null if the system has no memory.
std::byte* obtain_from_system(int64_t bytes) {
  if (bytes < kHugePageBytes) return static_cast<std::byte*>(std::aligned_alloc(kBufferAlignment, bytes));
  // Huge pages need an aligned range: map more, and return both ends.
  void* mapped = mmap(nullptr, bytes + kHugePageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  std::byte* block = align_up(static_cast<std::byte*>(mapped), kHugePageBytes);
  int64_t skipped = block - static_cast<std::byte*>(mapped);
  if (skipped > 0) munmap(mapped, skipped);
  munmap(block + bytes, kHugePageBytes - skipped);
#ifdef MADV_HUGEPAGE
  madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

void return_to_system(std::byte* block, int64_t bytes) {
  if (bytes < kHugePageBytes) {
    std::free(block);
  } else {
    munmap(block, bytes);
  }
}

/// Idle blocks by size class. The most recently used is reused first, and the least recently used is evicted first.
class Pool {
 public:
  /// Never destroyed, because buffers may outlive static destructors.
  static Pool& instance() {
    static Pool& pool = *new Pool;
    return pool;
  }

  /// Null if the system has no memory.
  std::byte* acquire(int64_t bytes) {
    if (std::byte* block = take_idle(bytes)) return block;
    if (std::byte* block = obtain_from_system(bytes)) return block;
    clear();
    return obtain_from_system(bytes);
  }

  void release(std::byte* block, int64_t bytes) {
    if (bytes > limit_) return return_to_system(block, bytes);
    std::scoped_lock lock(mutex_);
    shrink_to(limit_ - bytes);
    idle_[bytes].push_back({block, ++clock_});
    idle_bytes_ += bytes;
    if (clock_ % (kPatience / 16) == 0)
      evict_while([&](int64_t released_at) { return released_at < clock_ - kPatience; });
  }

  void clear() {
    std::scoped_lock lock(mutex_);
    shrink_to(0);
  }

 private:
  struct IdleBlock {
    std::byte* address;
    int64_t released_at;
  };

  std::byte* take_idle(int64_t bytes) {
    std::scoped_lock lock(mutex_);
    auto& blocks = idle_[bytes];
    if (blocks.empty()) return nullptr;
    std::byte* block = blocks.back().address;
    blocks.pop_back();
    idle_bytes_ -= bytes;
    return block;
  }

  void shrink_to(int64_t target) {
    if (idle_bytes_ > target) evict_while([&](int64_t /*released_at*/) { return idle_bytes_ > target; });
  }

  /// Returns the oldest block for as long as `should_go` says so of it.
  template <typename Condition>
  void evict_while(const Condition& should_go) {
    auto oldest_release = [&](const auto& entry) {
      return entry.second.empty() ? clock_ + 1 : entry.second.front().released_at;
    };
    while (idle_bytes_ > 0) {
      auto& [bytes, blocks] = *std::ranges::min_element(idle_, {}, oldest_release);
      if (!should_go(blocks.front().released_at)) return;
      return_to_system(blocks.front().address, bytes);
      blocks.pop_front();
      idle_bytes_ -= bytes;
    }
  }

  std::mutex& mutex_ = fork_safe_mutex<Pool>();
  const int64_t limit_ = std::min(installed_bytes() / 4, kMaxIdleBytes);
  std::map<int64_t, std::deque<IdleBlock>> idle_;
  int64_t idle_bytes_ = 0;
  int64_t clock_ = 0;
};

/// One allocation holds the reference count and the bytes.
std::shared_ptr<std::byte> allocate_tiny(int64_t bytes) {
  auto owner = std::make_shared_for_overwrite<std::byte[]>(std::max(bytes, kBufferAlignment) + kBufferAlignment - 1);
  std::byte* aligned = align_up(owner.get(), kBufferAlignment);
  return {std::move(owner), aligned};
}

}  // namespace

std::shared_ptr<std::byte> allocate_buffer(int64_t bytes) {
  require<MemoryError>(bytes >= 0 && bytes <= installed_bytes(),
                       "out of memory: cannot allocate {} bytes on a machine that has {}", bytes, installed_bytes());
  if (bytes <= kTinyBytes) return allocate_tiny(bytes);
  int64_t capacity = size_class(bytes);
  std::byte* block = Pool::instance().acquire(capacity);
  require<MemoryError>(block != nullptr, "out of memory: cannot allocate {} bytes", bytes);
  return {block, [capacity](std::byte* released) { Pool::instance().release(released, capacity); }};
}

void release_memory() {
  Pool::instance().clear();
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace plait
