#include <algorithm>
#include <mutex>

#include "core/require.h"
#include "plait/func/compile.h"
#include "plait/func/vmap.h"

// What the transforms on trees need besides templates.

namespace plait {

void BatchDims::require_children(size_t count, std::string_view name) const {
  require<ValueError>(children_.size() == count, "vmap: {} has a list of {} entries where the tree has {}", name,
                      children_.size(), count);
}

namespace detail {

struct TraceCache::State {
  static constexpr size_t kCapacity = 64;

  std::mutex mutex;
  /// The one that was used last comes first.
  std::vector<std::shared_ptr<const Entry>> entries;
};

TraceCache::TraceCache() : state_(std::make_shared<State>()) {}

std::shared_ptr<const TraceCache::Entry> TraceCache::find(const std::type_info& argument_types,
                                                          const std::string& encoding, const Tensors& inputs) const {
  const std::scoped_lock lock(state_->mutex);
  auto& entries = state_->entries;
  const auto found = std::ranges::find_if(entries, [&](const std::shared_ptr<const Entry>& entry) {
    return *entry->argument_types == argument_types && entry->encoding == encoding && entry->compiled.accepts(inputs);
  });
  if (found == entries.end()) return nullptr;
  std::rotate(entries.begin(), found, found + 1);
  return entries.front();
}

DynamicShapes TraceCache::varying_sizes(const std::type_info& argument_types, const std::string& encoding,
                                        const Tensors& inputs) const {
  const std::scoped_lock lock(state_->mutex);
  std::vector<flat::Compiled> earlier;
  for (const std::shared_ptr<const Entry>& entry : state_->entries) {
    if (*entry->argument_types == argument_types && entry->encoding == encoding) earlier.push_back(entry->compiled);
  }
  return flat::Compiled::varying_sizes(earlier, inputs);
}

std::shared_ptr<const TraceCache::Entry> TraceCache::insert(Entry entry) const {
  const std::scoped_lock lock(state_->mutex);
  auto& entries = state_->entries;
  if (entries.size() == State::kCapacity) entries.pop_back();
  return *entries.insert(entries.begin(), std::make_shared<const Entry>(std::move(entry)));
}

}  // namespace detail
}  // namespace plait
