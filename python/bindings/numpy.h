#pragma once

#include "frontend.h"

// NumPy's arrays, through its C interface, which takes a tenth of the time that DLPack does.

namespace plait::python {

bool is_numpy_array(nb::handle object);
/// Shares the memory of a NumPy array. Nothing unless it has a dtype of plait's, and strides of whole elements.
std::optional<Array> from_numpy(nb::handle array);
/// A NumPy array that shares the memory of `array`.
nb::object to_numpy(Array array);

}  // namespace plait::python
