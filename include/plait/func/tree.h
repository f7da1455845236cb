#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "plait/core/error.h"
#include "plait/tensor/tensor.h"

/// Arguments and results are trees. A leaf is a `Tensor`; numbers, enumerations and strings are constants, which pass
/// through. The nodes are `vector`, `array`, `tuple`, `pair`, `map`, `optional`, and any struct that ties its fields:
///
///     struct Layer {
///       Tensor weight, bias;
///       auto tie() { return std::tie(weight, bias); }
///     };
namespace plait::tree {

template <typename T>
concept Leaf = std::same_as<T, Tensor>;
template <typename T>
concept Constant = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_convertible_v<T, std::string_view>;
template <typename T>
concept Struct = requires(T node) { node.tie(); };
template <typename T>
concept TupleLike = requires { std::tuple_size<T>::value; };

/// Whether `T` is an instance of `Template`.
template <typename T, template <typename...> typename Template>
inline constexpr bool kIs = false;
template <typename... Ts, template <typename...> typename Template>
inline constexpr bool kIs<Template<Ts...>, Template> = true;

/// Calls `visit` on each child of `node`, in order.
template <typename T, typename Visit>
void for_each_child(T& node, const Visit& visit) {
  using Node = std::remove_const_t<T>;
  if constexpr (Struct<Node>) {
    // One `tie` serves constant trees too, since their visitors only read.
    std::apply([&](auto&... fields) { (visit(fields), ...); }, const_cast<Node&>(node).tie());
  } else if constexpr (TupleLike<Node>) {
    std::apply([&](auto&... items) { (visit(items), ...); }, node);
  } else if constexpr (kIs<Node, std::map>) {
    for (auto& entry : node) visit(entry.second);
  } else if constexpr (kIs<Node, std::optional>) {
    if (node) visit(*node);
  } else {
    static_assert(kIs<Node, std::vector>,
                  "this type is no tree of tensors: give it a tie() member, or capture it in the function");
    for (auto&& item : node) visit(item);
  }
}

/// Calls `visit` on each tensor of `tree`, from left to right.
template <typename T, typename Visit>
void for_each_leaf(T& tree, const Visit& visit) {
  if constexpr (Leaf<std::remove_const_t<T>>) {
    visit(tree);
  } else if constexpr (!Constant<std::remove_const_t<T>>) {
    for_each_child(tree, [&](auto& child) { for_each_leaf(child, visit); });
  }
}

/// The tensors of `tree`, from left to right.
template <typename T>
Tensors leaves(const T& tree) {
  Tensors found;
  for_each_leaf(tree, [&](const Tensor& leaf) { found.push_back(leaf); });
  return found;
}

/// `tree` with its leaves replaced by the first of `leaves`, in order.
template <typename T>
T with_leaves(T tree, Tensors leaves) {
  size_t next = 0;
  for_each_leaf(tree, [&](Tensor& leaf) { leaf = std::move(leaves.at(next++)); });
  return tree;
}

/// The structure of `tree` and its constants, with undefined leaves.
template <typename T>
T skeleton(T tree) {
  for_each_leaf(tree, [](Tensor& leaf) { leaf = Tensor(); });
  return tree;
}

/// Appends bytes that tell `tree` from the others of its type by structure, and with `constants` by those as well.
template <typename T>
void encode(const T& tree, bool constants, std::string& bytes) {
  if constexpr (std::is_convertible_v<T, std::string_view>) {
    encode(std::string_view(tree).size(), constants, bytes);
    if (constants) bytes += tree;
  } else if constexpr (Constant<T>) {
    if (constants) bytes.append(reinterpret_cast<const char*>(&tree), sizeof(T));
  } else if constexpr (!Leaf<T>) {
    if constexpr (kIs<T, std::optional>) encode(tree.has_value(), true, bytes);
    if constexpr (kIs<T, std::vector> || kIs<T, std::map>) encode(tree.size(), true, bytes);
    if constexpr (kIs<T, std::map>) {
      for (const auto& entry : tree) encode(entry.first, true, bytes);
    }
    for_each_child(tree, [&](const auto& child) { encode(child, constants, bytes); });
  }
}

/// Whether the two have the same lengths, keys and present optionals, whatever their tensors and constants are.
template <typename T>
bool same_structure(const T& a, const T& b) {
  std::string first;
  std::string second;
  encode(a, false, first);
  encode(b, false, second);
  return first == second;
}

/// `tree` with each leaf replaced by `function` of it and of what stands in its place in each of `others`.
template <typename T, typename Function, std::same_as<T>... Others>
T map(T tree, const Function& function, const Others&... others) {
  if ((!same_structure(tree, others) || ...)) throw ValueError("tree::map: the trees differ in their lengths or keys");
  const std::tuple<decltype(leaves(others))...> columns{leaves(others)...};
  size_t next = 0;
  for_each_leaf(tree, [&](Tensor& leaf) {
    leaf = std::apply([&](const auto&... column) { return function(leaf, column[next]...); }, columns);
    ++next;
  });
  return tree;
}

/// `tree` with each leaf replaced by the tree that `next` gives. A struct that cannot hold those becomes a tuple.
template <typename T, typename Next>
auto graft(T tree, const Next& next) {  // NOLINT(performance-unnecessary-value-param): some kinds of tree are changed.
  if constexpr (Leaf<T>) {
    return next();
  } else if constexpr (Constant<T>) {
    return tree;
  } else if constexpr (Leaf<decltype(next())>) {
    return map(std::move(tree), [&](const Tensor&) { return next(); });
  } else if constexpr (Struct<T>) {
    return graft(std::apply([](const auto&... fields) { return std::make_tuple(fields...); }, tree.tie()), next);
  } else if constexpr (TupleLike<T>) {
    // Braces fix the order of evaluation.
    return std::apply(
        [&](const auto&... items) { return std::tuple<decltype(graft(items, next))...>{graft(items, next)...}; }, tree);
  } else if constexpr (kIs<T, std::map>) {
    std::map<typename T::key_type, decltype(graft(tree.begin()->second, next))> grafted;
    for (const auto& [key, item] : tree) grafted.emplace(key, graft(item, next));
    return grafted;
  } else if constexpr (kIs<T, std::optional>) {
    return tree ? std::optional(graft(*tree, next)) : std::nullopt;
  } else {
    std::vector<decltype(graft(tree[0], next))> grafted;
    for (const auto& item : tree) grafted.push_back(graft(item, next));
    return grafted;
  }
}

}  // namespace plait::tree
