#pragma once

#include "plait/ops/arguments.h"

// Fake quantization rounds to the levels (q - zero_point) * scale, for the integers q in [quant_min, quant_max].
// Its derivative is 1 within that range and 0 outside.

namespace plait {

/// `scale` and `zero_point` are numbers, or tensors of one element.
Tensor fake_quantize_per_tensor_affine(const Tensor& input, const Tensor& scale, const Tensor& zero_point,
                                       int64_t quant_min, int64_t quant_max);
/// They are vectors, with an element for each entry along `axis`.
Tensor fake_quantize_per_channel_affine(const Tensor& input, const Tensor& scale, const Tensor& zero_point,
                                        int64_t axis, int64_t quant_min, int64_t quant_max);

/// Where `observer_on` holds, moves `running_min` and `running_max` by `averaging_const` toward the extremes of
/// `input`. Where `fake_quant_on` holds, fits `scale` and `zero_point` to that range, and quantizes. All four are
/// written in place. They have one element, or under `per_row_fake_quant` one for each entry along `ch_axis`.
Tensor fused_moving_avg_obs_fake_quant(const Tensor& input, const Tensor& observer_on, const Tensor& fake_quant_on,
                                       const Tensor& running_min, const Tensor& running_max, const Tensor& scale,
                                       const Tensor& zero_point, double averaging_const, int64_t quant_min,
                                       int64_t quant_max, int64_t ch_axis, bool per_row_fake_quant = false,
                                       bool symmetric_quant = false);

}  // namespace plait
