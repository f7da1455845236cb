#include "dlpack.h"

#include "core/require.h"
#include "plait/ops/conversion.h"

namespace plait::python {
namespace {

DType dtype_from_dlpack(nb::dlpack::dtype foreign) {
  for (auto index = static_cast<int>(complex128); index >= 0; --index) {
    if (to_dlpack(DType(index)) == foreign) return DType(index);
  }
  fail<TypeError>("plait has no dtype for DLPack's type code {} with {} bits; convert the array to one that it has",
                  int{foreign.code}, int{foreign.bits});
}

template <typename... Access>
std::optional<Array> try_import(nb::handle object) {
  const auto array = std::make_shared<nb::ndarray<Access...>>();
  if (!nb::try_cast(object, *array, /*convert=*/false)) return std::nullopt;
  return from_dlpack({.data = const_cast<void*>(static_cast<const void*>(array->data())),
                      .device = {array->device_type(), array->device_id()},
                      .ndim = static_cast<int32_t>(array->ndim()),
                      .dtype = array->dtype(),
                      .shape = const_cast<int64_t*>(array->shape_ptr()),
                      .strides = const_cast<int64_t*>(array->stride_ptr())},
                     array);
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

Array from_dlpack(const nb::dlpack::dltensor& description, const std::shared_ptr<void>& owner) {
  require<TypeError>(description.device.device_type == nb::device::cpu::value,
                     "expected a tensor on the CPU, but got one on DLPack's device type {}; move it there first",
                     description.device.device_type);
  Array array{.data = {owner, static_cast<std::byte*>(description.data) + description.byte_offset},
              .dtype = dtype_from_dlpack(description.dtype),
              .shape = Ints(description.shape, description.shape + description.ndim)};
  array.strides = description.strides ? Ints(description.strides, description.strides + description.ndim)
                                      : contiguous_strides(array.shape);
  require<TypeError>(description.data || array.numel() == 0, "got a tensor that has no memory of its own");
  require<ValueError>(reinterpret_cast<uintptr_t>(array.data.get()) % itemsize(real_dtype(array.dtype)) == 0,
                      "got {} elements that are not aligned in memory; pass a copy", array.dtype);
  return array;
}

Tensor import_tensor(nb::handle object) {
  if (auto array = try_import<>(object)) return Tensor(*std::move(array));
  if (auto array = try_import<nb::ro>(object)) return clone(Tensor(*std::move(array)));
  fail<TypeError>("cannot share the memory of this {}; expected an array of numbers in the machine's byte order",
                  kind_of(object));
}

nb::object export_tensor(const Tensor& tensor, bool read_only) {
  return read_only ? export_array<nb::ro>(evaluate(tensor)) : export_array<>(evaluate(tensor));
}

Array evaluate(const Tensor& tensor) {
  const nb::gil_scoped_release release;
  return tensor.array();
}

}  // namespace plait::python
