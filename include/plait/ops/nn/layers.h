#pragma once

#include "plait/ops/arguments.h"

// Dense layers and attention.

namespace plait {

/// `input` [..., in] times the transpose of `weight` [out, in], plus `bias`. A vector `weight` leaves no last
/// dimension.
Tensor linear(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {});
/// The forms `weight` [out, in1, in2] of `input1` [..., in1] and `input2` [..., in2], plus `bias` [out].
Tensor bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                const std::optional<Tensor>& bias = {});

/// softmax(scale * query keyᵀ + mask) value, for `query` [..., l, e], `key` [..., s, e] and `value` [..., s, v].
/// `attn_mask` is added, or if it is bool says what may be attended to. A query that may attend to nothing gives zeros.
/// The attention weights go through `dropout`.
/// `scale` defaults to 1 / sqrt(e). Under `enable_gqa`, groups of heads (dimension -3) share a key and a value.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const std::optional<Tensor>& attn_mask = {}, double dropout_p = 0,
                                    bool is_causal = false, std::optional<double> scale = {}, bool enable_gqa = false);

}  // namespace plait
