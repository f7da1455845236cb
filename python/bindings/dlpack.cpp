#include "dlpack.h"

#include <bit>

#include <nanobind/ndarray.h>

#include "core/require.h"
#include "io/dlpack.h"
#include "numpy.h"
#include "plait/func/flat.h"
#include "tensor/impl.h"

namespace plait::python {
namespace {

template <typename... Access>
std::optional<Array> try_import(nb::handle object) {
  const auto array = std::make_shared<nb::ndarray<Access...>>();
  if (!nb::try_cast(object, *array, /*convert=*/false)) return std::nullopt;
  Array memory;
  io::read_dlpack({.data = const_cast<void*>(static_cast<const void*>(array->data())),
                   .device = {static_cast<DLDeviceType>(array->device_type()), array->device_id()},
                   .ndim = static_cast<int32_t>(array->ndim()),
                   .dtype = std::bit_cast<DLDataType>(array->dtype()),
                   .shape = const_cast<int64_t*>(array->shape_ptr()),
                   .strides = const_cast<int64_t*>(array->stride_ptr())},
                  array, memory);
  return memory;
}

template <typename... Access>
nb::object export_array(Array elements) {
  auto* const array = new Array(std::move(elements));
  const nb::capsule owner(array, [](void* owned) noexcept { delete static_cast<Array*>(owned); });
  const std::vector<size_t> shape(array->shape.begin(), array->shape.end());
  return nb::ndarray<nb::array_api, nb::device::cpu, Access...>(
             array->data.get(), shape.size(), shape.data(), owner, array->strides.data(),
             std::bit_cast<nb::dlpack::dtype>(io::dlpack_dtype(array->dtype)))
      .cast();
}

}  // namespace

Tensor import_tensor(nb::handle object) {
  if (auto array = is_numpy_array(object) ? from_numpy(object) : std::nullopt) return Tensor(*std::move(array));
  if (auto array = try_import<>(object)) return Tensor(*std::move(array));
  if (auto array = try_import<nb::ro>(object)) {
    array->read_only = true;
    return Tensor(*std::move(array));
  }
  fail<TypeError>("cannot share the memory of this {}; expected an array of numbers in the machine's byte order",
                  kind_of(object));
}

nb::object export_tensor(const Tensor& tensor) {
  Array array = lend(tensor);
  return array.read_only ? export_array<nb::ro>(std::move(array)) : export_array<>(std::move(array));
}

Array lend(const Tensor& tensor) {
  Array array = evaluate(tensor);
  array.read_only |= flat::in_transform();
  return array;
}

Array evaluate(const Tensor& tensor) {
  if (tensor.impl().memory && !flat::in_transform()) return tensor.array();
  const nb::gil_scoped_release release;
  return tensor.array();
}

}  // namespace plait::python
