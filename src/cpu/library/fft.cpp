#include "primitives/fft.h"

#include <bit>
#include <list>
#include <numbers>

#include <kissfft/kissfft.hh>

#include "cpu/library.h"
#include "cpu/library/batches.h"

namespace plait::cpu {
namespace {

/// KissFFT spends n * p operations on a prime factor p. Beyond this one, a convolution is cheaper.
constexpr int64_t kLargestDirectFactor = 31;

bool has_large_factor(int64_t n) {
  for (int64_t factor = 2; factor <= kLargestDirectFactor; ++factor) {
    while (n % factor == 0) n /= factor;
  }
  return n > 1;
}

/// Transforms of one length and direction. A length with a large prime factor goes by Bluestein's identity
/// jk = (j² + k² - (k - j)²) / 2, which makes the transform a convolution with a chirp.
template <typename Real>
class FourierPlan {
 public:
  using Complex = std::complex<Real>;

  FourierPlan(int64_t n, bool inverse)
      : n_(n),
        inverse_(inverse),
        length_(has_large_factor(n) ? static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1))) : n),
        library_(length_, inverse) {
    if (length_ == n) return;
    signal_.resize(length_);
    spectrum_.resize(length_);
    filter_.resize(length_);
    // k² is kept modulo the chirp's period, so that the angle stays exact.
    for (int64_t k = 0, square = 0; k < n; square = (square + 2 * k + 1) % (2 * n), ++k) {
      chirp_.emplace_back(std::polar(1.0, (inverse ? 1 : -1) * std::numbers::pi * square / n));
      signal_[k] = signal_[(length_ - k) % length_] = std::conj(chirp_[k]) / static_cast<Real>(length_);
    }
    library_.transform(signal_.data(), filter_.data());
  }

  bool serves(int64_t n, bool inverse) const { return n == n_ && inverse == inverse_; }

  void transform(const Complex* in, Complex* out) {
    if (length_ == n_) return library_.transform(in, out);
    for (int64_t k = 0; k < length_; ++k) signal_[k] = k < n_ ? in[k] * chirp_[k] : Complex{};
    library_.transform(signal_.data(), spectrum_.data());
    // Conjugating before and after reverses the direction.
    for (int64_t k = 0; k < length_; ++k) spectrum_[k] = std::conj(spectrum_[k] * filter_[k]);
    library_.transform(spectrum_.data(), signal_.data());
    for (int64_t k = 0; k < n_; ++k) out[k] = std::conj(signal_[k]) * chirp_[k];
  }

 private:
  int64_t n_;
  bool inverse_;
  int64_t length_;
  kissfft<Real> library_;
  std::vector<Complex> chirp_, filter_, signal_, spectrum_;
};

/// A plan holds scratch memory, so each thread keeps its own few.
template <typename Real>
FourierPlan<Real>& plan_for(int64_t n, bool inverse) {
  constexpr size_t kKeptPlans = 8;
  thread_local std::list<FourierPlan<Real>> plans;
  auto found = std::ranges::find_if(plans, [&](const auto& plan) { return plan.serves(n, inverse); });
  if (found != plans.end()) {
    plans.splice(plans.begin(), plans, found);
  } else {
    if (plans.size() == kKeptPlans) plans.pop_back();
    plans.emplace_front(n, inverse);
  }
  return plans.front();
}

template <typename Real>
void transform_all(const Array& input, const Array& output, bool inverse) {
  Items<std::complex<Real>> signals(input, 1), spectra(output, 1);
  int64_t n = signals.size();
  if (n == 0) return;
  for_ranges(signals.count(), 5.0 * n * std::log2(n), [&](int64_t begin, int64_t end) {
    FourierPlan<Real>& plan = plan_for<Real>(n, inverse);
    for (int64_t i = begin; i < end; ++i) plan.transform(signals[i], spectra[i]);
  });
}

void fourier_kernel(const ir::Attributes& attributes, const std::vector<Array>& inputs,
                    const std::vector<Array>& outputs) {
  auto transform = inputs[0].dtype == complex64 ? transform_all<float> : transform_all<double>;
  transform(inputs[0], outputs[0], attributes[ir::attr::inverse]);
}

const LibraryEntry kFourierEntry(ir::kFourierTransform, fourier_kernel);

}  // namespace
}  // namespace plait::cpu
