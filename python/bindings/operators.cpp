#include "operators.h"

#include <algorithm>

#include <nanobind/stl/string.h>

#include "core/require.h"
#include "ops/support.h"
#include "plait/func/flat.h"
#include "plait/ops/creation.h"
#include "tensor/impl.h"

namespace plait::python {
namespace {

using registry::Argument;

/// Null unless the argument is a tensor.
const Tensor::Impl* identity_of(const Argument& argument) {
  return argument.is<Tensor>() ? &argument.as<Tensor>().impl() : nullptr;
}

bool names_results(const registry::Operator& definition, const Argument& result) {
  return result.is<Argument::List>() && std::ranges::any_of(definition.overloads, [&](const auto& overload) {
           return !overload.result_names.empty() && overload.result_names.size() == result.as<Argument::List>().size();
         });
}

/// Whether `out` may be given another shape. An empty tensor shares no element, so its handle can simply be replaced,
/// unless a running transform has it from outside.
bool is_resizable(nb::handle out) {
  if (!nb::isinstance<Tensor>(out)) return false;
  const Tensor& tensor = nb::cast<const Tensor&>(out);
  const Tensor::Impl& base = tensor.impl().base();
  return provably_equal(tensor.numel(), 0) && (!flat::in_transform() || (!base.memory && !base.link));
}

/// Calls the operator on plait's own tensors. As in PyTorch, an empty `out` takes the shape of its result.
nb::object call_natively(const Operator& self, const nb::args& args, const nb::kwargs& kwargs) {
  if (kwargs.empty() || !kwargs.contains("out")) return self.call(Frontend(), args, kwargs);
  auto items = [](nb::handle one) { return PyTuple_Check(one.ptr()) ? nb::tuple(one) : nb::make_tuple(one); };
  const nb::tuple targets = items(kwargs["out"]);
  bool resizes = false;
  for (const nb::handle target : targets) resizes = resizes || is_resizable(target);
  if (!resizes) return self.call(Frontend(), args, kwargs);

  const ErrorContext context(self.definition->name);
  const nb::object out = kwargs.attr("pop")("out");
  const nb::tuple results = items(self.call(Frontend(), args, kwargs));
  require<TypeError>(results.size() == targets.size(), "expected {} tensors for out, but got {}", results.size(),
                     targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    require<TypeError>(nb::isinstance<Tensor>(targets[i]) && nb::isinstance<Tensor>(results[i]),
                       "cannot write {} into {}", kind_of(results[i]), kind_of(targets[i]));
    Tensor& target = nb::cast<Tensor&>(targets[i]);
    const Tensor& result = nb::cast<const Tensor&>(results[i]);
    target = write_result(is_resizable(targets[i]) ? new_empty(target, result.shape()) : target, result);
  }
  return out;
}

nb::list describe_overloads(const Operator& self) {
  nb::list overloads;
  for (const registry::Overload& overload : self.definition->overloads) {
    nb::list parameters;
    nb::list result_names;
    for (const registry::Parameter& parameter : overload.parameters) {
      parameters.append(nb::make_tuple(parameter.name, parameter.annotation, parameter.keyword_only));
    }
    for (const std::string& name : overload.result_names) result_names.append(name);
    overloads.append(nb::make_tuple(overload.signature, parameters, result_names));
  }
  return overloads;
}

}  // namespace

nb::object Operator::call(const Frontend& frontend, const nb::tuple& args, const nb::dict& kwargs) const {
  Argument::List positional;
  std::vector<registry::Keyword> keywords;
  {
    const ErrorContext context(definition->name);
    positional.reserve(args.size());
    for (const nb::handle object : args) positional.push_back(frontend.to_argument(object));
    for (const auto [name, object] : kwargs) {
      keywords.push_back({letters_of(name), frontend.to_argument(object)});
    }
  }
  // The copy keeps the tensor alive, so that no result can take its address.
  const Argument target = !positional.empty() && positional[0].is<Tensor>() ? positional[0] : Argument{};

  Argument result;
  {
    // Recording takes less time than handing the GIL over.
    std::optional<nb::gil_scoped_release> release;
    if (!flat::in_transform()) release.emplace();
    result = definition->call(std::move(positional), std::move(keywords));
  }

  if (!kwargs.empty()) {
    if (nb::object out = kwargs.get("out", nb::none()); !out.is_none()) return out;
  }
  if (identity_of(target) && identity_of(target) == identity_of(result) && frontend.is_own(args[0])) {
    return nb::borrow(args[0]);
  }
  nb::object object = frontend.from_argument(result);
  return names_results(*definition, result) && !result_type.is_none() ? result_type(object) : object;
}

void bind_operators(nb::module_& module) {
  nb::class_<Operator>(module, "Operator", nb::dynamic_attr())
      .def("__call__", &call_natively)
      .def(
          "__get__",
          [](nb::handle self, nb::handle instance, nb::handle /*owner*/) {
            return instance.is_none() ? nb::borrow(self) : checked(PyMethod_New(self.ptr(), instance.ptr()));
          },
          nb::arg().none(), nb::arg().none() = nb::none())
      .def("__repr__", [](const Operator& self) { return text("<operator plait.{}>", self.definition->name); })
      .def_prop_ro("name", [](const Operator& self) { return self.definition->name; })
      .def_prop_ro("family", [](const Operator& self) { return self.definition->family; })
      .def_prop_ro("overloads", &describe_overloads,
                   "For each: its signature, its parameters as (name, annotation, keyword_only), its results' names.")
      .def_prop_ro("result_annotations",
                   [](const Operator& self) {
                     nb::list annotations;
                     for (const auto& overload : self.definition->overloads)
                       annotations.append(overload.result_annotation);
                     return annotations;
                   })
      .def_rw("result_type", &Operator::result_type);

  module.def(
      "operators",
      [] {
        nb::list operators;
        for (const registry::Operator* definition : registry::all()) operators.append(Operator{definition});
        return operators;
      },
      "Every operator of the registry, sorted by name.");
}

}  // namespace plait::python
