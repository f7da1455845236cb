#pragma once

#include <list>
#include <memory>
#include <unordered_map>

#include "core/fork_safe_mutex.h"
#include "core/hash.h"

namespace plait::cpu {

/// A thread-safe map that drops its least recently used entries once their weights pass a budget.
template <typename T>
class LruCache {
 public:
  explicit LruCache(int64_t budget) : budget_(budget) {}

  /// Null if there is none.
  std::shared_ptr<T> find(const Hash& key) {
    const std::lock_guard lock(fork_safe_mutex<LruCache>());
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  /// Keeps an entry that is already there.
  void insert(const Hash& key, std::shared_ptr<T> value, int64_t weight) {
    std::list<Entry> evicted;  // Their destructors may take other locks, so they run after this one is released.
    const std::lock_guard lock(fork_safe_mutex<LruCache>());
    if (index_.contains(key)) return;
    index_.emplace(key, entries_.insert(entries_.begin(), {key, std::move(value), weight}));
    for (weight_ += weight; weight_ > budget_ && entries_.size() > 1;) {
      weight_ -= entries_.back().weight;
      index_.erase(entries_.back().key);
      evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
    }
  }

 private:
  struct Entry {
    Hash key;
    std::shared_ptr<T> value;
    int64_t weight;
  };

  int64_t budget_;
  int64_t weight_ = 0;
  std::list<Entry> entries_;
  std::unordered_map<Hash, typename std::list<Entry>::iterator, Hash::Hasher> index_;
};

}  // namespace plait::cpu
