#pragma once

#include "plait/tensor/tensor.h"

// Tensors to and from other libraries by DLPack, without copies. Any release of <dlpack/dlpack.h> serves.

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace plait {

/// A tensor that shares the memory of `managed`, and is read-only if that is flagged so. It takes ownership: the
/// deleter runs once plait no longer refers to the memory, and at once if this throws.
Tensor from_dlpack(DLManagedTensorVersioned* managed);
/// The same for the structure from before DLPack 1.0.
Tensor from_dlpack(DLManagedTensor* managed);

/// Shares the memory of `tensor`, until the receiver calls the deleter.
DLManagedTensorVersioned* to_dlpack(const Tensor& tensor);
/// The same in the structure from before DLPack 1.0. That has no flags, so a read-only tensor is refused.
DLManagedTensor* to_unversioned_dlpack(const Tensor& tensor);

}  // namespace plait
