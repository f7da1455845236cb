#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "plait/ops/arguments.h"

// The operators by name, for the front ends. An operator's file adds it: see define.h.

namespace plait::registry {

/// An argument or a result. Lists and tuples are both `List`; `std::monostate` is None.
///
/// `__getitem__(input, indices)` and `__setitem__(input, indices, value)` take the items between the brackets as one
/// `List`, so a front end wraps a key that is not a tuple. A `List` inside it holds positions or a mask.
struct Argument {
  using List = std::vector<Argument>;
  std::variant<std::monostate, Tensor, Scalar, Size, DType, std::string, List, Slice, Ellipsis> value;

  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(value);
  }
  template <typename T>
  const T& as() const {
    return std::get<T>(value);
  }
};

struct Keyword {
  std::string_view name;
  Argument value;
};

struct Parameter {
  std::string name;
  /// As a Python annotation, such as "Tensor | None" or "Sequence[int]".
  std::string annotation;
  std::optional<Argument> default_value;
  bool keyword_only = false;
  /// Written `*name`: it takes one list, or the remaining positional arguments as one.
  bool variadic = false;
  /// Whether an argument converts to the C++ parameter's type.
  bool (*accepts)(const Argument&) = nullptr;
};

struct Overload {
  /// As it was defined, such as "sum(input, dim=None, keepdim=False, *, dtype=None)".
  std::string signature;
  std::vector<Parameter> parameters;
  /// As a Python annotation.
  std::string result_annotation;
  /// The names of a tuple's fields, such as "values" and "indices"; empty for other results.
  std::vector<std::string> result_names;
  /// Takes one accepted argument for each parameter.
  std::function<Argument(std::span<const Argument>)> invoke;
};

struct Operator {
  /// PyTorch's name without "torch.", "nn.functional." or "Tensor.": "add", "add_", "linear", "linalg.solve".
  std::string name;
  /// The heading that it is listed under.
  std::string family;
  std::vector<Overload> overloads;

  /// Binds as Python does and runs the first overload that fits, or throws `TypeError`. As in PyTorch, a variadic
  /// list may be spread (`x.view(2, 3)`), NumPy's keywords (`axis`, `keepdims`) stand for `dim` and
  /// `keepdim`, and every operator takes `out=`.
  Argument call(Argument::List positional, std::vector<Keyword> keywords = {}) const;
};

/// Null if there is none.
const Operator* find(std::string_view name);
/// Sorted by name.
std::vector<const Operator*> all();

}  // namespace plait::registry
