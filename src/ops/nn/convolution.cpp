#include "plait/ops/nn/convolution.h"

#include "ops/define.h"
#include "ops/nn/sliding.h"
#include "ops/pure.h"
#include "plait/ops/creation.h"

namespace plait {

template <>
struct registry::Converter<ConvolutionPadding> {
  static std::string annotation() { return "int | Sequence[int] | str"; }
  static bool accepts(const Argument& argument) {
    return argument.is<std::string>() || Converter<Ints>::accepts(argument);
  }
  static ConvolutionPadding from(const Argument& argument) {
    if (argument.is<std::string>()) return argument.as<std::string>().c_str();
    return Converter<Ints>::from(argument);
  }
};

namespace {

using ir::Value;
using Bias = const std::optional<Tensor>&;

/// The checked operands of a convolution, with the labels that make it one contraction.
class Convolution {
 public:
  Convolution(const Tensor& input, const Tensor& weight, int64_t dims, int64_t groups)
      : dims_(dims), groups_(groups), axis_(input.dim() - dims - 1), dtype_(input.dtype()) {
    nn::require_images(input, dims);
    require_rank(weight, "weight", dims + 2);
    require<TypeError>(dtype_ != bool_, "expected a numeric input, but got bool");
    require_same_dtype(input, "input", weight, "weight");
    require<ValueError>(groups > 0, "expected groups to be positive, but got {}", groups);
    require<ShapeError>(weight.size(0) % groups == 0, "cannot split a weight of shape {} into {} groups",
                        weight.shape(), groups);
    x_ = widened(input);
    w_ = widened(weight);
  }

  Shape kernel() const { return nn::last_sizes(w_.shape(), dims_); }

  Value correlate(const nn::Sliding& sliding, Bias bias) const {
    require_channels(w_.shape()[1] * groups_);
    const Value windows = sliding.read(split(x_, axis_), 0);
    return finish(ir::contract(windows, join(image_labels(kIn), taps()), split(w_, 0), weight_labels(kOut, kIn),
                               image_labels(kOut)),
                  bias);
  }

  Value transpose(const nn::Sliding& sliding, const Ints& output_padding, Bias bias) const {
    require_channels(w_.shape()[0]);
    Shape sizes = nn::last_sizes(x_.shape(), dims_);
    for (int64_t i = 0; i < dims_; ++i) {
      require<ValueError>(output_padding[i] < std::max(sliding.stride[i], sliding.dilation[i]),
                          "expected output_padding {} to be below stride {} or dilation {}", output_padding,
                          sliding.stride, sliding.dilation);
      require<ShapeError>(sizes[i] > 0, "expected input to have positions, but got shape {}", x_.shape());
      sizes[i] = (sizes[i] - 1) * sliding.stride[i] + sliding.span(i) - 2 * sliding.before[i] + output_padding[i];
      require<ShapeError>(sizes[i] > 0, "padding {} leaves nothing of an input of shape {} and a kernel of size {}",
                          sliding.before, x_.shape(), sliding.kernel);
    }
    const Value windows = ir::contract(split(x_, axis_), image_labels(kIn), split(w_, 0), weight_labels(kIn, kOut),
                                       join(image_labels(kOut), taps()));
    return finish(sliding.add_up(windows, sizes), bias);
  }

 private:
  enum Label : uint8_t { kBatch, kGroup, kIn, kOut, kFirstPosition };

  Ints taps() const { return range(kFirstPosition + dims_, kFirstPosition + 2 * dims_); }
  Ints grouped(Label channel) const { return groups_ == 1 ? Ints{channel} : Ints{kGroup, channel}; }
  Ints image_labels(Label channel) const {
    return join(join(Ints(axis_, kBatch), grouped(channel)), range(kFirstPosition, kFirstPosition + dims_));
  }
  Ints weight_labels(Label first, Label second) const { return join(join(grouped(first), {second}), taps()); }

  /// Splits `axis` into the groups and their channels.
  Value split(const Value& x, int64_t axis) const {
    if (groups_ == 1) return x;
    Shape shape = x.shape();
    shape[axis] = shape[axis] / groups_;
    shape.insert(shape.begin() + axis, groups_);
    return ir::reshape(x, shape);
  }

  void require_channels(Size channels) const {
    require<ShapeError>(x_.shape()[axis_] == channels,
                        "a weight of shape {} in {} groups needs {} channels, but input has shape {}", w_.shape(),
                        groups_, channels, x_.shape());
  }

  /// Merges the groups, adds the bias and rounds.
  Value finish(Value y, Bias bias) const {
    if (groups_ > 1) {
      Shape shape = omit(y.shape(), {axis_});
      shape[axis_] *= groups_;
      y = ir::reshape(y, shape);
    }
    if (bias) {
      require_dtype(*bias, "bias", dtype_);
      nn::require_shape(*bias, "bias", {y.shape()[axis_]});
      y = y + ir::broadcast(widened(*bias), y.shape(), {axis_});
    }
    return ir::convert(y, dtype_);
  }

  int64_t dims_;
  int64_t groups_;
  /// Of the channels.
  int64_t axis_;
  DType dtype_;
  Value x_;
  Value w_;
};

nn::Sliding sliding_for(const Shape& kernel, const Ints& stride, const ConvolutionPadding& padding,
                        const Ints& dilation) {
  if (const auto* amounts = std::get_if<Ints>(&padding.value)) return {kernel, stride, *amounts, dilation};
  nn::Sliding sliding(kernel, stride, {0}, dilation);
  if (nn::choose("padding", std::get<std::string>(padding.value), {"valid", "same"}) == 0) return sliding;
  for (int64_t i = 0; i < sliding.rank(); ++i) {
    require<ValueError>(sliding.stride[i] == 1, "padding 'same' needs a stride of 1, but got {}", stride);
    sliding.before[i] = (sliding.span(i) - 1) / 2;
    sliding.after[i] = sliding.span(i) - 1 - sliding.before[i];
  }
  return sliding;
}

Tensor convolve(std::string_view name, int64_t dims, const Tensor& input, const Tensor& weight, Bias bias,
                const Ints& stride, const ConvolutionPadding& padding, const Ints& dilation, int64_t groups) {
  if (!is_recording())
    return eagerly(name, &convolve, name, dims, input, weight, bias, stride, padding, dilation, groups);
  return operation(name, [&] {
    const Convolution convolution(input, weight, dims, groups);
    return convolution.correlate(sliding_for(convolution.kernel(), stride, padding, dilation), bias);
  });
}

Tensor convolve_transposed(std::string_view name, int64_t dims, const Tensor& input, const Tensor& weight, Bias bias,
                           const Ints& stride, const Ints& padding, const Ints& output_padding, int64_t groups,
                           const Ints& dilation) {
  if (!is_recording())
    return eagerly(name, &convolve_transposed, name, dims, input, weight, bias, stride, padding, output_padding, groups,
                   dilation);
  return operation(name, [&] {
    const Convolution convolution(input, weight, dims, groups);
    const nn::Sliding sliding(convolution.kernel(), stride, padding, dilation);
    return convolution.transpose(sliding, nn::per_axis(output_padding, "output_padding", dims, 0), bias);
  });
}

nn::Sliding patches(const Ints& kernel_size, const Ints& dilation, const Ints& padding, const Ints& stride) {
  return {to_shape(nn::per_axis(kernel_size, "kernel_size", 2, 1)), stride, padding, dilation};
}

/// Exchanges the last two axes with the two before them.
Value swap_counts_and_kernel(const Value& x) {
  const int64_t first = x.rank() - 4;
  return ir::transpose(x, join(range(first), shifted({2, 3, 0, 1}, first)));
}

}  // namespace

Tensor conv1d(const Tensor& input, const Tensor& weight, Bias bias, const IntOrInts& stride,
              const ConvolutionPadding& padding, const IntOrInts& dilation, int64_t groups) {
  return convolve("conv1d", 1, input, weight, bias, stride, padding, dilation, groups);
}

Tensor conv2d(const Tensor& input, const Tensor& weight, Bias bias, const IntOrInts& stride,
              const ConvolutionPadding& padding, const IntOrInts& dilation, int64_t groups) {
  return convolve("conv2d", 2, input, weight, bias, stride, padding, dilation, groups);
}

Tensor conv3d(const Tensor& input, const Tensor& weight, Bias bias, const IntOrInts& stride,
              const ConvolutionPadding& padding, const IntOrInts& dilation, int64_t groups) {
  return convolve("conv3d", 3, input, weight, bias, stride, padding, dilation, groups);
}

Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, Bias bias, const IntOrInts& stride,
                        const IntOrInts& padding, const IntOrInts& output_padding, int64_t groups,
                        const IntOrInts& dilation) {
  return convolve_transposed("conv_transpose1d", 1, input, weight, bias, stride, padding, output_padding, groups,
                             dilation);
}

Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, Bias bias, const IntOrInts& stride,
                        const IntOrInts& padding, const IntOrInts& output_padding, int64_t groups,
                        const IntOrInts& dilation) {
  return convolve_transposed("conv_transpose2d", 2, input, weight, bias, stride, padding, output_padding, groups,
                             dilation);
}

Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, Bias bias, const IntOrInts& stride,
                        const IntOrInts& padding, const IntOrInts& output_padding, int64_t groups,
                        const IntOrInts& dilation) {
  return convolve_transposed("conv_transpose3d", 3, input, weight, bias, stride, padding, output_padding, groups,
                             dilation);
}

Tensor im2col(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& dilation, const IntOrInts& padding,
              const IntOrInts& stride) {
  return operation("im2col", [&] {
    nn::require_images(input, 2);
    const nn::Sliding sliding = patches(kernel_size, dilation, padding, stride);
    const Value windows = swap_counts_and_kernel(sliding.read(value_of(input), 0));
    const Shape matrix{input.size(-3) * numel(sliding.kernel), numel(nn::last_sizes(windows.shape(), 2))};
    return ir::reshape(windows, join(pick(input.shape(), range(input.dim() - 3)), matrix));
  });
}

Tensor col2im(const Tensor& input, const Shape& output_size, const IntOrInts& kernel_size, const IntOrInts& dilation,
              const IntOrInts& padding, const IntOrInts& stride) {
  return operation("col2im", [&] {
    nn::require_images(input, 1);
    const nn::Sliding sliding = patches(kernel_size, dilation, padding, stride);
    const Shape sizes = nn::per_axis(output_size, "output_size", 2, 0);
    const Shape counts = sliding.counts(sizes);
    const Size window = numel(sliding.kernel);
    require<ShapeError>(input.size(-2) % window == 0 && input.size(-1) == numel(counts),
                        "expected input to be [..., channels * {}, {}] for output_size {}, but got shape {}", window,
                        numel(counts), sizes, input.shape());
    const Shape planes = join(pick(input.shape(), range(input.dim() - 2)), {input.size(-2) / window});
    const Value windows = ir::reshape(widened(input), join(planes, join(sliding.kernel, counts)));
    return ir::convert(sliding.add_up(swap_counts_and_kernel(windows), sizes), input.dtype());
  });
}

namespace {

Tensor convolution(const Tensor& input, const Tensor& weight, Bias bias, const Ints& stride, const Ints& padding,
                   const Ints& dilation, bool transposed, const Ints& output_padding, int64_t groups) {
  const ErrorContext context("convolution");
  require_min_rank(weight, "weight", 3);
  const int64_t dims = weight.dim() - 2;
  if (!transposed) return convolve("convolution", dims, input, weight, bias, stride, padding, dilation, groups);
  return convolve_transposed("convolution", dims, input, weight, bias, stride, padding, output_padding, groups,
                             dilation);
}

Tensors convolution_backward(const Tensor& grad_output, const Tensor& input, const Tensor& weight,
                             const std::optional<Shape>& /*bias_sizes*/, const Ints& stride, const Ints& padding,
                             const Ints& dilation, bool transposed, const Ints& output_padding, int64_t groups,
                             const std::vector<bool>& output_mask) {
  const Tensor bias = new_zeros(weight, {transposed ? weight.size(1) * groups : weight.size(0)});
  return nn::pull_back(grad_output, {input, weight, bias}, output_mask, [&](const nn::OptionalTensors& in) {
    return convolution(*in[0], *in[1], in[2], stride, padding, dilation, transposed, output_padding, groups);
  });
}

const registry::Family kConvolutions(
    "Convolutions",
    {
        {"conv1d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)", &conv1d},
        {"conv2d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)", &conv2d},
        {"conv3d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)", &conv3d},
        {"conv_transpose1d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)",
         &conv_transpose1d},
        {"conv_transpose2d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)",
         &conv_transpose2d},
        {"conv_transpose3d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)",
         &conv_transpose3d},
        {"im2col(input, kernel_size, dilation=1, padding=0, stride=1)", &im2col},
        {"col2im|fold(input, output_size, kernel_size, dilation=1, padding=0, stride=1)", &col2im},
    });

const registry::Family kAtenConvolutions(
    nn::kAtenFamily,
    {
        {"aten.convolution(input, weight, bias, stride, padding, dilation, transposed, output_padding, groups)",
         &convolution},
        {"aten.convolution_backward(grad_output, input, weight, bias_sizes, stride, padding, dilation, transposed, "
         "output_padding, groups, output_mask)",
         &convolution_backward},
    });

}  // namespace
}  // namespace plait
