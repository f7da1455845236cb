#include "ops/converters.h"

#include "primitives/constants.h"
#include "tensor/meta.h"
#include "tensor/operation.h"

namespace plait::registry {
namespace {

bool is_scalar_of(const Argument& argument, DType dtype) {
  return argument.is<Scalar>() && argument.as<Scalar>().dtype() == dtype;
}

/// A floating tensor never stands for a number: reading it would silently drop its derivative.
bool is_whole_number(const Argument& argument) {
  if (!argument.is<Tensor>()) return is_scalar_of(argument, int64) || argument.is<Size>();
  return argument.as<Tensor>().dim() == 0 && is_integer(argument.as<Tensor>().dtype());
}

bool is_symbolic(const Argument& argument) {
  return argument.is<Tensor>() && is_symbolic_number(argument.as<Tensor>());
}

bool is_number(const Argument& argument) {
  return argument.is<Scalar>() || is_whole_number(argument) || is_symbolic(argument);
}

Scalar number_in(const Argument& argument) {
  if (argument.is<Scalar>()) return argument.as<Scalar>();
  return argument.is<Size>() ? Scalar(argument.as<Size>().value()) : argument.as<Tensor>().item();
}

}  // namespace

template <typename T>
std::string BasicConverter<T>::annotation() {
  if constexpr (OneOf<T, Tensor, StrictTensor>) return "Tensor";
  if constexpr (OneOf<T, Scalar, Number>) return "Number";
  if constexpr (OneOf<T, Size, int64_t>) return "int";
  if constexpr (OneOf<T, double>) return "float";
  if constexpr (OneOf<T, bool>) return "bool";
  if constexpr (OneOf<T, DType>) return "dtype";
  if constexpr (OneOf<T, std::string_view>) return "str";
  if constexpr (OneOf<T, IntOrInts>) return "int | Sequence[int] | None";
  return "Any";
}

template <typename T>
bool BasicConverter<T>::accepts(const Argument& argument) {
  if constexpr (OneOf<T, Tensor>) return argument.is<Tensor>() || is_number(argument);
  if constexpr (OneOf<T, StrictTensor>) return argument.is<Tensor>();
  if constexpr (OneOf<T, Scalar, Number>) return is_number(argument);
  if constexpr (OneOf<T, Size, int64_t>) return is_whole_number(argument);
  if constexpr (OneOf<T, double>) return is_number(argument) && !is_scalar_of(argument, complex128);
  if constexpr (OneOf<T, bool>)
    return is_scalar_of(argument, bool_) || (is_symbolic(argument) && argument.as<Tensor>().dtype() == bool_);
  if constexpr (OneOf<T, DType>) return argument.is<DType>();
  if constexpr (OneOf<T, std::string_view>) return argument.is<std::string>();
  if constexpr (OneOf<T, IntOrInts>) return argument.is<std::monostate>() || Converter<Ints>::accepts(argument);
  return true;
}

template <typename T>
T BasicConverter<T>::from(const Argument& argument) {
  if constexpr (OneOf<T, Tensor>) {
    if (argument.is<Tensor>()) return argument.as<Tensor>();
    const bool is_symbolic = argument.is<Size>() && argument.as<Size>().is_symbolic();
    return is_symbolic ? symbolic_number(ir::size_value(argument.as<Size>())) : Tensor(number_in(argument));
  } else if constexpr (OneOf<T, StrictTensor>) {
    return {argument.as<Tensor>()};
  } else if constexpr (OneOf<T, Scalar>) {
    return number_in(argument);
  } else if constexpr (OneOf<T, Number>) {
    return argument.is<Size>() ? Number(argument.as<Size>()) : Number(number_in(argument));
  } else if constexpr (OneOf<T, Size>) {
    return argument.is<Size>() ? argument.as<Size>() : Size(number_in(argument).to_int());
  } else if constexpr (OneOf<T, int64_t>) {
    return number_in(argument).to_int();
  } else if constexpr (OneOf<T, double>) {
    return number_in(argument).to_double();
  } else if constexpr (OneOf<T, bool>) {
    return number_in(argument).to_bool();
  } else if constexpr (OneOf<T, DType>) {
    return argument.as<DType>();
  } else if constexpr (OneOf<T, std::string_view>) {
    return argument.as<std::string>();
  } else if constexpr (OneOf<T, IntOrInts>) {
    return argument.is<std::monostate>() ? Ints() : Converter<Ints>::from(argument);
  } else {
    return argument;
  }
}

template struct BasicConverter<Tensor>;
template struct BasicConverter<StrictTensor>;
template struct BasicConverter<Scalar>;
template struct BasicConverter<Number>;
template struct BasicConverter<Size>;
template struct BasicConverter<int64_t>;
template struct BasicConverter<double>;
template struct BasicConverter<bool>;
template struct BasicConverter<DType>;
template struct BasicConverter<std::string_view>;
template struct BasicConverter<IntOrInts>;
template struct BasicConverter<Argument>;

std::span<const Argument> items_of(const Argument& argument) {
  if (argument.is<Argument::List>()) return argument.as<Argument::List>();
  return {&argument, 1};
}

Argument to_argument(Tensor tensor) { return tensor.defined() ? Argument{std::move(tensor)} : Argument{}; }

Argument to_argument(const Tensors& tensors) {
  Argument::List items;
  items.reserve(tensors.size());
  for (const Tensor& tensor : tensors) items.push_back(to_argument(tensor));
  return {std::move(items)};
}

Argument to_argument(const Shape& shape) {
  Argument::List items;
  items.reserve(shape.size());
  for (Size size : shape) items.emplace_back(size);
  return {std::move(items)};
}

Argument to_argument(bool flag) { return {Scalar(flag)}; }
Argument to_argument(DType dtype) { return {dtype}; }
Argument to_argument(Argument argument) { return argument; }

}  // namespace plait::registry
