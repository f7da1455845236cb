#include "numpy.h"

#include <algorithm>
#include <array>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/ndarrayobject.h>

#include "core/require.h"

namespace plait::python {
namespace {

constexpr std::array<std::pair<DType, int>, 11> kTypeNumbers{{
    {float32, NPY_FLOAT32},
    {float64, NPY_FLOAT64},
    {int64, NPY_INT64},
    {bool_, NPY_BOOL},
    {int32, NPY_INT32},
    {uint8, NPY_UINT8},
    {int8, NPY_INT8},
    {int16, NPY_INT16},
    {float16, NPY_FLOAT16},
    {complex64, NPY_COMPLEX64},
    {complex128, NPY_COMPLEX128},
}};

void load_interface() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

}  // namespace

bool is_numpy_array(nb::handle object) {
  load_interface();
  return PyArray_Check(object.ptr());
}

std::optional<Array> from_numpy(nb::handle array) {
  const auto* const source = reinterpret_cast<PyArrayObject*>(array.ptr());
  const auto* const type = std::ranges::find(kTypeNumbers, PyArray_TYPE(source), &std::pair<DType, int>::second);
  if (type == kTypeNumbers.end() || !PyArray_ISNOTSWAPPED(source)) return std::nullopt;
  const int rank = PyArray_NDIM(source);
  Ints strides(PyArray_STRIDES(source), PyArray_STRIDES(source) + rank);
  const int64_t width = itemsize(type->first);
  for (int64_t& stride : strides) {
    if (stride % width != 0) return std::nullopt;
    stride /= width;
  }
  return Array{{share(nb::borrow(array)), static_cast<std::byte*>(PyArray_DATA(source))},
               type->first,
               {PyArray_DIMS(source), PyArray_DIMS(source) + rank},
               std::move(strides),
               !PyArray_ISWRITEABLE(source)};
}

nb::object to_numpy(Array array) {
  load_interface();
  const auto* const type = std::ranges::find(kTypeNumbers, array.dtype, &std::pair<DType, int>::first);
  require<TypeError>(type != kTypeNumbers.end(), "NumPy has no {}; convert with to(plait.float32) first", array.dtype);
  for (int64_t& stride : array.strides) stride *= itemsize(array.dtype);
  const nb::object result = checked(PyArray_New(&PyArray_Type, static_cast<int>(array.shape.size()), array.shape.data(),
                                                type->second, array.strides.data(), array.data.get(), 0,
                                                array.read_only ? 0 : NPY_ARRAY_WRITEABLE, nullptr));
  using Owner = std::shared_ptr<std::byte>;
  nb::capsule owner(new Owner(std::move(array.data)), [](void* held) noexcept { delete static_cast<Owner*>(held); });
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(result.ptr()), owner.release().ptr()) < 0) {
    throw nb::python_error();
  }
  return result;
}

}  // namespace plait::python
