#include "plait/ops/statistics.h"

#include "ops/define.h"
#include "ops/support.h"
#include "plait/ops/creation.h"
#include "plait/ops/sorting.h"
#include "plait/ops/views.h"
#include "primitives/matrices.h"

namespace plait {
namespace {

using ir::Combiner;
using ir::Value;

Value observation_weights(const Tensor& weights, std::string_view name, Size count, DType dtype) {
  require<ShapeError>(weights.dim() <= 1 && weights.numel() == count,
                      "expected {} to be a vector with a weight for each of {} observations, but its shape is {}", name,
                      count, weights.shape());
  const Value values = at_least_vector(value_as(weights, dtype));
  ir::check(values >= 0, ir::Failure::value, text("expected {} of at least 0, but got {}", name, "{}"), {values});
  return values;
}

/// The points as the rows of a matrix.
Tensor rows_of(const Tensor& points, size_t coordinates) {
  require_floating(points);
  require_min_rank(points, "input", 2);
  require<ShapeError>(points.size(-1) == static_cast<int64_t>(coordinates),
                      "got bins for {} coordinates, but points of shape {}", coordinates, points.shape());
  return flatten(detach(points), 0, -2);
}

}  // namespace

Tensor cov(const Tensor& input, int64_t correction, const std::optional<Tensor>& fweights,
           const std::optional<Tensor>& aweights) {
  return operation("cov", [&] {
    require<ShapeError>(input.dim() <= 2, "expected at most 2 dimensions, but the shape is {}", input.shape());
    require<TypeError>(input.dtype() != bool_, "expected numbers, but got bool");
    const DType dtype = inexact_dtype(input.dtype());
    const Value x = widened(atleast_2d(input), dtype);
    const DType real = real_dtype(x.dtype());
    const Size count = x.shape()[1];

    Value weights = ir::full({count}, 1, real);
    Value importance;
    if (fweights) {
      require<TypeError>(is_integer(fweights->dtype()), "expected integer fweights, but got {}", fweights->dtype());
      weights = observation_weights(*fweights, "fweights", count, real);
    }
    if (aweights) {
      require_floating(*aweights, "aweights");
      importance = observation_weights(*aweights, "aweights", count, real);
      weights = weights * importance;
    }
    const Value total = sum(weights, {0});
    if (fweights || aweights) ir::check(not_equal(total, 0), ir::Failure::value, "the weights add up to 0");
    const Value freedom = aweights ? total - correction * sum(weights * importance, {0}) / total : total - correction;

    const Value factors = convert(weights, x.dtype());
    const Value centred = x - ir::as_column(sum(x * factors, {1}) / convert(total, x.dtype()));
    const Value moments = matmul(centred, ir::adjoint(centred * factors));
    return squeeze(tensor_of(convert(moments / convert(select(freedom > 0, freedom, 0), x.dtype()), dtype)));
  });
}

Tensors histogram_edges(const Tensor& points, const Ints& bins, const std::optional<std::vector<double>>& range) {
  return operation("histogram", [&] {
    const Tensor rows = rows_of(points, bins.size());
    require<ValueError>(!range || range->size() == 2 * bins.size(), "expected {} numbers in range, but got {}",
                        2 * bins.size(), range ? range->size() : 0);
    Tensors edges;
    for (int64_t i = 0; i < std::ssize(bins); ++i) {
      require<ValueError>(bins[i] > 0, "expected positive numbers of bins, but got {}", bins);
      auto bound = [&](int side, Combiner extreme) {
        if (range || rows.size(0) == 0) return ir::literal(range ? (*range)[2 * i + side] : side, float64);
        return reduce(value_as(select(rows, 1, i), float64), {0}, extreme);
      };
      const Value least = bound(0, Combiner::min);
      const Value most = bound(1, Combiner::max);
      ir::check(is_finite(least) & is_finite(most) & (least <= most), ir::Failure::value,
                "expected a finite range that ascends, but got [{}, {}]", {least, most});
      const Value margin = convert(equal(least, most), float64) / 2;
      edges.push_back(linspace(tensor_of(least - margin), tensor_of(most + margin), Size(bins[i]) + 1, points.dtype()));
    }
    return edges;
  });
}

Tensor histogramdd(const Tensor& points, const Tensors& edges, const std::optional<Tensor>& weight, bool density) {
  return operation("histogram", [&] {
    const Tensor rows = rows_of(points, edges.size());
    Shape grid;
    Value cell = ir::full({rows.size(0)}, 0, int64);
    Value is_inside = ir::full(cell.shape(), true, bool_);
    Value volumes = ir::literal(1, float64);
    for (int64_t i = 0; i < std::ssize(edges); ++i) {
      require_same_dtype(points, "input", edges[i], "bins");
      require_rank(edges[i], "bins", 1);
      const Size bins = edges[i].size(0) - 1;
      require<ShapeError>(bins > 0, "expected at least 2 edges, but got {}", bins + 1);
      const Tensor x = select(rows, 1, i);
      const Value bounds = detach(value_of(edges[i]));
      const Value bin = minimum(value_of(searchsorted(edges[i], x, /*right=*/true)), ir::size_value(bins)) - 1;
      is_inside = is_inside & (bin >= 0) & (value_of(x) <= slice_axis(bounds, 0, bins, 1));
      cell = cell * ir::size_value(bins) + bin;
      const Value widths = slice_axis(bounds, 0, 1, bins) - slice_axis(bounds, 0, 0, bins);
      volumes = ir::as_column(volumes) * convert(widths, float64);
      grid.push_back(bins);
    }

    Value terms = ir::full(cell.shape(), 1, float64);
    if (weight) {
      require_same_dtype(points, "input", *weight, "weight");
      const Shape expected = omit(points.shape(), {points.dim() - 1});
      require<ShapeError>(weight->shape() == expected, "expected a weight of shape {}, but got {}", expected,
                          weight->shape());
      terms = reshape(detach(value_as(*weight, float64)), cell.shape());
    }
    const Value totals =
        scatter(ir::full({numel(grid)}, 0, float64), cell, select(is_inside, terms, 0), 0, Combiner::add);
    const Value counts = reshape(totals, grid);
    return convert(density ? counts / (sum(totals, {0}) * volumes) : counts, points.dtype());
  });
}

namespace {

using registry::Argument;
using registry::StrictTensor;
using Range = std::optional<std::vector<double>>;
using Weight = std::optional<Tensor>;

TensorPair histogram_between(const Tensor& input, const StrictTensor& bins, const Weight& weight, bool density) {
  const ErrorContext context("histogram");
  require<ShapeError>(!weight || weight->shape() == input.shape(), "expected a weight of shape {}, but got {}",
                      input.shape(), weight ? weight->shape() : Shape());
  const Tensor points = unsqueeze(flatten(input), 1);
  return {histogramdd(points, {bins}, weight ? Weight(flatten(*weight)) : weight, density), clone(detach(bins))};
}

TensorPair histogram_in_parts(const Tensor& input, int64_t bins, const Range& range, const Weight& weight,
                              bool density) {
  return histogram_between(input, {histogram_edges(unsqueeze(flatten(input), 1), {bins}, range)[0]}, weight, density);
}

Argument with_edges(const Tensor& points, Tensors edges, const Weight& weight, bool density) {
  const Tensor counts = histogramdd(points, edges, weight, density);
  for (Tensor& each : edges) each = clone(detach(each));
  return {Argument::List{{counts}, registry::to_argument(edges)}};
}

Argument histogramdd_between(const Tensor& input, const std::vector<StrictTensor>& bins, const Range& /*range*/,
                             const Weight& weight, bool density) {
  return with_edges(input, Tensors(bins.begin(), bins.end()), weight, density);
}

Argument histogramdd_in_parts(const Tensor& input, Ints bins, const Range& range, const Weight& weight, bool density) {
  if (bins.size() == 1 && input.dim() > 0) bins.resize(input.size(-1).value(), bins[0]);
  return with_edges(input, histogram_edges(input, bins, range), weight, density);
}

const registry::Family kStatistics(
    "Statistics",
    {
        {"cov(input, *, correction=1, fweights=None, aweights=None)", &cov},
        {"histogram(input, bins, *, weight=None, density=False) -> (hist, bin_edges)", &histogram_between},
        {"histogram(input, bins=100, *, range=None, weight=None, density=False) -> (hist, bin_edges)",
         &histogram_in_parts},
        {"histogramdd(input, bins, range=None, weight=None, density=False) -> (hist, bin_edges)", &histogramdd_between},
        {"histogramdd(input, bins, range=None, weight=None, density=False) -> (hist, bin_edges)",
         &histogramdd_in_parts},
    });

}  // namespace
}  // namespace plait
