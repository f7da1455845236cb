#pragma once

#include "plait/core/error.h"
#include "plait/func/flat.h"
#include "plait/func/tree.h"

// Derivatives of functions on trees. The template arguments of `grad<0, 2>(f)` are PyTorch's `argnums`: none means the
// first argument, and several give a tuple. With `has_aux`, the function returns a pair whose second tree is passed
// through undifferentiated.

namespace plait {

struct NoAux {};
struct HasAux {};
inline constexpr HasAux has_aux;

template <typename T>
concept AuxTag = std::same_as<T, NoAux> || std::same_as<T, HasAux>;

namespace detail {

/// References to the arguments at `kArgnums`.
template <size_t... kArgnums, typename Tuple>
auto chosen(Tuple& arguments) {
  if constexpr (sizeof...(kArgnums) == 0) {
    return chosen<0>(arguments);
  } else {
    static_assert(((kArgnums < std::tuple_size_v<Tuple>) && ...), "argnums is out of range for these arguments");
    return std::tie(std::get<kArgnums>(arguments)...);
  }
}

/// The one item of a tuple, or a tuple of copies of several.
template <typename... Ts>
auto unwrapped(const std::tuple<Ts&...>& items) {
  if constexpr (sizeof...(Ts) == 1) {
    return std::get<0>(items);
  } else {
    return std::tuple<std::remove_const_t<Ts>...>(items);
  }
}

/// A call of `function` as the flat transforms see it, and the trees to put their results in.
template <AuxTag Aux, typename F, typename Arguments, size_t... kArgnums>
class Call {
 public:
  Call(const F& function, Arguments arguments) : function_(function), arguments_(std::move(arguments)) {}

  Tensors inputs() const { return tree::leaves(chosen<kArgnums...>(arguments_)); }

  flat::Differentiable differentiable() {
    return [this](const Tensors& variables) {
      Arguments arguments = arguments_;
      tree::with_leaves(chosen<kArgnums...>(arguments), variables);
      const Result result = std::apply(function_, std::move(arguments));
      result_ = tree::skeleton(result);
      if constexpr (kHasAux) {
        return flat::Outputs{tree::leaves(std::get<0>(result)), tree::leaves(std::get<1>(result))};
      } else {
        return flat::Outputs{tree::leaves(result), {}};
      }
    };
  }

  auto input_tree() const { return tree::skeleton(unwrapped(chosen<kArgnums...>(arguments_))); }

  auto value_tree() const {
    if constexpr (kHasAux) {
      return std::get<0>(*result_);
    } else {
      return *result_;
    }
  }

  /// `items`, followed by the auxiliary tree if there is one: a tuple, unless that leaves only one.
  template <typename... Ts>
  auto with_aux(Tensors& aux, const Ts&... items) const {
    if constexpr (kHasAux) {
      return std::make_tuple(items..., tree::with_leaves(std::get<1>(*result_), std::move(aux)));
    } else {
      return unwrapped(std::tie(items...));
    }
  }

  /// The tree of values, with a tree of inputs in place of each.
  auto jacobian(flat::Derivatives found) const {
    auto next = found.derivatives.begin();
    const auto next_row = [&] { return tree::map(input_tree(), [&](const Tensor&) { return *next++; }); };
    return with_aux(found.outputs.aux, tree::graft(value_tree(), next_row));
  }

 private:
  static constexpr bool kHasAux = std::same_as<Aux, HasAux>;
  using Result = std::decay_t<decltype(std::apply(std::declval<const F&>(), std::declval<Arguments>()))>;

  const F& function_;
  Arguments arguments_;
  std::optional<Result> result_;
};

template <AuxTag Aux, size_t... kArgnums, typename F, typename... Args>
auto call(const F& function, const Args&... args) {
  return Call<Aux, F, decltype(std::make_tuple(args...)), kArgnums...>(function, std::make_tuple(args...));
}

/// A call that is differentiated by all of `primals`, as one argument.
template <AuxTag Aux, typename F, typename... Ts>
auto spread_call(const F& function, const std::tuple<Ts...>& primals) {
  return [&]<size_t... kAll>(std::index_sequence<kAll...>) {
    return Call<Aux, F, std::tuple<Ts...>, kAll...>(function, primals);
  }(std::index_sequence_for<Ts...>());
}

template <typename T>
Tensors matching_leaves(const T& given, const T& expected, const char* complaint) {
  if (!tree::same_structure(given, expected)) throw ValueError(complaint);
  return tree::leaves(given);
}

}  // namespace detail

/// The gradient of a function that returns a real 0-d tensor. With `has_aux` it gives (gradient, aux).
template <size_t... kArgnums, typename F, AuxTag Aux = NoAux>
auto grad(F function, Aux /*aux*/ = {}) {
  return [function](const auto&... args) {
    auto call = detail::call<Aux, kArgnums...>(function, args...);
    flat::Derivatives found = flat::grad(call.differentiable(), call.inputs(), false);
    return call.with_aux(found.outputs.aux, tree::with_leaves(call.input_tree(), std::move(found.derivatives)));
  };
}

/// Gives (gradient, value), or with `has_aux` (gradient, (value, aux)).
template <size_t... kArgnums, typename F, AuxTag Aux = NoAux>
auto grad_and_value(F function, Aux /*aux*/ = {}) {
  return [function](const auto&... args) {
    auto call = detail::call<Aux, kArgnums...>(function, args...);
    flat::Derivatives found = flat::grad(call.differentiable(), call.inputs(), true);
    return std::make_tuple(tree::with_leaves(call.input_tree(), std::move(found.derivatives)),
                           call.with_aux(found.outputs.aux, found.outputs.values[0]));
  };
}

/// Gives (output, pull_back[, aux]). `pull_back` maps a cotangent, shaped like the output, to a tuple with one for
/// each of `primals`.
template <typename F, AuxTag Aux, typename... Primals>
auto vjp(const F& function, Aux /*aux*/, const Primals&... primals) {
  const auto arguments = std::make_tuple(primals...);
  auto call = detail::spread_call<Aux>(function, arguments);
  flat::Linearized linear = flat::vjp(call.differentiable(), call.inputs());
  using Output = decltype(call.value_tree());
  const auto pull_back = [apply = std::move(linear.apply), output = call.value_tree(),
                          inputs = tree::skeleton(arguments)](const Output& cotangent) {
    return tree::with_leaves(inputs, apply(detail::matching_leaves(
                                         cotangent, output, "vjp: the cotangent's tree differs from the output's")));
  };
  return call.with_aux(linear.outputs.aux, tree::with_leaves(call.value_tree(), linear.outputs.values), pull_back);
}

template <typename F, typename First, typename... Rest>
  requires(!AuxTag<First>)
auto vjp(const F& function, const First& first, const Rest&... rest) {
  return vjp(function, NoAux(), first, rest...);
}

/// Gives (output, its tangent[, aux]). A `std::tuple` holds several arguments; any other tree is the only one.
template <typename F, typename Primals, AuxTag Aux = NoAux>
auto jvp(const F& function, const Primals& primals, const std::type_identity_t<Primals>& tangents, Aux aux = {}) {
  if constexpr (tree::kIs<Primals, std::tuple>) {
    auto call = detail::spread_call<Aux>(function, primals);
    flat::Derivatives found =
        flat::jvp(call.differentiable(), call.inputs(),
                  detail::matching_leaves(tangents, primals, "jvp: the tangents' tree differs from the primals'"));
    return call.with_aux(found.outputs.aux, tree::with_leaves(call.value_tree(), found.outputs.values),
                         tree::with_leaves(call.value_tree(), found.derivatives));
  } else {
    return jvp(function, std::make_tuple(primals), std::make_tuple(tangents), aux);
  }
}

/// Gives (output, push_forward). `push_forward` maps tangents, shaped like `primals`, to the output's, without
/// computing the output again.
template <typename F, typename... Primals>
auto linearize(const F& function, const Primals&... primals) {
  const auto arguments = std::make_tuple(primals...);
  auto call = detail::spread_call<NoAux>(function, arguments);
  flat::Linearized linear = flat::linearize(call.differentiable(), call.inputs());
  const auto push_forward = [apply = std::move(linear.apply), output = call.value_tree(),
                             inputs = tree::skeleton(arguments)](const Primals&... tangents) {
    return tree::with_leaves(output,
                             apply(detail::matching_leaves(std::make_tuple(tangents...), inputs,
                                                           "linearize: the tangents' tree differs from the primals'")));
  };
  return std::make_tuple(tree::with_leaves(call.value_tree(), linear.outputs.values), push_forward);
}

/// The Jacobian by reverse mode, which suits few outputs: the output's tree, with the input's in place of each leaf.
/// A block has the shape output.shape + input.shape. At most `chunk_size` rows are computed at a time.
template <size_t... kArgnums, typename F, AuxTag Aux = NoAux>
auto jacrev(F function, Aux /*aux*/ = {}, std::optional<int64_t> chunk_size = {}) {
  return [=](const auto&... args) {
    auto call = detail::call<Aux, kArgnums...>(function, args...);
    return call.jacobian(flat::jacrev(call.differentiable(), call.inputs(), chunk_size));
  };
}

/// The Jacobian by forward mode, which suits few inputs.
template <size_t... kArgnums, typename F, AuxTag Aux = NoAux>
auto jacfwd(F function, Aux /*aux*/ = {}, flat::VmapOptions options = {}) {
  return [=](const auto&... args) {
    auto call = detail::call<Aux, kArgnums...>(function, args...);
    return call.jacobian(flat::jacfwd(call.differentiable(), call.inputs(), options));
  };
}

/// The second derivatives, by forward mode over reverse mode.
template <size_t... kArgnums, typename F>
auto hessian(F function) {
  return jacfwd<kArgnums...>(jacrev<kArgnums...>(std::move(function)));
}

/// For each element of the output, the trace of its Hessian, which is never formed.
template <size_t... kArgnums, typename F, AuxTag Aux = NoAux>
auto laplacian(F function, Aux /*aux*/ = {}) {
  return [function](const auto&... args) {
    auto call = detail::call<Aux, kArgnums...>(function, args...);
    flat::Derivatives found = flat::laplacian(call.differentiable(), call.inputs());
    return call.with_aux(found.outputs.aux, tree::with_leaves(call.value_tree(), std::move(found.derivatives)));
  };
}

}  // namespace plait
