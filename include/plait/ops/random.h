#pragma once

#include "plait/ops/arguments.h"

// Random numbers, from the counter-based generator Philox. They depend on the seed and on the order of the draws, not
// on chunking or the number of threads. A derivative sees the same draw as the value, and a compiled function draws
// afresh on each call. Under `vmap` they follow its `randomness` option.

namespace plait {

/// Restarts the process's generator, which otherwise starts from the system's entropy.
void manual_seed(uint64_t seed);

/// Uniform on [0, 1).
Tensor rand(const Shape& size, std::optional<DType> dtype = {});
/// `rand` with the shape of `input`, and its dtype by default.
Tensor rand_like(const Tensor& input, std::optional<DType> dtype = {});
/// Standard normal. Each part of a complex number has variance 1/2.
Tensor randn(const Shape& size, std::optional<DType> dtype = {});
/// `randn` with the shape of `input`, and its dtype by default.
Tensor randn_like(const Tensor& input, std::optional<DType> dtype = {});
/// Uniform on the integers in [low, high).
Tensor randint(int64_t low, int64_t high, const Shape& size, std::optional<DType> dtype = {});
/// `randint` with the shape of `input`, and its dtype by default.
Tensor randint_like(const Tensor& input, int64_t low, int64_t high, std::optional<DType> dtype = {});
/// 0, ..., n - 1 in random order.
Tensor randperm(Size n, std::optional<DType> dtype = {});

/// 1 with the probability in `input`, else 0.
Tensor bernoulli(const Tensor& input);
/// Normal. As in PyTorch, no derivative flows to `mean` or `std`; write `mean + std * randn(...)` for one.
Tensor normal(const Tensor& mean, const Tensor& std);
/// Indices drawn from each row of `input`, which holds weights that need not sum to 1.
Tensor multinomial(const Tensor& input, Size num_samples, bool replacement = false);

// These fill `input` and return it.
/// Uniform on [from, to).
Tensor uniform_(const Tensor& input, double from = 0, double to = 1);
/// Normal, with `mean` and the standard deviation `std`.
Tensor normal_(const Tensor& input, double mean = 0, double std = 1);
/// Exponential, with the rate `lambd`.
Tensor exponential_(const Tensor& input, double lambd = 1);
/// 1 with probability `p`, else 0.
Tensor bernoulli_(const Tensor& input, const Tensor& p = 0.5);
/// Uniform on the integers in [from, to).
Tensor random_(const Tensor& input, int64_t from, int64_t to);

/// While `training`, zeroes each element with probability `p` and scales the others by 1 / (1 - p).
Tensor dropout(const Tensor& input, double p = 0.5, bool training = true);
/// As `dropout`, for whole channels: one draw for each index of the first two dimensions.
Tensor feature_dropout(const Tensor& input, double p = 0.5, bool training = true);
/// The dropout that keeps the mean and variance of SELU's outputs.
Tensor alpha_dropout(const Tensor& input, double p = 0.5, bool training = false);
/// As `alpha_dropout`, for whole channels.
Tensor feature_alpha_dropout(const Tensor& input, double p = 0.5, bool training = false);

}  // namespace plait
