#pragma once

#include "ir/value.h"

// Arrays that share memory without being views of one base: two slices that a caller passes, say.

namespace plait {

/// Whether the address ranges intersect. Interleaved arrays count, though they may share no element.
bool may_overlap(const Array& a, const Array& b);

/// What `memory` holds, having held `elements`, once `written` is stored in `target`.
ir::Value after_write(const Array& memory, const ir::Value& elements, const Array& target, const ir::Value& written);

/// Whether two elements of a tensor with this layout may share a location.
bool may_repeat(const Shape& shape, const Shape& strides);

/// The elements of such a tensor, once those of `after` that `written` marks are stored over `before`.
ir::Value after_repeating_write(const Shape& strides, const ir::Value& before, const ir::Value& after,
                                const ir::Value& written);

/// Throws if `array` is read-only.
void require_writable(const Array& array);

/// A row-major array that shares nothing with `array`.
Array contiguous_copy(const Array& array);

/// `roots`, reading copies of the memory that they read now. Their effects are not recorded again.
ir::Values on_copies_of_captures(const ir::Values& roots);

/// Uninitialised memory with the given layout.
Array allocate_strided(DType dtype, const Ints& shape, const Ints& strides);

}  // namespace plait
