#include <algorithm>
#include <utility>

#include "core/fork_safe_mutex.h"
#include "core/require.h"
#include "plait/func/compile.h"
#include "plait/func/vmap.h"
#include "plait/ops/conversion.h"

// What the transforms on trees need besides templates.

namespace plait {

void BatchDims::require_children(size_t count, std::string_view name) const {
  require<ValueError>(children_.size() == count, "vmap: {} has a list of {} entries where the tree has {}", name,
                      children_.size(), count);
}

namespace detail {

/// The list is replaced, never changed, so that no lock is held while guards are checked or traces are freed.
struct TraceCache::State {
  static constexpr size_t kCapacity = 64;

  struct Item {
    std::shared_ptr<const Entry> entry;
    DType default_dtype;

    bool is_for(const std::type_info& argument_types, const std::string& encoding) const {
      return *entry->argument_types == argument_types && entry->encoding == encoding &&
             default_dtype == plait::default_dtype();
    }
  };
  /// The one that was used last comes first.
  using Items = std::vector<Item>;

  std::shared_ptr<const Items> snapshot() const {
    const std::scoped_lock lock(fork_safe_mutex<TraceCache>());
    return items;
  }

  void put_first(const Item& item) {
    std::shared_ptr<const Items> before;
    const std::scoped_lock lock(fork_safe_mutex<TraceCache>());
    Items after{item};
    for (const Item& other : *items) {
      if (other.entry != item.entry && after.size() < kCapacity) after.push_back(other);
    }
    before = std::exchange(items, std::make_shared<const Items>(std::move(after)));
  }

  std::shared_ptr<const Items> items = std::make_shared<const Items>();
};

TraceCache::TraceCache() : state_(std::make_shared<State>()) {}

std::shared_ptr<const TraceCache::Entry> TraceCache::find(const std::type_info& argument_types,
                                                          const std::string& encoding, const Tensors& inputs) const {
  const auto items = state_->snapshot();
  for (const State::Item& item : *items) {
    if (!item.is_for(argument_types, encoding) || !item.entry->compiled.accepts(inputs)) continue;
    if (&item != &items->front()) state_->put_first(item);
    return item.entry;
  }
  return nullptr;
}

DynamicShapes TraceCache::varying_sizes(const std::type_info& argument_types, const std::string& encoding,
                                        const Tensors& inputs) const {
  const auto items = state_->snapshot();
  std::vector<flat::Compiled> earlier;
  for (const State::Item& item : *items) {
    if (item.is_for(argument_types, encoding)) earlier.push_back(item.entry->compiled);
  }
  return flat::Compiled::varying_sizes(earlier, inputs);
}

std::shared_ptr<const TraceCache::Entry> TraceCache::insert(Entry entry) const {
  const State::Item item{std::make_shared<const Entry>(std::move(entry)), default_dtype()};
  const auto items = state_->snapshot();
  const auto earlier = std::ranges::find_if(
      *items, [&](const State::Item& each) { return each.is_for(*item.entry->argument_types, item.entry->encoding); });
  if (earlier != items->end()) item.entry->compiled.anticipate(earlier->entry->compiled);
  state_->put_first(item);
  return item.entry;
}

}  // namespace detail
}  // namespace plait
