#include <numeric>

#include "cpu/library/lapack.h"
#include "primitives/linalg.h"

// Complete pivoting gives A = P L D U Q, where the unit triangles L and U are well conditioned whatever A's rank. So
// det(A + E) = ± det(D + L⁻¹ Pᵀ E Qᵀ U⁻¹), and at a diagonal matrix each derivative of the determinant is a sum of
// small minors of the directions, each times the diagonal elements that it leaves out.

namespace plait::cpu {
namespace {

struct Permutation {
  Ints order;
  bool odd = false;
};

std::vector<Permutation> all_permutations(int64_t size) {
  std::vector<Permutation> all;
  Ints order = range(size);
  do {
    bool odd = false;
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t j = 0; j < i; ++j) odd ^= order[j] > order[i];
    }
    all.push_back({order, odd});
  } while (std::next_permutation(order.begin(), order.end()));
  return all;
}

template <typename T>
class CofactorDerivative {
 public:
  CofactorDerivative(int n, int64_t order)
      : n_(n),
        permutations_(all_permutations(order + 1)),
        factors_(n * n_),
        gradient_(n * n_),
        spare_(n * n_),
        trailing_products_(n + 1),
        directions_(order, std::vector<T>(n * n_)) {}

  /// Gaussian elimination with complete pivoting, on a finite matrix.
  void factor(const T* a) {
    std::copy_n(a, factors_.size(), factors_.begin());
    rows_ = columns_ = range(n_);
    sign_ = 1;
    for (int64_t k = 0; k < n_; ++k) {
      bring_largest_to(k);
      T pivot = at(k, k);
      if (pivot == T{}) break;
      for (int64_t i = k + 1; i < n_; ++i) {
        T multiple = at(i, k) /= pivot;
        for (int64_t j = k + 1; j < n_; ++j) at(i, j) -= multiple * at(k, j);
      }
      for (int64_t j = k + 1; j < n_; ++j) at(k, j) /= pivot;
    }
    trailing_products_[n_] = 1;
    for (int64_t k = n_ - 1; k >= 0; --k) trailing_products_[k] = trailing_products_[k + 1] * at(k, k);
  }

  /// Keeps the transpose of L⁻¹ Pᵀ E Qᵀ U⁻¹.
  void set_direction(int64_t which, const T* direction) {
    for (int64_t i = 0; i < n_; ++i) {
      for (int64_t j = 0; j < n_; ++j) spare_[i * n_ + j] = direction[rows_[i] * n_ + columns_[j]];
    }
    substitute(factors_.data(), ir::Triangle::unit_lower, false, spare_.data(), n_, n_);
    transpose_into(directions_[which].data(), n_, spare_.data(), n_, n_, n_);
    substitute(factors_.data(), ir::Triangle::unit_upper, true, directions_[which].data(), n_, n_);
  }

  /// Undoes the change of basis on the gradient, which is transposed as the directions are.
  void store(T* result) {
    std::fill(gradient_.begin(), gradient_.end(), T{});
    add_minors_from(0, sign_);
    substitute(factors_.data(), ir::Triangle::unit_upper, false, gradient_.data(), n_, n_);
    transpose_into(spare_.data(), n_, gradient_.data(), n_, n_, n_);
    substitute(factors_.data(), ir::Triangle::unit_lower, true, spare_.data(), n_, n_);
    for (int64_t i = 0; i < n_; ++i) {
      for (int64_t j = 0; j < n_; ++j) result[rows_[i] * n_ + columns_[j]] = spare_[i * n_ + j];
    }
  }

 private:
  T& at(int64_t i, int64_t j) { return factors_[i * n_ + j]; }

  void bring_largest_to(int64_t k) {
    int64_t row = k;
    int64_t column = k;
    Real<T> largest = 0;
    for (int64_t i = k; i < n_; ++i) {
      for (int64_t j = k; j < n_; ++j) {
        if (pivot_size(at(i, j)) > largest) std::tie(largest, row, column) = std::tuple(pivot_size(at(i, j)), i, j);
      }
    }
    for (int64_t j = 0; j < n_; ++j) std::swap(at(k, j), at(row, j));
    for (int64_t i = 0; i < n_; ++i) std::swap(at(i, k), at(i, column));
    std::swap(rows_[k], rows_[row]);
    std::swap(columns_[k], columns_[column]);
    if ((row != k) != (column != k)) sign_ = -sign_;
  }

  /// Completes `chosen_` in every way with indices from `first` on. `weight` has the pivots passed over so far.
  void add_minors_from(int64_t first, T weight) {
    if (chosen_.size() > directions_.size()) return add_minor(weight * trailing_products_[first]);
    for (int64_t i = first; i < n_; weight *= at(i, i), ++i) {
      chosen_.push_back(i);
      add_minors_from(i + 1, weight);
      chosen_.pop_back();
    }
  }

  /// Leibniz's formula on the chosen rows and columns, with one factor from each direction and the last left open.
  void add_minor(T weight) {
    for (const Permutation& rows : permutations_) {
      for (const Permutation& columns : permutations_) {
        auto place = [&](size_t k) { return chosen_[rows.order[k]] * n_ + chosen_[columns.order[k]]; };
        T term = rows.odd == columns.odd ? weight : -weight;
        for (size_t k = 0; k < directions_.size(); ++k) term *= directions_[k][place(k)];
        gradient_[place(directions_.size())] += term;
      }
    }
  }

  int64_t n_;
  std::vector<Permutation> permutations_;
  std::vector<T> factors_, gradient_, spare_, trailing_products_;
  std::vector<std::vector<T>> directions_;
  Ints rows_, columns_, chosen_;
  T sign_ = 1;
};

void cofactor_derivative_kernel(const ir::Attributes& /*attributes*/, const std::vector<Array>& inputs,
                                const std::vector<Array>& outputs) {
  with_element_type(inputs[0].dtype, [&]<typename T>() {
    Matrices<T> a(inputs[0]), results(outputs[0]);
    if (a.size() == 0) return;
    int64_t order = std::ssize(inputs) - 1;
    for_matrix_ranges(a.count(), (3.0 + 2 * order) * a.cubic_work(), [&](int64_t begin, int64_t end) {
      CofactorDerivative<T> derivative(a.rows, order);
      for (int64_t i = begin; i < end; ++i) {
        if (!all_finite(a[i], a.size())) {
          fill_with_nan(outputs, std::ssize(inputs[0].shape) - 2, i);
          continue;
        }
        derivative.factor(a[i]);
        for (int64_t k = 0; k < order; ++k) derivative.set_direction(k, Items<T>(inputs[k + 1], 2)[i]);
        derivative.store(results[i]);
      }
    });
  });
}

const LibraryEntry kCofactorDerivativeEntry(ir::kCofactorDerivative, cofactor_derivative_kernel);

}  // namespace
}  // namespace plait::cpu
