#pragma once

#include <string_view>

#include "plait/ops/arguments.h"

// Look-ups in a table `weight` [count, width]. An index out of range throws `IndexError`.

namespace plait {

/// The rows that `input` names, as [..., width].
/// Row `padding_idx` gets no derivative, and `scale_grad_by_freq` divides each row's by how often it is named.
/// Named rows whose norm exceeds `max_norm` are first scaled down to it, in `weight` itself.
Tensor embedding(const Tensor& input, const Tensor& weight, std::optional<int64_t> padding_idx = {},
                 std::optional<double> max_norm = {}, double norm_type = 2, bool scale_grad_by_freq = false);

/// The "sum", "mean" or "max" of each bag of rows, as [bags, width]. `input` is [bags, length], or a vector in which
/// the bags start at `offsets`; with `include_last_offset` the last of those is the end. Row `padding_idx` does not
/// count, and an empty bag gives zeros. `per_sample_weights`, in the shape of `input`, scale the terms of a sum.
Tensor embedding_bag(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& offsets = {},
                     std::optional<double> max_norm = {}, double norm_type = 2, bool scale_grad_by_freq = false,
                     std::string_view mode = "mean", const std::optional<Tensor>& per_sample_weights = {},
                     bool include_last_offset = false, std::optional<int64_t> padding_idx = {});

/// int64 rows [..., num_classes] with a 1 at each index. With -1 classes, the largest index is read to count them.
Tensor one_hot(const Tensor& input, Size num_classes = -1);

}  // namespace plait
