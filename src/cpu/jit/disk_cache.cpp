#include "cpu/jit/disk_cache.h"

#include <cstdlib>

#include <llvm/Support/CachePruning.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/raw_ostream.h>
#include <unistd.h>

#include "core/require.h"

namespace plait::cpu {
namespace {

namespace fs = llvm::sys::fs;

constexpr uint64_t kMostBytes = uint64_t{256} << 20;
constexpr uint64_t kMostFiles = 20000;

/// Entries are run as code, so the folder counts only if nobody else can write to it.
std::optional<std::string> private_folder() {
  llvm::SmallString<128> path;
  if (const char* chosen = std::getenv("PLAIT_CACHE_DIR"); chosen != nullptr && *chosen != '\0') {
    path = chosen;
  } else if (llvm::sys::path::cache_directory(path)) {
    llvm::sys::path::append(path, "plait");
  } else {
    return std::nullopt;
  }
  llvm::sys::path::append(path, "kernels");
  fs::file_status status;
  if (fs::make_absolute(path) || fs::create_directories(path, true, fs::owner_all) || fs::status(path, status))
    return std::nullopt;
  if (status.getUser() != geteuid() || (status.permissions() & (fs::group_write | fs::others_write)) != 0)
    return std::nullopt;
  return std::string(path);
}

const std::optional<std::string>& folder() {
  static const std::optional<std::string> path = private_folder();
  return path;
}

std::string hex(const Hash& hash) { return text("{:016x}{:016x}", hash.high, hash.low); }

/// LLVM's pruning deletes only files with this prefix.
std::string path_of(const Hash& key) { return text("{}/llvmcache-{}", *folder(), hex(key)); }

/// An entry is this, then the object file.
std::string checksum(const Hash& key, std::string_view object) {
  HashBuilder sum;
  sum.add(key);
  sum.add(object);
  return hex(sum.finish());
}

}  // namespace

std::optional<std::string> read_cached(const Hash& key) {
  if (!folder()) return std::nullopt;
  const auto file = llvm::MemoryBuffer::getFile(path_of(key), false, false, /*IsVolatile=*/true);
  if (!file) return std::nullopt;
  const llvm::StringRef entry = (*file)->getBuffer();
  const llvm::StringRef object = entry.substr(hex(key).size());
  return entry.starts_with(checksum(key, object)) ? std::optional(object.str()) : std::nullopt;
}

void write_cached(const Hash& key, const std::string& object) {
  if (!folder()) return;
  // A torn write fails its checksum, and the rename keeps readers from seeing one under way.
  int descriptor = 0;
  llvm::SmallString<128> temporary;
  if (fs::createUniqueFile(path_of(key) + "-%%%%%%%%", descriptor, temporary, fs::OF_None,
                           fs::owner_read | fs::owner_write))
    return;
  llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/true);
  stream << checksum(key, object) << object;
  stream.close();
  if (stream.has_error() || fs::rename(temporary, path_of(key))) std::ignore = fs::remove(temporary);
  stream.clear_error();

  llvm::CachePruningPolicy policy;
  policy.Interval = std::chrono::minutes(1);
  policy.MaxSizePercentageOfAvailableSpace = 0;
  policy.MaxSizeBytes = kMostBytes;
  policy.MaxSizeFiles = kMostFiles;
  llvm::pruneCache(*folder(), policy);
}

}  // namespace plait::cpu
