#pragma once

#include <vector>

#include "ir/primitive.h"

namespace plait::cpu {

/// Runs a primitive that is not generated code (a sort, a factorization) on contiguous arrays.
using LibraryKernel = void (*)(const ir::Attributes& attributes, const std::vector<Array>& inputs,
                               const std::vector<Array>& outputs);

/// A constant of this type at namespace scope gives `primitive` its kernel.
struct LibraryEntry {
  LibraryEntry(const ir::Primitive& primitive, LibraryKernel kernel);
};

/// Throws if there is none.
LibraryKernel library_kernel(const ir::Primitive& primitive);

}  // namespace plait::cpu
