#pragma once

#include <bit>
#include <vector>

#include "ir/graph.h"

namespace plait::ir {

/// A map from value ids that takes one allocation, for the walks that every traced call pays for.
template <typename T>
class ValueTable {
 public:
  /// It has room for `values` and for the outputs of `nodes`.
  explicit ValueTable(size_t values, const Nodes& nodes = {}) {
    for (const Node* node : nodes) values += node->types().size();
    slots_.resize(std::bit_ceil(2 * values + 2));
  }

  /// Null if `id` is absent.
  const T* find(int64_t id) const {
    const Slot& slot = slots_[locate(id)];
    return slot.id == id ? &slot.item : nullptr;
  }

  void set(int64_t id, T item) { slots_[locate(id)] = {id, std::move(item)}; }

 private:
  struct Slot {
    /// No value has the id 0.
    int64_t id = 0;
    T item{};
  };

  /// Fibonacci hashing with linear probing.
  size_t locate(int64_t id) const {
    size_t i = static_cast<uint64_t>(id) * 0x9e3779b97f4a7c15 >> (64 - std::countr_zero(slots_.size()));
    while (slots_[i].id != 0 && slots_[i].id != id) i = (i + 1) & (slots_.size() - 1);
    return i;
  }

  std::vector<Slot> slots_;
};

}  // namespace plait::ir
