#pragma once

#include "plait/ops/arguments.h"

// Dtype conversion, copies and writes. A function whose name ends in `_` writes into its first argument and returns it.

namespace plait {

/// `input` converted to `dtype`; `input` itself if it has that dtype and no `copy` is asked for.
Tensor to(const Tensor& input, DType dtype, bool copy = false);
/// `input` converted to the dtype of `other`.
Tensor type_as(const Tensor& input, const Tensor& other);
/// A contiguous tensor that shares nothing with `input`.
Tensor clone(const Tensor& input);
/// `input` itself if it is contiguous, else a clone.
Tensor contiguous(const Tensor& input);
/// A view through which no derivative flows.
Tensor detach(const Tensor& input);

/// Overwrites `input` with `src`, which is broadcast and converted.
Tensor copy_(const Tensor& input, const Tensor& src);
/// Sets every element to `value`, a number or a 0-d tensor.
Tensor fill_(const Tensor& input, const Tensor& value);
/// Sets every element to 0.
Tensor zero_(const Tensor& input);

/// The dtype of real numbers, and of fractional results of integers, on this thread: float32 until it is set.
DType default_dtype();
/// Takes a floating dtype. Complex numbers follow its precision.
void set_default_dtype(DType dtype);

/// The dtype of arithmetic on `tensors`. Numbers, and then 0-d tensors, count only where they are of a higher kind
/// (bool, integer, floating, complex) than the rest.
DType result_type(const Tensors& tensors);
/// Whether a result of dtype `from` may be written into a tensor of dtype `to`: it may narrow, but not drop in kind.
bool can_cast(DType from, DType to);

}  // namespace plait
