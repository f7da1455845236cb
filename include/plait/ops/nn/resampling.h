#pragma once

#include <string_view>

#include "plait/ops/arguments.h"
#include "plait/tensor/symbolic.h"

// Reading `input` [batch, channels, positions...] between its positions. With `align_corners` an image reaches from the
// centre of its first element to that of its last, and otherwise from edge to edge.

namespace plait {

/// Resizes to `size`, or by `scale_factor`; either holds one entry, or one for each dimension of the positions.
/// `mode` is "nearest", "nearest-exact" or "area"; or "linear" in one dimension, "bilinear", "bicubic" or "lanczos" in
/// two, "trilinear" in three. `recompute_scale_factor` replaces the factor with the ratio of the sizes.
/// `antialias` widens a two-dimensional filter when shrinking.
Tensor interpolate(const Tensor& input, const std::optional<Shape>& size,
                   const std::optional<std::vector<SymbolicFloat>>& scale_factor = {},
                   std::string_view mode = "nearest", std::optional<bool> align_corners = {},
                   std::optional<bool> recompute_scale_factor = {}, bool antialias = false);

/// Reads two- or three-dimensional images at `grid` [batch, points..., coordinates]. The coordinates run from -1 to 1,
/// and the first belongs to the last dimension. `mode` is "bilinear", "nearest", or in two dimensions "bicubic".
/// `padding_mode` says what lies outside: "zeros", "border" or "reflection".
Tensor grid_sample(const Tensor& input, const Tensor& grid, std::string_view mode = "bilinear",
                   std::string_view padding_mode = "zeros", bool align_corners = false);
/// The grid for a result of `size` that the affine maps `theta` [batch, d, d + 1] give.
Tensor affine_grid(const Tensor& theta, const Shape& size, bool align_corners = false);

}  // namespace plait
