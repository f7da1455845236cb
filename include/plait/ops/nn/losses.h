#pragma once

#include <string_view>

#include "plait/ops/arguments.h"

// Losses. `reduction` is "mean", "sum", or "none" for one loss per element.

namespace plait {

// Classification. `input` is [classes] or [batch, classes, ...], and `target` holds a class for each position.
// `weight` [classes] scales each class's loss, and the mean divides by the total weight of the targets.
// Positions whose target is `ignore_index` do not count.

/// The negated log-probability that `input` holds for the target.
Tensor nll_loss(const Tensor& input, const Tensor& target, const std::optional<Tensor>& weight = {},
                int64_t ignore_index = -100, std::string_view reduction = "mean");
/// `nll_loss` of the `log_softmax` of `input`. A `target` of the shape of `input` holds probabilities instead.
/// `label_smoothing` is the share of each target that is spread evenly over the classes.
Tensor cross_entropy(const Tensor& input, const Tensor& target, const std::optional<Tensor>& weight = {},
                     int64_t ignore_index = -100, std::string_view reduction = "mean", double label_smoothing = 0);

// Two classes.

/// Of probabilities, which are checked to lie in [0, 1]. The logarithms stop at -100.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const std::optional<Tensor>& weight = {},
                            std::string_view reduction = "mean");
/// Of the sigmoid of `input`, with accurate derivatives at any logit. `pos_weight` scales the positive class's term.
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const std::optional<Tensor>& weight = {}, std::string_view reduction = "mean",
                                        const std::optional<Tensor>& pos_weight = {});
/// log(1 + exp(-target * input)), for targets of 1 and -1.
Tensor soft_margin_loss(const Tensor& input, const Tensor& target, std::string_view reduction = "mean");

// Regression: functions of d = input - target.

/// |d|. With `weight`, the mean is the weighted one.
Tensor l1_loss(const Tensor& input, const Tensor& target, std::string_view reduction = "mean",
               const std::optional<Tensor>& weight = {});
/// d². With `weight`, the mean is the weighted one.
Tensor mse_loss(const Tensor& input, const Tensor& target, std::string_view reduction = "mean",
                const std::optional<Tensor>& weight = {});
/// d² / (2 beta) within `beta` of 0, and |d| - beta / 2 beyond.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, std::string_view reduction = "mean", double beta = 1);
/// `delta` times `smooth_l1_loss`, times `weight`.
Tensor huber_loss(const Tensor& input, const Tensor& target, std::string_view reduction = "mean", double delta = 1,
                  const std::optional<Tensor>& weight = {});

/// target * (log(target) - input), for log-probabilities `input`; under `log_target`, `target` holds logarithms too.
/// The reduction "batchmean" divides the sum by the first size, which gives the divergence of an average example.
Tensor kl_div(const Tensor& input, const Tensor& target, std::string_view reduction = "mean", bool log_target = false);

/// The negated log-density of `target` under a normal distribution about `input`, without its constant unless `full`.
/// `var` may lack the last dimension. It is raised to `eps`, which does not stop its derivative.
Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, const Tensor& var, bool full = false,
                         double eps = 1e-6, std::string_view reduction = "mean");

/// Connectionist temporal classification: the negated log-probability that `log_probs` [steps, batch, classes] spell
/// `targets` once repeats are merged and blanks removed. `targets` is [batch, length], or all of them in one vector.
/// The mean is that of the losses per label. As in PyTorch, the gradient assumes normalized `log_probs`.
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, int64_t blank = 0, std::string_view reduction = "mean",
                bool zero_infinity = false);

}  // namespace plait
