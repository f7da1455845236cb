#include <array>
#include <cmath>

#include "cpu/library/lapack.h"
#include "primitives/linalg.h"

namespace plait::cpu {
namespace {

/// exp(A) = p(A / 2^s)^(2^s), where p is a Taylor polynomial evaluated in powers of A⁴ (Paterson and Stockmeyer).
/// For a derivative, each matrix is followed in memory by its tangent, and products follow Leibniz's rule. The
/// scaling depends on A alone, so the derivative is exactly linear in its direction.
template <typename T>
class Exponential {
 public:
  Exponential(int n, bool has_tangent)
      : n_(n), size_(int64_t{n} * n), length_(has_tangent ? 2 * size_ : size_), memory_((kBlock + 2) * length_) {}

  /// Gives exp(a), or its derivative along `direction`; null if `a` is not finite.
  const T* operator()(const T* a, const T* direction) {
    double norm = largest_row_sum(a);
    if (!std::isfinite(norm)) return nullptr;
    int squarings = norm <= kMaxNorm ? 0 : std::ilogb(norm / kMaxNorm) + 1;
    auto scale = [factor = std::ldexp(Real<T>{1}, -squarings)](T x) { return x * factor; };
    std::transform(a, a + size_, power(1), scale);
    if (has_tangent()) std::transform(direction, direction + size_, power(1) + size_, scale);
    for (int k = 2; k <= kBlock; ++k) multiply(power(k - 1), power(1), power(k));

    T* sum = power(kBlock + 1);
    T* next = power(kBlock + 2);
    std::transform(power(kBlock), power(kBlock) + length_, sum, [](T x) { return x * kCoefficients[kDegree]; });
    add_block(kDegree - kBlock, sum);
    for (int first = kDegree - 2 * kBlock; first >= 0; first -= kBlock) {
      multiply(sum, power(kBlock), next);
      add_block(first, next);
      std::swap(sum, next);
    }
    for (int i = 0; i < squarings; ++i) {
      multiply(sum, sum, next);
      std::swap(sum, next);
    }
    return sum + length_ - size_;
  }

 private:
  static constexpr int kBlock = 4;
  // The derivative's truncation error is at most about kMaxNorm^kDegree / kDegree!: 3e-8 and 1e-16.
  static constexpr int kDegree = std::is_same_v<Real<T>, float> ? 12 : 20;
  static constexpr double kMaxNorm = std::is_same_v<Real<T>, float> ? 1.25 : 1.3;
  static constexpr auto kCoefficients = [] {
    std::array<Real<T>, kDegree + 1> coefficients{1};
    double factorial = 1;
    for (int k = 1; k <= kDegree; ++k) coefficients[k] = static_cast<Real<T>>(1 / (factorial *= k));
    return coefficients;
  }();

  bool has_tangent() const { return length_ > size_; }
  T* power(int k) const { return memory_.data() + (k - 1) * length_; }

  double largest_row_sum(const T* a) const {
    double largest = 0;
    for (int64_t i = 0; i < n_; ++i) {
      double sum = 0;
      for (int64_t j = 0; j < n_; ++j) sum += std::abs(a[i * n_ + j]);
      if (std::isnan(sum)) return sum;
      largest = std::max(largest, sum);
    }
    return largest;
  }

  /// Adds the terms of degrees `first` to `first + 3`, divided by A^first.
  void add_block(int first, T* sum) const {
    const Real<T>* c = &kCoefficients[first];
    for (int64_t i = 0; i < length_; ++i) sum[i] += c[3] * power(3)[i] + c[2] * power(2)[i] + c[1] * power(1)[i];
    for (int64_t i = 0; i < size_; i += n_ + 1) sum[i] += c[0];
  }

  void multiply_tiny(const T* left, const T* right, bool accumulates, T* out) const {
    for (int i = 0; i < n_; ++i, left += n_) {
      for (int j = 0; j < n_; ++j, ++out) {
        T sum = accumulates ? *out : T{};
        for (int k = 0; k < n_; ++k) sum += left[k] * right[k * n_ + j];
        *out = sum;
      }
    }
  }

  void multiply(const T* x, const T* y, T* product) const {
    auto gemm = [&](const T* left, const T* right, T keep, T* out) {
      if (n_ <= kTinyExtent / 2) return multiply_tiny(left, right, keep != T{0}, out);
      constexpr int kWidth = 128;
      for_panels(0, n_, kWidth, [&](Panel panel) {
        routine<T>(cblas_sgemm, cblas_dgemm, cblas_cgemm, cblas_zgemm)(
            CblasRowMajor, CblasNoTrans, CblasNoTrans, n_, panel.width, n_, blas_scalar(T{1}), left, n_,
            right + panel.first, n_, blas_scalar(keep), out + panel.first, n_);
      });
    };
    gemm(x, y, 0, product);
    if (!has_tangent()) return;
    gemm(x + size_, y, 0, product + size_);
    gemm(x, y + size_, 1, product + size_);
  }

  int n_;
  int64_t size_;
  int64_t length_;
  Scratch<T> memory_;
};

void matrix_exp_kernel(const ir::Attributes& /*attributes*/, const std::vector<Array>& inputs,
                       const std::vector<Array>& outputs) {
  with_element_type(inputs[0].dtype, [&]<typename T>() {
    Matrices<T> a(inputs[0]), directions(inputs.back()), results(outputs[0]);
    if (a.size() == 0) return;
    constexpr double kTypicalProducts = 10;
    for_matrix_ranges(a.count(), kTypicalProducts * a.cubic_work(), [&](int64_t begin, int64_t end) {
      Exponential<T> exponential(a.rows, /*has_tangent=*/inputs.size() == 2);
      for (int64_t i = begin; i < end; ++i) {
        if (const T* result = exponential(a[i], directions[i])) {
          std::copy_n(result, a.size(), results[i]);
        } else {
          fill_with_nan(outputs, std::ssize(inputs[0].shape) - 2, i);
        }
      }
    });
  });
}

const LibraryEntry kMatrixExpEntry(ir::kMatrixExp, matrix_exp_kernel);
const LibraryEntry kMatrixExpDerivativeEntry(ir::kMatrixExpDerivative, matrix_exp_kernel);

}  // namespace
}  // namespace plait::cpu
