#include "primitives/fft.h"

#include <bit>
#include <map>
#include <numbers>

#include "core/pool.h"
#include "cpu/jit/target.h"
#include "cpu/library.h"
#include "cpu/library/batches.h"
#include "cpu/library/fft_kernels.h"
#include "cpu/lru_cache.h"
#include "cpu/runtime/executable.h"
#include "primitives/constants.h"

// A transform is a list of steps, each of which reads what the one before wrote.

namespace plait::cpu {
namespace {

using ir::Symmetry;

/// A butterfly takes p² operations for a prime p. Beyond this one, a convolution is cheaper.
constexpr int64_t kLargestDirectFactor = 31;
/// Short signals go through the steps together, as many as stay in the nearest cache.
constexpr int64_t kBlockBytes = 8 << 10;
/// From this length on, the threads can share the steps of one signal.
constexpr int64_t kShortestSharedSignal = 1 << 14;
constexpr int64_t kMostCachedElements = 1 << 23;

bool has_large_factor(int64_t n) {
  for (int64_t factor = 2; factor <= kLargestDirectFactor; ++factor) {
    while (n % factor == 0) n /= factor;
  }
  return n > 1;
}

/// The widest vector that `count` complex numbers fill.
int64_t width_for(int64_t count, DType dtype) {
  return std::min<int64_t>(target().machine.lanes(dtype) / 2, std::bit_floor(static_cast<uint64_t>(count)));
}

/// The passes of the fewest instructions for `n` points, which have no large factor.
std::vector<Pass> choose_passes(int64_t n, DType dtype) {
  constexpr double kCostOfMoving = 6;
  struct Route {
    double cost;
    std::vector<Pass> passes;
  };
  // By the product of their radices.
  std::map<int64_t, Route> routes{{1, {}}};
  for (const auto& [done, route] : routes) {
    for (int64_t radix = 2; radix <= kLargestDirectFactor; ++radix) {
      const bool spills = 2 * radix > target().machine.vector_registers;
      if (n / done % radix != 0 || (spills && smallest_factor(radix) < radix)) continue;
      const int64_t left = n / done / radix;
      const auto place = left == 1 ? Pass::Place::last : done == 1 ? Pass::Place::first : Pass::Place::middle;
      const int64_t width = width_for(done == 1 ? std::min(left, radix) : done, dtype);
      const int64_t vectors = done == 1 ? (left + width - 1) / width : (done + width - 1) / width * left;
      double cost = kCostOfMoving + (done == 1 ? std::log2(width) : 0);
      for (int64_t rest = radix; rest > 1; rest /= smallest_factor(rest)) cost += 0.6 * smallest_factor(rest);
      Route longer{route.cost + cost * vectors * radix, route.passes};
      longer.passes.push_back({place, radix, width});
      const auto [known, is_new] = routes.try_emplace(done * radix, longer);
      if (longer.cost < known->second.cost) known->second = std::move(longer);
    }
  }
  return n == 1 ? std::vector<Pass>{{Pass::Place::last, 1, 1}} : routes.at(n).passes;
}

/// exp(±2πi numerator / denominator).
std::complex<double> turn(int64_t numerator, int64_t denominator, bool inverse) {
  return std::polar(1.0, (inverse ? 2 : -2) * std::numbers::pi * numerator / denominator);
}

/// Signals at even distances, and where a step is to put them.
struct Block {
  Address source;
  int64_t source_pitch;
  Address target;
  int64_t target_pitch;
  int64_t signals;
};

struct Step {
  /// How many parts its work on a signal has, which threads may divide.
  int64_t parts;
  std::function<void(const Block& block, int64_t begin, int64_t end)> run;
};

template <typename Real>
class Plan {
 public:
  Plan(int64_t n, Symmetry symmetry, bool inverse) {
    if (symmetry == Symmetry::none) {
      add_transform(n, inverse);
    } else if (n % 2 == 0) {
      add_even_real(n / 2, symmetry, inverse);
    } else {
      add_odd_real(n, symmetry, inverse);
    }
    std::exchange(kernels_, {}).compile(/*reusable=*/true);
  }

  /// The most complex numbers that a step writes for one signal.
  int64_t longest() const { return longest_; }

  void run(const Block& all) const {
    if (all.signals < available_threads() && longest_ >= kShortestSharedSignal)
      return run_range(all, 0, all.signals, /*shared=*/true);
    const int64_t together = std::max<int64_t>(kBlockBytes / (kBytes * longest_), 1);
    const double work = 1.0 * together * longest_ * std::ssize(steps_);
    for_ranges((all.signals + together - 1) / together, work, [&](int64_t begin, int64_t end) {
      run_range(all, begin * together, std::min(end * together, all.signals), /*shared=*/false);
    });
  }

 private:
  using Complex = std::complex<Real>;
  static constexpr DType kDType = std::is_same_v<Real, float> ? float32 : float64;
  static constexpr int64_t kBytes = sizeof(Complex);

  void run_range(const Block& all, int64_t begin, int64_t end, bool shared) const {
    constexpr int64_t kFewestParts = 16;
    const int64_t pitch = (longest_ * kBytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
    const int64_t together = std::clamp<int64_t>(kBlockBytes / pitch, 1, end - begin);
    const std::shared_ptr<std::byte> scratch = allocate_buffer(2 * together * pitch);
    for (int64_t first = begin; first < end; first += together) {
      Block block{.target = all.source + first * all.source_pitch,
                  .target_pitch = all.source_pitch,
                  .signals = std::min(together, end - first)};
      for (size_t i = 0; i < steps_.size(); ++i) {
        const Step& step = steps_[i];
        const bool is_last = i + 1 == steps_.size();
        const Address spare = address_of(scratch.get()) + i % 2 * together * pitch;
        block.source = std::exchange(block.target, is_last ? all.target + first * all.target_pitch : spare);
        block.source_pitch = std::exchange(block.target_pitch, is_last ? all.target_pitch : pitch);
        const int64_t tasks = shared ? std::min<int64_t>(step.parts / kFewestParts, available_threads()) : 1;
        if (tasks <= 1) {
          step.run(block, 0, step.parts);
        } else {
          parallel_for(tasks, [&](int64_t task) {
            step.run(block, step.parts * task / tasks, step.parts * (task + 1) / tasks);
          });
        }
      }
    }
  }

  /// A table that lasts as long as the plan.
  Complex* make_table(int64_t size) {
    return tables_.emplace_back(Array::allocate(kDType, {2 * size})).template as<Complex>();
  }

  /// Adds a step that calls a kernel with its `words`, which are those for all the parts. Each further part adds the
  /// addresses in `advance` to them, and the parts are counted by the word `extent`.
  void add_kernel(KernelSource source, const FourierWords& words, int64_t FourierWords::* extent,
                  const FourierWords& advance) {
    steps_.push_back({words.*extent, [=, kernel = kernels_.request(std::move(source))](const Block& block,
                                                                                       int64_t begin, int64_t end) {
                        FourierWords call = words;
                        call.source += block.source + begin * advance.source;
                        call.source_pitch = block.source_pitch;
                        call.target += block.target + begin * advance.target;
                        call.target_pitch = block.target_pitch;
                        call.signals = block.signals;
                        call.table += begin * advance.table;
                        call.source_stride += begin * advance.source_stride;
                        call.*extent = end - begin;
                        kernel->entry(&call);
                      }});
  }

  /// Calls `each(from, to)` for every signal.
  template <typename From, typename To, typename Each>
  static void for_signals(const Block& block, const Each& each) {
    for (int64_t i = 0; i < block.signals; ++i) {
      each(reinterpret_cast<const From*>(pointer_to(block.source + i * block.source_pitch)),
           reinterpret_cast<To*>(pointer_to(block.target + i * block.target_pitch)));
    }
  }

  /// Has the last step call `each` as well, for the elements that its kernel leaves.
  template <typename Each>
  void finish_step(Each each) {
    steps_.back().run = [each, run = steps_.back().run](const Block& block, int64_t begin, int64_t end) {
      if (run) run(block, begin, end);
      if (begin == 0) for_signals<Complex, Complex>(block, each);
    };
  }

  template <typename From, typename To, typename Each>
  void add_copy(Each each) {
    steps_.push_back({1, [each](const Block& block, int64_t, int64_t) { for_signals<From, To>(block, each); }});
  }

  void add_transform(int64_t n, bool inverse) {
    if (has_large_factor(n)) return add_convolution(n, inverse);
    longest_ = std::max(longest_, n);
    int64_t done = 1;
    for (const Pass& pass : choose_passes(n, kDType)) {
      add_pass(pass, done, n / done / pass.radix, inverse);
      done *= pass.radix;
    }
  }

  void add_pass(const Pass& pass, int64_t done, int64_t left, bool inverse) {
    const int64_t radix = pass.radix;
    const bool is_first = pass.place == Pass::Place::first;
    Complex* table = make_table(left * (radix - 1));
    for (int64_t p = 0; p < left; ++p) {
      for (int64_t k = 1; k < radix; ++k) {
        table[is_first ? (k - 1) * left + p : p * (radix - 1) + k - 1] = Complex(turn(p * k, left * radix, inverse));
      }
    }
    const int64_t run = done * kBytes;
    const FourierWords words{.table = address_of(table),
                             .outer = left,
                             .inner = is_first ? left : done,
                             .source_stride = left * run,
                             .target_stride = run};
    KernelSource source = pass_kernel(pass, kDType, inverse);
    if (done > left || pass.place == Pass::Place::last) {
      add_kernel(std::move(source), words, &FourierWords::inner, {.source = kBytes, .target = kBytes});
    } else {
      add_kernel(std::move(source), words, is_first ? &FourierWords::inner : &FourierWords::outer,
                 {.source = run, .target = radix * run, .table = is_first ? kBytes : (radix - 1) * kBytes});
    }
  }

  void add_product(const Complex* table, int64_t count) {
    add_kernel(product_kernel(kDType, width_for(count, kDType)), {.table = address_of(table), .inner = count},
               &FourierWords::inner, {.source = kBytes, .target = kBytes, .table = kBytes});
  }

  /// By Bluestein's identity jk = (j² + k² - (k - j)²) / 2, the transform is a convolution with a chirp.
  void add_convolution(int64_t n, bool inverse) {
    const auto eighth = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1))) / 8;
    const int64_t length = (2 * n - 2 + eighth) / eighth * eighth;
    Complex* chirp = make_table(n);
    std::vector<Complex> taps(length);
    // k² is kept modulo the chirp's period, so that the angle stays exact.
    for (int64_t k = 0, square = 0; k < n; square = (square + 2 * k + 1) % (2 * n), ++k) {
      chirp[k] = Complex(turn(square, 2 * n, inverse));
      taps[k] = taps[(length - k) % length] = std::conj(chirp[k]) / static_cast<Real>(length);
    }
    Complex* filter = make_table(length);
    Plan(length, Symmetry::none, false).run({address_of(taps.data()), 0, address_of(filter), 0, 1});

    add_product(chirp, n);
    finish_step([=](const Complex*, Complex* to) { std::fill(to + n, to + length, Complex{}); });
    add_transform(length, false);
    add_product(filter, length);
    add_transform(length, true);
    add_product(chirp, n);
  }

  /// The real signal is taken as a complex one of `half` its length, whose parts are its even and its odd samples.
  void add_even_real(int64_t half, Symmetry symmetry, bool inverse) {
    const bool from_real = symmetry == Symmetry::real_input;
    if (from_real) add_transform(half, inverse);
    Complex* table = make_table(half);
    for (int64_t k = 1; k < half; ++k) {
      table[k - 1] = Complex(std::complex<double>(0, from_real ? -1 : 1) * turn(k, 2 * half, inverse));
    }
    if (half == 1) {
      steps_.push_back({1});
    } else {
      add_kernel(mirror_kernel(kDType, width_for(half - 1, kDType), from_real),
                 {.source = kBytes,
                  .target = kBytes,
                  .table = address_of(table),
                  .inner = half - 1,
                  .source_stride = (half - 2) * kBytes},
                 &FourierWords::inner,
                 {.source = kBytes, .target = kBytes, .table = kBytes, .source_stride = -2 * kBytes});
    }
    if (from_real) {
      return finish_step([=](const Complex* from, Complex* to) {
        to[0] = from[0].real() + from[0].imag();
        to[half] = from[0].real() - from[0].imag();
      });
    }
    finish_step([=](const Complex* from, Complex* to) {
      to[0] = {from[0].real() + from[half].real(), from[0].real() - from[half].real()};
    });
    add_transform(half, inverse);
  }

  void add_odd_real(int64_t n, Symmetry symmetry, bool inverse) {
    if (symmetry == Symmetry::real_input) {
      add_copy<Real, Complex>([=](const Real* from, Complex* to) { std::copy_n(from, n, to); });
      add_transform(n, inverse);
      return add_copy<Complex, Complex>([=](const Complex* from, Complex* to) {
        std::copy_n(from, n / 2 + 1, to);
        to[0].imag(0);
      });
    }
    add_copy<Complex, Complex>([=](const Complex* from, Complex* to) {
      to[0] = from[0].real();
      for (int64_t k = 1; 2 * k < n; ++k) to[k] = from[k], to[n - k] = std::conj(from[k]);
    });
    add_transform(n, inverse);
    add_copy<Complex, Real>([=](const Complex* from, Real* to) {
      std::transform(from, from + n, to, [](const Complex& z) { return z.real(); });
    });
  }

  std::vector<Step> steps_;
  std::vector<Array> tables_;
  int64_t longest_ = 0;
  /// Until the plan is made.
  KernelBatch kernels_;
};

template <typename Real>
void transform(int64_t n, Symmetry symmetry, bool inverse, const Block& all) {
  static auto* const plans =
      new LruCache<const Plan<Real>>(kMostCachedElements);  // Threads may outlive static objects.
  constexpr int64_t kLeastWeight = kMostCachedElements / 256;
  const Hash key{static_cast<uint64_t>(n), 2U * static_cast<uint64_t>(symmetry) + (inverse ? 1 : 0)};
  std::shared_ptr<const Plan<Real>> plan = plans->find(key);
  if (!plan) {
    plan = std::make_shared<const Plan<Real>>(n, symmetry, inverse);
    plans->insert(key, plan, std::max(plan->longest(), kLeastWeight));
  }
  plan->run(all);
}

void fourier_kernel(const ir::Attributes& attributes, const std::vector<Array>& inputs,
                    const std::vector<Array>& outputs) {
  const Array& from = inputs[0];
  const Array& to = outputs[0];
  if (to.numel() == 0) return;
  const Block all{address_of(from.data.get()), from.shape.back() * itemsize(from.dtype), address_of(to.data.get()),
                  to.shape.back() * itemsize(to.dtype), to.numel() / to.shape.back()};
  (real_dtype(from.dtype) == float32 ? transform<float> : transform<double>)(attributes[ir::attr::size].value(),
                                                                             attributes[ir::attr::symmetry],
                                                                             attributes[ir::attr::inverse], all);
}

const LibraryEntry kFourierEntry(ir::kFourierTransform, fourier_kernel);

}  // namespace
}  // namespace plait::cpu
