#pragma once

#include <initializer_list>

#include "ops/support.h"

// What the neural-network operators share.

namespace plait::nn {

/// The position of `choice` among `choices`, or a `ValueError` that calls the argument `name`.
int64_t choose(std::string_view name, std::string_view choice, std::initializer_list<std::string_view> choices);

/// One setting for each of `count` axes, from as many or from a single one. None may be below `minimum`.
Ints per_axis(const Ints& settings, std::string_view name, int64_t count, int64_t minimum);

/// Throws a `ShapeError` that calls the tensor `name`.
void require_shape(const Tensor& tensor, std::string_view name, const Shape& shape);

/// The last `count` axes of `x`.
Ints last_axes(const ir::Value& x, int64_t count);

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

}  // namespace plait::nn
