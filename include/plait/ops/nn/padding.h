#pragma once

#include <string_view>

#include "plait/ops/arguments.h"

// Operators that extend images or move their elements between channels and positions.

namespace plait {

/// `pad` holds the amounts before and after the last dimension, then the one before it, and so on. A negative amount
/// crops. `mode` is "constant", which fills with `value` or 0, or "reflect", "replicate" or "circular".
Tensor pad(const Tensor& input, const Shape& pad, std::string_view mode = "constant", std::optional<Scalar> value = {});

/// From [..., channels * r², height, width] to [..., channels, height * r, width * r].
Tensor pixel_shuffle(const Tensor& input, int64_t upscale_factor);
/// The inverse of `pixel_shuffle`.
Tensor pixel_unshuffle(const Tensor& input, int64_t downscale_factor);
/// Interleaves `groups` runs of the channels of `input` [batch, channels, positions...].
Tensor channel_shuffle(const Tensor& input, int64_t groups);

}  // namespace plait
