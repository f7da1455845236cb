#pragma once

#include <array>
#include <initializer_list>
#include <utility>

#include "ops/converters.h"

// How a file adds its operators to the registry:
//
//   const registry::Family kReductions("Reductions", {
//       {"sum(input, dim=None, keepdim=False, *, dtype=None)", &sum},
//       {"max(input, dim, keepdim=False) -> (values, indices)", overload<const Tensor&, int64_t, bool>(&max)},
//       {"clamp|clip(input, min=None, max=None)", &clamp, kInPlace},
//       {"view(input, *size)", &reshape_view},
//       {"float(input)", [](const Tensor& input) { return to(input, float32); }},
//   });
//
// A signature is Python's, with one parameter for each C++ parameter, whose type decides what it accepts (see
// converters.h). A default is None, True, False, a number, inf, a 'string', a dtype's name or a (list, of, those).
// `|` separates aliases, and `->` names the fields of a tuple. Definitions of one name are overloads, tried in order.

namespace plait::registry {

/// Whether there is also a `name_`, which writes the result into the first argument.
enum class Forms : uint8_t { plain, with_in_place };

/// A signature and its function, with the function's type erased.
struct Definition {
  struct ParameterType {
    std::string (*annotation)();
    bool (*accepts)(const Argument&);
  };
  using Erased = void (*)();

  template <typename R, typename... Args>
  Definition(const char* signature, R (*function)(Args...), Forms forms = Forms::plain)
      : signature(signature),
        forms(forms),
        function(reinterpret_cast<Erased>(function)),
        invoke(&invoke_as<R, Args...>),
        types(kTypes<std::remove_cvref_t<Args>...>.data(), sizeof...(Args)),
        result(&result_annotation<std::remove_cvref_t<R>>) {}

  /// For a lambda without captures.
  template <typename Lambda>
    requires std::is_class_v<Lambda>
  Definition(const char* signature, Lambda lambda, Forms forms = Forms::plain)
      : Definition(signature, +lambda, forms) {}

  const char* signature;
  Forms forms;
  Erased function;
  Argument (*invoke)(Erased function, const Argument* arguments);
  std::span<const ParameterType> types;
  std::string (*result)();

 private:
  template <typename... Ts>
  static constexpr std::array<ParameterType, sizeof...(Ts)> kTypes{
      ParameterType{&Converter<Ts>::annotation, &Converter<Ts>::accepts}...};

  // Instantiated once for each function type, not for each operator.
  template <typename R, typename... Args>
  static Argument invoke_as(Erased function, const Argument* arguments) {
    return [&]<size_t... I>(std::index_sequence<I...>) {
      const auto typed = reinterpret_cast<R (*)(Args...)>(function);
      return to_argument(typed(Converter<std::remove_cvref_t<Args>>::from(arguments[I])...));
    }(std::index_sequence_for<Args...>());
  }
};

/// Registers operators under the heading `name`, when the library is loaded.
struct Family {
  Family(std::string_view name, std::initializer_list<Definition> definitions);
};

}  // namespace plait::registry

namespace plait {

inline constexpr auto kInPlace = registry::Forms::with_in_place;

/// Picks the function that takes exactly `Args` out of those that share a name.
template <typename... Args>
struct OverloadPicker {
  template <typename R>
  constexpr auto operator()(R (*function)(Args...)) const {
    return function;
  }
};
template <typename... Args>
inline constexpr OverloadPicker<Args...> overload;

}  // namespace plait
