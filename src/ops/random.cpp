#include "plait/ops/random.h"

#include <cmath>
#include <numbers>

#include "ops/define.h"
#include "ops/pure.h"
#include "ops/support.h"
#include "plait/ops/conversion.h"
#include "plait/ops/creation.h"
#include "plait/ops/sorting.h"
#include "plait/ops/views.h"
#include "primitives/linalg.h"
#include "tensor/random.h"

namespace plait {
namespace {

using ir::Value;

/// 64 bits for each element, from a key of their own.
Value random_bits(const Shape& shape) {
  for (const Size& extent : shape) require<ShapeError>(extent >= 0, "the shape {} has a negative size", shape);
  return ir::philox(next_random_key(), ir::reshape(ir::iota(numel(shape)), shape));
}

int significant_bits(DType dtype) { return dtype == float64 ? 53 : dtype == float32 ? 24 : dtype == float16 ? 11 : 8; }

/// The low bits as a multiple of 2^-digits in [0, 1), which `dtype` holds exactly.
Value unit_interval(const Value& bits, DType dtype) {
  const int digits = significant_bits(dtype);
  const Value integer = ir::convert(bits & ((int64_t{1} << digits) - 1), dtype == float64 ? int64 : int32);
  return ir::convert(integer, compute_dtype(dtype)) * std::ldexp(1.0, -digits);
}

/// In `compute_dtype(dtype)`, for a real `dtype`.
Value uniform(const Shape& shape, DType dtype) { return unit_interval(random_bits(shape), dtype); }

/// Mean 1, and never infinite.
Value exponential(const Value& uniform) { return -ir::log1p(-uniform); }

/// By the Box-Muller transform. One draw has the bits for both of its numbers in single precision.
Value standard_normal(const Shape& shape, DType dtype) {
  const DType real = compute_dtype(real_dtype(dtype));
  const Value bits = random_bits(shape);
  const Value energy = exponential(unit_interval(bits, real));
  const Value turn = unit_interval(real == float64 ? random_bits(shape) : ir::shift_right(bits, 32), real);
  const Value angle = turn * (2 * std::numbers::pi);
  if (!is_complex(dtype)) return ir::sqrt(energy * 2) * ir::cos(angle);
  return ir::complex(ir::sqrt(energy) * ir::cos(angle), ir::sqrt(energy) * ir::sin(angle));
}

DType require_inexact_draw(DType dtype) {
  require<TypeError>(is_inexact(dtype), "expected a floating or complex dtype, but got {}", dtype);
  return dtype;
}

Value uniform_between(const Shape& shape, DType dtype, double from, double to) {
  require<ValueError>(from <= to && std::isfinite(to - from), "expected a finite range, but got [{}, {})", from, to);
  const DType real = real_dtype(require_inexact_draw(dtype));
  const auto part = [&] {
    const Value unit = uniform(shape, real);
    if (from == 0 && to == 1) return ir::convert(unit, real);
    // Rounding can reach the excluded end.
    const Value scaled = ir::convert(unit * (to - from) + from, real);
    return ir::select(scaled < to, scaled, from);
  };
  const Value first = part();
  return is_complex(dtype) ? ir::complex(first, part()) : first;
}

Value integers(const Shape& shape, DType dtype, int64_t low, int64_t high) {
  int64_t count = 0;
  require<ValueError>(low < high && !__builtin_sub_overflow(high, low, &count),
                      "expected low < high, less than 2^63 apart, but got {} and {}", low, high);
  require<TypeError>(!is_complex(dtype), "expected a real dtype, but got {}", dtype);
  const auto fits = [&](int64_t end) { return is_floating(dtype) || Scalar(end).rounded_to(dtype).to_int() == end; };
  require<ValueError>(fits(low) && fits(high - 1), "the range [{}, {}) does not fit {}", low, high, dtype);
  return ir::convert(ir::rem(random_bits(shape) & std::numeric_limits<int64_t>::max(), count) + low, dtype);
}

/// True with probability `p`, which is broadcast to `shape`.
Value coin_flips(const Shape& shape, const Tensor& p) {
  if (!bare_number(p)) require_floating(p, "the probabilities");
  const DType dtype = p.dtype() == float64 ? float64 : float32;
  const Value chance = value_as(p, dtype);
  ir::check((chance >= 0) & (chance <= 1), ir::Failure::value, "expected probabilities in [0, 1], but got {}",
            {chance});
  return uniform(shape, dtype) < broadcast_argument(chance, "p", shape);
}

/// Writes `draw(shape, dtype, settings...)` into `input`.
template <typename Draw, typename... Settings>
Tensor fill_with(std::string_view name, const Tensor& input, Draw draw, const Settings&... settings) {
  const auto body = [](Draw draw, const Shape& shape, DType dtype, const Settings&... settings) {
    return ir::convert(draw(shape, dtype, settings...), dtype);
  };
  return eagerly_into(input, name, +body, draw, input.shape(), input.dtype(), settings...);
}

enum class Granularity : uint8_t { element, channel };
enum class Dropped : uint8_t { zero, selu_limit };

Tensor drop(std::string_view name, const Tensor& input, double p, bool training, Granularity granularity,
            Dropped dropped) {
  if (!is_recording()) return eagerly(name, &drop, name, input, p, training, granularity, dropped);
  return operation(name, [&] {
    require<ValueError>(0 <= p && p <= 1, "the probability has to be between 0 and 1, but got {}", p);
    if (!training || p == 0) return input;
    require_inexact(input);
    const Value x = widened(input);
    if (p == 1) return tensor_of(ir::convert(x * 0, input.dtype()));
    Shape shape = input.shape();
    if (granularity == Granularity::channel) {
      require_min_rank(input, "input", 2);
      std::fill(shape.begin() + 2, shape.end(), 1);
    }
    const Value kept = ir::convert(uniform(shape, float32) >= p, x.dtype());
    if (dropped == Dropped::zero) return tensor_of(ir::convert(x * (kept * (1 / (1 - p))), input.dtype()));
    // A dropped element takes SELU's lower limit, and an affine map restores the mean and the variance.
    constexpr double kLimit = -1.7580993408473766;
    const double scale = 1 / std::sqrt((1 - p) * (1 + p * kLimit * kLimit));
    return tensor_of(ir::convert((x * kept + (1 - p - kept) * kLimit) * scale, input.dtype()));
  });
}

Tensor in_place_if(bool inplace, std::string_view name, const Tensor& input, const std::function<Tensor()>& compute) {
  return operation(name, [&] { return inplace ? write_result(input, compute()) : compute(); });
}

template <Tensor (*kDrop)(const Tensor&, double, bool)>
Tensor drop_maybe_in_place(const Tensor& input, double p, bool training, bool inplace) {
  return in_place_if(inplace, "dropout", input, [&] { return kDrop(input, p, training); });
}

/// Channel dropout for inputs with `kSpatial` dimensions after the channel's, with or without a batch before it.
template <int64_t kSpatial>
Tensor drop_channels(const Tensor& input, double p, bool training) {
  require<ShapeError>(kSpatial > 1 || input.dim() == 2 || input.dim() == 3,
                      "expected an input of 2 or 3 dimensions, but got shape {}", input.shape());
  // PyTorch takes every input of dropout2d to have a batch dimension.
  if (kSpatial == 2 || input.dim() == kSpatial + 2) return feature_dropout(input, p, training);
  return squeeze(feature_dropout(unsqueeze(input, 0), p, training), 0);
}

}  // namespace

void manual_seed(uint64_t seed) { seed_keys(seed); }

Tensor rand(const Shape& size, std::optional<DType> dtype) {
  if (!is_recording()) return eagerly("rand", &rand, size, dtype);
  return operation("rand", [&] { return uniform_between(size, dtype.value_or(default_dtype()), 0, 1); });
}

Tensor rand_like(const Tensor& input, std::optional<DType> dtype) {
  if (!is_recording()) return eagerly("rand_like", &rand_like, input, dtype);
  return operation("rand_like", [&] { return rand(input.shape(), dtype.value_or(input.dtype())); });
}

Tensor randn(const Shape& size, std::optional<DType> dtype) {
  if (!is_recording()) return eagerly("randn", &randn, size, dtype);
  return operation("randn", [&] {
    const DType wanted = require_inexact_draw(dtype.value_or(default_dtype()));
    return ir::convert(standard_normal(size, wanted), wanted);
  });
}

Tensor randn_like(const Tensor& input, std::optional<DType> dtype) {
  if (!is_recording()) return eagerly("randn_like", &randn_like, input, dtype);
  return operation("randn_like", [&] { return randn(input.shape(), dtype.value_or(input.dtype())); });
}

Tensor randint(int64_t low, int64_t high, const Shape& size, std::optional<DType> dtype) {
  if (!is_recording()) return eagerly("randint", &randint, low, high, size, dtype);
  return operation("randint", [&] { return integers(size, dtype.value_or(int64), low, high); });
}

Tensor randint_like(const Tensor& input, int64_t low, int64_t high, std::optional<DType> dtype) {
  return operation("randint_like", [&] { return integers(input.shape(), dtype.value_or(input.dtype()), low, high); });
}

Tensor randperm(Size n, std::optional<DType> dtype) {
  if (!is_recording()) return eagerly("randperm", &randperm, n, dtype);
  return operation("randperm", [&] {
    const DType wanted = dtype.value_or(int64);
    require<ValueError>(wanted == int64 || n <= 0 || Scalar(n.value() - 1).rounded_to(wanted).to_int() == n - 1,
                        "{} cannot hold the integers below {}", wanted, n);
    // The Fisher-Yates shuffle swaps each element with one that does not come before it.
    const Value bits = random_bits({n}) & std::numeric_limits<int64_t>::max();
    const Value step = ir::iota(n);
    return ir::convert(ir::pivot_order(step + ir::rem(bits, ir::size_value(n) - step), n), wanted);
  });
}

Tensor bernoulli(const Tensor& input) {
  if (!is_recording()) return eagerly("bernoulli", &bernoulli, input);
  return operation("bernoulli", [&] { return ir::convert(coin_flips(input.shape(), input), input.dtype()); });
}

Tensor normal(const Tensor& mean, const Tensor& std) {
  if (!is_recording()) return eagerly("normal", &normal, mean, std);
  return operation("normal", [&] {
    require_real(std, "std");
    const DType dtype = inexact_dtype(result_type({mean, std}));
    const Value spread = widened(std, real_dtype(dtype));
    ir::check(spread >= 0, ir::Failure::value, "expected std >= 0, but got {}", {spread});
    const Value noise = standard_normal(broadcast_shapes(mean.shape(), std.shape()), dtype);
    return ir::detach(ir::convert(widened(mean, dtype) + widened(std, dtype) * noise, dtype));
  });
}

Tensor multinomial(const Tensor& input, Size num_samples, bool replacement) {
  if (!is_recording()) return eagerly("multinomial", &multinomial, input, num_samples, replacement);
  return operation("multinomial", [&] {
    require_floating(input);
    require<ShapeError>(input.dim() == 1 || input.dim() == 2, "expected weights of 1 or 2 dimensions, but got shape {}",
                        input.shape());
    const int64_t axis = input.dim() - 1;
    const Size categories = input.shape()[axis];
    require<ValueError>(num_samples > 0 && categories > 0 && (replacement || num_samples <= categories),
                        "cannot draw {} samples from {} categories {} replacement", num_samples, categories,
                        replacement ? "with" : "without");
    const Value weights = value_as(input, float64);
    ir::check(is_finite(weights) & (weights >= 0), ir::Failure::value,
              "expected finite, non-negative weights, but got {}", {weights});
    ir::check(ir::sum(weights, {axis}) > 0, ir::Failure::value, "a row's weights are all zero");

    if (!replacement) {
      // The categories in the order in which exponential clocks with those rates ring. A zero rate gives inf or NaN.
      const Value times = exponential(uniform(input.shape(), float64)) / ir::abs(weights);
      return ir::slice_axis(ir::argsort(times, false), axis, 0, num_samples);
    }
    Shape shape = input.shape();
    shape[axis] = num_samples;
    const Value running = ir::cumulate(weights, axis, ir::Combiner::add);
    const Value targets = uniform(shape, float64) * ir::slice_axis(running, axis, categories - 1, 1);
    return value_of(searchsorted(tensor_of(running), tensor_of(targets), /*right=*/true));
  });
}

Tensor uniform_(const Tensor& input, double from, double to) {
  return fill_with("uniform_", input, &uniform_between, from, to);
}

Tensor normal_(const Tensor& input, double mean, double std) {
  const auto draw = [](const Shape& shape, DType dtype, double mean, double std) {
    require<ValueError>(std >= 0, "expected std >= 0, but got {}", std);
    return standard_normal(shape, require_inexact_draw(dtype)) * std + mean;
  };
  return fill_with("normal_", input, +draw, mean, std);
}

Tensor exponential_(const Tensor& input, double lambd) {
  const ErrorContext context("exponential_");
  require_floating(input);
  require<ValueError>(lambd > 0, "expected lambd > 0, but got {}", lambd);
  const auto draw = [](const Shape& shape, DType wanted, double lambd) {
    // Callers take the logarithm, so a draw of zero moves half a step up.
    const DType dtype = compute_dtype(wanted);
    const double half_step = std::ldexp(0.5, -significant_bits(dtype));
    return exponential(ir::maximum(uniform(shape, dtype), half_step)) / lambd;
  };
  return fill_with("exponential_", input, +draw, lambd);
}

Tensor bernoulli_(const Tensor& input, const Tensor& p) {
  const auto draw = [](const Shape& shape, DType /*dtype*/, const Tensor& p) { return coin_flips(shape, p); };
  return fill_with("bernoulli_", input, +draw, p);
}

Tensor random_(const Tensor& input, int64_t from, int64_t to) {
  return fill_with("random_", input, &integers, from, to);
}

Tensor dropout(const Tensor& input, double p, bool training) {
  return drop("dropout", input, p, training, Granularity::element, Dropped::zero);
}

Tensor feature_dropout(const Tensor& input, double p, bool training) {
  return drop("feature_dropout", input, p, training, Granularity::channel, Dropped::zero);
}

Tensor alpha_dropout(const Tensor& input, double p, bool training) {
  return drop("alpha_dropout", input, p, training, Granularity::element, Dropped::selu_limit);
}

Tensor feature_alpha_dropout(const Tensor& input, double p, bool training) {
  return drop("feature_alpha_dropout", input, p, training, Granularity::channel, Dropped::selu_limit);
}

namespace {

using MaybeDType = std::optional<DType>;

const registry::Family kRandom(
    "Random numbers",
    {
        {"rand(*size, dtype=None)", overload<const Shape&, MaybeDType>(&rand)},
        {"rand_like(input, *, dtype=None)", &rand_like},
        {"randn(*size, dtype=None)", &randn},
        {"randn_like(input, *, dtype=None)", &randn_like},
        {"randint(low, high, size, *, dtype=None)", &randint},
        {"randint(high, size, *, dtype=None)",
         [](int64_t high, const Shape& size, MaybeDType dtype) { return randint(0, high, size, dtype); }},
        {"randint_like(input, low, high, *, dtype=None)", &randint_like},
        {"randint_like(input, high, *, dtype=None)",
         [](const Tensor& input, int64_t high, MaybeDType dtype) { return randint_like(input, 0, high, dtype); }},
        {"randperm(n, *, dtype=None)", &randperm},
        {"bernoulli(input)", &bernoulli},
        {"bernoulli(input, p)", [](const Tensor& input, const Tensor& p) { return bernoulli_(clone(input), p); }},
        {"normal(mean, std=1.0)", &normal},
        {"normal(mean, std, size, *, dtype=None)",
         [](double mean, double std, const Shape& size, MaybeDType dtype) {
           return operation("normal", [&] { return normal_(empty(size, dtype), mean, std); });
         }},
        {"multinomial(input, num_samples, replacement=False)", &multinomial},
        {"uniform_(input, a=0.0, b=1.0)", &uniform_},
        {"normal_(input, mean=0.0, std=1.0)", &normal_},
        {"exponential_(input, lambd=1.0)", &exponential_},
        {"bernoulli_(input, p=0.5)", &bernoulli_},
        {"random_(input, low, high)", &random_},
        {"random_(input, high)", [](const Tensor& input, int64_t high) { return random_(input, 0, high); }},
        {"dropout(input, p=0.5, training=True, inplace=False)", &drop_maybe_in_place<dropout>},
        {"dropout1d(input, p=0.5, training=True, inplace=False)", &drop_maybe_in_place<drop_channels<1>>},
        {"dropout2d(input, p=0.5, training=True, inplace=False)", &drop_maybe_in_place<drop_channels<2>>},
        {"dropout3d(input, p=0.5, training=True, inplace=False)", &drop_maybe_in_place<drop_channels<3>>},
        {"feature_dropout(input, p=0.5, training=True)", &feature_dropout},
        {"alpha_dropout(input, p=0.5, training=False, inplace=False)", &drop_maybe_in_place<alpha_dropout>},
        {"feature_alpha_dropout(input, p=0.5, training=False, inplace=False)",
         &drop_maybe_in_place<feature_alpha_dropout>},
    });

}  // namespace
}  // namespace plait
