// The tables of the atoms and the polynomials that symbolic sizes refer to.

#include <atomic>
#include <memory>
#include <unordered_map>

#include "core/fork_safe_mutex.h"
#include "core/size_expression.h"

namespace plait {
namespace {

template <typename T>
struct Entry : T {
  explicit Entry(T&& item) : T(std::move(item)) {}

  /// It falls to zero only while the table is locked, so no lookup finds an entry that is about to go.
  mutable std::atomic<int64_t> references = 0;
};

template <typename T>
using Table = std::unordered_map<Hash, Entry<T>, Hash::Hasher>;

template <typename T>
Table<T>& table() {
  static auto& entries = *new Table<T>;  // Sizes may outlive static objects.
  return entries;
}

template <typename T>
std::atomic<int64_t>& references_to(const T* item) {
  return static_cast<const Entry<T>*>(item)->references;
}

template <typename T>
int64_t entry_count() {
  const std::scoped_lock lock(fork_safe_mutex<T>());
  return std::ssize(table<T>());
}

}  // namespace

namespace detail {

template <typename T>
Interned<T> Interned<T>::of(T item) {
  const Hash hash = item.hash;
  const std::scoped_lock lock(fork_safe_mutex<T>());
  return Interned(&table<T>().try_emplace(hash, std::move(item)).first->second);
}

template <typename T>
void Interned<T>::retain(const T* item) noexcept {
  references_to(item).fetch_add(1, std::memory_order_relaxed);
}

template <typename T>
void Interned<T>::release(const T* item) noexcept {
  std::atomic<int64_t>& references = references_to(item);
  for (int64_t count = references.load(std::memory_order_relaxed); count > 1;) {
    if (references.compare_exchange_weak(count, count - 1, std::memory_order_acq_rel)) return;
  }
  typename Table<T>::node_type last;  // It releases its operands, so it outlives the lock.
  const std::scoped_lock lock(fork_safe_mutex<T>());
  if (references.fetch_sub(1, std::memory_order_acq_rel) == 1) last = table<T>().extract(item->hash);
}

template class Interned<Atom>;
template class Interned<SizeExpression>;

}  // namespace detail

int64_t interned_count() { return entry_count<Atom>() + entry_count<SizeExpression>(); }

}  // namespace plait
