#pragma once

#include <cstddef>
#include <memory>

#include "plait/core/dtype.h"
#include "plait/core/size.h"

namespace plait {

/// Elements in memory. An `Array` shares its memory with its copies and with whoever lent it.
struct Array {
  /// The element at index zero; shares ownership of the allocation.
  std::shared_ptr<std::byte> data;
  DType dtype = float32;
  Ints shape;
  /// In elements. They may be zero or negative.
  Ints strides;
  /// Whether writing to it, or to a view of it, is an error.
  bool read_only = false;

  /// An uninitialised row-major array from the buffer pool.
  static Array allocate(DType dtype, Ints shape);

  int64_t numel() const;
  bool is_contiguous() const;
  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data.get());
  }
};

Ints contiguous_strides(const Ints& shape);

}  // namespace plait
