#pragma once

#include <span>
#include <string>

#include "ir/value.h"
#include "plait/tensor/tensor.h"

// Tensors checked against the types that a recorded function expects.

namespace plait {

/// Whether `inputs` have `types`, for some sizes of the symbols, which go to `bindings`.
bool match(const ir::Types& types, const Tensors& inputs, Bindings& bindings);
bool match(const ir::Types& types, std::span<const Array> inputs, Bindings& bindings);

/// As "(f32[n,3], i64[])".
std::string describe(const ir::Types& types);
ir::Types types_of(const Tensors& tensors);

/// The values of `tensors`, the `kind`s ("tangent") of things of `types`, for the transform `name`.
/// An undefined tensor gives a null value.
ir::Values directions(std::string_view name, std::string_view kind, const Tensors& tensors, const ir::Types& types);

}  // namespace plait
