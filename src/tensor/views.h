#pragma once

#include <functional>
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
/// Both parts, along a new last axis.
Tensor as_real(const Tensor& z);
/// The inverse of `as_real`. Nothing if the pairs do not lie as complex numbers do.
std::optional<Tensor> as_complex(const Tensor& pairs);
/// The bits of each element of a real tensor, as another real `dtype` of the same width. No derivative passes.
Tensor reinterpret(const Tensor& x, DType dtype);
/// The bytes of an integer tensor as another integer `dtype`, with the last axis resized to fit. Nothing if the layout
/// does not allow that.
std::optional<Tensor> regroup(const Tensor& x, DType dtype);
/// The same elements, without their derivatives.
Tensor detach(const Tensor& x);

// No strides describe the next four, so they exist only inside a transform. One that leaves it becomes a copy.

using Reader = std::function<ir::Value(const ir::Value& parent)>;
using Writer = std::function<ir::Value(const ir::Value& parent, const ir::Value& part)>;

Tensor conj(const Tensor& z);
/// Whether `x` shows the conjugates of its base's elements.
bool is_conjugated(const Tensor& x);
/// One entry along each of `axes`, at a computed position that `read` and `write` know.
Tensor entry(const Tensor& x, const Ints& axes, Reader read, Writer write);
/// A run of `size` entries along `axis`, likewise.
Tensor run(const Tensor& x, int64_t axis, Size size, Reader read, Writer write);
/// As `reshape`, whatever the strides, for elements that this transform computed: those may be laid out otherwise than
/// PyTorch's. Nothing for other tensors.
std::optional<Tensor> reshape_computed(const Tensor& x, const Shape& shape);

/// Replaces the elements of `target` with `value`, of the same type; every alias sees it. Call it inside an
/// `operation`. Throws if several of `target`'s elements share one location.
void write(const Tensor& target, const ir::Value& value);

/// Whether nothing is recording, and a write to `target` is no more than a store in its memory.
bool is_plain_memory(const Tensor& target);
/// Makes that write at once, if `target` is plain memory and `source` is a bare number or memory of the same type.
bool try_store(const Tensor& target, const Tensor& source);

}  // namespace plait::view
