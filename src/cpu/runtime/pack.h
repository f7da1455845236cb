#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace plait::cpu {

/// Copies the elements at source + depths[k] + columns[j], all in bytes, to packed[k * pitch + j]. They are 4 or 8
/// bytes each.
void pack(std::byte* packed, int64_t pitch, const std::byte* source, std::span<const int64_t> depths,
          std::span<const int64_t> columns, int64_t itemsize);

}  // namespace plait::cpu
