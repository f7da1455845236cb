#include <algorithm>
#include <array>

#include "callback.h"
#include "core/require.h"
#include "plait/func/flat.h"

namespace plait::python {
namespace {

/// `function` returns its values and its auxiliary results.
flat::Differentiable differentiable(nb::handle function) {
  return [function](const Tensors& inputs) {
    auto [values, aux] = call_back<std::pair<Tensors, Tensors>>(function, inputs);
    return flat::Outputs{std::move(values), std::move(aux)};
  };
}

std::tuple<Tensors, Tensors, Tensors> unpack(flat::Derivatives result) {
  return {std::move(result.derivatives), std::move(result.outputs.values), std::move(result.outputs.aux)};
}

std::tuple<FlatFunction, Tensors, Tensors> unpack(flat::Linearized result) {
  return {FlatFunction{std::move(result.apply)}, std::move(result.outputs.values), std::move(result.outputs.aux)};
}

Tensors vmap(nb::handle function, const Tensors& inputs, const flat::Dims& in_dims, std::optional<int64_t> chunk_size,
             flat::Randomness randomness) {
  const auto mapped = [function](const Tensors& examples) {
    auto [outputs, out_dims] = call_back<std::pair<Tensors, flat::Dims>>(function, examples);
    return flat::MappedOutputs{std::move(outputs), std::move(out_dims)};
  };
  return flat::vmap(mapped, inputs, in_dims, {chunk_size, randomness});
}

/// As `functools.update_wrapper` without the attributes, since `wrapped` may be a module with its weights there. A
/// transform is often made for one call, which the module's `__getattr__` would make take twice as long.
nb::object imitate(nb::object wrapper, nb::handle wrapped) {
  require<TypeError>(PyCallable_Check(wrapped.ptr()) != 0, "expected a function to transform, but got {}",
                     kind_of(wrapped));
  static const std::array names{"__module__", "__name__", "__qualname__", "__doc__", "__annotations__", "__wrapped__"};
  static const auto keys = [] {
    std::array<nb::handle, names.size()> interned;
    std::ranges::transform(names, interned.begin(), PyUnicode_InternFromString);
    return interned;
  }();
  const bool is_instance =
      PyType_HasFeature(Py_TYPE(wrapped.ptr()), Py_TPFLAGS_HEAPTYPE) && !PyType_Check(wrapped.ptr());
  for (const nb::handle key : std::span(keys).first(keys.size() - 1)) {
    const nb::object value =
        nb::steal((is_instance ? PyObject_GenericGetAttr : PyObject_GetAttr)(wrapped.ptr(), key.ptr()));
    if (value.is_valid()) {
      nb::setattr(wrapper, key, value);
    } else {
      PyErr_Clear();
    }
  }
  nb::setattr(wrapper, keys.back(), wrapped);
  return wrapper;
}

}  // namespace

void bind_transforms(nb::module_& module) {
  nb::class_<FlatFunction>(module, "FlatFunction")
      .def("__call__", [](const FlatFunction& self, const Tensors& inputs) { return self.call(inputs); }, WithoutGil());

  nb::enum_<flat::Randomness>(module, "Randomness")
      .value("error", flat::Randomness::error)
      .value("same", flat::Randomness::same)
      .value("different", flat::Randomness::different);

  const auto def = [&](const char* name, auto function) { module.def(name, +function, WithoutGil()); };
  def("vmap", &vmap);
  def("grad", [](nb::handle function, const Tensors& inputs, bool with_value) {
    return unpack(flat::grad(differentiable(function), inputs, with_value));
  });
  def("jvp", [](nb::handle function, const Tensors& inputs, const Tensors& tangents) {
    return unpack(flat::jvp(differentiable(function), inputs, tangents));
  });
  def("vjp",
      [](nb::handle function, const Tensors& inputs) { return unpack(flat::vjp(differentiable(function), inputs)); });
  def("linearize", [](nb::handle function, const Tensors& inputs) {
    return unpack(flat::linearize(differentiable(function), inputs));
  });
  def("jacrev", [](nb::handle function, const Tensors& inputs, std::optional<int64_t> chunk_size) {
    return unpack(flat::jacrev(differentiable(function), inputs, chunk_size));
  });
  def("jacfwd", [](nb::handle function, const Tensors& inputs, flat::Randomness randomness) {
    return unpack(flat::jacfwd(differentiable(function), inputs, {.randomness = randomness}));
  });
  def("laplacian", [](nb::handle function, const Tensors& inputs) {
    return unpack(flat::laplacian(differentiable(function), inputs));
  });
  def("functionalize", [](nb::handle function, const Tensors& inputs, bool remove_views) {
    return flat::functionalize(flat_function(function), inputs, remove_views);
  });
  def("trace", [](nb::handle function, const Tensors& inputs, const flat::DynamicShapes& dynamic_shapes) {
    return flat::trace(flat_function(function), inputs, dynamic_shapes);
  });
  module.def("imitate", &imitate, nb::arg(), nb::arg().none());
  module.def("in_transform", &flat::in_transform);
}

}  // namespace plait::python
