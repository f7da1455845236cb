#include "callback.h"
#include "operators.h"
#include "plait/core/error.h"
#include "plait/tensor/grad_mode.h"
#include "torch_tensors.h"

namespace plait::python {
namespace {

/// How one of PyTorch's functions becomes a call of a registry operator.
struct Route {
  enum class Form : uint8_t { plain, reflected, indexing };

  Operator target;
  /// The keywords that the operator lacks, each with the values for which it may be left out.
  nb::dict ignorable;
  Form form;

  nb::object call(const nb::tuple& args, const nb::dict& kwargs) const {
    const GradMode grad_mode(is_true(TorchApi::get().is_grad_enabled()));
    nb::object result = target.call(TracedFrontend(), arrange(args), kwargs.empty() ? kwargs : relevant(kwargs));
    return form == Form::indexing && args.size() == 3 ? nb::none() : result;
  }

  /// A null object if the operator does not take these arguments.
  nb::object try_call(const nb::tuple& args, const nb::dict& kwargs) const {
    try {
      return call(args, kwargs);
    } catch (const TypeError&) {
      return {};
    } catch (const ShapeError&) {
      if (kwargs.get("out", nb::none()).is_none()) throw;
      return {};  // PyTorch resizes an `out`.
    }
  }

  nb::tuple arrange(const nb::tuple& args) const {
    if (form == Form::reflected && args.size() == 2) return nb::make_tuple(args[1], args[0]);
    if (form != Form::indexing || args.size() < 2 || nb::isinstance<nb::tuple>(args[1])) return args;
    const nb::tuple key = nb::make_tuple(args[1]);
    return args.size() == 2 ? nb::make_tuple(args[0], key) : nb::make_tuple(args[0], key, args[2]);
  }

  nb::dict relevant(const nb::dict& kwargs) const {
    nb::dict kept;
    for (const auto [name, value] : kwargs) {
      const nb::object harmless = ignorable.get(name, nb::none());
      const int is_harmless = harmless.is_none() ? 0 : PySequence_Contains(harmless.ptr(), value.ptr());
      if (is_harmless < 0) throw nb::python_error();
      if (!is_harmless) kept[name] = value;
    }
    return kept;
  }
};

/// The hot path of the function mode.
class Router {
 public:
  /// `resolve(function)` is asked once for each function, and gives a `Route`, a handler or None. A handler is called
  /// in the function's place. What is left goes to `fall_through(function, args, kwargs)`.
  Router(nb::object resolve, nb::object fall_through)
      : resolve_(std::move(resolve)), fall_through_(std::move(fall_through)) {}

  nb::object call(nb::handle function, const nb::tuple& args, const nb::dict& kwargs) {
    const nb::object way = find(function);
    if (nb::isinstance<Route>(way)) {
      if (nb::object result = follow(way, args, kwargs)) return result;
    } else if (!way.is_none()) {
      return way(*args, **kwargs);
    }
    return fall_through_(function, args, kwargs);
  }

  /// A method of `Traced` that goes straight to its operator. That is faster than PyTorch's argument parser, which
  /// would also pin symbolic sizes.
  nb::object shortcut(const nb::object& method) {
    const nb::object function = nb::cpp_function([this, method](const nb::args& args, const nb::kwargs& kwargs) {
      if (Captures::current() && nb::cast<int>(TorchApi::get().count_function_modes()) <= 1) {
        if (const nb::object way = find(method); nb::isinstance<Route>(way)) {
          if (nb::object result = follow(way, args, kwargs)) return result;
        }
      }
      return checked(PyObject_Call(method.ptr(), args.ptr(), kwargs.ptr()));
    });
    return checked(PyInstanceMethod_New(function.ptr()));
  }

 private:
  nb::object find(nb::handle function) {
    if (nb::object way = ways_.get(function, nb::handle())) return way;
    nb::object way = resolve_(function);
    ways_[function] = way;
    return way;
  }

  static nb::object follow(nb::handle way, const nb::tuple& args, const nb::dict& kwargs) {
    const Route& route = *nb::inst_ptr<Route>(way);
    // Autocast happens in the dispatcher, which the operator then has to pass through.
    if (route.form != Route::Form::indexing && is_true(TorchApi::get().is_any_autocast_enabled())) return {};
    return route.try_call(args, kwargs);
  }

  nb::object resolve_;
  nb::object fall_through_;
  nb::dict ways_;
};

}  // namespace

void bind_torch(nb::module_& module) {
  nb::class_<TorchFrontend, Frontend>(module, "TorchFrontend").def(nb::init<>());
  nb::class_<TracedFrontend, TorchFrontend>(module, "TracedFrontend").def(nb::init<>());
  module.def("torch_size", [](nb::handle size) { return torch_size(*to_size(size)); });
  module.def("torch_shape", [](const Tensor& tensor) { return torch_shape(tensor.shape()); });

  nb::class_<Captures>(module, "Captures")
      .def(nb::init<>())
      .def("open", &Captures::open)
      .def("close", &Captures::close)
      .def_prop_ro("objects", &Captures::objects)
      .def_prop_ro("tensors", [](const Captures& self) { return self.tensors(); });

  nb::class_<Route> route(module, "Route");
  nb::enum_<Route::Form>(route, "Form")
      .value("plain", Route::Form::plain)
      .value("reflected", Route::Form::reflected)
      .value("indexing", Route::Form::indexing);
  route
      .def(
          "__init__",
          [](Route* self, const Operator& target, nb::object result_type, nb::dict ignorable, Route::Form form) {
            new (self) Route{{target.definition, std::move(result_type)}, std::move(ignorable), form};
          },
          nb::arg("target"), nb::arg("result_type").none(), nb::arg("ignorable"), nb::arg("form"))
      .def("__call__", &Route::call);

  nb::class_<Router>(module, "Router")
      .def(nb::init<nb::object, nb::object>())
      .def("__call__", &Router::call)
      .def("shortcut", &Router::shortcut);
}

}  // namespace plait::python
