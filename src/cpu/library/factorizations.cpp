#include <numeric>

#include "cpu/library/panels.h"
#include "primitives/linalg.h"

namespace plait::cpu {
namespace {

using Arrays = std::vector<Array>;

template <typename T>
void tiny_lu(T* a, int rows, int columns, int64_t* pivots) {
  auto row = [&](int i) { return a + i * columns; };
  for (int k = 0; k < std::min(rows, columns); ++k) {
    int best = k;
    for (int i = k + 1; i < rows; ++i) best = pivot_size(row(i)[k]) > pivot_size(row(best)[k]) ? i : best;
    pivots[k] = best;
    for (int j = 0; j < columns; ++j) std::swap(row(k)[j], row(best)[j]);
    T pivot = row(k)[k] == T{} ? T{1} : row(k)[k];
    for (int i = k + 1; i < rows; ++i) {
      T multiple = row(i)[k] /= pivot;
#pragma omp simd
      for (int j = k + 1; j < columns; ++j) row(i)[j] -= multiple * row(k)[j];
    }
  }
}

template <typename T>
void tiny_cholesky(const T* a, T* lower, int n) {
  for (int i = 0; i < n; ++i) {
    T* row = lower + i * n;
    for (int j = 0; j <= i; ++j) {
      T rest = a[i * n + j];
      for (int k = 0; k < j; ++k) rest -= row[k] * conjugate(lower[j * n + k]);
      row[j] = j == i ? T{std::sqrt(std::real(rest))} : rest / std::real(lower[j * n + j]);
    }
    std::fill(row + i + 1, row + n, T{});
  }
}

void lu_kernel(const ir::Attributes& /*attributes*/, const Arrays& inputs, const Arrays& outputs) {
  with_element_type(inputs[0].dtype, [&]<typename T>() {
    Matrices<T> a(inputs[0]), packed(outputs[0]);
    Items<int64_t> pivots(outputs[1], 1);
    for_matrix_ranges(a.count(), a.cubic_work(), [&](int64_t begin, int64_t end) {
      if (std::max(a.rows, a.columns) <= kTinyExtent) {
        std::copy(a[begin], a[end], packed[begin]);
        for (int64_t i = begin; i < end; ++i) tiny_lu(packed[i], a.rows, a.columns, pivots[i]);
        return;
      }
      ColumnMajor<T> factors(a.rows, a.columns);
      Scratch<int> swaps(pivots.size());
      for (int64_t i = begin; i < end; ++i) {
        factors.load(a, i);
        factor_lu(factors, a.rows, a.columns, swaps.data());
        factors.store(packed, i);
        for (int64_t step = 0; step < pivots.size(); ++step) pivots[i][step] = swaps[step] - 1;
      }
    });
  });
}

void pivot_order_kernel(const ir::Attributes& /*attributes*/, const Arrays& inputs, const Arrays& outputs) {
  Items<int64_t> pivots(inputs[0], 1), orders(outputs[0], 1);
  for (int64_t i = 0; i < orders.count(); ++i) {
    int64_t* order = orders[i];
    std::iota(order, order + orders.size(), 0);
    for (int64_t step = 0; step < pivots.size(); ++step) {
      std::swap(order[step], order[std::clamp<int64_t>(pivots[i][step], 0, orders.size() - 1)]);
    }
  }
}

void cholesky_kernel(const ir::Attributes& /*attributes*/, const Arrays& inputs, const Arrays& outputs) {
  with_element_type(inputs[0].dtype, [&]<typename T>() {
    Matrices<T> a(inputs[0]), lower(outputs[0]);
    for_matrix_ranges(a.count(), a.cubic_work(), [&](int64_t begin, int64_t end) {
      if (a.rows <= kTinyExtent) {
        for (int64_t i = begin; i < end; ++i) tiny_cholesky(a[i], lower[i], a.rows);
        return;
      }
      ColumnMajor<T> factor(a.rows, a.rows);
      for (int64_t i = begin; i < end; ++i) {
        factor.load(a, i);
        factor_cholesky(factor, a.rows);
        factor.store(lower, i);
        keep_triangle(lower[i], a.rows, a.rows, /*lower=*/true);
      }
    });
  });
}

template <typename T>
void store_triangle(const ColumnMajor<T>& factors, const Matrices<T>& r, int64_t i) {
  factors.store(r, i);
  keep_triangle(r[i], r.rows, r.columns, /*lower=*/false);
}

template <typename T>
void large_qr(const Matrices<T>& a, const Matrices<T>& r, const Matrices<T>* q, int64_t i) {
  ColumnMajor<T> factors(a.rows, a.columns);
  factors.load(a, i);
  const PanelQr<T> factorization(factors, a.rows, a.columns);
  store_triangle(factors, r, i);
  if (q == nullptr) return;
  const ColumnMajor<T> basis(q->rows, q->columns);
  factorization.form_basis(basis, q->columns);
  basis.store(*q, i);
}

void qr_kernel(const ir::Attributes& attributes, const Arrays& inputs, const Arrays& outputs) {
  with_element_type(inputs[0].dtype, [&]<typename T>() {
    Matrices<T> a(inputs[0]), r(outputs[0]), q(outputs.back());
    bool wants_q = attributes[ir::attr::basis] != ir::Basis::none;
    int reflections = std::min(a.rows, a.columns);
    for_matrix_ranges(a.count(), a.cubic_work(), [&](int64_t begin, int64_t end) {
      if (reflections >= PanelQr<T>::kWidth) {
        for (int64_t i = begin; i < end; ++i) large_qr(a, r, wants_q ? &q : nullptr, i);
        return;
      }
      ColumnMajor<T> factors(a.rows, std::max(a.columns, q.columns));
      Scratch<T> tau(reflections);
      Workspace<T> factor_space, product_space;
      for (int64_t i = begin; i < end; ++i) {
        factors.load(a, i);
        factor_space.run([&](T* work, int* length, int* info) {
          routine<T>(sgeqrf_, dgeqrf_, cgeqrf_, zgeqrf_)(&a.rows, &a.columns, factors.data(), factors.stride(),
                                                         tau.data(), work, length, info);
        });
        store_triangle(factors, r, i);
        if (!wants_q) continue;
        product_space.run([&](T* work, int* length, int* info) {
          routine<T>(sorgqr_, dorgqr_, cungqr_, zungqr_)(&q.rows, &q.columns, &reflections, factors.data(),
                                                         factors.stride(), tau.data(), work, length, info);
        });
        factors.store(q, i);
      }
    });
  });
}

const LibraryEntry kLuEntry(ir::kLu, lu_kernel);
const LibraryEntry kPivotOrderEntry(ir::kPivotOrder, pivot_order_kernel);
const LibraryEntry kCholeskyEntry(ir::kCholesky, cholesky_kernel);
const LibraryEntry kQrEntry(ir::kQr, qr_kernel);

}  // namespace
}  // namespace plait::cpu
