#include "plait/ops/nn/quantization.h"

#include <cmath>
#include <limits>

#include "ops/define.h"
#include "ops/nn/support.h"
#include "tensor/views.h"

namespace plait {
namespace {

using ir::Value;

/// The integers that a quantized value may take.
struct Levels {
  Levels(int64_t lowest, int64_t highest) : lowest(static_cast<double>(lowest)), highest(static_cast<double>(highest)) {
    require<ValueError>(lowest <= highest, "quant_min {} is greater than quant_max {}", lowest, highest);
  }

  double lowest;
  double highest;
};

/// The scale and the zero point, as float32.
struct Grid {
  Value scale;
  Value zero_point;
};

struct Quantized {
  Value values;
  /// Where the input lies within the levels.
  Value in_range;
};

/// The grid's values run along `axes` of `x`.
Quantized quantize(const Value& x, const Grid& grid, const Ints& axes, const Levels& levels) {
  const auto each = [&](const Value& parameter) {
    return ir::broadcast(ir::convert(ir::detach(parameter), x.dtype()), x.shape(), axes);
  };
  const Value level = ir::round(ir::detach(x) * each(1 / grid.scale)) + each(grid.zero_point);
  const Value in_range = (level >= levels.lowest) & (level <= levels.highest);
  const Value rounded = (nn::clip(level, levels.lowest, levels.highest) - each(grid.zero_point)) * each(grid.scale);
  return {rounded + ir::select(in_range, x - ir::detach(x), 0), in_range};
}

/// The elements of `tensor` as float32, which have to be as many as `shape` holds.
Value parameter(const Tensor& tensor, std::string_view name, const Shape& shape) {
  require_real(tensor, name);
  require<ShapeError>(tensor.numel() == numel(shape), "expected {} to have {} elements, but got shape {}", name,
                      numel(shape), tensor.shape());
  return ir::reshape(ir::detach(value_as(tensor, float32)), shape);
}

Tensor fake_quantize(std::string_view name, const Tensor& input, const Tensor& scale, const Tensor& zero_point,
                     std::optional<int64_t> axis, int64_t quant_min, int64_t quant_max) {
  return operation(name, [&] {
    require_floating(input);
    require_min_rank(input, "input", axis ? 1 : 0);
    const Levels levels(quant_min, quant_max);
    const Ints axes = axis ? Ints{wrap_dim(*axis, input.dim())} : Ints{};
    const Shape shape = pick(input.shape(), axes);
    const Grid grid{parameter(scale, "scale", shape), parameter(zero_point, "zero_point", shape)};
    ir::check((grid.zero_point >= levels.lowest) & (grid.zero_point <= levels.highest), ir::Failure::value,
              text("expected zero_point to lie in [{}, {}], but got {{}}", quant_min, quant_max), {grid.zero_point});
    return ir::convert(quantize(widened(input), grid, axes, levels).values, input.dtype());
  });
}

/// The grid whose levels span [low, high] and hold 0.
Grid fit(Value low, Value high, const Levels& levels, bool is_symmetric) {
  constexpr float kSmallestScale = 6.1e-5F;
  const double steps = levels.highest - levels.lowest;
  const auto as_double = [](const Value& x) { return ir::convert(x, float64); };
  const Value is_centred = (low < 0) & (high > 0) & is_symmetric;
  const double above = std::floor(steps / 2);
  const Value step = as_double(ir::maximum(low / -(above + 1), high / above));
  low = as_double(ir::select(is_centred, ir::convert(step * -(above + 1), float32), ir::minimum(low, 0)));
  high = as_double(ir::select(is_centred, ir::convert(step * above, float32), ir::maximum(high, 0)));

  Value scale = ir::convert((high - low) / steps, float32);
  scale = ir::select(is_finite(1 / scale), scale, 0.1);
  // Raising the scale to its floor widens the range about 0, which leaves the zero point where it is.
  const Value zero_point =
      ir::select(is_centred, (levels.lowest + levels.highest) / 2, levels.lowest - low / as_double(scale));
  return {ir::maximum(scale, kSmallestScale),
          ir::convert(ir::round(nn::clip(zero_point, levels.lowest, levels.highest)), float32)};
}

void overwrite(const Tensor& state, const Value& value) {
  view::write(state, ir::convert(ir::reshape(value, state.shape()), state.dtype()));
}

/// The result, and the mask of the elements that pass a derivative.
TensorPair observe_and_quantize(const Tensor& input, const Tensor& observer_on, const Tensor& fake_quant_on,
                                const Tensor& running_min, const Tensor& running_max, const Tensor& scale,
                                const Tensor& zero_point, double averaging_const, int64_t quant_min, int64_t quant_max,
                                int64_t ch_axis, bool per_row, bool is_symmetric) {
  return operation("fused_moving_avg_obs_fake_quant", [&] {
    require_floating(input);
    require_min_rank(input, "input", per_row ? 1 : 0);
    const Levels levels(quant_min, quant_max);
    const Ints axes = per_row ? Ints{wrap_dim(ch_axis, input.dim())} : Ints{};
    const Shape shape = pick(input.shape(), axes);
    const Value observes = ir::not_equal(parameter(observer_on, "observer_on", {}), 0);
    const Value quantizes = ir::not_equal(parameter(fake_quant_on, "fake_quant_on", {}), 0);
    const Value x = widened(input);

    const auto follow = [&](const Tensor& running, std::string_view name, ir::Combiner extreme) {
      const Value old = parameter(running, name, shape);
      const Value seen = ir::convert(ir::reduce(ir::detach(x), complement(axes, x.rank()), extreme), float32);
      const Value is_first = ir::equal(ir::abs(old), std::numeric_limits<double>::infinity());
      const Value moved = ir::select(observes, ir::select(is_first, seen, old + averaging_const * (seen - old)), old);
      overwrite(running, moved);
      return moved;
    };
    const Value low = follow(running_min, "running_min", ir::Combiner::min);
    const Value high = follow(running_max, "running_max", ir::Combiner::max);
    ir::check(~quantizes | (low <= high), ir::Failure::value, "cannot quantize the range from {} to {}", {low, high});

    const Grid grid = fit(low, high, levels, is_symmetric);
    overwrite(scale, ir::select(quantizes, grid.scale, parameter(scale, "scale", shape)));
    overwrite(zero_point, ir::select(quantizes, grid.zero_point, parameter(zero_point, "zero_point", shape)));
    const Quantized result = quantize(x, grid, axes, levels);
    return TensorPair{tensor_of(ir::convert(ir::select(quantizes, result.values, x), input.dtype())),
                      tensor_of(result.in_range | ~quantizes)};
  });
}

}  // namespace

Tensor fake_quantize_per_tensor_affine(const Tensor& input, const Tensor& scale, const Tensor& zero_point,
                                       int64_t quant_min, int64_t quant_max) {
  return fake_quantize("fake_quantize_per_tensor_affine", input, scale, zero_point, {}, quant_min, quant_max);
}

Tensor fake_quantize_per_channel_affine(const Tensor& input, const Tensor& scale, const Tensor& zero_point,
                                        int64_t axis, int64_t quant_min, int64_t quant_max) {
  return fake_quantize("fake_quantize_per_channel_affine", input, scale, zero_point, axis, quant_min, quant_max);
}

Tensor fused_moving_avg_obs_fake_quant(const Tensor& input, const Tensor& observer_on, const Tensor& fake_quant_on,
                                       const Tensor& running_min, const Tensor& running_max, const Tensor& scale,
                                       const Tensor& zero_point, double averaging_const, int64_t quant_min,
                                       int64_t quant_max, int64_t ch_axis, bool per_row_fake_quant,
                                       bool symmetric_quant) {
  return std::get<0>(observe_and_quantize(input, observer_on, fake_quant_on, running_min, running_max, scale,
                                          zero_point, averaging_const, quant_min, quant_max, ch_axis,
                                          per_row_fake_quant, symmetric_quant));
}

namespace {

Tensors observe_functionally(const Tensor& input, const Tensor& observer_on, const Tensor& fake_quant_on,
                             const Tensor& running_min, const Tensor& running_max, const Tensor& scale,
                             const Tensor& zero_point, double averaging_const, int64_t quant_min, int64_t quant_max,
                             int64_t ch_axis, bool per_row, bool is_symmetric) {
  const Tensors state{clone(running_min), clone(running_max), clone(scale), clone(zero_point)};
  const auto [result, mask] =
      observe_and_quantize(input, observer_on, fake_quant_on, state[0], state[1], state[2], state[3], averaging_const,
                           quant_min, quant_max, ch_axis, per_row, is_symmetric);
  return join({result, mask}, state);
}

const registry::Family kQuantization(
    "Fake quantization",
    {
        {"fake_quantize_per_tensor_affine(input, scale, zero_point, quant_min, quant_max)",
         &fake_quantize_per_tensor_affine},
        {"fake_quantize_per_channel_affine(input, scale, zero_point, axis, quant_min, quant_max)",
         &fake_quantize_per_channel_affine},
        {"fused_moving_avg_obs_fake_quant(input, observer_on, fake_quant_on, running_min, running_max, scale, "
         "zero_point, averaging_const, quant_min, quant_max, ch_axis, per_row_fake_quant=False, symmetric_quant=False)",
         &fused_moving_avg_obs_fake_quant},
    });

const registry::Family kAtenQuantization(
    nn::kAtenFamily,
    {
        {"aten._fused_moving_avg_obs_fq_helper(input, observer_on, fake_quant_on, running_min, running_max, scale, "
         "zero_point, averaging_const, quant_min, quant_max, ch_axis, per_row_fake_quant=False, symmetric_quant=False) "
         "-> (output, mask)",
         &observe_and_quantize},
        {"aten._fused_moving_avg_obs_fq_helper_functional(input, observer_on, fake_quant_on, running_min, running_max, "
         "scale, zero_point, averaging_const, quant_min, quant_max, ch_axis, per_row_fake_quant=False, "
         "symmetric_quant=False)",
         &observe_functionally},
    });

}  // namespace
}  // namespace plait
