#include "ops/define.h"
#include "ops/nn/filters.h"
#include "ops/nn/support.h"
#include "plait/ops/nn/resampling.h"

namespace plait {
namespace {

using ir::Value;
using ir::Values;

// In the order of ATen's codes.
enum class Mode : uint8_t { bilinear, nearest, bicubic };
enum class Outside : uint8_t { zeros, border, reflection };

/// For each point, one of the samples that make it up.
struct Tap {
  Value index;
  Value weight;
  /// False where the sample lies outside the image.
  Value inside;
};
using Taps = std::vector<Tap>;

/// One dimension of the image.
class Ruler {
 public:
  Ruler(Size size, DType dtype, Outside outside, bool align_corners)
      : last_(ir::size_value(size - 1, dtype)), outside_(outside), align_corners_(align_corners) {}

  Taps taps(const Value& coordinate, Mode mode) const {
    Value place = align_corners_ ? (coordinate + 1) * (last_ / 2) : (coordinate + 1) * ((last_ + 1) / 2) - 0.5;
    // A cubic's samples are each brought inside; otherwise the point is.
    if (mode != Mode::bicubic) place = brought_inside(place);
    const Value base = ir::detach(mode == Mode::nearest ? ir::round(place) : ir::floor(place));
    const Values weights = mode == Mode::nearest   ? Values{ir::full_like(place, 1)}
                           : mode == Mode::bicubic ? nn::cubic_weights(place - base)
                                                   : nn::linear_weights(place - base);
    Taps taps;
    for (const Value& weight : weights) {
      const int64_t offset = std::ssize(taps);
      const Value sample = mode == Mode::bicubic ? brought_inside(base + (offset - 1)) : base + offset;
      const Value inside = (sample >= 0) & (sample <= last_);
      taps.push_back({ir::convert(ir::select(inside, sample, 0), int64), weight, inside});
    }
    return taps;
  }

 private:
  Value brought_inside(const Value& place) const {
    if (outside_ == Outside::zeros) return place;
    return nn::clip(outside_ == Outside::reflection ? reflected(place) : place, 0, last_);
  }

  Value reflected(const Value& place) const {
    const double low = align_corners_ ? 0 : -0.5;
    // A single element has no width between its corners. Any will do, since clipping follows.
    const Value width = ir::maximum(last_ - 2 * low, 1);
    const Value distance = ir::select(place < low, low - place, place - low);
    const Value phase = ir::rem(distance, 2 * width);
    return ir::select(phase < width, phase, 2 * width - phase) + low;
  }

  Value last_;
  Outside outside_;
  bool align_corners_;
};

/// Each of the taps `outer` with each of `inner`, which index the next dimension, of `size`.
Taps combine(const Taps& outer, const Taps& inner, Size size) {
  Taps pairs;
  for (const Tap& slow : outer) {
    const Value start = slow.index * ir::size_value(size);
    for (const Tap& fast : inner)
      pairs.push_back({start + fast.index, slow.weight * fast.weight, slow.inside & fast.inside});
  }
  return pairs;
}

Tensor sample(const Tensor& input, const Tensor& grid, Mode mode, Outside outside, bool align_corners) {
  return operation("grid_sample", [&] {
    require_floating(input);
    require_same_dtype(input, "input", grid, "grid");
    const int64_t dims = input.dim() - 2;
    require<ShapeError>(
        (dims == 2 || dims == 3) && grid.dim() == input.dim() && grid.size(0) == input.size(0) && grid.size(-1) == dims,
        "expected input [n, c, sizes...] and grid [n, points..., d] in 2 or 3 dimensions d, but got {} and {}",
        input.shape(), grid.shape());
    require<ValueError>(mode != Mode::bicubic || dims == 2, "mode 'bicubic' is for two dimensions only");
    nn::require_poolable(input, dims);

    const Value points = widened(grid);
    const int64_t last = points.rank() - 1;
    Taps taps;
    for (int64_t i = 0; i < dims; ++i) {
      const Value coordinate = ir::reshape(ir::slice_axis(points, last, dims - 1 - i, 1), omit(points.shape(), {last}));
      const Size size = input.size(i + 2);
      const Taps own = Ruler(size, points.dtype(), outside, align_corners).taps(coordinate, mode);
      taps = i == 0 ? own : combine(taps, own, size);
    }

    // One gather reads all the taps, so that its gradient is one scatter.
    const Shape counts = omit(points.shape(), {0, last});
    const Shape shape = join({input.size(0), input.size(1), std::ssize(taps)}, counts);
    const auto stacked = [&](Value Tap::* field) {
      Values parts;
      for (const Tap& tap : taps) parts.push_back(ir::reshape(tap.*field, join({shape[0], 1}, counts)));
      return spread(ir::concat(parts, 1), shape, {1});
    };
    const Value planes = ir::reshape(widened(input), {shape[0], shape[1], numel(nn::last_sizes(input.shape(), dims))});
    const Value samples = ir::gather(planes, stacked(&Tap::index), 2, ir::Unread::zero);
    return ir::convert(ir::sum(ir::select(stacked(&Tap::inside), samples, 0) * stacked(&Tap::weight), {2}),
                       input.dtype());
  });
}

}  // namespace

Tensor grid_sample(const Tensor& input, const Tensor& grid, std::string_view mode, std::string_view padding_mode,
                   bool align_corners) {
  const ErrorContext context("grid_sample");
  return sample(input, grid, static_cast<Mode>(nn::choose("mode", mode, {"bilinear", "nearest", "bicubic"})),
                static_cast<Outside>(nn::choose("padding_mode", padding_mode, {"zeros", "border", "reflection"})),
                align_corners);
}

Tensor affine_grid(const Tensor& theta, const Shape& size, bool align_corners) {
  return operation("affine_grid", [&] {
    require_floating(theta, "theta");
    const int64_t dims = std::ssize(size) - 2;
    require<ValueError>(dims == 2 || dims == 3, "expected size to hold 4 or 5 sizes, but got {}", size);
    nn::require_shape(theta, "theta", {size[0], dims, dims + 1});
    const Shape points = nn::per_axis(nn::last_sizes(size, dims), "size", dims, 1);
    const Value maps = widened(theta);
    const Shape shape = join(join({size[0]}, points), {dims});
    const auto column = [&](int64_t i) {
      return ir::broadcast(ir::reshape(ir::slice_axis(maps, 2, i, 1), {size[0], dims}), shape, {0, dims + 1});
    };
    Value grid = column(dims);
    for (int64_t i = 0; i < dims; ++i) {
      const Value steps = ir::convert(2 * ir::iota(points[i]) - ir::size_value(points[i] - 1), maps.dtype());
      const Value coordinate = steps / ir::size_value(align_corners ? max(points[i] - 1, 1) : points[i], maps.dtype());
      grid = grid + column(dims - 1 - i) * ir::broadcast(coordinate, shape, {i + 1});
    }
    return ir::convert(grid, theta.dtype());
  });
}

namespace {

Tensor grid_sampler(const Tensor& input, const Tensor& grid, int64_t mode, int64_t padding_mode, bool align_corners) {
  require<ValueError>(mode >= 0 && mode <= 2 && padding_mode >= 0 && padding_mode <= 2,
                      "expected modes from 0 to 2, but got {} and {}", mode, padding_mode);
  return sample(input, grid, static_cast<Mode>(mode), static_cast<Outside>(padding_mode), align_corners);
}

/// As in PyTorch, the mask cannot leave out the grid's cotangent.
Tensors grid_sampler_backward(const Tensor& grad_output, const Tensor& input, const Tensor& grid, int64_t mode,
                              int64_t padding_mode, bool align_corners, std::vector<bool> output_mask) {
  if (!output_mask.empty()) output_mask.back() = true;
  return nn::pull_back(grad_output, {input, grid}, output_mask, [&](const nn::OptionalTensors& in) {
    return grid_sampler(*in[0], *in[1], mode, padding_mode, align_corners);
  });
}

const registry::Family kGridSampling(
    "Resampling",
    {
        {"grid_sample(input, grid, mode='bilinear', padding_mode='zeros', align_corners=None)",
         [](const Tensor& input, const Tensor& grid, std::string_view mode, std::string_view padding_mode,
            std::optional<bool> aligned) { return grid_sample(input, grid, mode, padding_mode, aligned == true); }},
        {"affine_grid(theta, size, align_corners=None)",
         [](const Tensor& theta, const Shape& size, std::optional<bool> aligned) {
           return affine_grid(theta, size, aligned == true);
         }},
    });

const registry::Family kAtenGridSampling(
    nn::kAtenFamily,
    {
        {"aten.grid_sampler_2d|aten.grid_sampler_3d(input, grid, interpolation_mode, padding_mode, align_corners)",
         &grid_sampler},
        {"aten.grid_sampler_2d_backward|aten.grid_sampler_3d_backward"
         "(grad_output, input, grid, interpolation_mode, padding_mode, align_corners, output_mask)",
         &grid_sampler_backward},
    });

}  // namespace
}  // namespace plait
