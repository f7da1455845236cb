#pragma once

#include "cpu/library/lapack.h"

// Factorizations of one large matrix on all threads. Each call into the library works alone on one panel of columns.
// The panels depend only on the matrix's shape, and so the results do not depend on the number of threads.

namespace plait::cpu {

/// Calls `factor` on each panel of the first `steps` columns, and `update(done, other)` on all panels to its right.
/// A panel is factored as soon as it is up to date, while the other threads finish the updates.
inline void eliminate(int steps, int columns, int width, const std::function<void(Panel)>& factor,
                      const std::function<void(Panel done, Panel other)>& update) {
  const auto panel_at = [&](int first) { return Panel{first, std::min(width, steps - first)}; };
  factor(panel_at(0));
  if (panel_at(0).end() == columns) return;
  for (Panel done = panel_at(0); done.width > 0; done = panel_at(done.end())) {
    const Panel next = panel_at(done.end());
    const int rest = next.end();
    parallel_for(1 + (columns - rest + width - 1) / width, [&](int64_t task) {
      if (task > 0) {
        const int first = rest + static_cast<int>(task - 1) * width;
        update(done, {first, std::min(width, columns - first)});
      } else if (next.width > 0) {
        update(done, next);
        factor(next);
      }
    });
  }
}

/// The panels of LU and Cholesky factorizations. A matrix of fewer than three is left whole.
inline int panel_width(int steps) {
  constexpr int kWidth = 96;
  return steps < 3 * kWidth ? steps : kWidth;
}

/// c -= a b, or a bᴴ, for blocks of `matrix` that start at those addresses.
template <typename T>
void subtract_product(const ColumnMajor<T>& matrix, T* c, const T* a, const T* b, CBLAS_TRANSPOSE form, int rows,
                      int columns, int depth) {
  const int stride = *matrix.stride();
  routine<T>(cblas_sgemm, cblas_dgemm, cblas_cgemm, cblas_zgemm)(CblasColMajor, CblasNoTrans, form, rows, columns,
                                                                 depth, blas_scalar(T{-1}), a, stride, b, stride,
                                                                 blas_scalar(T{1}), c, stride);
}

/// As LAPACK's getrf: `swaps` count from 1.
template <typename T>
void factor_lu(const ColumnMajor<T>& a, int rows, int columns, int* swaps) {
  const int steps = std::min(rows, columns), stride = *a.stride(), width = panel_width(steps);
  if (steps == 0) return;
  const auto swap_rows = [&](Panel panel, int first, int end) {
    const int one = 1;
    ++first;
    routine<T>(slaswp_, dlaswp_, claswp_, zlaswp_)(&panel.width, &a(0, panel.first), &stride, &first, &end, swaps,
                                                   &one);
  };
  const auto factor = [&](Panel panel) {
    const int top = panel.first, height = rows - top;
    int info = 0;
    routine<T>(sgetrf_, dgetrf_, cgetrf_, zgetrf_)(&height, &panel.width, &a(top, top), &stride, swaps + top, &info);
    for (int step = top; step < panel.end(); ++step) swaps[step] += top;
  };
  eliminate(steps, columns, width == steps ? std::max(width, columns - steps) : width, factor,
            [&](Panel done, Panel other) {
              swap_rows(other, done.first, done.end());
              T* upper = &a(done.first, other.first);
              routine<T>(cblas_strsm, cblas_dtrsm, cblas_ctrsm, cblas_ztrsm)(
                  CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasUnit, done.width, other.width,
                  blas_scalar(T{1}), &a(done.first, done.first), stride, upper, stride);
              subtract_product(a, upper + done.width, &a(done.end(), done.first), upper, CblasNoTrans,
                               rows - done.end(), other.width, done.width);
            });
  for_panels(0, (steps - 1) / width * width, width, [&](Panel panel) { swap_rows(panel, panel.end(), steps); });
}

/// As LAPACK's potrf on the lower triangle, but it leaves the upper one undefined.
template <typename T>
void factor_cholesky(const ColumnMajor<T>& a, int n) {
  const int stride = *a.stride();
  const auto factor = [&](Panel panel) {
    T* corner = &a(panel.first, panel.first);
    int info = 0;
    routine<T>(spotrf_, dpotrf_, cpotrf_, zpotrf_)("L", &panel.width, corner, &stride, &info, kOneLetter);
    routine<T>(cblas_strsm, cblas_dtrsm, cblas_ctrsm, cblas_ztrsm)(
        CblasColMajor, CblasRight, CblasLower, CblasConjTrans, CblasNonUnit, n - panel.end(), panel.width,
        blas_scalar(T{1}), corner, stride, corner + panel.width, stride);
  };
  eliminate(n, n, panel_width(n), factor, [&](Panel done, Panel other) {
    const T* below = &a(other.first, done.first);
    subtract_product(a, &a(other.first, other.first), below, below, CblasConjTrans, n - other.first, other.width,
                     done.width);
  });
}

/// Householder's QR factorization, with each panel's reflections gathered as I - V T Vᴴ.
template <typename T>
class PanelQr {
 public:
  static constexpr int kWidth = 48;

  /// Leaves R and the vectors V in `a`, as LAPACK's geqrf does.
  PanelQr(const ColumnMajor<T>& a, int rows, int columns)
      : a_(a), rows_(rows), steps_(std::min(rows, columns)), triangles_(kWidth, steps_) {
    const auto factor = [&](Panel panel) {
      const int height = rows - panel.first;
      int info = 0;
      routine<T>(sgeqrt3_, dgeqrt3_, cgeqrt3_, zgeqrt3_)(&height, &panel.width, &a(panel.first, panel.first),
                                                         a.stride(), &triangles_(0, panel.first), triangles_.stride(),
                                                         &info);
    };
    eliminate(steps_, columns, kWidth, factor,
              [&](Panel done, Panel other) { reflect(done, kIsComplex<T> ? "C" : "T", a, other); });
  }

  /// Writes the leading `columns` of Q.
  void form_basis(const ColumnMajor<T>& q, int columns) const {
    for_panels(0, columns, kWidth, [&](Panel panel) {
      std::fill_n(&q(0, panel.first), int64_t{rows_} * panel.width, T{});
      for (int k = panel.first; k < panel.end(); ++k) q(k, k) = 1;
      // Later reflections leave these columns of the identity as they are.
      for (int first = std::min(panel.first, (steps_ - 1) / kWidth * kWidth); first >= 0; first -= kWidth) {
        reflect({first, std::min(kWidth, steps_ - first)}, "N", q, panel);
      }
    });
  }

 private:
  void reflect(Panel by, const char* form, const ColumnMajor<T>& target, Panel panel) const {
    const int height = rows_ - by.first;
    const ColumnMajor<T> work(panel.width, by.width);
    routine<T>(slarfb_, dlarfb_, clarfb_, zlarfb_)(
        "L", form, "F", "C", &height, &panel.width, &by.width, &a_(by.first, by.first), a_.stride(),
        &triangles_(0, by.first), triangles_.stride(), &target(by.first, panel.first), target.stride(), work.data(),
        work.stride(), kOneLetter, kOneLetter, kOneLetter, kOneLetter);
  }

  const ColumnMajor<T>& a_;
  int rows_, steps_;
  ColumnMajor<T> triangles_;
};

}  // namespace plait::cpu
