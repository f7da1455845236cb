#include "callback.h"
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
  module.def("in_transform", &flat::in_transform);
}

}  // namespace plait::python
