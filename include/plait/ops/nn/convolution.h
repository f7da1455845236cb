#pragma once

#include <string_view>

#include "plait/ops/arguments.h"

// Convolutions of `input` [batch, channels, positions...], whose batch dimension may be left out. A setting is one
// integer, or one for each dimension of the positions. Each of `groups` runs of channels is convolved by itself.

namespace plait {

/// The zeros on both sides of each dimension; or "valid" for none, or "same" for those that keep the size.
struct ConvolutionPadding {
  template <std::integral T>
  ConvolutionPadding(T amount) : value(Ints{amount}) {}
  ConvolutionPadding(std::initializer_list<int64_t> amounts) : value(Ints(amounts)) {}
  ConvolutionPadding(Ints amounts) : value(std::move(amounts)) {}
  ConvolutionPadding(const char* name) : value(std::string(name)) {}

  std::variant<Ints, std::string> value;
};

// Cross-correlation with `weight` [out, channels / groups, kernel...], plus `bias` [out].
Tensor conv1d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
              const IntOrInts& stride = 1, const ConvolutionPadding& padding = 0, const IntOrInts& dilation = 1,
              int64_t groups = 1);
Tensor conv2d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
              const IntOrInts& stride = 1, const ConvolutionPadding& padding = 0, const IntOrInts& dilation = 1,
              int64_t groups = 1);
Tensor conv3d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
              const IntOrInts& stride = 1, const ConvolutionPadding& padding = 0, const IntOrInts& dilation = 1,
              int64_t groups = 1);

// Their transposes, with `weight` [channels, out / groups, kernel...]. A stride maps several sizes to one, and
// `output_padding` says how far above the smallest of them the result is.
Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
                        const IntOrInts& stride = 1, const IntOrInts& padding = 0, const IntOrInts& output_padding = 0,
                        int64_t groups = 1, const IntOrInts& dilation = 1);
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
                        const IntOrInts& stride = 1, const IntOrInts& padding = 0, const IntOrInts& output_padding = 0,
                        int64_t groups = 1, const IntOrInts& dilation = 1);
Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
                        const IntOrInts& stride = 1, const IntOrInts& padding = 0, const IntOrInts& output_padding = 0,
                        int64_t groups = 1, const IntOrInts& dilation = 1);

/// torch.nn.functional's `unfold`: the windows of images, as [batch, channels * window, count].
Tensor im2col(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& dilation = 1,
              const IntOrInts& padding = 0, const IntOrInts& stride = 1);
/// torch.nn.functional's `fold`, the transpose of `im2col`: adds the windows into images of `output_size`.
Tensor col2im(const Tensor& input, const Shape& output_size, const IntOrInts& kernel_size,
              const IntOrInts& dilation = 1, const IntOrInts& padding = 0, const IntOrInts& stride = 1);

}  // namespace plait
