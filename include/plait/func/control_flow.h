#pragma once

#include "plait/core/error.h"
#include "plait/func/flat_control_flow.h"
#include "plait/func/tree.h"

// Branches and loops on trees, which every transform and `compile` see through. Each function passed in is called
// exactly once, on recorded tensors. It may read tensors from outside, but not write to them.

namespace plait {
namespace detail {

/// The leaves of `tree`, which has to have the structure and the constants of `model`: only tensors change at run time.
template <typename T>
Tensors leaves_like(const T& model, const T& tree, std::string_view subject) {
  std::string expected;
  std::string found;
  tree::encode(model, /*constants=*/true, expected);
  tree::encode(tree, /*constants=*/true, found);
  if (found != expected) throw ValueError(std::string(subject) + " may differ only in the elements of their tensors");
  return tree::leaves(tree);
}

}  // namespace detail

/// `if_true()` if `predicate`, a bool with one element, holds, else `if_false()`. The branch that is not taken throws
/// nothing and puts no NaN into a derivative, also where the predicate differs by example.
template <typename IfTrue, typename IfFalse>
auto cond(const Tensor& predicate, const IfTrue& if_true, const IfFalse& if_false) {
  using Result = std::decay_t<decltype(if_true())>;
  std::optional<Result> model;
  const auto first = [&] {
    const Result result = if_true();
    model = tree::skeleton(result);
    return tree::leaves(result);
  };
  const auto second = [&] {
    return detail::leaves_like<Result>(*model, if_false(), "cond: the two branches' results");
  };
  Tensors results = flat::cond(predicate, first, second);
  return tree::with_leaves(std::move(*model), std::move(results));
}

using flat::ScanOptions;

/// Runs `[carry, y] = step(carry, x)` for each `x` along the first dimension of `xs`, and gives the last carry and the
/// stacked `y`s. `std::tuple()` stands for no `xs` or no `y`.
template <typename Step, typename Carry, typename Xs>
auto scan(const Step& step, const Carry& init, const Xs& xs, const ScanOptions& options = {}) {
  using Y = std::decay_t<std::tuple_element_t<1, decltype(step(init, xs))>>;
  const auto before = std::pair(init, xs);
  std::optional<std::pair<Carry, Y>> after;
  const auto flat_step = [&](const Tensors& inputs) {
    const auto [carry, x] = tree::with_leaves(before, inputs);
    const auto [next, y] = step(carry, x);
    Tensors results = detail::leaves_like<Carry>(init, next, "scan: the initial carry and the next one");
    for (const Tensor& leaf : tree::leaves(y)) results.push_back(leaf);
    after = tree::skeleton(std::pair<Carry, Y>(init, y));
    return results;
  };
  Tensors results = flat::scan(flat_step, tree::leaves(init), tree::leaves(xs), options);
  return tree::with_leaves(std::move(*after), std::move(results));
}

/// Runs `carry = step(carry)` while `condition(carry)` holds, and gives the last carry. Under `vmap` each example
/// stops by itself. It has forward-mode derivatives only.
template <typename Condition, typename Step, typename Carry>
Carry while_loop(const Condition& condition, const Step& step, const Carry& init) {
  const auto holds = [&](const Tensors& inputs) -> Tensor { return condition(tree::with_leaves(init, inputs)); };
  const auto flat_step = [&](const Tensors& inputs) {
    return detail::leaves_like<Carry>(init, step(tree::with_leaves(init, inputs)),
                                      "while_loop: the initial carry and the next one");
  };
  return tree::with_leaves(init, flat::while_loop(holds, flat_step, tree::leaves(init)));
}

/// `function`, but reverse mode computes its intermediate values again instead of keeping them.
template <typename F>
auto checkpoint(F function) {
  return [=](const auto&... args) {
    std::optional<std::decay_t<decltype(function(args...))>> model;
    Tensors results = flat::checkpoint([&] {
      const auto result = function(args...);
      model = tree::skeleton(result);
      return tree::leaves(result);
    });
    return tree::with_leaves(std::move(*model), std::move(results));
  };
}

}  // namespace plait
