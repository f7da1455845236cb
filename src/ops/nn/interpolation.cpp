#include <cmath>
#include <numbers>

#include "ops/define.h"
#include "ops/nn/filters.h"
#include "ops/nn/support.h"
#include "plait/ops/nn/pooling.h"
#include "plait/ops/nn/resampling.h"
#include "tensor/meta.h"

namespace plait {

template <>
struct registry::Converter<SymbolicFloat> : Converter<double> {
  static SymbolicFloat from(const Argument& argument) {
    const Tensor number = Converter<Tensor>::from(argument);
    return is_symbolic_number(number) ? SymbolicFloat(number) : Converter<double>::from(argument);
  }
};

/// A symbolic float is a tensor here, and still stands for a list of one.
template <>
struct registry::Converter<std::vector<SymbolicFloat>> : Converter<std::vector<double>> {
  static bool accepts(const Argument& argument) {
    return std::ranges::all_of(items_of(argument), &Converter<double>::accepts);
  }
  static std::vector<SymbolicFloat> from(const Argument& argument) {
    std::vector<SymbolicFloat> items;
    for (const Argument& item : items_of(argument)) items.push_back(Converter<SymbolicFloat>::from(item));
    return items;
  }
};

namespace {

using ir::Value;
using Factor = std::optional<SymbolicFloat>;
using Factors = std::vector<Factor>;

enum class Filter : uint8_t { nearest, nearest_exact, linear, cubic, wide_linear, wide_cubic, wide_lanczos };

/// The resizing of one axis. Its coordinates are rounded as PyTorch's are, since that decides which sample is nearest.
class Axis {
 public:
  Axis(int64_t axis, Size from, Size to, Factor factor, bool align_corners, Value is_coarse)
      : axis_(axis),
        from_(from),
        to_(to),
        factor_(std::move(factor)),
        align_corners_(align_corners),
        is_coarse_(std::move(is_coarse)) {}

  Value resize(const Value& x, Filter filter) const {
    switch (filter) {
      case Filter::nearest:
      case Filter::nearest_exact:
        return nearest(x, filter == Filter::nearest_exact);
      case Filter::linear:
      case Filter::cubic:
        return interpolated(x, filter == Filter::cubic);
      default:
        return antialiased(x, filter);
    }
  }

 private:
  bool grows_by(int64_t multiple) const { return provably_equal(to_, from_ * multiple); }

  /// The distance in the input between neighbours in the result. PyTorch ignores a factor where the result is one of
  /// `multiples` times as long.
  Value spacing(DType dtype, const Ints& multiples) const {
    if (align_corners_) return ir::size_value(from_ - 1, dtype) / ir::size_value(max(to_ - 1, 1), dtype);
    if (!factor_) return ir::size_value(from_, dtype) / ir::size_value(to_, dtype);
    const std::optional<double> known = factor_->known();
    Value distance = known ? ir::literal(1 / *known, dtype) : ir::convert(value_of(1 / *factor_), dtype);
    for (const int64_t multiple : multiples) {
      if (!(to_ - from_ * multiple).is_symbolic() && !grows_by(multiple)) continue;
      const Value is_multiple = ir::equal(ir::size_value(to_), ir::size_value(from_ * multiple));
      distance = ir::select(is_multiple, 1 / static_cast<double>(multiple), distance);
    }
    return distance;
  }

  Value along_axis(const Value& weights, const Value& samples) const {
    return ir::broadcast(weights, samples.shape(), range(axis_, axis_ + weights.rank()));
  }

  Value repeated(const Value& x, Size times) const {
    Shape shape = x.shape();
    shape.insert(shape.begin() + axis_ + 1, times);
    const Value copies = spread(x, shape, {axis_ + 1});
    shape = x.shape();
    shape[axis_] = to_;
    return ir::reshape(copies, shape);
  }

  Value nearest(const Value& x, bool is_exact) const {
    for (const int64_t times : {1, 2, 4, 8}) {
      const bool is_whole = !factor_ || factor_->known() == static_cast<double>(times);
      if (is_whole && grows_by(times)) return times == 1 ? x : repeated(x, times);
    }
    const Value centre = ir::convert(ir::iota(to_), float64) + (is_exact ? 0.5 : 0.0);
    const Value coarse = spacing(float32, is_exact ? Ints() : Ints{1, 2});
    const Value fine = spacing(x.dtype() == float64 ? float64 : float32, {});
    const Value step = ir::select(is_coarse_, ir::convert(coarse, float64), ir::convert(fine, float64));
    const Value source = ir::convert(centre * step, float32);
    return nn::take(x, ir::convert(source, int64), axis_);
  }

  Value interpolated(const Value& x, bool is_cubic) const {
    if (!is_cubic && grows_by(1)) return x;
    const Value place = ir::convert(ir::iota(to_), x.dtype());
    const Value step = spacing(x.dtype(), is_cubic ? Ints() : Ints{1});
    Value source = align_corners_ ? place * step : (place + 0.5) * step - 0.5;
    if (!is_cubic) source = ir::maximum(source, 0);
    const Value below = ir::minimum(ir::floor(source), ir::size_value(from_ - 1, x.dtype()));
    const Value t = ir::minimum(source - below, 1);

    Value result;
    int64_t offset = is_cubic ? -1 : 0;
    for (const Value& weights : is_cubic ? nn::cubic_weights(t) : nn::linear_weights(t)) {
      const Value samples = nn::take(x, ir::convert(below, int64) + offset++, axis_);
      const Value term = samples * along_axis(weights, samples);
      result = result ? result + term : term;
    }
    return result;
  }

  static Value wide_weights(const Value& distance, Filter filter) {
    if (filter == Filter::wide_linear) return ir::maximum(1 - distance, 0);
    if (filter == Filter::wide_cubic) {
      return ir::select(distance < 1, nn::cubic_near(distance, -0.5),
                        ir::select(distance < 2, nn::cubic_far(distance, -0.5), 0));
    }
    const Value angle = distance * std::numbers::pi;
    const Value lobes = 3 * ir::sin(angle) * ir::sin(angle / 3) / (angle * angle);
    return ir::select(ir::equal(distance, 0), 1, ir::select(distance < 3, lobes, 0));
  }

  /// The filter is stretched to the spacing, cut off at the ends, and normalized.
  Value antialiased(const Value& x, Filter filter) const {
    if (grows_by(1)) return x;
    const int64_t radius = filter == Filter::wide_linear ? 1 : filter == Filter::wide_cubic ? 2 : 3;
    const Size widest = max(ceil_div(from_ * radius, align_corners_ ? max(to_ - 1, 1) : to_), radius);
    const Shape shape{to_, 2 * widest + 1};
    const DType dtype = x.dtype();
    const Value step = spacing(dtype, {1});
    const Value stretch = ir::maximum(step, 1);
    const Value centre = spread((ir::convert(ir::iota(to_), dtype) + 0.5) * step, shape, {1});
    const Value index = ir::maximum(ir::convert(centre - stretch * radius + 0.5, int64), 0) + ir::iota(shape, 1);
    const Value is_used =
        index < ir::minimum(ir::convert(centre + stretch * radius + 0.5, int64), ir::size_value(from_));
    const Value distance = ir::abs(ir::convert(index, dtype) + 0.5 - centre) / stretch;
    Value weights = ir::select(is_used, wide_weights(distance, filter), 0);
    const Value total = ir::sum(weights, {1});
    weights = weights / spread(ir::select(ir::equal(total, 0), 1, total), shape, {1});

    const Value samples = nn::take(x, index, axis_);
    return ir::sum(ir::select(along_axis(is_used, samples), samples, 0) * along_axis(weights, samples), {axis_ + 1});
  }

  int64_t axis_;
  Size from_;
  Size to_;
  Factor factor_;
  bool align_corners_;
  /// What `finds_nearest_coarsely` gives.
  Value is_coarse_;
};

Size scaled(Size size, const SymbolicFloat& factor) {
  constexpr double kLargest = 1e9;
  const double known = factor.known().value_or(1);
  require<ValueError>(known > 0 && known < kLargest, "expected a positive, finite scale_factor, but got {}", known);
  return floor(SymbolicFloat(size) * factor);
}

/// The result's positions: `size`, or else those of `input` times `factors`.
Shape resized(const Tensor& input, const std::optional<Shape>& size, const Factors& factors) {
  require<ShapeError>(input.dim() >= 3 && input.dim() <= 5,
                      "expected input to be [batch, channels] and 1 to 3 more dimensions, but got shape {}",
                      input.shape());
  const int64_t dims = input.dim() - 2;
  if (size) return nn::per_axis(*size, "size", dims, 1);
  require<ValueError>(std::ssize(factors) == dims && std::ranges::all_of(factors, &Factor::has_value),
                      "expected a size, or a scale_factor for each of {} dimensions", dims);
  Shape sizes;
  for (int64_t i = 0; i < dims; ++i) sizes.push_back(scaled(input.size(i + 2), *factors[i]));
  return nn::per_axis(sizes, "the scaled size", dims, 1);
}

/// PyTorch has two ways to find the nearest sample, which differ where a scale factor is not the ratio of the sizes.
/// The one for small images and for channels that lie last works in float32, and ignores a factor that keeps or doubles
/// a size.
Value finds_nearest_coarsely(const Tensor& input, const Shape& sizes) {
  constexpr int64_t kSmallImage = 128;
  const bool has_channels_last = sizes.size() > 1 && provably_less(3, input.size(1)) &&
                                 provably_equal(input.strides()[1], 1) &&
                                 provably_equal(input.strides().back(), input.size(1));
  if (has_channels_last || sizes.size() != 2) return ir::literal(has_channels_last, bool_);
  return ir::size_value(sizes[0] + sizes[1]) <= kSmallImage;
}

Tensor resize(const Tensor& input, const std::optional<Shape>& size, Factors factors, Filter filter,
              bool align_corners) {
  return operation("interpolate", [&] {
    require<TypeError>(is_floating(input.dtype()) || input.dtype() == uint8,
                       "expected a floating or uint8 input, but got {}", input.dtype());
    const Shape sizes = resized(input, size, factors);
    nn::require_poolable(input, std::ssize(sizes));
    factors.resize(sizes.size());
    const bool only_copies = filter == Filter::nearest || filter == Filter::nearest_exact;
    Value x = only_copies ? value_of(input) : widened(input, inexact_dtype(input.dtype()));
    const Value is_coarse = finds_nearest_coarsely(input, sizes);
    for (int64_t axis = x.rank() - 1; axis >= 2; --axis) {
      Factor& factor = factors[axis - 2];
      if (factor && !(factor->known().value_or(1) > 0)) factor.reset();
      x = Axis(axis, input.size(axis), sizes[axis - 2], factor, align_corners, is_coarse).resize(x, filter);
      if (input.dtype() == uint8 && !only_copies) x = nn::clip(ir::floor(x + 0.5), 0, 255);
    }
    return ir::convert(x, input.dtype());
  });
}

Filter smooth_filter(const Tensor& input, std::string_view mode, bool align_corners, bool antialias) {
  const int64_t rank = mode == "linear" ? 3 : mode == "trilinear" ? 5 : 4;
  require<ShapeError>(input.dim() == rank, "mode '{}' needs an input of {} dimensions, but got shape {}", mode, rank,
                      input.shape());
  if (mode == "lanczos") {
    require<ValueError>(antialias && !align_corners, "mode 'lanczos' needs antialias, and cannot align corners");
    return Filter::wide_lanczos;
  }
  if (mode == "bicubic") return antialias ? Filter::wide_cubic : Filter::cubic;
  return antialias ? Filter::wide_linear : Filter::linear;
}

}  // namespace

Tensor interpolate(const Tensor& input, const std::optional<Shape>& size,
                   const std::optional<std::vector<SymbolicFloat>>& scale_factor, std::string_view mode,
                   std::optional<bool> align_corners, std::optional<bool> recompute_scale_factor, bool antialias) {
  return operation("interpolate", [&] {
    const bool is_smooth =
        nn::choose("mode", mode,
                   {"nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear", "bicubic", "lanczos"}) > 2;
    require<ValueError>(size.has_value() != scale_factor.has_value(), "expected either size or scale_factor");
    require<ValueError>(!size || recompute_scale_factor != true,
                        "recompute_scale_factor needs a scale_factor, not a size");
    require<ValueError>(is_smooth || !align_corners, "mode '{}' takes no align_corners", mode);
    require<ValueError>(!antialias || (is_smooth && input.dim() == 4),
                        "antialias needs mode 'bilinear', 'bicubic' or 'lanczos', but got '{}' for shape {}", mode,
                        input.shape());

    Factors factors = scale_factor ? Factors(scale_factor->begin(), scale_factor->end()) : Factors();
    if (factors.size() == 1 && input.dim() > 3) factors = Factors(input.dim() - 2, factors[0]);
    const Shape sizes = resized(input, size, factors);
    if (recompute_scale_factor == true) factors.clear();

    if (mode == "area") {
      const auto pool = sizes.size() == 1   ? &adaptive_avg_pool1d
                        : sizes.size() == 2 ? &adaptive_avg_pool2d
                                            : &adaptive_avg_pool3d;
      return pool(input, PooledSize(sizes.begin(), sizes.end()));
    }
    const bool aligned = align_corners.value_or(false);
    const Filter filter = is_smooth           ? smooth_filter(input, mode, aligned, antialias)
                          : mode == "nearest" ? Filter::nearest
                                              : Filter::nearest_exact;
    return resize(input, sizes, factors, filter, aligned);
  });
}

namespace {

/// ATen has an operator for each filter and rank. The nearest ones take no `align_corners`.
template <Filter filter, typename... Flag>
struct Upsample {
  static Tensor forward(const Tensor& input, const std::optional<Shape>& size, Flag... align_corners,
                        const Factors& scales) {
    return resize(input, size, scales, filter, (align_corners || ...));
  }
  static Tensor backward(const Tensor& grad_output, const Shape& size, const Shape& input_size, Flag... align_corners,
                         const Factors& scales) {
    return nn::pull_back_linear(grad_output, input_size,
                                [&](const Tensor& x) { return forward(x, size, align_corners..., scales); });
  }
};

const registry::Family kInterpolation(
    "Resampling", {{"interpolate(input, size=None, scale_factor=None, mode='nearest', align_corners=None, "
                    "recompute_scale_factor=None, antialias=False)",
                    &interpolate}});

const registry::Family kAtenInterpolation(
    nn::kAtenFamily,
    {
        {"aten.upsample_nearest1d|aten.upsample_nearest2d|aten.upsample_nearest3d"
         "(input, output_size, *scales=())",
         &Upsample<Filter::nearest>::forward},
        {"aten.upsample_nearest1d_backward|aten.upsample_nearest2d_backward|aten.upsample_nearest3d_backward"
         "(grad_output, output_size, input_size, *scales=())",
         &Upsample<Filter::nearest>::backward},
        {"aten._upsample_nearest_exact1d|aten._upsample_nearest_exact2d|aten._upsample_nearest_exact3d"
         "(input, output_size, *scales=())",
         &Upsample<Filter::nearest_exact>::forward},
        {"aten._upsample_nearest_exact1d_backward|aten._upsample_nearest_exact2d_backward|aten._upsample_nearest_"
         "exact3d_backward"
         "(grad_output, output_size, input_size, *scales=())",
         &Upsample<Filter::nearest_exact>::backward},
        {"aten.upsample_linear1d|aten.upsample_bilinear2d|aten.upsample_trilinear3d"
         "(input, output_size, align_corners, *scales=())",
         &Upsample<Filter::linear, bool>::forward},
        {"aten.upsample_linear1d_backward|aten.upsample_bilinear2d_backward|aten.upsample_trilinear3d_backward"
         "(grad_output, output_size, input_size, align_corners, *scales=())",
         &Upsample<Filter::linear, bool>::backward},
        {"aten.upsample_bicubic2d"
         "(input, output_size, align_corners, *scales=())",
         &Upsample<Filter::cubic, bool>::forward},
        {"aten.upsample_bicubic2d_backward"
         "(grad_output, output_size, input_size, align_corners, *scales=())",
         &Upsample<Filter::cubic, bool>::backward},
        {"aten._upsample_bilinear2d_aa"
         "(input, output_size, align_corners, *scales=())",
         &Upsample<Filter::wide_linear, bool>::forward},
        {"aten._upsample_bilinear2d_aa_backward"
         "(grad_output, output_size, input_size, align_corners, *scales=())",
         &Upsample<Filter::wide_linear, bool>::backward},
        {"aten._upsample_bicubic2d_aa"
         "(input, output_size, align_corners, *scales=())",
         &Upsample<Filter::wide_cubic, bool>::forward},
        {"aten._upsample_bicubic2d_aa_backward"
         "(grad_output, output_size, input_size, align_corners, *scales=())",
         &Upsample<Filter::wide_cubic, bool>::backward},
        {"aten._upsample_lanczos2d_aa"
         "(input, output_size, align_corners, *scales=())",
         &Upsample<Filter::wide_lanczos, bool>::forward},
        {"aten._upsample_lanczos2d_aa_backward"
         "(grad_output, output_size, input_size, align_corners, *scales=())",
         &Upsample<Filter::wide_lanczos, bool>::backward},
    });

}  // namespace
}  // namespace plait
