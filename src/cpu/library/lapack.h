#pragma once

#include <complex>
#include <tuple>

// The names by which LAPACK's header takes its complex types.
#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
#include <cblas.h>
#include <lapack.h>

#include "core/fork_safe_mutex.h"
#include "core/pool.h"
#include "cpu/library.h"
#include "cpu/library/batches.h"
#include "primitives/linalg.h"

// What the kernels on BLAS and LAPACK share.

namespace plait::cpu {

template <typename T>
using Real = decltype(std::abs(T{}));
template <typename T>
inline constexpr bool kIsComplex = !std::is_same_v<T, Real<T>>;

/// The routine for `T`, out of those for float, double and their complex types.
template <typename T, typename... Routines>
auto routine(Routines... routines) {
  const auto chosen = std::get<2 * kIsComplex<T> + std::is_same_v<Real<T>, double>>(std::tuple(routines...));
  return [chosen](auto... arguments) {
    const ForkDelay openblas_locks_its_buffers;
    chosen(arguments...);
  };
}

/// CBLAS takes real scalars by value and complex ones by address.
template <typename T>
auto blas_scalar(const T& scalar) {
  if constexpr (kIsComplex<T>) {
    return &scalar;
  } else {
    return scalar;
  }
}

/// Fortran takes the length of each string as a trailing argument.
inline constexpr size_t kOneLetter = 1;

/// Up to this extent, plain loops are done before a call into the library has taken its lock and its buffer.
inline constexpr int kTinyExtent = 24;

/// The size by which pivots are chosen. As in LAPACK, that of a complex number is |re| + |im|.
template <typename T>
Real<T> pivot_size(T x) {
  return std::abs(std::real(x)) + std::abs(std::imag(x));
}

template <typename T>
T conjugate(T x) {
  if constexpr (kIsComplex<T>) {
    return std::conj(x);
  } else {
    return x;
  }
}

/// Throws if LAPACK's 32-bit integers cannot hold `count`.
int lapack_count(int64_t count);

/// `for_ranges`, with BLAS confined to each calling thread. Only plait divides the work, so the threads are not
/// oversubscribed and the results do not depend on their number.
void for_matrix_ranges(int64_t count, double work, const std::function<void(int64_t begin, int64_t end)>& body);

/// Adjacent columns.
struct Panel {
  int first;
  int width;

  int end() const { return first + width; }
};

/// Calls `body` for the panels of at most `width` that cover the columns from `first` to `end`, in parallel.
inline void for_panels(int first, int end, int width, const std::function<void(Panel)>& body) {
  if (end <= first) return;
  parallel_for((end - first + width - 1) / width, [&](int64_t index) {
    const int start = first + static_cast<int>(index) * width;
    body({start, std::min(width, end - start)});
  });
}

/// The row-major matrices in the last two axes of an array.
template <typename T>
struct Matrices : Items<T> {
  explicit Matrices(const Array& array)
      : Items<T>(array, 2), rows(lapack_count(array.shape.end()[-2])), columns(lapack_count(array.shape.back())) {}

  /// Of the order of a factorization's operations.
  double cubic_work() const { return 1.0 * rows * columns * std::min(rows, columns); }

  int rows;
  int columns;
};

/// Uninitialised elements from the buffer pool.
template <typename T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : bytes_(allocate_buffer(count * static_cast<int64_t>(sizeof(T)))) {}
  T* data() const { return reinterpret_cast<T*>(bytes_.get()); }
  T& operator[](int64_t i) const { return data()[i]; }

 private:
  std::shared_ptr<std::byte> bytes_;
};

/// to[j][i] = from[i][j] for i below `height` and j below `width`, in blocks that stay in the cache.
template <typename T>
void transpose_into(T* to, int64_t to_stride, const T* from, int64_t from_stride, int64_t height, int64_t width) {
  constexpr int64_t kBlock = 8;
  const auto move_blocks = [=](int64_t begin, int64_t end) {
    for (int64_t top = begin * kBlock; top < end * kBlock; top += kBlock) {
      const int64_t bottom = std::min(top + kBlock, height);
      for (int64_t j = 0; j < width; ++j) {
        for (int64_t i = top; i < bottom; ++i) to[j * to_stride + i] = from[i * from_stride + j];
      }
    }
  };
  for_ranges((height + kBlock - 1) / kBlock, 1.0 * kBlock * width, std::cref(move_blocks));
}

/// A matrix in LAPACK's layout, for it to overwrite.
template <typename T>
class ColumnMajor {
 public:
  // The spare column is for those of OpenBLAS's kernels that read one stride past a row.
  ColumnMajor(int rows, int columns) : stride_(std::max(rows, 1)), elements_(int64_t{stride_} * (columns + 1)) {}

  T* data() const { return elements_.data(); }
  const int* stride() const { return &stride_; }
  T& operator()(int64_t row, int64_t column) const { return elements_[column * stride_ + row]; }

  /// Copy between the leading block and one of `matrices`.
  void load(const Matrices<T>& matrices, int64_t i) {
    transpose_into(data(), stride_, matrices[i], matrices.columns, matrices.rows, matrices.columns);
  }
  void store(const Matrices<T>& matrices, int64_t i) const {
    transpose_into(matrices[i], matrices.columns, data(), stride_, matrices.columns, matrices.rows);
  }

 private:
  int stride_;
  Scratch<T> elements_;
};

/// The work array of one routine at one size. The first call asks the routine how long it should be.
template <typename T>
class Workspace {
 public:
  /// Runs `call(work, &length, &info)` and gives `info`.
  template <typename Call>
  int run(const Call& call) {
    int info = 0;
    if (length_ < 0) {
      T wanted{};
      call(&wanted, &length_, &info);
      // A float may have rounded the length down.
      length_ = lapack_count(static_cast<int64_t>(std::real(wanted) * (1 + 1e-6)) + 1);
      work_ = Scratch<T>(length_);
    }
    call(work_.data(), &length_, &info);
    return info;
  }

 private:
  int length_ = -1;
  Scratch<T> work_{0};
};

/// Takes `multiple(j)` times row j, for j in [first, end), from the `kWidth` elements of `target`.
template <int kWidth, typename T>
void subtract_rows(T* target, const T* rows, int pitch, int first, int end, const auto& multiple) {
  std::array<T, kWidth> sums;
  std::copy_n(target, kWidth, sums.begin());
  for (int j = first; j < end; ++j) {
    const T factor = multiple(j);
#pragma GCC unroll 8
    for (int k = 0; k < kWidth; ++k) sums[k] -= factor * rows[j * pitch + k];
  }
  std::ranges::copy(sums, target);
}

/// Overwrites the row-major `x`, of `n` rows, with T⁻¹ x or T⁻ᵀ x.
template <typename T>
void substitute(const T* a, ir::Triangle triangle, bool transposed, T* x, int n, int columns) {
  if (n <= 2 * kTinyExtent && 1.0 * n * n * columns <= kTinyExtent * kTinyExtent * kTinyExtent) {
    bool forward = is_lower(triangle) != transposed;
    for (int step = 0; step < n; ++step) {
      int i = forward ? step : n - 1 - step;
      auto entry = [&](int j) { return transposed ? a[j * n + i] : a[i * n + j]; };
      T* row = x + i * columns;
      const int first = forward ? 0 : i + 1, end = forward ? i : n;
      // The sums of a few columns stay in registers.
      constexpr int kHeld = 8;
      int column = 0;
      for (; column + kHeld <= columns; column += kHeld)
        subtract_rows<kHeld>(row + column, x + column, columns, first, end, entry);
      for (; column < columns; ++column) subtract_rows<1>(row + column, x + column, columns, first, end, entry);
      for (int k = 0; k < columns && !is_unit(triangle); ++k) row[k] /= entry(i);
    }
    return;
  }
  CBLAS_UPLO part = is_lower(triangle) ? CblasLower : CblasUpper;
  CBLAS_TRANSPOSE form = transposed ? CblasTrans : CblasNoTrans;
  CBLAS_DIAG diagonal = is_unit(triangle) ? CblasUnit : CblasNonUnit;
  if (columns == 1) {
    routine<T>(cblas_strsv, cblas_dtrsv, cblas_ctrsv, cblas_ztrsv)(CblasRowMajor, part, form, diagonal, n, a, n, x, 1);
  } else {
    constexpr int kWidth = 128;
    for_panels(0, columns, n < kWidth ? columns : kWidth, [&](Panel panel) {
      routine<T>(cblas_strsm, cblas_dtrsm, cblas_ctrsm, cblas_ztrsm)(CblasRowMajor, CblasLeft, part, form, diagonal, n,
                                                                     panel.width, blas_scalar(T{1}), a, n,
                                                                     x + panel.first, columns);
    });
  }
}

/// Zeroes what lies above the diagonal of a row-major matrix, or below it.
template <typename T>
void keep_triangle(T* matrix, int64_t rows, int64_t columns, bool lower) {
  for (int64_t i = 0; i < rows; ++i) {
    T* row = matrix + i * columns;
    std::fill(lower ? row + std::min(i + 1, columns) : row, lower ? row + columns : row + std::min(i, columns), T{});
  }
}

template <typename T>
bool all_finite(const T* elements, int64_t count) {
  return std::all_of(elements, elements + count,
                     [](T x) { return std::isfinite(std::real(x)) && std::isfinite(std::imag(x)); });
}

/// Fills item `i` of each of `outputs`, whose first `batch_rank` axes count the items, with NaN.
void fill_with_nan(const std::vector<Array>& outputs, int64_t batch_rank, int64_t i);

}  // namespace plait::cpu
