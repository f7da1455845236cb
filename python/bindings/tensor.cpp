#include "callback.h"
#include "dlpack.h"
#include "numpy.h"
#include "plait/tensor/symbolic.h"

namespace plait::python {
namespace {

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
  bind_dtype(module);

  nb::class_<Tensor>(module, "Tensor", nb::is_weak_referenceable(),
                     "An n-dimensional array. Views share their elements, and see each other's writes.")
      .def_prop_ro("dtype", &Tensor::dtype, "The type of the elements.")
      .def_prop_ro("ndim", &Tensor::dim, "The number of dimensions.")
      .def_prop_ro("is_meta", &is_meta, "Whether it has a shape and a dtype, but no elements.")
      .def_prop_ro(
          "shape", [](const Tensor& self) { return from_shape(self.shape()); },
          "The extent of each dimension: an int, or a symbolic size.")
      .def("_size", [](const Tensor& self, int64_t dim) { return from_size(self.size(dim)); })
      .def("_strides", [](const Tensor& self) { return from_shape(self.strides()); })
      .def("_export", &export_tensor)
      .def("_numpy", [](const Tensor& self) { return to_numpy(lend(self)); })
      .def("_is", [](const Tensor& self, const Tensor& other) { return &self.impl() == &other.impl(); })
      .def(
          "numel", [](const Tensor& self) { return from_size(self.numel()); }, "The number of elements.")
      .def(
          "storage_offset", [](const Tensor& self) { return from_size(self.storage_offset()); },
          "Where a view begins in its base, in elements.")
      .def("is_contiguous", &Tensor::is_contiguous, "Whether the strides are row-major.")
      .def(
          "item", [](const Tensor& self) { return from_scalar(read_item(self)); },
          "The only element, as a Python number.")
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
