#include <limits>

#include "callback.h"
#include "func/inspect.h"
#include "plait/func/custom.h"
#include "plait/ops/random.h"
#include "plait/tensor/grad_mode.h"
#include "primitives/effects.h"
#include "tensor/operation.h"
#include "tensor/recording.h"

// Custom rules, hooks and host callbacks, and what `plait.torch` needs in order to imitate PyTorch's autograd.

namespace plait::python {
namespace {

/// With None for an undefined tensor.
using MaybeTensors = std::vector<std::optional<Tensor>>;

MaybeTensors with_nones(const Tensors& tensors) {
  MaybeTensors maybes;
  for (const Tensor& tensor : tensors) maybes.push_back(tensor.defined() ? std::optional(tensor) : std::nullopt);
  return maybes;
}

Tensors without_nones(const MaybeTensors& maybes) {
  Tensors tensors;
  for (const std::optional<Tensor>& maybe : maybes) tensors.push_back(maybe.value_or(Tensor()));
  return tensors;
}

/// The method `name` of `call`, as a rule that may outlive it. Empty if that is None.
CustomFunction::Rule rule_of(nb::handle call, const char* name) {
  nb::object rule = call.attr(name);
  if (rule.is_none()) return {};
  return [rule = share(std::move(rule))](const Tensors& saved, const Tensors& derivatives) {
    return without_nones(call_back<MaybeTensors>(rule.get(), saved, with_nones(derivatives)));
  };
}

/// `call` has the members of `CustomFunction`. Its `setup_context` gives those of `Context`, as a tuple.
Tensors custom_function(nb::handle call, const Tensors& inputs) {
  const nb::object forward = call.attr("forward");
  const nb::object setup_context = call.attr("setup_context");
  const nb::object vmap = call.attr("vmap");
  CustomFunction function{
      .name = nb::cast<std::string>(call.attr("name")),
      .forward = [&](const Tensors& arguments) { return call_back<Tensors>(forward, arguments); },
      .setup_context =
          [&](const Tensors& arguments, const Tensors& outputs) {
            auto [saved, non_differentiable, dirty, materialize_grads] =
                call_back<std::tuple<Tensors, Tensors, Tensors, bool>>(setup_context, arguments, outputs);
            return Context{std::move(saved), std::move(non_differentiable), std::move(dirty), materialize_grads};
          },
      .backward = rule_of(call, "backward"),
      .jvp = rule_of(call, "jvp")};
  if (!vmap.is_none()) {
    function.vmap = [&](Size size, flat::Randomness randomness, const flat::Dims& in_dims, const Tensors& batches) {
      const WithGil gil;
      auto [outputs, out_dims] =
          nb::cast<std::pair<Tensors, flat::Dims>>(vmap(from_size(size), randomness, in_dims, batches));
      return flat::MappedOutputs{std::move(outputs), std::move(out_dims)};
    };
  }
  const nb::gil_scoped_release release;
  return function(inputs);
}

/// Each of `like` has the dtype and the shape of a result.
Tensors call_host(nb::object function, const Tensors& like, const Tensors& inputs) {
  std::vector<TensorType> types;
  for (const Tensor& example : like) types.push_back({example.dtype(), example.shape()});
  const auto run = [function = share(std::move(function))](const Tensors& arguments) {
    return call_back<Tensors>(function.get(), arguments);
  };
  const nb::gil_scoped_release release;
  return host_callback(run, types, inputs);
}

nb::object add_hook(const Tensor& tensor, nb::object hook) {
  const auto remove = register_hook(tensor, [hook = share(std::move(hook))](const Tensor& gradient) {
    return call_back<std::optional<Tensor>>(hook.get(), gradient).value_or(Tensor());
  });
  return nb::cpp_function([remove] { remove(); });
}

/// `function()`, whose writes are undone if it throws.
nb::object attempt(nb::handle function) {
  Transaction transaction;
  nb::object result = function();
  transaction.finish({});
  return result;
}

/// Makes the call fail, when it runs, unless all of `ok` holds.
void check(const Tensor& ok, const std::string& message) {
  operation("check", [&] {
    ir::check(value_of(ok), ir::Failure::value, message);
    return Tensors{};
  });
}

void seed_generator(nb::handle seed) {
  require<TypeError>(PyIndex_Check(seed.ptr()) != 0, "manual_seed: expected an integer, but got {}", kind_of(seed));
  const nb::object number = checked(PyNumber_Index(seed.ptr()));
  require<ValueError>(number >= nb::int_(std::numeric_limits<int64_t>::min()) &&
                          number <= nb::int_(std::numeric_limits<uint64_t>::max()),
                      "manual_seed: expected a seed from -2**63 to 2**64 - 1, but got one of {} bits",
                      nb::cast<int64_t>(number.attr("bit_length")()));
  manual_seed(PyLong_AsUnsignedLongLongMask(number.ptr()));
}

}  // namespace

void bind_autograd(nb::module_& module) {
  module.def("custom_function", &custom_function);
  module.def("host_callback", &call_host);
  module.def("register_hook", &add_hook);
  module.def("check", &check);
  module.def("attempt", &attempt);
  module.def("eagerly", [](nb::handle function) {
    const Recording::Pause pause;
    return function();
  });
  module.def(
      "gradcheck",
      [](nb::handle function, const Tensors& inputs, double eps, double atol, double rtol, bool reverse, bool forward,
         int order) { gradcheck(flat_function(function), inputs, {eps, atol, rtol, reverse, forward, order}); },
      WithoutGil());
  module.def("manual_seed", &seed_generator, nb::arg("seed").none(),
             "Restarts the random numbers of `plait`. The seed is an integer of 64 bits, signed or not.");

  module.def("is_grad_enabled", &is_grad_enabled, "Whether reverse mode sees what this thread computes.");
  module.def("set_grad_enabled", &set_grad_enabled);
  module.def("is_compiling", &flat::is_compiling);
  module.def("is_readable", &flat::is_readable);
  module.def("draws_differ", &flat::draws_differ);
  module.def("sample", [](const Tensor& tensor) { return Tensor(flat::sample(tensor)); }, WithoutGil());
  module.def("present_value", [](const Tensor& tensor) { return Tensor(make_base(value_of(tensor))); });
  module.def("depends_on", &flat::depends_on);
  module.def("dependent", &flat::dependent);
  module.def("are_attached", &flat::are_attached);
  module.def("requires_grad", &flat::requires_grad);
  module.def("require_grad", &flat::require_grad);
  module.def(
      "gradients",
      [](const Tensors& outputs, const Tensors& inputs, const Tensors& cotangents) {
        return with_nones(flat::gradients(outputs, inputs, cotangents));
      },
      WithoutGil());
  module.def("random_key", [] { return with_nones({flat::random_key()})[0]; });
  module.def("host_results", &flat::host_results);
  module.def("recorded", [](const Tensors& inputs, const Tensors& outputs) {
    return FlatFunction{flat::recorded(inputs, outputs)};
  });
}

}  // namespace plait::python
