#pragma once

#include "plait/func/compile.h"

namespace plait {

struct OnnxOptions {
  /// For the tensors of the arguments and of the result, in order. Those that are missing are named by their paths.
  std::vector<std::string> input_names = {};
  std::vector<std::string> output_names = {};
  /// For the tensors that the function captures.
  std::vector<std::pair<std::string, Tensor>> captured_names = {};
  /// Puts the weights in a file beside the model even if they take less than 2 GiB.
  bool external_data = false;
};

namespace flat {

/// `options` is called after `function`, since only then is the tree of results known. It names every tensor.
void export_onnx(const Function& function, const Tensors& inputs, const std::string& path,
                 const DynamicShapes& dynamic_shapes, const std::function<OnnxOptions()>& options);

}  // namespace flat

namespace detail {

/// Appends the path of each leaf of `node`, such as "input.0.weight".
template <typename T>
void add_paths(const T& node, const std::string& path, std::vector<std::string>& paths) {
  if constexpr (tree::Leaf<T>) {
    paths.push_back(path);
  } else if constexpr (requires { std::string(node.begin()->first); }) {
    for (const auto& [key, child] : node) add_paths(child, path + "." + std::string(key), paths);
  } else if constexpr (!tree::Constant<T>) {
    size_t index = 0;
    tree::for_each_child(node,
                         [&](const auto& child) { add_paths(child, path + "." + std::to_string(index++), paths); });
  }
}

/// `names`, followed by the paths of the leaves that they do not reach.
template <typename T>
std::vector<std::string> completed(std::vector<std::string> names, const T& node, const std::string& path) {
  std::vector<std::string> paths;
  add_paths(node, path, paths);
  for (size_t i = names.size(); i < paths.size(); ++i) names.push_back(paths[i]);
  return names;
}

}  // namespace detail

/// Writes `function`, as traced on `args`, to `path` as an ONNX model. Its inputs are the tensors of `args`; its
/// outputs are those of the result, and then the new elements of each tensor that is written to. Nothing is run.
/// Throws, and leaves no file, if ONNX cannot express an operator or the symbols' ranges do not imply a guard.
template <typename F, typename... Args>
void export_onnx(const F& function, const std::tuple<Args...>& args, const std::string& path,
                 const DynamicShapes& dynamic_shapes = {}, OnnxOptions options = {}) {
  std::optional<detail::ResultOf<F, Args...>> result;
  const flat::Function on_lists =
      std::apply([&](const auto&... each) { return detail::flattened(function, result, each...); }, args);
  flat::export_onnx(on_lists, tree::leaves(args), path, dynamic_shapes, [&] {
    options.input_names = detail::completed(options.input_names, args, "input");
    options.output_names = detail::completed(options.output_names, *result, "output");
    return options;
  });
}

}  // namespace plait
