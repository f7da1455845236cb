#pragma once

#include "plait/ops/arguments.h"

// Summaries of observations.

namespace plait {

/// The covariances of the rows of `input`, whose columns are observations. `fweights` counts how often each was made,
/// and `aweights` weighs it.
Tensor cov(const Tensor& input, int64_t correction = 1, const std::optional<Tensor>& fweights = {},
           const std::optional<Tensor>& aweights = {});

/// For each coordinate of `points`, which lie along the last dimension, the edges of `bins` equal parts of its range.
/// `range` holds each coordinate's least and greatest value; by default they are those of the points.
Tensors histogram_edges(const Tensor& points, const Ints& bins, const std::optional<std::vector<double>>& range = {});
/// The number of `points` in each cell of the grid with these ascending `edges`, or the sum of their `weight`. A cell
/// holds its lower edges, and the last its upper one too. A `density` has the integral 1. There is no derivative.
Tensor histogramdd(const Tensor& points, const Tensors& edges, const std::optional<Tensor>& weight = {},
                   bool density = false);

}  // namespace plait
