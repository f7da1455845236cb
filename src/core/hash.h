#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace plait {

/// 128 bits: wide enough that caches take equal hashes for equal content.
struct Hash {
  uint64_t low = 0;
  uint64_t high = 0;

  bool operator==(const Hash&) const = default;
  struct Hasher {
    size_t operator()(const Hash& hash) const { return hash.low; }
  };
};

/// Collects words, then hashes them at once.
class HashBuilder {
 public:
  void add(int64_t word) { words_.push_back(word); }
  void add(const std::vector<int64_t>& words) {
    add(std::ssize(words));
    words_.insert(words_.end(), words.begin(), words.end());
  }
  void add(const Hash& hash) {
    add(static_cast<int64_t>(hash.low));
    add(static_cast<int64_t>(hash.high));
  }
  void add(std::string_view bytes);
  Hash finish() const;

 private:
  std::vector<int64_t> words_;
};

}  // namespace plait
