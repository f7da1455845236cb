#include "dlpack.h"

#include "core/require.h"
#include "plait/func/flat.h"
#include "tensor/impl.h"

namespace plait::python {
namespace {

DType dtype_from_dlpack(nb::dlpack::dtype foreign) {
  for (const DType dtype :
       {float32, float64, int64, bool_, int32, complex64, complex128, bfloat16, float16, uint8, int8, int16}) {
    if (to_dlpack(dtype) == foreign) return dtype;
  }
  fail<TypeError>("plait has no dtype for DLPack's type code {} with {} bits; convert the array to one that it has",
                  int{foreign.code}, int{foreign.bits});
}

template <typename... Access>
std::optional<Array> try_import(nb::handle object) {
  const auto array = std::make_shared<nb::ndarray<Access...>>();
  if (!nb::try_cast(object, *array, /*convert=*/false)) return std::nullopt;
  Array memory;
  from_dlpack({.data = const_cast<void*>(static_cast<const void*>(array->data())),
               .device = {array->device_type(), array->device_id()},
               .ndim = static_cast<int32_t>(array->ndim()),
               .dtype = array->dtype(),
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
  return nb::ndarray<nb::array_api, nb::device::cpu, Access...>(array->data.get(), shape.size(), shape.data(), owner,
                                                                array->strides.data(), to_dlpack(array->dtype))
      .cast();
}

}  // namespace

nb::dlpack::dtype to_dlpack(DType dtype) {
  using enum nb::dlpack::dtype_code;
  const auto code = is_complex(dtype)    ? Complex
                    : dtype == bfloat16  ? Bfloat
                    : is_floating(dtype) ? Float
                    : dtype == bool_     ? Bool
                    : dtype == uint8     ? UInt
                                         : Int;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * itemsize(dtype)), 1};
}

void from_dlpack(const nb::dlpack::dltensor& description, const std::shared_ptr<void>& owner, Array& array) {
  require<TypeError>(description.device.device_type == nb::device::cpu::value,
                     "expected a tensor on the CPU, but got one on DLPack's device type {}; move it there first",
                     description.device.device_type);
  array.data = {owner, static_cast<std::byte*>(description.data) + description.byte_offset};
  array.read_only = false;
  array.dtype = dtype_from_dlpack(description.dtype);
  array.shape.assign(description.shape, description.shape + description.ndim);
  if (description.strides) {
    array.strides.assign(description.strides, description.strides + description.ndim);
  } else {
    array.strides = contiguous_strides(array.shape);
  }
  require<TypeError>(description.data || array.numel() == 0, "got a tensor that has no memory of its own");
  require<ValueError>(reinterpret_cast<uintptr_t>(array.data.get()) % itemsize(real_dtype(array.dtype)) == 0,
                      "got {} elements that are not aligned in memory; pass a copy", array.dtype);
}

Tensor import_tensor(nb::handle object) {
  if (auto array = try_import<>(object)) return Tensor(*std::move(array));
  if (auto array = try_import<nb::ro>(object)) {
    array->read_only = true;
    return Tensor(*std::move(array));
  }
  fail<TypeError>("cannot share the memory of this {}; expected an array of numbers in the machine's byte order",
                  kind_of(object));
}

nb::object export_tensor(const Tensor& tensor, bool read_only) {
  Array array = evaluate(tensor);
  return read_only || array.read_only ? export_array<nb::ro>(std::move(array)) : export_array<>(std::move(array));
}

Array evaluate(const Tensor& tensor) {
  if (tensor.impl().memory && !flat::in_transform()) return tensor.array();
  const nb::gil_scoped_release release;
  return tensor.array();
}

}  // namespace plait::python
