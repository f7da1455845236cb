#pragma once

#include <dlpack/dlpack.h>

#include "plait/io/dlpack.h"

// The parts of DLPack's exchange that the Python front ends use on their own.

namespace plait::io {

DLDataType dlpack_dtype(DType dtype);

/// Sets `array`, whose vectors are reused, to the memory that `description` describes and `owner` keeps alive.
/// Throws unless plait can use it.
void read_dlpack(const DLTensor& description, const std::shared_ptr<void>& owner, Array& array);

DLManagedTensorVersioned* to_dlpack(Array array);

}  // namespace plait::io
