#include <algorithm>

#include "plait/tensor/grad_mode.h"
#include "torch_tensors.h"
#include "tree.h"

// Switching PyTorch's interception of operators on, which every call of a transform does.

namespace plait::python {
namespace {

struct ModeApi {
  static const ModeApi& get() {
    static const ModeApi api;
    return api;
  }

  nb::handle function_mode = imported("plait.torch._modes", "FUNCTION_MODE");
  nb::handle dispatch_mode = imported("plait.torch._modes", "DISPATCH_MODE");
  nb::handle included_keys = imported("plait.torch._modes", "FUNCTORCH_KEYS");
  nb::handle excluded_keys = imported("plait.torch._modes", "SKIPPED_KEYS");

  nb::handle states = imported("torch._C", "_TorchFunctionState");
  nb::handle with_subclasses = nb::getattr(states, "ENABLED").release();
  nb::handle without_subclasses = nb::getattr(states, "SUBCLASSES_DISABLED").release();
  nb::handle has_subclasses = imported("torch._C", "_is_torch_function_enabled");
  nb::handle get_state = imported("torch._C", "_get_torch_function_state");
  nb::handle set_state = imported("torch._C", "_set_torch_function_state");
  nb::handle push_function_mode = imported("torch._C", "_push_on_torch_function_stack");
  nb::handle pop_function_mode = imported("torch._C", "_pop_torch_function_stack");
  nb::handle push_dispatch_mode = imported("torch._C", "_push_on_torch_dispatch_stack");
  nb::handle pop_dispatch_mode = imported("torch._C", "_pop_torch_dispatch_stack");
  nb::handle get_included_keys = imported("torch._C", "_dispatch_tls_local_include_set");
  nb::handle get_excluded_keys = imported("torch._C", "_dispatch_tls_local_exclude_set");
  nb::handle force_keys = imported("torch._C", "_ForceDispatchKeyGuard");
  nb::handle set_grad_enabled = imported("torch._C", "_set_grad_enabled");
};

/// Empties the stack, and gives its modes from the bottom.
Objects pop_function_modes() {
  Objects modes(nb::cast<size_t>(TorchApi::get().count_function_modes()));
  std::generate(modes.rbegin(), modes.rend(), [] { return ModeApi::get().pop_function_mode(); });
  return modes;
}

/// Between `enter` and `exit` both modes are on. PyTorch takes a mode off its stack while its handler runs.
class Interception {
 public:
  /// `with_subclasses` says whether the `__torch_function__` of a tensor runs. With `hands_over_grad_mode`, PyTorch
  /// takes on the engine's.
  Interception(bool with_subclasses, bool hands_over_grad_mode)
      : with_subclasses_(with_subclasses), hands_over_grad_mode_(hands_over_grad_mode) {}

  void enter() {
    const ModeApi& api = ModeApi::get();
    if (hands_over_grad_mode_) outer_grad_mode_ = exchange_grad_mode(is_grad_enabled());
    outer_state_ = is_true(api.has_subclasses()) ? nb::borrow(api.with_subclasses) : api.get_state();
    api.set_state(with_subclasses_ ? api.with_subclasses : api.without_subclasses);

    // Ours calls no mode below it, so the user's have to be above.
    const Objects modes = pop_function_modes();
    is_outermost_ = std::ranges::none_of(modes, [&](nb::handle mode) { return mode.is(api.function_mode); });
    if (is_outermost_) api.push_function_mode(api.function_mode);
    for (const nb::object& mode : modes) api.push_function_mode(mode);

    api.push_dispatch_mode(api.dispatch_mode);
    keys_ = api.force_keys(api.get_included_keys() | api.included_keys, api.get_excluded_keys() | api.excluded_keys);
    keys_.attr("__enter__")();
  }

  void exit() {
    const ModeApi& api = ModeApi::get();
    keys_.attr("__exit__")(nb::none(), nb::none(), nb::none());
    api.pop_dispatch_mode(nb::none());
    for (const nb::object& mode : is_outermost_ ? pop_function_modes() : Objects{}) {
      if (!mode.is(api.function_mode)) api.push_function_mode(mode);
    }
    api.set_state(outer_state_);
    if (hands_over_grad_mode_) exchange_grad_mode(outer_grad_mode_);
  }

 private:
  static bool exchange_grad_mode(bool enabled) {
    const bool was_enabled = is_true(TorchApi::get().is_grad_enabled());
    if (enabled != was_enabled) ModeApi::get().set_grad_enabled(enabled);
    return was_enabled;
  }

  bool with_subclasses_;
  bool hands_over_grad_mode_;
  bool outer_grad_mode_ = true;
  bool is_outermost_ = false;
  nb::object outer_state_;
  nb::object keys_;
};

nb::object call_torch_code(nb::handle function, const nb::tuple& args, const nb::dict& kwargs) {
  const nb::object arguments = convert(nb::make_tuple(args, kwargs), Frontend(), TracedFrontend());
  Interception interception(/*with_subclasses=*/true, /*hands_over_grad_mode=*/true);
  interception.enter();
  nb::object result;
  try {
    result = checked(PyObject_Call(function.ptr(), arguments[0].ptr(), arguments[1].ptr()));
  } catch (const nb::python_error&) {
    interception.exit();
    throw;
  }
  interception.exit();
  return convert(result, TracedFrontend(), Frontend());
}

nb::object call_plait_code(nb::handle function, const nb::tuple& args, const nb::dict& kwargs) {
  const nb::object arguments = convert(nb::make_tuple(args, kwargs), TracedFrontend(), Frontend());
  const GradMode grad_mode(is_true(TorchApi::get().is_grad_enabled()));
  return checked(PyObject_Call(function.ptr(), arguments[0].ptr(), arguments[1].ptr()));
}

}  // namespace

void bind_torch_modes(nb::module_& module) {
  nb::class_<Interception>(module, "Interception")
      .def(nb::init<bool, bool>(), nb::arg("with_subclasses"), nb::arg("hands_over_grad_mode"))
      .def("__enter__", &Interception::enter)
      .def("__exit__", [](Interception& self, const nb::args& /*exception*/) { self.exit(); });
  module.def("call_torch_code", &call_torch_code, "Calls PyTorch code on trees of plait's tensors, with the modes on.");
  module.def("call_plait_code", &call_plait_code, "Calls a function of plait's tensors on trees of PyTorch's.");
}

}  // namespace plait::python
