#include "frontend.h"

#include "core/require.h"
#include "daemon_threads.h"
#include "dlpack.h"
#include "numpy.h"
#include "tensor/impl.h"

namespace plait::python {
namespace {

using registry::Argument;

int64_t to_int(nb::handle object) {
  int overflows = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflows);
  if (overflows == 0) return value;
  const auto bits = nb::cast<int64_t>(object.attr("bit_length")());
  const std::string message =
      text("expected an integer that int64 can hold, but got one of {} bits; convert it with float()", bits);
  PyErr_SetString(nb::module_::import_("plait.errors").attr("OverflowError").ptr(),
                  ErrorContext::describe(message).c_str());
  throw nb::python_error();
}

std::optional<Scalar> to_scalar(nb::handle object) {
  PyObject* const raw = object.ptr();
  if (PyBool_Check(raw)) return Scalar(raw == Py_True);
  if (PyLong_Check(raw)) return Scalar(to_int(object));
  if (PyFloat_CheckExact(raw)) return Scalar(PyFloat_AS_DOUBLE(raw));
  if (PyComplex_CheckExact(raw)) return Scalar(std::complex(PyComplex_RealAsDouble(raw), PyComplex_ImagAsDouble(raw)));
  return std::nullopt;
}

/// A bound or a step. As in Python, it may be anything with `__index__`, and one beyond int64 is clamped.
std::optional<Size> to_slice_part(nb::handle part) {
  if (part.is_none()) return std::nullopt;
  if (!PyLong_Check(part.ptr())) {
    if (const auto size = to_size(unwrap_symbolic(part))) return size;
  }
  const Py_ssize_t value = PyNumber_AsSsize_t(part.ptr(), nullptr);
  if (value == -1 && PyErr_Occurred()) throw nb::python_error();
  return value;
}

Slice to_slice(nb::handle object) {
  const auto* slice = reinterpret_cast<const PySliceObject*>(object.ptr());
  return {to_slice_part(slice->start), to_slice_part(slice->stop), to_slice_part(slice->step).value_or(1).value()};
}

}  // namespace

bool Frontend::is_tensor(nb::handle object) const {
  return Frontend::is_own(object) || (takes_numpy_ && is_numpy_array(object));
}

Tensors Frontend::to_tensors(const Objects& tensors) const {
  Tensors converted;
  converted.reserve(tensors.size());
  for (const nb::object& tensor : tensors) converted.push_back(to_tensor(tensor).value());
  return converted;
}

void Frontend::borrow_memory(nb::handle tensor, Array& array, Ints& /*facts*/) const {
  const Tensor converted = to_tensor(tensor).value();
  if (const std::optional<Array>& memory = converted.impl().memory) {
    array = *memory;
  } else {
    array = evaluate(converted);
  }
}

std::optional<Tensor> Frontend::to_tensor(nb::handle object) const {
  if (Frontend::is_own(object)) return nb::cast<Tensor>(object);
  if (takes_numpy_ && is_numpy_array(object)) return import_tensor(object);
  return std::nullopt;
}

nb::object Frontend::from_tensor(Tensor tensor) const { return nb::cast(std::move(tensor)); }

bool Frontend::is_own(nb::handle tensor) const {
  static const nb::handle tensor_type = nb::type<Tensor>();
  return is_instance(tensor, tensor_type);
}

std::optional<DType> Frontend::to_dtype(nb::handle object) const {
  static const nb::handle dtype_type = nb::type<DType>();
  if (is_instance(object, dtype_type)) return nb::cast<DType>(object);
  return std::nullopt;
}

nb::object Frontend::from_dtype(DType dtype) const { return nb::cast(dtype); }

Argument Frontend::to_argument(nb::handle object) const {
  PyObject* const raw = object.ptr();
  if (object.is_none()) return {};
  if (const auto scalar = to_scalar(object)) return {*scalar};
  if (PyTuple_Check(raw) || PyList_Check(raw) || PyRange_Check(raw)) {
    const RecursionGuard guard;
    Argument::List items;
    for (const nb::handle item : nb::tuple(object)) items.push_back(to_argument(item));
    return {std::move(items)};
  }
  if (auto tensor = to_tensor(object)) return {*std::move(tensor)};
  if (PySlice_Check(raw)) return {to_slice(object)};
  if (raw == Py_Ellipsis) return {ellipsis};
  if (PyUnicode_Check(raw)) return {std::string(letters_of(object))};
  if (const auto dtype = to_dtype(object)) return {*dtype};
  const nb::object symbolic = unwrap_symbolic(object);
  if (!symbolic.is(object)) return to_argument(symbolic);
  if (const auto size = to_size(object)) return {*size};
  if (auto number = to_symbolic_number(object)) return {*std::move(number)};
  if (is_numpy_array(object)) return {import_tensor(object)};

  static const nb::handle numpy_scalar = imported("numpy", "generic");
  if (is_instance(object, numpy_scalar)) {
    if (const auto scalar = to_scalar(object.attr("item")())) return {*scalar};
  }
  if (PyFloat_Check(raw)) return {Scalar(PyFloat_AS_DOUBLE(raw))};
  static const nb::handle numpy_dtype = imported("numpy", "dtype");
  if (PyType_Check(raw) || is_instance(object, numpy_dtype)) {
    fail<TypeError>("got the type {}; as a dtype, pass one such as plait.float32 or plait.int64",
                    letters_of(nb::repr(object)));
  }
  fail<TypeError>("expected a tensor, a number, a dtype, a string or a list of those, but got {}", kind_of(object));
}

nb::object Frontend::from_argument(const Argument& argument) const {
  if (argument.is<Tensor>()) return from_tensor(argument.as<Tensor>());
  if (argument.is<Scalar>()) return from_scalar(argument.as<Scalar>());
  if (argument.is<Size>()) return from_size(argument.as<Size>());
  if (argument.is<DType>()) return from_dtype(argument.as<DType>());
  if (argument.is<std::string>()) return nb::str(argument.as<std::string>().c_str());
  if (!argument.is<Argument::List>()) return nb::none();

  nb::tuple_builder items(argument.as<Argument::List>().size());
  for (const Argument& item : argument.as<Argument::List>()) items.put(from_argument(item));
  return items.commit();
}

std::optional<Size> to_size(nb::handle object) {
  if (PyLong_Check(object.ptr())) return to_int(object);
  if (nb::isinstance<Size>(object)) return *nb::inst_ptr<Size>(object);
  return std::nullopt;
}

nb::object from_size(Size size) {
  if (const auto known = size.known()) return nb::int_(*known);
  return nb::cast(size, nb::rv_policy::copy);
}

nb::object from_shape(const Shape& shape) {
  nb::tuple_builder sizes(shape.size());
  for (const Size& size : shape) sizes.put(from_size(size));
  return sizes.commit();
}

nb::object from_scalar(const Scalar& scalar) {
  if (scalar.dtype() == bool_) return nb::bool_(scalar.to_bool());
  if (scalar.dtype() == int64) return nb::int_(scalar.to_int());
  if (scalar.dtype() == float64) return nb::float_(scalar.to_double());
  return checked(PyComplex_FromDoubles(scalar.to_complex().real(), scalar.to_complex().imag()));
}

nb::handle imported(const char* module, const char* name) {
  return nb::getattr(nb::module_::import_(module), name).release();
}

std::string_view letters_of(nb::handle string) {
  Py_ssize_t size = 0;
  const char* const letters = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (!letters) throw nb::python_error();
  return {letters, static_cast<size_t>(size)};
}

const char* kind_of(nb::handle object) { return Py_TYPE(object.ptr())->tp_name; }

std::shared_ptr<PyObject> share(nb::object object) {
  return {object.release().ptr(), [](PyObject* held) {
            if (!nb::is_alive()) return;
            const WithGil gil;
            Py_DECREF(held);
          }};
}

nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

}  // namespace plait::python
