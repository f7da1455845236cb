#include "core/hash.h"

#include <cstring>

#include <xxhash.h>

namespace plait {

void HashBuilder::add(std::string_view bytes) {
  add(std::ssize(bytes));
  if (bytes.empty()) return;
  size_t start = words_.size();
  words_.resize(start + (bytes.size() + sizeof(int64_t) - 1) / sizeof(int64_t));
  std::memcpy(&words_[start], bytes.data(), bytes.size());
}

Hash HashBuilder::finish() const {
  XXH128_hash_t hash = XXH3_128bits(words_.data(), words_.size() * sizeof(int64_t));
  return {hash.low64, hash.high64};
}

}  // namespace plait
