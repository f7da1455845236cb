#pragma once

#include "cpu/jit/jit.h"

// The generated kernels of the Fourier transform. They read and write interleaved complex numbers of the real `dtype`,
// `width` at a time. A last vector overlaps the one before, so a source never overlaps its target.

namespace plait::cpu {

/// What each of these kernels is called with. It does the same to each of `signals`. Distances are in bytes.
struct FourierWords {
  int64_t source, source_pitch;
  int64_t target, target_pitch;
  int64_t signals;
  int64_t table;
  /// The extents of the loops. The kernel's vectors lie along the inner one.
  int64_t outer, inner;
  /// Between a butterfly's inputs, and between its outputs. To `mirror_kernel`, from the first element to its mirror.
  int64_t source_stride, target_stride;
};

/// One pass of Stockham's algorithm. With earlier radices whose product is s, and m = n / (s radix), it computes
///
///   target[p, k, q] = table[p, k] * sum over j of source[j, p, q] * exp(∓2πi jk / radix)
///
/// for p below m and q below s.
struct Pass {
  /// The first has s = 1 and its vectors along p. It reads a table [k, p], and needs a width of at most the radix. The
  /// last has m = 1, and needs no table. No table has the entries for k = 0, which are 1.
  enum class Place : uint8_t { first, middle, last };

  Place place;
  int64_t radix;
  int64_t width;
};
KernelSource pass_kernel(const Pass& pass, DType dtype, bool inverse);

/// target[i] = source[i] * table[i].
KernelSource product_kernel(DType dtype, int64_t width);

/// target[i] = a + b + (a - b) * table[i], or half that, where a is source[i] and b the conjugate of its mirror image.
KernelSource mirror_kernel(DType dtype, int64_t width, bool halves);

/// The least one above 1.
int64_t smallest_factor(int64_t n);

}  // namespace plait::cpu
