#pragma once

#include "frontend.h"

// Tensors to and from other libraries, without copies.

namespace plait::python {

/// Shares the memory of an object that has `__dlpack__` or the buffer protocol. It is read-only if that is.
Tensor import_tensor(nb::handle object);
/// An object with `__dlpack__` and the buffer protocol, which shares the tensor's memory.
nb::object export_tensor(const Tensor& tensor);
/// The tensor's memory. Inside a transform it is read-only, since no write to it could be recorded.
Array lend(const Tensor& tensor);

/// `tensor.array()`, with the GIL released.
Array evaluate(const Tensor& tensor);

}  // namespace plait::python
