#pragma once

#include <optional>

#include "ir/value.h"
#include "plait/tensor/tensor.h"

// Tensors that alias another, and writes. The arguments are already checked and wrapped: that is the operators' job.

namespace plait::view {

Tensor transpose(const Tensor& x, const Ints& axes);
Tensor slice(const Tensor& x, int64_t axis, Size start, Size size, int64_t step);
/// One entry along `axis`, which is removed.
Tensor select(const Tensor& x, int64_t axis, Size index);
/// Broadcasts by NumPy's rule.
Tensor expand(const Tensor& x, const Shape& shape);
/// Nothing if the logical strides do not allow a view.
std::optional<Tensor> reshape(const Tensor& x, const Shape& shape);
/// As `torch.diagonal`: removes both axes and appends the diagonal.
Tensor diagonal(const Tensor& x, int64_t offset, int64_t first, int64_t second);
/// As `Tensor.unfold`.
Tensor windows(const Tensor& x, int64_t axis, Size size, int64_t step);
/// As `torch.as_strided`, on the elements of the tensor that `x` is a view of. Throws unless those are dense and hold
/// every position.
Tensor strided(const Tensor& x, const Ints& shape, const Ints& strides, int64_t offset);
/// The parts of a complex tensor.
Tensor real(const Tensor& z);
Tensor imag(const Tensor& z);
/// The same elements, without their derivatives.
Tensor detach(const Tensor& x);

/// Replaces the elements of `target` with `value`, of the same type; every alias sees it. Call it inside an
/// `operation`. Throws if several of `target`'s elements share one location.
void write(const Tensor& target, const ir::Value& value);

/// Makes that write at once, from `source`, if nothing is recording and a copy between two arrays is all it takes.
bool try_store(const Tensor& target, const Tensor& source);

}  // namespace plait::view
