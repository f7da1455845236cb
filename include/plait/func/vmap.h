#pragma once

#include <initializer_list>

#include "plait/func/flat.h"
#include "plait/func/tree.h"

namespace plait {

using flat::Randomness;
using flat::VmapOptions;

/// In `in_dims` or `out_dims`: no batch dimension.
inline constexpr std::nullopt_t none = std::nullopt;

/// Where the batch lies in a tree: one dimension or `none` for all its tensors, or a list with an entry for each
/// child, as in `{none, 0, {0, 1}}`.
class BatchDims {
 public:
  BatchDims(int64_t dim) : dim_(dim) {}
  BatchDims(std::nullopt_t /*none*/) {}
  BatchDims(std::initializer_list<BatchDims> children) : children_(children) {}

  /// Appends a dimension for each leaf of `tree`. Errors call this `name`.
  template <typename T>
  void spread(const T& tree, std::string_view name, flat::Dims& dims) const {
    if (children_.empty()) {
      tree::for_each_leaf(tree, [&](const Tensor&) { dims.push_back(dim_); });
    } else if constexpr (tree::Leaf<T> || tree::Constant<T>) {
      require_children(1, name);
      children_[0].spread(tree, name, dims);
    } else {
      size_t count = 0;
      tree::for_each_child(tree, [&](const auto&) { ++count; });
      require_children(count, name);
      const BatchDims* next = children_.data();
      tree::for_each_child(tree, [&](const auto& child) { next++->spread(child, name, dims); });
    }
  }

 private:
  void require_children(size_t count, std::string_view name) const;

  flat::Dim dim_;
  std::vector<BatchDims> children_;
};

/// Maps `function`, written for one example, over a dimension of its arguments, without a loop. `in_dims` follows the
/// arguments and `out_dims` the result. Tensors that the function captures are shared by all examples.
template <typename F>
auto vmap(F function, BatchDims in_dims = 0, BatchDims out_dims = 0, VmapOptions options = {}) {
  return [=](const auto&... args) {
    const auto arguments = std::make_tuple(args...);
    flat::Dims dims;
    in_dims.spread(arguments, "in_dims", dims);
    std::optional<std::decay_t<decltype(std::apply(function, arguments))>> result;
    const auto one_example = [&](const Tensors& examples) {
      const auto output = std::apply(function, tree::with_leaves(arguments, examples));
      flat::MappedOutputs mapped{tree::leaves(output), {}};
      out_dims.spread(output, "out_dims", mapped.out_dims);
      result = tree::skeleton(output);
      return mapped;
    };
    Tensors outputs = flat::vmap(one_example, tree::leaves(arguments), dims, options);
    return tree::with_leaves(std::move(*result), std::move(outputs));
  };
}

}  // namespace plait
