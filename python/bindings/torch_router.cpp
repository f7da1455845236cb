#include "callback.h"
#include "core/require.h"
#include "func/inspect.h"
#include "func/levels.h"
#include "operators.h"
#include "plait/tensor/grad_mode.h"
#include "torch_captures.h"
#include "torch_layouts.h"
#include "torch_tensors.h"
#include "tree.h"

namespace plait::python {
namespace {

/// Whether a transform of `plait.torch` is recording on this thread.
bool is_intercepting() { return Captures::current() != nullptr && flat::in_transform(); }

/// The front end for one call of an operator. It notes the arguments, and lays the results out as PyTorch would.
class CallFrontend : public TracedFrontend {
 public:
  /// Unless `takes_subclasses`, one among the arguments is a TypeError.
  CallFrontend(Layout layout, bool takes_subclasses) : layout_(layout), takes_subclasses_(takes_subclasses) {}

  std::optional<Tensor> to_tensor(nb::handle object) const override {
    if (!is_tensor(object)) return std::nullopt;
    require<TypeError>(takes_subclasses_ || TorchApi::get().is_ordinary(object), "got a {}", kind_of(object));
    return inputs_.emplace_back(TracedFrontend::to_tensor(object).value());
  }

  nb::object from_tensor(Tensor tensor) const override {
    if (Captures* captures = Captures::current()) lay_out(tensor, layout_, inputs_, captures->aliases());
    return TracedFrontend::from_tensor(std::move(tensor));
  }

  const Tensors& inputs() const { return inputs_; }

 private:
  Layout layout_;
  bool takes_subclasses_;
  mutable Tensors inputs_;
};

/// How one of PyTorch's functions becomes a call of a registry operator.
struct Route {
  enum class Form : uint8_t { plain, reflected, indexing };

  Operator target;
  /// The keywords that the operator lacks, each with the values for which it may be left out.
  nb::dict ignorable;
  Form form;
  Layout layout;

  nb::object call(const nb::tuple& args, const nb::dict& kwargs, bool takes_subclasses) const {
    const GradMode grad_mode(is_true(TorchApi::get().is_grad_enabled()));
    const CallFrontend frontend(kwargs.empty() ? layout : requested_layout(kwargs), takes_subclasses);
    Captures* const captures = Captures::current();
    const Tensors written = captures != nullptr ? targets(args, kwargs) : Tensors{};
    for (const Tensor& tensor : written) captures->aliases().require_writable(tensor, target.definition->name);
    nb::object result = target.call(frontend, arrange(args), kwargs.empty() ? kwargs : relevant(kwargs));
    for (const Tensor& tensor : written) captures->aliases().note_write(tensor);
    if (captures != nullptr && (layout == Layout::reshaped || layout == Layout::packed)) {
      const Tensor& input = frontend.inputs().at(0);
      if (captures->aliases().is_unsure(input)) {
        const Tensor output = TracedFrontend().to_tensor(result).value();
        if (layout == Layout::packed || merges_axes(input.shape(), output.shape())) {
          return TracedFrontend().from_tensor(captures->aliases().possible_alias(input, output));
        }
      }
    }
    return form == Form::indexing && args.size() == 3 ? nb::none() : result;
  }

  /// The tensors that the call writes to, as far as PyTorch's autograd knows.
  Tensors targets(const nb::tuple& args, const nb::dict& kwargs) const {
    bool is_in_place = form == Form::indexing ? args.size() == 3 : target.definition->name.ends_with('_');
    nb::object written = nb::none();
    if (!kwargs.empty()) {
      is_in_place |= is_true(kwargs.get("inplace", nb::none()));
      written = kwargs.get("out", nb::none());
    }
    if (is_in_place && !args.empty()) written = args[0];
    if (written.is_none()) return {};
    const TracedFrontend frontend;
    Objects leaves;
    const Tree tree(written, frontend, leaves);
    return frontend.to_tensors(leaves);
  }

  Layout requested_layout(const nb::dict& kwargs) const {
    static const nb::handle preserve = imported("torch", "preserve_format");
    static const nb::handle contiguous = imported("torch", "contiguous_format");
    const nb::object format = kwargs.get("memory_format", nb::none());
    if (format.is_none() || format.is(preserve)) return layout;
    return format.is(contiguous) ? Layout::row_major : Layout::channels_last;
  }

  /// A null object if the operator does not take these arguments.
  nb::object try_call(const nb::tuple& args, const nb::dict& kwargs, bool takes_subclasses) const {
    try {
      return call(args, kwargs, takes_subclasses);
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
      if (nb::object result = follow(way, args, kwargs, /*takes_subclasses=*/true)) return result;
    } else if (!way.is_none()) {
      return way(*args, **kwargs);
    }
    return fall_through_(function, args, kwargs);
  }

  /// The function mode's `__torch_function__`. A call with a subclass of Tensor goes to the mode's `defer`.
  nb::object mode_method() {
    const auto method = [this](nb::handle mode, nb::handle function, nb::handle types, nb::handle positional,
                               nb::handle keywords) {
      const nb::tuple args(positional);
      const nb::dict kwargs = keywords.is_none() ? nb::dict() : nb::cast<nb::dict>(keywords);
      for (const nb::handle type : types) {
        if (!TorchApi::get().is_ordinary_type(type)) return mode.attr("defer")(function, types, args, kwargs);
      }
      return call(function, args, kwargs);
    };
    const nb::object function = nb::cpp_function(method, nb::arg("self"), nb::arg("func"), nb::arg("types"),
                                                 nb::arg("args") = nb::tuple(), nb::arg("kwargs").none() = nb::none());
    return checked(PyInstanceMethod_New(function.ptr()));
  }

  /// A method of `Traced` that goes straight to its operator. That is faster than PyTorch's argument parser, which
  /// would also pin symbolic sizes. A subclass of Tensor goes the long way, to have its `__torch_function__` run.
  nb::object shortcut(const nb::object& method) {
    const nb::object function = nb::cpp_function([this, method](const nb::args& args, const nb::kwargs& kwargs) {
      if (Captures::current() && nb::cast<int>(TorchApi::get().count_function_modes()) <= 1) {
        if (const nb::object way = find(method); nb::isinstance<Route>(way)) {
          if (nb::object result = follow(way, args, kwargs, /*takes_subclasses=*/false)) return result;
        }
      }
      nb::object result = checked(PyObject_Call(method.ptr(), args.ptr(), kwargs.ptr()));
      // PyTorch's `@` and its kin turn any TypeError into NotImplemented, which between tensors hides the cause.
      if (result.ptr() == Py_NotImplemented && is_intercepting() && args.size() == 2 &&
          TorchApi::get().is_ordinary(args[1])) {
        if (const nb::object way = find(method); nb::isinstance<Route>(way)) {
          return nb::inst_ptr<Route>(way)->call(args, kwargs, /*takes_subclasses=*/true);
        }
      }
      return result;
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

  static nb::object follow(nb::handle way, const nb::tuple& args, const nb::dict& kwargs, bool takes_subclasses) {
    const Route& route = *nb::inst_ptr<Route>(way);
    // Autocast happens in the dispatcher, which the operator then has to pass through.
    if (route.form != Route::Form::indexing && is_true(TorchApi::get().is_any_autocast_enabled())) return {};
    return route.try_call(args, kwargs, takes_subclasses);
  }

  nb::object resolve_;
  nb::object fall_through_;
  nb::dict ways_;
};

}  // namespace

void bind_torch(nb::module_& module) {
  nb::class_<TorchFrontend, Frontend>(module, "TorchFrontend").def(nb::init<>());
  nb::class_<TracedFrontend, TorchFrontend>(module, "TracedFrontend").def(nb::init<>());
  module.def("is_intercepting", &is_intercepting);
  module.def("hides_values",
             [] { return is_intercepting() && (flat::is_compiling() || !BatchLevel::running().empty()); });
  module.def("torch_size", [](nb::handle size) { return torch_size(*to_size(size)); });
  module.def("torch_shape", [](const Tensor& tensor) { return torch_shape(tensor.shape()); });

  nb::enum_<Layout>(module, "Layout")
      .value("row_major", Layout::row_major)
      .value("elementwise", Layout::elementwise)
      .value("preserved", Layout::preserved)
      .value("image", Layout::image)
      .value("convolution", Layout::convolution)
      .value("reshaped", Layout::reshaped)
      .value("packed", Layout::packed)
      .value("plain", Layout::plain)
      .value("unknown", Layout::unknown);

  nb::class_<Route> route(module, "Route");
  nb::enum_<Route::Form>(route, "Form")
      .value("plain", Route::Form::plain)
      .value("reflected", Route::Form::reflected)
      .value("indexing", Route::Form::indexing);
  route
      .def(
          "__init__",
          [](Route* self, const Operator& target, nb::object result_type, nb::dict ignorable, Route::Form form,
             Layout layout) {
            new (self) Route{{target.definition, std::move(result_type)}, std::move(ignorable), form, layout};
          },
          nb::arg("target"), nb::arg("result_type").none(), nb::arg("ignorable"), nb::arg("form"), nb::arg("layout"))
      .def("__call__", [](const Route& self, const nb::tuple& args, const nb::dict& kwargs) {
        return self.call(args, kwargs, /*takes_subclasses=*/true);
      });

  nb::class_<Router>(module, "Router")
      .def(nb::init<nb::object, nb::object>())
      .def("__call__", &Router::call)
      .def("mode_method", &Router::mode_method)
      .def("shortcut", &Router::shortcut);
}

}  // namespace plait::python
