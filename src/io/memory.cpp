#include "plait/io/memory.h"

#include "core/require.h"
#include "tensor/layout.h"

namespace plait {

Tensor from_memory(void* data, DType dtype, Ints shape, MemoryOptions options) {
  std::shared_ptr<std::byte> owner(static_cast<std::byte*>(data), [release = std::move(options.release)](std::byte*) {
    if (release) release();
  });
  const ErrorContext context("from_memory");
  checked_byte_count(dtype, shape);
  Ints strides = options.strides ? *std::move(options.strides) : contiguous_strides(shape);
  return Tensor(Array{std::move(owner), dtype, std::move(shape), std::move(strides), options.read_only});
}

}  // namespace plait
