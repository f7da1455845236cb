#include "plait/ops/nn/pooling.h"

#include "ops/define.h"
#include "ops/nn/maxima.h"
#include "ops/nn/sliding.h"
#include "ops/pure.h"

namespace plait {
namespace {

using ir::Value;

/// A pooling's arguments, as they came.
struct Settings {
  nn::Sliding sliding(int64_t dims) const {
    const Ints kernel = nn::per_axis(kernel_size, "kernel_size", dims, 1);
    return {to_shape(kernel), stride.empty() ? kernel : stride, padding, dilation};
  }

  /// The windows over the last `dims` dimensions of `input`, each of which holds some of its elements.
  nn::Sliding over(const Tensor& input, int64_t dims) const {
    nn::require_poolable(input, dims);
    nn::Sliding windows = sliding(dims);
    for (int64_t i = 0; i < dims; ++i) {
      require<ValueError>(2 * windows.before[i] <= windows.kernel[i],
                          "expected padding {} to be at most half of kernel_size {}", padding, kernel_size);
      if (!ceil_mode) continue;
      const Size reach = windows.before[i] + input.size(i - dims);
      const Size steps =
          min(ceil_div(reach + windows.after[i] - windows.span(i), windows.stride[i]), (reach - 1) / windows.stride[i]);
      windows.after[i] = max(windows.after[i], max(steps, -1) * windows.stride[i] + windows.span(i) - reach);
    }
    return windows;
  }

  Ints kernel_size;
  Ints stride;
  Ints padding;
  Ints dilation = {1};
  bool ceil_mode = false;
};

nn::Candidates candidates_in(const Tensor& input, const nn::Sliding& sliding) {
  const Value windows = sliding.read(value_of(input), ir::identity_of(ir::Combiner::max, input.dtype()));
  nn::Candidates candidates{windows, nn::last_axes(windows, sliding.rank())};
  if (sliding.before != Shape(sliding.rank(), 0)) {  // Padding at the back comes last anyway.
    candidates.present = sliding.read(ir::full(nn::last_sizes(input.shape(), sliding.rank()), true, bool_), false);
  }
  return candidates;
}

Tensor max_pool(std::string_view name, int64_t dims, const Tensor& input, const Settings& settings) {
  return operation(name, [&] { return candidates_in(input, settings.over(input, dims)).maxima(); });
}

TensorPair max_pool_with_indices(std::string_view name, int64_t dims, const Tensor& input, const Settings& settings) {
  return operation(name, [&] {
    const nn::Sliding sliding = settings.over(input, dims);
    const nn::Candidates candidates = candidates_in(input, sliding);
    const Value positions = sliding.read(nn::flat_positions(nn::last_sizes(input.shape(), dims)), 0);
    return TensorPair{tensor_of(candidates.maxima()), tensor_of(candidates.at_maxima(positions))};
  });
}

/// Puts each channel of `input` at its `indices` into zeros whose last dimensions are `sizes`.
Tensor scatter_into_planes(const Tensor& input, const Tensor& indices, const Shape& sizes, ir::Combiner combiner) {
  return operation("max_unpool", [&] {
    nn::require_images(input, std::ssize(sizes));
    require_dtype(indices, "indices", int64);
    nn::require_shape(indices, "indices", input.shape());
    const int64_t axis = input.dim() - std::ssize(sizes);
    const Shape planes = pick(input.shape(), range(axis));
    const Value zeros = ir::full(join(planes, {numel(sizes)}), 0, input.dtype());
    const Value flat = ir::scatter(zeros, checked_index(indices, numel(sizes)), value_of(input), axis, combiner);
    return ir::reshape(flat, join(planes, sizes));
  });
}

Tensor max_unpool(std::string_view name, int64_t dims, const Tensor& input, const Tensor& indices,
                  const Settings& settings, const std::optional<Shape>& output_size) {
  return operation(name, [&] {
    nn::require_images(input, dims);
    const nn::Sliding sliding = settings.sliding(dims);
    require<ValueError>(!output_size || std::ssize(*output_size) == dims || std::ssize(*output_size) == dims + 2,
                        "expected output_size to hold {} or {} sizes, but got {}", dims, dims + 2,
                        output_size.value_or(Shape()));
    Shape sizes;
    for (int64_t i = 0; i < dims; ++i) {
      const Size usual = (input.size(i - dims) - 1) * sliding.stride[i] + sliding.kernel[i] - 2 * sliding.before[i];
      sizes.push_back(output_size ? output_size->end()[i - dims] : usual);
      require<ValueError>(sizes[i] >= 0 && usual - sliding.stride[i] < sizes[i] && sizes[i] < usual + sliding.stride[i],
                          "size {} does not pool to size {} with these settings", sizes[i], input.size(i - dims));
    }
    return scatter_into_planes(input, indices, sizes, ir::Combiner::replace);
  });
}

/// How many elements of each of `count` windows along axis `i` lie in [low, high).
Value elements_within(const nn::Sliding& sliding, int64_t i, Size count, Size low, Size high) {
  const Value start = ir::iota(count) * sliding.stride[i] - ir::size_value(sliding.before[i]);
  const Value end = start + ir::size_value(sliding.kernel[i]);
  return ir::minimum(end, ir::size_value(high)) - ir::maximum(start, ir::size_value(low));
}

Tensor avg_pool(std::string_view name, int64_t dims, const Tensor& input, const Settings& settings,
                bool count_include_pad, std::optional<int64_t> divisor_override) {
  return operation(name, [&] {
    require<ValueError>(divisor_override != 0, "divisor_override cannot be 0");
    const nn::Sliding sliding = settings.over(input, dims);
    const Value windows = sliding.read(widened(input), 0);
    const Value totals = ir::sum(windows, nn::last_axes(windows, dims));
    const Shape counts = nn::last_sizes(totals.shape(), dims);

    Value divisor = ir::literal(divisor_override.value_or(1), int64);
    for (int64_t i = 0; i < dims && !divisor_override; ++i) {
      const Size margin = count_include_pad ? sliding.before[i] : 0;
      if (margin == sliding.before[i] && provably_equal(sliding.after[i], margin)) {
        divisor = divisor * ir::size_value(sliding.kernel[i]);
      } else {
        const Value elements = elements_within(sliding, i, counts[i], -margin, input.size(i - dims) + margin);
        divisor = divisor * ir::broadcast(elements, counts, {i});
      }
    }
    return ir::convert(totals / ir::convert(divisor, totals.dtype()), input.dtype());
  });
}

}  // namespace

Tensor max_pool1d(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride, const IntOrInts& padding,
                  const IntOrInts& dilation, bool ceil_mode) {
  if (!is_recording())
    return eagerly("max_pool1d", &max_pool1d, input, kernel_size, stride, padding, dilation, ceil_mode);
  return max_pool("max_pool1d", 1, input, {kernel_size, stride, padding, dilation, ceil_mode});
}

Tensor max_pool2d(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride, const IntOrInts& padding,
                  const IntOrInts& dilation, bool ceil_mode) {
  if (!is_recording())
    return eagerly("max_pool2d", &max_pool2d, input, kernel_size, stride, padding, dilation, ceil_mode);
  return max_pool("max_pool2d", 2, input, {kernel_size, stride, padding, dilation, ceil_mode});
}

Tensor max_pool3d(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride, const IntOrInts& padding,
                  const IntOrInts& dilation, bool ceil_mode) {
  return max_pool("max_pool3d", 3, input, {kernel_size, stride, padding, dilation, ceil_mode});
}

TensorPair max_pool1d_with_indices(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride,
                                   const IntOrInts& padding, const IntOrInts& dilation, bool ceil_mode) {
  return max_pool_with_indices("max_pool1d_with_indices", 1, input,
                               {kernel_size, stride, padding, dilation, ceil_mode});
}

TensorPair max_pool2d_with_indices(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride,
                                   const IntOrInts& padding, const IntOrInts& dilation, bool ceil_mode) {
  return max_pool_with_indices("max_pool2d_with_indices", 2, input,
                               {kernel_size, stride, padding, dilation, ceil_mode});
}

TensorPair max_pool3d_with_indices(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride,
                                   const IntOrInts& padding, const IntOrInts& dilation, bool ceil_mode) {
  return max_pool_with_indices("max_pool3d_with_indices", 3, input,
                               {kernel_size, stride, padding, dilation, ceil_mode});
}

Tensor max_unpool1d(const Tensor& input, const Tensor& indices, const IntOrInts& kernel_size, const IntOrInts& stride,
                    const IntOrInts& padding, const std::optional<Shape>& output_size) {
  return max_unpool("max_unpool1d", 1, input, indices, {kernel_size, stride, padding}, output_size);
}

Tensor max_unpool2d(const Tensor& input, const Tensor& indices, const IntOrInts& kernel_size, const IntOrInts& stride,
                    const IntOrInts& padding, const std::optional<Shape>& output_size) {
  return max_unpool("max_unpool2d", 2, input, indices, {kernel_size, stride, padding}, output_size);
}

Tensor max_unpool3d(const Tensor& input, const Tensor& indices, const IntOrInts& kernel_size, const IntOrInts& stride,
                    const IntOrInts& padding, const std::optional<Shape>& output_size) {
  return max_unpool("max_unpool3d", 3, input, indices, {kernel_size, stride, padding}, output_size);
}

Tensor avg_pool1d(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride, const IntOrInts& padding,
                  bool ceil_mode, bool count_include_pad, std::optional<int64_t> divisor_override) {
  if (!is_recording())
    return eagerly("avg_pool1d", &avg_pool1d, input, kernel_size, stride, padding, ceil_mode, count_include_pad,
                   divisor_override);
  return avg_pool("avg_pool1d", 1, input, {kernel_size, stride, padding, {1}, ceil_mode}, count_include_pad,
                  divisor_override);
}

Tensor avg_pool2d(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride, const IntOrInts& padding,
                  bool ceil_mode, bool count_include_pad, std::optional<int64_t> divisor_override) {
  if (!is_recording())
    return eagerly("avg_pool2d", &avg_pool2d, input, kernel_size, stride, padding, ceil_mode, count_include_pad,
                   divisor_override);
  return avg_pool("avg_pool2d", 2, input, {kernel_size, stride, padding, {1}, ceil_mode}, count_include_pad,
                  divisor_override);
}

Tensor avg_pool3d(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride, const IntOrInts& padding,
                  bool ceil_mode, bool count_include_pad, std::optional<int64_t> divisor_override) {
  return avg_pool("avg_pool3d", 3, input, {kernel_size, stride, padding, {1}, ceil_mode}, count_include_pad,
                  divisor_override);
}

namespace {

using Setting = const IntOrInts&;

/// torch.nn.functional's form, whose flag asks for the indices too.
template <auto plain, auto with_indices>
registry::Argument flagged(const Tensor& input, Setting kernel_size, Setting stride, Setting padding, Setting dilation,
                           bool ceil_mode, bool return_indices) {
  if (return_indices)
    return registry::to_argument(with_indices(input, kernel_size, stride, padding, dilation, ceil_mode));
  return registry::to_argument(plain(input, kernel_size, stride, padding, dilation, ceil_mode));
}

template <auto with_indices>
TensorPair ignoring_flag(const Tensor& input, Setting kernel_size, Setting stride, Setting padding, Setting dilation,
                         bool ceil_mode, bool /*return_indices*/) {
  return with_indices(input, kernel_size, stride, padding, dilation, ceil_mode);
}

/// The maxima are a gather at `indices`, whatever the settings were.
template <int64_t dims>
Tensor maxima_backward(const Tensor& grad_output, const Tensor& input, const Tensor& indices) {
  nn::require_images(input, dims);
  return scatter_into_planes(grad_output, indices, nn::last_sizes(input.shape(), dims), ir::Combiner::add);
}

template <int64_t dims>
Tensor max_pool_backward(const Tensor& grad_output, const Tensor& input, Setting /*kernel_size*/, Setting /*stride*/,
                         Setting /*padding*/, Setting /*dilation*/, bool /*ceil_mode*/, const Tensor& indices) {
  return maxima_backward<dims>(grad_output, input, indices);
}

template <auto pool>
constexpr auto kAvgPoolBackward = &nn::backward_of<pool, Setting, Setting, Setting, bool, bool, std::optional<int64_t>>;

const registry::Family kPooling(
    "Pooling",
    {
        {"max_pool1d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, return_indices=False)",
         &flagged<&max_pool1d, &max_pool1d_with_indices>},
        {"max_pool2d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, return_indices=False)",
         &flagged<&max_pool2d, &max_pool2d_with_indices>},
        {"max_pool3d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, return_indices=False)",
         &flagged<&max_pool3d, &max_pool3d_with_indices>},
        {"max_pool1d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, "
         "return_indices=True)",
         &ignoring_flag<&max_pool1d_with_indices>},
        {"max_pool2d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, "
         "return_indices=True)",
         &ignoring_flag<&max_pool2d_with_indices>},
        {"max_pool3d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, "
         "return_indices=True)",
         &ignoring_flag<&max_pool3d_with_indices>},
        {"max_unpool1d(input, indices, kernel_size, stride=None, padding=0, output_size=None)", &max_unpool1d},
        {"max_unpool2d(input, indices, kernel_size, stride=None, padding=0, output_size=None)", &max_unpool2d},
        {"max_unpool3d(input, indices, kernel_size, stride=None, padding=0, output_size=None)", &max_unpool3d},
        {"avg_pool1d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, "
         "divisor_override=None)",
         &avg_pool1d},
        {"avg_pool2d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, "
         "divisor_override=None)",
         &avg_pool2d},
        {"avg_pool3d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, "
         "divisor_override=None)",
         &avg_pool3d},
    });

const registry::Family kAtenPooling(
    nn::kAtenFamily,
    {
        {"aten.max_pool2d_with_indices_backward(grad_output, input, kernel_size, stride, padding, dilation, "
         "ceil_mode, indices)",
         &max_pool_backward<2>},
        {"aten.max_pool3d_with_indices_backward(grad_output, input, kernel_size, stride, padding, dilation, "
         "ceil_mode, indices)",
         &max_pool_backward<3>},
        {"aten.adaptive_max_pool2d_backward(grad_output, input, indices)", &maxima_backward<2>},
        {"aten.adaptive_max_pool3d_backward(grad_output, input, indices)", &maxima_backward<3>},
        {"aten.avg_pool2d_backward(grad_output, input, kernel_size, stride, padding, ceil_mode, count_include_pad, "
         "divisor_override)",
         kAvgPoolBackward<&avg_pool2d>},
        {"aten.avg_pool3d_backward(grad_output, input, kernel_size, stride, padding, ceil_mode, count_include_pad, "
         "divisor_override)",
         kAvgPoolBackward<&avg_pool3d>},
    });

}  // namespace
}  // namespace plait
