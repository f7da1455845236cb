#pragma once

#include "ir/value.h"
#include "plait/tensor/tensor.h"

namespace plait {

/// What a meta tensor holds: a parameter that nothing binds.
ir::Value meta_value(ir::Type type);
bool is_meta_value(const ir::Value& value);

/// A number that is computed from sizes. It promotes as a bare number does.
Tensor symbolic_number(ir::Value value);
bool is_symbolic_number(const Tensor& tensor);

}  // namespace plait
