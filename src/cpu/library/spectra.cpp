#include "cpu/library/lapack.h"
#include "primitives/linalg.h"

namespace plait::cpu {
namespace {

using Arrays = std::vector<Array>;

/// The iterations take about this many times the operations of a direct factorization.
constexpr double kIterationCost = 20;

// Each of the solvers below holds the scratch memory for matrices of one size. `solve(i)` fills item `i` of the
// outputs, and tells whether that succeeded. LAPACK never sees NaN, on which it may print, stop or spin.

template <typename T>
class HermitianEigensolver {
 public:
  HermitianEigensolver(const Array& input, const Arrays& outputs, ir::Basis /*basis*/)
      : a_(input), outputs_(outputs), matrix_(a_.rows, a_.rows) {
    int64_t n = a_.rows;
    if (wants_vectors()) integer_length_ = lapack_count(3 + 5 * n);
    if (kIsComplex<T>) real_length_ = lapack_count(wants_vectors() ? 1 + 5 * n + 2 * n * n : n + 1);
    integers_ = Scratch<int>(integer_length_);
    reals_ = Scratch<Real<T>>(real_length_);
  }

  bool solve(int64_t i) {
    for (int64_t row = 0; row < a_.rows; ++row) {
      if (!all_finite(a_[i] + row * a_.rows, row + 1)) return false;
    }
    matrix_.load(a_, i);
    const char* job = wants_vectors() ? "V" : "N";
    Real<T>* values = Items<Real<T>>(outputs_[0], 1)[i];
    int failures = workspace_.run([&](T* work, int* length, int* info) {
      auto evd = routine<T>(ssyevd_, dsyevd_, cheevd_, zheevd_);
      if constexpr (kIsComplex<T>) {
        evd(job, "L", &a_.rows, matrix_.data(), matrix_.stride(), values, work, length, reals_.data(), &real_length_,
            integers_.data(), &integer_length_, info, kOneLetter, kOneLetter);
      } else {
        evd(job, "L", &a_.rows, matrix_.data(), matrix_.stride(), values, work, length, integers_.data(),
            &integer_length_, info, kOneLetter, kOneLetter);
      }
    });
    if (wants_vectors()) matrix_.store(Matrices<T>(outputs_[1]), i);
    return failures == 0;
  }

 private:
  bool wants_vectors() const { return outputs_.size() > 1; }

  Matrices<T> a_;
  const Arrays& outputs_;
  ColumnMajor<T> matrix_;
  Workspace<T> workspace_;
  int integer_length_ = 1;
  int real_length_ = 1;
  Scratch<int> integers_{0};
  Scratch<Real<T>> reals_{0};
};

template <typename T>
class GeneralEigensolver {
 public:
  GeneralEigensolver(const Array& input, const Arrays& outputs, ir::Basis basis)
      : a_(input),
        outputs_(outputs),
        wants_vectors_(basis != ir::Basis::none),
        matrix_(a_.rows, a_.rows),
        vectors_(a_.rows, wants_vectors_ ? a_.rows : 0),
        reals_(2 * int64_t{a_.rows}) {}

  bool solve(int64_t i) {
    if (!all_finite(a_[i], a_.size())) return false;
    matrix_.load(a_, i);
    const char* job = wants_vectors_ ? "V" : "N";
    Complex* values = Items<Complex>(outputs_[0], 1)[i];
    int failures = workspace_.run([&](T* work, int* length, int* info) {
      auto geev = routine<T>(sgeev_, dgeev_, cgeev_, zgeev_);
      if constexpr (kIsComplex<T>) {
        geev("N", job, &a_.rows, matrix_.data(), matrix_.stride(), values, nullptr, vectors_.stride(), vectors_.data(),
             vectors_.stride(), work, length, reals_.data(), info, kOneLetter, kOneLetter);
      } else {
        geev("N", job, &a_.rows, matrix_.data(), matrix_.stride(), reals_.data(), reals_.data() + a_.rows, nullptr,
             vectors_.stride(), vectors_.data(), vectors_.stride(), work, length, info, kOneLetter, kOneLetter);
      }
    });
    if (failures != 0) return false;
    if constexpr (kIsComplex<T>) {
      if (wants_vectors_) vectors_.store(Matrices<T>(outputs_[1]), i);
    } else {
      for (int64_t k = 0; k < a_.rows; ++k) values[k] = {reals_[k], reals_[a_.rows + k]};
      if (wants_vectors_) unpack_pairs(values, Matrices<Complex>(outputs_[1])[i]);
    }
    return true;
  }

 private:
  using Complex = std::complex<Real<T>>;

  /// For a real matrix, two adjacent columns hold the real and the imaginary part of a conjugate pair of vectors.
  void unpack_pairs(const Complex* values, Complex* vectors) const {
    for (int64_t row = 0; row < a_.rows; ++row) {
      Complex* out = vectors + row * a_.rows;
      for (int64_t k = 0; k < a_.rows; ++k) {
        if (values[k].imag() < 0) {
          out[k] = std::conj(out[k - 1]);
        } else {
          out[k] = {vectors_(row, k), values[k].imag() > 0 ? vectors_(row, k + 1) : 0};
        }
      }
    }
  }

  Matrices<T> a_;
  const Arrays& outputs_;
  bool wants_vectors_;
  ColumnMajor<T> matrix_;
  ColumnMajor<T> vectors_;
  Scratch<Real<T>> reals_;
  Workspace<T> workspace_;
};

template <typename T>
class SingularValueSolver {
 public:
  SingularValueSolver(const Array& input, const Arrays& outputs, ir::Basis basis)
      : a_(input),
        outputs_(outputs),
        basis_(basis),
        matrix_(a_.rows, a_.columns),
        u_(a_.rows, vector_count(a_.rows)),
        vh_(vector_count(a_.columns), a_.columns),
        integers_(8 * shorter()),
        reals_(kIsComplex<T> ? real_length() : 0) {}

  bool solve(int64_t i) {
    if (!all_finite(a_[i], a_.size())) return false;
    matrix_.load(a_, i);
    const char* job = basis_ == ir::Basis::none ? "N" : basis_ == ir::Basis::thin ? "S" : "A";
    Real<T>* values = Items<Real<T>>(outputs_[0], 1)[i];
    int failures = workspace_.run([&](T* work, int* length, int* info) {
      auto gesdd = routine<T>(sgesdd_, dgesdd_, cgesdd_, zgesdd_);
      if constexpr (kIsComplex<T>) {
        gesdd(job, &a_.rows, &a_.columns, matrix_.data(), matrix_.stride(), values, u_.data(), u_.stride(), vh_.data(),
              vh_.stride(), work, length, reals_.data(), integers_.data(), info, kOneLetter);
      } else {
        gesdd(job, &a_.rows, &a_.columns, matrix_.data(), matrix_.stride(), values, u_.data(), u_.stride(), vh_.data(),
              vh_.stride(), work, length, integers_.data(), info, kOneLetter);
      }
    });
    if (basis_ != ir::Basis::none) {
      store_basis(u_, Matrices<T>(outputs_[1]), i);
      store_basis(vh_, Matrices<T>(outputs_[2]), i);
    }
    return failures == 0;
  }

 private:
  int64_t shorter() const { return std::min(a_.rows, a_.columns); }

  int vector_count(int dimension) const {
    return basis_ == ir::Basis::none ? 0 : basis_ == ir::Basis::thin ? static_cast<int>(shorter()) : dimension;
  }

  /// As LAPACK documents it.
  int64_t real_length() const {
    int64_t k = shorter(), longer = std::max(a_.rows, a_.columns);
    return lapack_count(basis_ == ir::Basis::none ? 7 * k : k * std::max(5 * k + 7, 2 * longer + 2 * k + 1));
  }

  /// LAPACK leaves the basis of an empty matrix unset.
  void store_basis(const ColumnMajor<T>& basis, const Matrices<T>& output, int64_t i) const {
    if (shorter() > 0) return basis.store(output, i);
    for (int64_t k = 0; k < output.size(); ++k) output[i][k] = k % (output.columns + 1) == 0 ? 1 : 0;
  }

  Matrices<T> a_;
  const Arrays& outputs_;
  ir::Basis basis_;
  ColumnMajor<T> matrix_, u_, vh_;
  Scratch<int> integers_;
  Scratch<Real<T>> reals_;
  Workspace<T> workspace_;
};

template <template <typename> class Solver>
void spectral_kernel(const ir::Attributes& attributes, const Arrays& inputs, const Arrays& outputs) {
  with_element_type(inputs[0].dtype, [&]<typename T>() {
    Matrices<T> a(inputs[0]);
    for_matrix_ranges(a.count(), kIterationCost * a.cubic_work(), [&](int64_t begin, int64_t end) {
      Solver<T> solver(inputs[0], outputs, attributes[ir::attr::basis]);
      for (int64_t i = begin; i < end; ++i) {
        if (!solver.solve(i)) fill_with_nan(outputs, std::ssize(inputs[0].shape) - 2, i);
      }
    });
  });
}

const LibraryEntry kEigEntry(ir::kEig, spectral_kernel<GeneralEigensolver>);
const LibraryEntry kEighEntry(ir::kEigh, spectral_kernel<HermitianEigensolver>);
const LibraryEntry kSvdEntry(ir::kSvd, spectral_kernel<SingularValueSolver>);

}  // namespace
}  // namespace plait::cpu
