#include "callback.h"
#include "dlpack.h"

namespace plait::python {
namespace {

using PythonBinary = PyObject* (*)(PyObject*, PyObject*);

/// Applies an operator to two numbers, one of them a symbolic size. It stays symbolic if the other is an integer and
/// there is a `symbolic` form; otherwise the size is pinned to its value.
nb::object combine(nb::handle a, nb::handle b, Size (*symbolic)(Size, Size), PythonBinary pinned) {
  const std::optional<Size> left = to_size(a);
  const std::optional<Size> right = to_size(b);
  if (left && right && symbolic) return from_size(symbolic(*left, *right));
  if (!(left || PyFloat_Check(a.ptr())) || !(right || PyFloat_Check(b.ptr()))) return nb::not_implemented();
  const auto number = [](nb::handle object, const std::optional<Size>& size) {
    return size ? nb::int_(size->value()) : nb::borrow(object);
  };
  return checked(pinned(number(a, left).ptr(), number(b, right).ptr()));
}

nb::object compare(Size size, nb::handle other, int relation) {
  if (PyFloat_Check(other.ptr())) {
    return checked(PyObject_RichCompare(nb::int_(size.value()).ptr(), other.ptr(), relation));
  }
  const std::optional<Size> right = to_size(other);
  if (!right) return nb::not_implemented();
  return nb::steal([&] { Py_RETURN_RICHCOMPARE(size, *right, relation); }());
}

void bind_size(nb::module_& module) {
  nb::class_<Size> size(module, "SymbolicSize",
                        "An extent that varies between calls. Integer arithmetic keeps it symbolic; a comparison "
                        "becomes a guard, and any other use pins it to its present value.");
  size.def("__index__", &Size::value)
      .def("__hash__", &Size::value)
      .def("__bool__", [](Size self) { return self != 0; })
      .def("__neg__", [](Size self) { return from_size(-self); })
      .def("__repr__", [](Size self) { return to_string(self); });

  const auto arithmetic = [&](const std::string& name, Size (*symbolic)(Size, Size), PythonBinary pinned) {
    size.def(("__" + name + "__").c_str(), [=](nb::handle a, nb::handle b) { return combine(a, b, symbolic, pinned); });
    size.def(("__r" + name + "__").c_str(),
             [=](nb::handle b, nb::handle a) { return combine(a, b, symbolic, pinned); });
  };
  arithmetic("add", &operator+, PyNumber_Add);
  arithmetic("sub", &operator-, PyNumber_Subtract);
  arithmetic("mul", &operator*, PyNumber_Multiply);
  arithmetic("floordiv", &operator/, PyNumber_FloorDivide);
  arithmetic("mod", &operator%, PyNumber_Remainder);
  arithmetic("truediv", nullptr, PyNumber_TrueDivide);
  arithmetic("pow", nullptr, [](PyObject* a, PyObject* b) { return PyNumber_Power(a, b, Py_None); });

  for (const auto& entry : {std::pair{"__eq__", Py_EQ},
                            {"__ne__", Py_NE},
                            {"__lt__", Py_LT},
                            {"__le__", Py_LE},
                            {"__gt__", Py_GT},
                            {"__ge__", Py_GE}}) {
    size.def(
        entry.first, [relation = entry.second](Size self, nb::handle other) { return compare(self, other, relation); },
        nb::arg().none());
  }
}

void bind_dtype(nb::module_& module) {
  nb::enum_<DType> dtype(module, "dtype", "The type of a tensor's elements.");
  for (int index = 0; index <= static_cast<int>(complex128); ++index) {
    dtype.value(std::string(to_string(DType(index))).c_str(), DType(index));
  }
  const auto show = [](DType self) { return "plait." + std::string(to_string(self)); };
  dtype.def("__repr__", show)
      .def("__str__", show)
      .def_prop_ro("itemsize", [](DType self) { return itemsize(self); })
      .def_prop_ro("is_floating_point", [](DType self) { return is_floating(self); })
      .def_prop_ro("is_complex", [](DType self) { return is_complex(self); });
}

Scalar read_item(const Tensor& tensor) {
  const nb::gil_scoped_release release;
  return tensor.item();
}

}  // namespace

void bind_tensor(nb::module_& module) {
  bind_size(module);
  bind_dtype(module);

  nb::class_<Tensor>(module, "Tensor", nb::is_weak_referenceable(),
                     "An n-dimensional array. Views share their elements, and see each other's writes.")
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("ndim", &Tensor::dim)
      .def_prop_ro("shape", [](const Tensor& self) { return from_shape(self.shape()); })
      .def("_size", [](const Tensor& self, int64_t dim) { return from_size(self.size(dim)); })
      .def("_strides", [](const Tensor& self) { return from_shape(self.strides()); })
      .def("_export", &export_tensor)
      .def("_is", [](const Tensor& self, const Tensor& other) { return &self.impl() == &other.impl(); })
      .def("numel", [](const Tensor& self) { return from_size(self.numel()); })
      .def("storage_offset", [](const Tensor& self) { return from_size(self.storage_offset()); })
      .def("is_contiguous", &Tensor::is_contiguous)
      .def("item", [](const Tensor& self) { return from_scalar(read_item(self)); })
      .def("__repr__", [](const Tensor& self) { return to_string(self); }, WithoutGil());

  module.def("from_dlpack", &import_tensor, nb::arg("array"),
             "A tensor that shares the memory of `array`: anything with `__dlpack__` or the buffer protocol.");
  nb::class_<Frontend>(module, "Frontend")
      .def(nb::init<bool>(), nb::arg("takes_numpy") = true)
      .def("to_tensor", &Frontend::to_tensor)
      .def("from_tensor", &Frontend::from_tensor)
      .def("to_dtype", &Frontend::to_dtype)
      .def("from_dtype", &Frontend::from_dtype);
}

}  // namespace plait::python
