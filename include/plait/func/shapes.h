#pragma once

#include "plait/func/compile.h"
#include "plait/tensor/symbolic.h"

namespace plait {

/// What `function(args...)` would return, as meta tensors, and the errors of its arguments. Nothing is run, allocated
/// or written to. A comparison of symbolic sizes that their ranges do not settle throws `TraceError`.
template <typename F, typename... Args>
auto eval_shape(const F& function, const Args&... args) {
  std::optional<detail::ResultOf<F, Args...>> result;
  Tensors outputs = flat::eval_shape(detail::flattened(function, result, args...), tree::leaves(std::tie(args...)));
  return tree::with_leaves(std::move(*result), std::move(outputs));
}

/// The graph of `function`, with symbols for the dimensions that `dynamic_shapes` names.
template <typename F, typename... Args>
std::string trace(const DynamicShapes& dynamic_shapes, const F& function, const Args&... args) {
  std::optional<detail::ResultOf<F, Args...>> result;
  return flat::trace(detail::flattened(function, result, args...), tree::leaves(std::tie(args...)), dynamic_shapes);
}

/// The plan that `compile(function, dynamic_shapes)` would follow for `args`, with the guards on its symbols.
template <typename F, typename... Args>
std::string explain(const DynamicShapes& dynamic_shapes, const F& function, const Args&... args) {
  std::optional<detail::ResultOf<F, Args...>> result;
  const Tensors inputs = tree::leaves(std::tie(args...));
  return flat::Compiled(detail::flattened(function, result, args...), inputs, dynamic_shapes).explain(inputs);
}

}  // namespace plait
