#pragma once

#include <memory>
#include <string>
#include <typeinfo>

#include "plait/func/flat.h"
#include "plait/func/tree.h"

namespace plait {

using flat::DynamicShapes;

namespace detail {

/// The traces of one compiled function. It keeps those that were used last, and may be used from many threads.
class TraceCache {
 public:
  struct Entry {
    const std::type_info* argument_types;
    /// The arguments' structure and constants.
    std::string encoding;
    flat::Compiled compiled;
    /// The tree to put the outputs in.
    std::shared_ptr<const void> result;
  };

  TraceCache();
  /// Null if no trace holds for the call.
  std::shared_ptr<const Entry> find(const std::type_info& argument_types, const std::string& encoding,
                                    const Tensors& inputs) const;
  std::shared_ptr<const Entry> insert(Entry entry) const;
  /// See `flat::Compiled::varying_sizes`.
  DynamicShapes varying_sizes(const std::type_info& argument_types, const std::string& encoding,
                              const Tensors& inputs) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

template <typename F, typename... Args>
using ResultOf = std::decay_t<std::invoke_result_t<const F&, const Args&...>>;

/// `function` on flat lists. The structure of its result goes to `result`.
template <typename F, typename... Args>
flat::Function flattened(const F& function, std::optional<ResultOf<F, Args...>>& result, const Args&... args) {
  return [&](const Tensors& inputs) {
    const auto output = std::apply(function, tree::with_leaves(std::make_tuple(args...), inputs));
    result = tree::skeleton(output);
    return tree::leaves(output);
  };
}

}  // namespace detail

/// `function`, traced once for each signature (dtypes, shapes, structure and constants) and run as fused machine code.
/// Captured tensors are read afresh on each call; anything else that it captures is fixed by the trace.
/// `dynamic_shapes` counts the arguments' leaves: `{{}, {{0, "n"}}}` lets the first dimension of the second one vary.
/// Without it, a size that changes between calls becomes symbolic by itself.
template <typename F>
auto compile(F function, DynamicShapes dynamic_shapes = {}) {
  return [function, dynamic_shapes, cache = detail::TraceCache()]<typename... Args>(const Args&... args) {
    using Result = detail::ResultOf<F, Args...>;
    if (flat::in_transform()) return Result(function(args...));

    const auto arguments = std::tie(args...);
    const Tensors inputs = tree::leaves(arguments);
    std::string encoding;
    tree::encode(arguments, true, encoding);
    auto entry = cache.find(typeid(arguments), encoding, inputs);
    if (!entry) {
      std::optional<Result> result;
      flat::Compiled compiled(
          detail::flattened(function, result, args...), inputs,
          dynamic_shapes.empty() ? cache.varying_sizes(typeid(arguments), encoding, inputs) : dynamic_shapes);
      entry = cache.insert({&typeid(arguments), encoding, compiled, std::make_shared<Result>(std::move(*result))});
    }
    return tree::with_leaves(*static_cast<const Result*>(entry->result.get()), entry->compiled(inputs));
  };
}

/// The graph of `function` for arguments like `args`, as text. Nothing is run.
template <typename F, typename... Args>
  requires std::invocable<const F&, const Args&...>
std::string trace(const F& function, const Args&... args) {
  std::optional<detail::ResultOf<F, Args...>> result;
  return flat::trace(detail::flattened(function, result, args...), tree::leaves(std::tie(args...)));
}

/// The plan that `compile(function)` would follow for `args`: guards, regions, kernels and memory.
template <typename F, typename... Args>
std::string explain(const F& function, const Args&... args) {
  std::optional<detail::ResultOf<F, Args...>> result;
  const Tensors inputs = tree::leaves(std::tie(args...));
  return flat::Compiled(detail::flattened(function, result, args...), inputs).explain(inputs);
}

/// `function` as one pure computation, whose writes to its arguments and captured tensors are made at the end, and only
/// if it succeeds. With `remove_views`, no result shares its elements with another tensor.
template <typename F>
auto functionalize(F function, bool remove_views = false) {
  return [=]<typename... Args>(const Args&... args) {
    std::optional<detail::ResultOf<F, Args...>> result;
    Tensors outputs = flat::functionalize(detail::flattened(function, result, args...), tree::leaves(std::tie(args...)),
                                          remove_views);
    return tree::with_leaves(std::move(*result), std::move(outputs));
  };
}

}  // namespace plait
