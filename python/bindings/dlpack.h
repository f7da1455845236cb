#pragma once

#include <nanobind/ndarray.h>

#include "frontend.h"

// Tensors to and from other libraries, without copies.

namespace plait::python {

nb::dlpack::dtype to_dlpack(DType dtype);
/// Sets `array` to the memory that `description` describes and `owner` keeps alive. Throws unless plait can use it.
void from_dlpack(const nb::dlpack::dltensor& description, const std::shared_ptr<void>& owner, Array& array);

/// Shares the memory of an object that has `__dlpack__` or the buffer protocol.
Tensor import_tensor(nb::handle object);
/// An object with `__dlpack__` and the buffer protocol, which shares the tensor's memory.
nb::object export_tensor(const Tensor& tensor, bool read_only);

/// `tensor.array()`, with the GIL released.
Array evaluate(const Tensor& tensor);

}  // namespace plait::python
