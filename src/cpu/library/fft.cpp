#include "primitives/fft.h"

#include <bit>
#include <list>
#include <numbers>

#include <kissfft/kissfft.hh>

#include "cpu/library.h"
#include "cpu/library/batches.h"
#include "cpu/library/side_by_side.h"
#include "primitives/constants.h"

namespace plait::cpu {
namespace {

using ir::Symmetry;

/// KissFFT spends n * p operations on a prime factor p. Beyond this one, a convolution is cheaper.
constexpr int64_t kLargestDirectFactor = 31;

bool has_large_factor(int64_t n) {
  for (int64_t factor = 2; factor <= kLargestDirectFactor; ++factor) {
    while (n % factor == 0) n /= factor;
  }
  return n > 1;
}

/// exp(±πi numerator / denominator).
template <typename Number>
std::complex<Number> turn(int64_t numerator, int64_t denominator, bool inverse) {
  std::complex<double> z = std::polar(1.0, (inverse ? 1 : -1) * std::numbers::pi * numerator / denominator);
  return {static_cast<Number>(z.real()), static_cast<Number>(z.imag())};
}

/// Complex transforms of one length and direction. A length with a large prime factor goes by Bluestein's identity
/// jk = (j² + k² - (k - j)²) / 2, which makes the transform a convolution with a chirp.
template <typename Number>
class ComplexPlan {
 public:
  using Complex = std::complex<Number>;

  ComplexPlan(int64_t n, bool inverse)
      : n_(n),
        length_(has_large_factor(n) ? static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1))) : n),
        library_(length_, inverse) {
    if (length_ == n) return;
    signal_.resize(length_);
    spectrum_.resize(length_);
    filter_.resize(length_);
    // k² is kept modulo the chirp's period, so that the angle stays exact.
    for (int64_t k = 0, square = 0; k < n; square = (square + 2 * k + 1) % (2 * n), ++k) {
      chirp_.push_back(turn<Number>(square, n, inverse));
      signal_[k] = signal_[(length_ - k) % length_] = std::conj(chirp_[k]) * static_cast<Number>(1.0 / length_);
    }
    library_.transform(signal_.data(), filter_.data());
  }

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
  int64_t length_;
  kissfft<Number> library_;
  std::vector<Complex> chirp_, filter_, signal_, spectrum_;
};

struct Problem {
  int64_t n;
  Symmetry symmetry;
  bool inverse;

  bool operator==(const Problem&) const = default;
};

/// Transforms of any symmetry. A real signal of even length is taken as a complex one of half the length, whose parts
/// are its even and its odd samples.
template <typename Number>
class Plan {
 public:
  using Complex = std::complex<Number>;

  explicit Plan(const Problem& problem)
      : problem_(problem),
        length_(is_halved() ? problem.n / 2 : problem.n),
        plan_(length_, problem.inverse),
        in_(length_ + 1),
        out_(length_ + 1) {
    for (int64_t k = 0; is_halved() && k <= length_; ++k) {
      rotations_.push_back(Complex(0, 1) * turn<Number>(k, length_, problem.inverse));
    }
  }

  const Problem& problem() const { return problem_; }
  /// Where the caller puts the input, as reals: a complex element takes two.
  Number* input() { return reinterpret_cast<Number*>(in_.data()); }

  /// Gives the output, as reals.
  const Number* run() {
    if (problem_.symmetry == Symmetry::none) return reinterpret_cast<Number*>(transform(in_, out_));
    if (problem_.symmetry == Symmetry::real_input) {
      return reinterpret_cast<Number*>(is_halved() ? from_even_real() : from_odd_real());
    }
    in_[0].imag(0);
    return is_halved() ? to_even_real() : to_odd_real();
  }

 private:
  bool is_halved() const { return problem_.symmetry != Symmetry::none && problem_.n % 2 == 0; }

  Complex* transform(const std::vector<Complex>& from, std::vector<Complex>& to) {
    plan_.transform(from.data(), to.data());
    return to.data();
  }

  Complex* from_even_real() {
    transform(in_, out_);
    out_[length_] = out_[0];
    for (int64_t k = 0; k <= length_; ++k) {
      Complex mirror = std::conj(out_[length_ - k]);
      in_[k] = (out_[k] + mirror - rotations_[k] * (out_[k] - mirror)) * static_cast<Number>(0.5);
    }
    in_[length_].imag(0);
    return in_.data();
  }

  Number* to_even_real() {
    in_[length_].imag(0);
    for (int64_t k = 0; k < length_; ++k) {
      Complex mirror = std::conj(in_[length_ - k]);
      out_[k] = in_[k] + mirror + rotations_[k] * (in_[k] - mirror);
    }
    return reinterpret_cast<Number*>(transform(out_, in_));
  }

  Complex* from_odd_real() {
    std::copy_n(input(), length_, out_.begin());
    transform(out_, in_)->imag(0);
    return in_.data();
  }

  Number* to_odd_real() {
    for (int64_t k = 1; 2 * k < length_; ++k) in_[length_ - k] = std::conj(in_[k]);
    const Complex* signal = transform(in_, out_);
    std::transform(signal, signal + length_, input(), [](const Complex& z) { return z.real(); });
    return input();
  }

  Problem problem_;
  int64_t length_;
  ComplexPlan<Number> plan_;
  std::vector<Complex> in_, out_, rotations_;
};

/// A plan holds scratch memory, so each thread keeps its own few.
template <typename Number>
Plan<Number>& plan_for(const Problem& problem) {
  constexpr size_t kKeptPlans = 8;
  thread_local std::list<Plan<Number>> plans;
  auto found = std::ranges::find(plans, problem, &Plan<Number>::problem);
  if (found != plans.end()) {
    plans.splice(plans.begin(), plans, found);
  } else {
    if (plans.size() == kKeptPlans) plans.pop_back();
    plans.emplace_front(problem);
  }
  return plans.front();
}

/// `array` with its complex elements as pairs of reals.
Array as_reals(Array array) {
  if (is_complex(array.dtype)) array.shape.back() *= 2;
  return array;
}

template <typename Real>
void transform_all(const Problem& problem, const Array& input, const Array& output) {
  constexpr int64_t kLanes = SideBySide<Real>::kLanes;
  const Items<Real> from(as_reals(input), 1);
  const Items<Real> to(as_reals(output), 1);
  if (from.count() == 1) {
    Plan<Real>& plan = plan_for<Real>(problem);
    std::copy_n(from[0], from.size(), plan.input());
    std::copy_n(plan.run(), to.size(), to[0]);
    return;
  }
  double work = 5.0 * problem.n * std::log2(problem.n);
  for_ranges((from.count() + kLanes - 1) / kLanes, work, [&](int64_t begin, int64_t end) {
    Plan<SideBySide<Real>>& plan = plan_for<SideBySide<Real>>(problem);
    for (int64_t group = begin; group < end; ++group) {
      // Spare lanes repeat the last signal.
      auto signal = [&](int64_t lane) { return std::min(group * kLanes + lane, from.count() - 1); };
      std::array<Real*, kLanes> sources{};
      std::array<Real*, kLanes> targets{};
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        sources[lane] = from[signal(lane)];
        targets[lane] = to[signal(lane)];
      }
      SideBySide<Real>::load(plan.input(), sources, from.size());
      SideBySide<Real>::store(plan.run(), targets, to.size());
    }
  });
}

void fourier_kernel(const ir::Attributes& attributes, const std::vector<Array>& inputs,
                    const std::vector<Array>& outputs) {
  if (outputs[0].numel() == 0) return;
  Problem problem{attributes[ir::attr::size].value(), attributes[ir::attr::symmetry], attributes[ir::attr::inverse]};
  (real_dtype(inputs[0].dtype) == float32 ? transform_all<float> : transform_all<double>)(problem, inputs[0],
                                                                                          outputs[0]);
}

const LibraryEntry kFourierEntry(ir::kFourierTransform, fourier_kernel);

}  // namespace
}  // namespace plait::cpu
