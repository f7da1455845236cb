#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "plait/tensor/tensor.h"

// The operators by name, for the front ends. An operator's file adds it: see define.h.

namespace plait::registry {

/// An argument or a result. Lists and tuples are both `List`; `std::monostate` is None.
struct Argument {
  using List = std::vector<Argument>;
  std::variant<std::monostate, Tensor, Scalar, Size, DType, std::string, List> value;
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
  /// Whether an argument converts to the C++ parameter's type.
  bool (*accepts)(const Argument&) = nullptr;
};

struct Overload {
  /// As it was defined, such as "sum(input, dim=None, keepdim=False, *, dtype=None)".
  std::string signature;
  std::vector<Parameter> parameters;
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

  /// Binds as Python does and runs the first overload that fits, or throws `TypeError`. As in PyTorch, a trailing
  /// list of integers may be spread (`x.view(2, 3)`), NumPy's keywords (`axis`, `keepdims`) stand for `dim` and
  /// `keepdim`, and every operator takes `out=`.
  Argument call(Argument::List positional, std::vector<Keyword> keywords = {}) const;
};

/// Null if there is none.
const Operator* find(std::string_view name);
/// Sorted by name.
std::vector<const Operator*> all();

}  // namespace plait::registry
