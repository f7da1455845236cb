#pragma once

#include <functional>
#include <optional>

#include "plait/tensor/tensor.h"

// Tensors over the caller's memory. Nothing is copied, so each side sees the other's writes.

namespace plait {

struct MemoryOptions {
  /// In elements, and row-major if absent. They may be zero or negative.
  std::optional<Ints> strides = {};
  /// Called once, on any thread, when plait no longer refers to the memory: also if `from_memory` throws. Without it
  /// the memory has to outlive the tensor, its views, and any compiled function that captures them.
  std::function<void()> release = {};
  /// Makes a write through the tensor or a view of it throw `ValueError`.
  bool read_only = false;
};

/// A tensor whose element at index zero lies at `data`, which has to be aligned for `dtype`.
Tensor from_memory(void* data, DType dtype, Ints shape, MemoryOptions options = {});

/// The same with the dtype of `T`. A pointer to const gives a read-only tensor.
template <typename T>
Tensor from_memory(T* data, Ints shape, MemoryOptions options = {}) {
  using Element = std::remove_const_t<T>;
  options.read_only |= std::is_const_v<T>;
  return from_memory(const_cast<Element*>(data), dtype_of<Element>(), std::move(shape), std::move(options));
}

}  // namespace plait
