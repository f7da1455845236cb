#pragma once

#include <functional>
#include <initializer_list>

#include "ops/support.h"

// What the neural-network operators share.

namespace plait::nn {

/// The position of `choice` among `choices`, or a `ValueError` that calls the argument `name`.
int64_t choose(std::string_view name, std::string_view choice, std::initializer_list<std::string_view> choices);

/// One setting for each of `count` axes, from as many or from a single one. None may be below `minimum`.
template <typename T>
std::vector<T> per_axis(const std::vector<T>& settings, std::string_view name, int64_t count, int64_t minimum) {
  require<ValueError>(settings.size() == 1 || std::ssize(settings) == count,
                      "expected {} to be one integer or one for each of {} dimensions, but got {}", name, count,
                      settings);
  for (const T& setting : settings) {
    require<ValueError>(setting >= minimum, "expected {} to be at least {}, but got {}", name, minimum, settings);
  }
  return settings.size() == 1 ? std::vector<T>(count, settings[0]) : settings;
}

/// Throws a `ShapeError` that calls the tensor `name`.
void require_shape(const Tensor& tensor, std::string_view name, const Shape& shape);

/// The last `count` axes of `x`.
Ints last_axes(const ir::Value& x, int64_t count);
Shape last_sizes(const Shape& shape, int64_t count);

/// Throws unless `input` is [channels, positions...] with `dims` dimensions of positions, or a batch of those.
void require_images(const Tensor& input, int64_t dims);
/// As `require_images`, for ordered elements and at least one position.
void require_poolable(const Tensor& input, int64_t dims);

/// `ir::pad` of the last axes only.
ir::Value pad_last(const ir::Value& x, const Shape& before, const Shape& after, Scalar fill);

/// The entries of `x` along `axis` that `index` names, with the axes of `index` in its place.
ir::Value take(const ir::Value& x, const ir::Value& index, int64_t axis);

/// `x` limited to [low, high], with derivative 0 at the bounds. NaN stays.
ir::Value clip(const ir::Value& x, const ir::Operand& low, const ir::Operand& high);

/// log(1 + exp(-|x|)), which `log1p_exp` adds to max(x, 0). At 0 it follows the branch x <= 0.
ir::Value softplus_tail(const ir::Value& x);
/// log(1 + exp(x)). Both branches are the same analytic function and neither overflows, so every derivative is right.
ir::Value log1p_exp(const ir::Value& x);

/// The terms of a softmax along one axis, scaled so that the largest is 1.
struct Softmax {
  /// What a row that is all -inf gives.
  enum class Masked : uint8_t { nan, zeros };

  Softmax(const ir::Value& logits, int64_t axis, Masked masked = Masked::nan);
  ir::Value probabilities() const;
  ir::Value log_probabilities() const;

  int64_t axis;
  /// The logits less their maximum.
  ir::Value shifted;
  ir::Value terms;
  /// The sum of the terms, without the axis.
  ir::Value total;
};

// ATen's backward operators are the vjps of their forward operators.

using OptionalTensors = std::vector<std::optional<Tensor>>;

/// The cotangents of `inputs`, given that of `forward(inputs)`. Those that are missing or not `wanted` are undefined.
Tensors pull_back(const Tensor& cotangent, const OptionalTensors& inputs, const std::vector<bool>& wanted,
                  const std::function<Tensor(const OptionalTensors&)>& forward);
Tensor pull_back(const Tensor& cotangent, const Tensor& input, const std::function<Tensor(const Tensor&)>& forward);
/// For a `forward` that is linear, so that only the shape of its input matters.
Tensor pull_back_linear(const Tensor& cotangent, const Shape& shape,
                        const std::function<Tensor(const Tensor&)>& forward);

/// The backward operator that takes the cotangent and then the arguments of `forward`, by the first of them.
template <auto forward, typename... Args>
Tensor backward_of(const Tensor& grad_output, const Tensor& input, Args... args) {
  return pull_back(grad_output, input, [&](const Tensor& x) { return forward(x, args...); });
}

/// The heading of the operators that are in the registry because ATen spells them so.
inline constexpr std::string_view kAtenFamily = "ATen's forms";

}  // namespace plait::nn
