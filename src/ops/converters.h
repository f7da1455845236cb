#pragma once

#include <tuple>

#include "ops/registry.h"

// Between `Argument` and the types that operators take and return.

namespace plait::registry {

/// How an argument becomes a `T`: its Python `annotation()`, whether it `accepts(argument)`, and the value
/// `from(argument)`. A file may specialize it for a type of its own.
template <typename T>
struct Converter;

/// The converters that converters.cpp defines.
template <typename T>
struct BasicConverter {
  static std::string annotation();
  static bool accepts(const Argument& argument);
  static T from(const Argument& argument);
};

template <typename T, typename... Ts>
concept OneOf = (std::same_as<T, Ts> || ...);

/// A parameter that takes no number, so that a later overload can.
struct StrictTensor : Tensor {};

/// A `Tensor` takes a number too, and a number takes a 0-d integer tensor, which is read. `IntOrInts` takes None as
/// the empty list, and `Argument` takes anything.
template <OneOf<Tensor, StrictTensor, Scalar, Number, Size, int64_t, double, bool, DType, std::string_view, IntOrInts,
                Argument>
              T>
struct Converter<T> : BasicConverter<T> {};

template <typename T>
struct Converter<std::optional<T>> {
  static std::string annotation() { return Converter<T>::annotation() + " | None"; }
  static bool accepts(const Argument& argument) {
    return argument.is<std::monostate>() || Converter<T>::accepts(argument);
  }
  static std::optional<T> from(const Argument& argument) {
    if (argument.is<std::monostate>()) return std::nullopt;
    return Converter<T>::from(argument);
  }
};

/// The items of a list; anything else is a list of itself.
std::span<const Argument> items_of(const Argument& argument);

/// As in PyTorch, one number stands for a list of one, but one tensor does not.
template <typename T>
struct Converter<std::vector<T>> {
  static std::string annotation() { return "Sequence[" + Converter<T>::annotation() + "]"; }
  static bool accepts(const Argument& argument) {
    for (const Argument& item : items_of(argument)) {
      if (!Converter<T>::accepts(item)) return false;
    }
    return !argument.is<Tensor>();
  }
  static std::vector<T> from(const Argument& argument) {
    std::vector<T> items;
    items.reserve(items_of(argument).size());
    for (const Argument& item : items_of(argument)) items.push_back(Converter<T>::from(item));
    return items;
  }
};

/// An undefined tensor becomes None.
Argument to_argument(Tensor tensor);
Argument to_argument(const Tensors& tensors);
Argument to_argument(const Shape& shape);
Argument to_argument(bool flag);
Argument to_argument(DType dtype);
Argument to_argument(Argument argument);
template <typename... Ts>
Argument to_argument(const std::tuple<Ts...>& tensors) {
  return to_argument(std::apply([](const Ts&... each) { return Tensors{each...}; }, tensors));
}

/// The Python annotation of what `to_argument` makes of an `R`.
template <typename R>
std::string result_annotation() {
  if constexpr (requires { std::tuple_size<R>::value; }) {
    std::string items = "Tensor";
    for (size_t i = 1; i < std::tuple_size_v<R>; ++i) items += ", Tensor";
    return "tuple[" + items + "]";
  } else if constexpr (OneOf<R, Tensors, Shape>) {
    return "tuple[" + Converter<typename R::value_type>::annotation() + ", ...]";
  } else {
    return Converter<R>::annotation();
  }
}

}  // namespace plait::registry
