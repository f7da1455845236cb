#include "torch_captures.h"

#include <algorithm>
#include <span>

#include "callback.h"
#include "func/handover.h"
#include "func/inspect.h"
#include "plait/ops/conversion.h"
#include "tensor/recording.h"
#include "torch_tensors.h"

namespace plait::python {
namespace {

thread_local Captures* current_captures = nullptr;

/// Leaves PyTorch's own behaviour in place, whatever modes are on and whatever class `tensors` have.
class WithoutTorchFunction {
 public:
  explicit WithoutTorchFunction(std::span<const nb::object> tensors) {
    const TorchApi& api = TorchApi::get();
    const auto is_plain = [&](nb::handle tensor) {
      return tensor.type().is(api.tensor_type) || tensor.type().is(api.parameter_type);
    };
    if (nb::cast<int>(api.count_function_modes()) == 0 && std::ranges::all_of(tensors, is_plain)) return;
    guard_ = api.disable_torch_function();
    guard_.attr("__enter__")();
  }
  ~WithoutTorchFunction() {
    if (guard_.is_valid()) guard_.attr("__exit__")();
  }
  WithoutTorchFunction(const WithoutTorchFunction&) = delete;
  WithoutTorchFunction& operator=(const WithoutTorchFunction&) = delete;

 private:
  nb::object guard_;
};

/// Autocast keeps the casts of weights. Those from outside would go stale, and those from inside have no history.
void clear_autocast_cache() {
  static const nb::handle clear = imported("torch", "clear_autocast_cache");
  clear();
}

}  // namespace

Captures* Captures::current() { return current_captures; }

void Captures::open() {
  static const nb::handle draw_key = imported("plait.torch._modes", "draw_key");
  static const nb::handle next_draw = imported("plait.torch._generator", "next_draw");
  const TorchApi& api = TorchApi::get();
  clear_autocast_cache();
  tracks_gradients_ = is_true(api.is_grad_enabled());
  outer_ = std::exchange(current_captures, this);
  keys_ = std::make_unique<KeySourceScope>([] { return call_back<int64_t>(draw_key); },
                                           [] {
                                             const auto draw = call_back<std::pair<int64_t, bool>>(next_draw);
                                             return DrawNumber{draw.first, draw.second};
                                           });
  outer_default_dtype_ = default_dtype();
  set_default_dtype(*TorchFrontend().to_dtype(api.get_default_dtype()));
}

void Captures::close() {
  set_default_dtype(outer_default_dtype_);
  keys_.reset();
  current_captures = outer_;
  clear_autocast_cache();
}

void Captures::bind_arguments(const Objects& arguments, const Tensors& inputs) {
  sources_.erase(sources_.begin(), sources_.begin() + argument_count_);
  tensors_.erase(tensors_.begin(), tensors_.begin() + argument_count_);
  sources_.insert(sources_.begin(), arguments.begin(), arguments.end());
  tensors_.insert(tensors_.begin(), inputs.begin(), inputs.end());
  argument_count_ = std::ssize(arguments);
  const WithoutTorchFunction guard(arguments);
  for (size_t i = 0; i < arguments.size(); ++i) inspect(arguments[i], inputs.at(i));
}

Tensor Captures::add(nb::handle plain) {
  if (const auto found = positions_.find(plain.ptr()); found != positions_.end()) return tensors_[found->second];
  const nb::object held = nb::borrow(plain);
  const WithoutTorchFunction guard({&held, 1});
  const Tensor imported = TorchFrontend().to_tensor(plain).value();
  tensors_.push_back(is_elsewhere(plain) ? flat::stand_in(imported) : imported);
  sources_.push_back(held);
  positions_.emplace(plain.ptr(), tensors_.size() - 1);
  inspect(plain, tensors_.back());
  return tensors_.back();
}

void Captures::inspect(nb::handle plain, const Tensor& tensor) {
  const TorchApi& api = TorchApi::get();
  is_on_cpu_ = is_on_cpu_ && has_property(plain, api.is_cpu);
  if (has_property(plain, api.requires_grad) && has_property(plain, api.is_leaf)) aliases_.add_leaf(tensor);
}

void Captures::replace(nb::handle plain, nb::object successor) {
  const auto entry = positions_.extract(plain.ptr());
  if (entry) sources_[entry.mapped()] = std::move(successor);
}

Tensors Captures::requiring_grad() const {
  const WithoutTorchFunction guard(sources_);
  Tensors found;
  for (size_t i = 0; i < sources_.size(); ++i) {
    if (has_property(sources_[i], TorchApi::get().requires_grad)) found.push_back(tensors_[i]);
  }
  return found;
}

Ints Captures::written() const {
  Ints positions;
  const bool has_writes = Recording::current()->mark() > 0;
  for (int64_t i = 0; has_writes && i < std::ssize(tensors_); ++i) {
    if (flat::was_written(tensors_[i])) positions.push_back(i);
  }
  return positions;
}

void bind_torch_captures(nb::module_& module) {
  nb::class_<Captures>(module, "Captures")
      .def(nb::init<>())
      .def("__enter__",
           [](nb::handle self) {
             nb::cast<Captures&>(self).open();
             return nb::borrow(self);
           })
      .def("__exit__", [](Captures& self, const nb::args& /*exception*/) { self.close(); })
      .def_static("innermost", &Captures::current, nb::rv_policy::reference)
      .def("bind_arguments", &Captures::bind_arguments)
      .def("replace", &Captures::replace)
      .def("add_unsure", [](Captures& self, const Tensor& tensor) { self.aliases().add_unsure(tensor); })
      .def("add_leaf", [](Captures& self, const Tensor& tensor) { self.aliases().add_leaf(tensor); })
      .def("requiring_grad", &Captures::requiring_grad)
      .def("written", &Captures::written)
      .def_prop_ro("sources", &Captures::sources)
      .def_prop_ro("tensors", [](const Captures& self) { return self.tensors(); })
      .def_prop_ro("captured", &Captures::captured)
      .def_prop_ro("is_on_cpu", &Captures::is_on_cpu)
      .def_prop_ro("tracks_gradients", &Captures::tracks_gradients);
}

}  // namespace plait::python
