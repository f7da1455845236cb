#include "plait/ops/sorting.h"

#include <limits>

#include "ops/define.h"
#include "ops/pure.h"
#include "ops/support.h"
#include "plait/ops/arithmetic.h"
#include "plait/ops/comparison.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

using ir::Combiner;
using ir::Value;

/// The positions that sort `input` along `axis`, or the first `count` of them. A 0-d input counts as a vector.
Value order_of(const Tensor& input, int64_t axis, bool descending, std::optional<Size> count = {}, bool stable = true) {
  require_real(input);
  const Value x = at_least_vector(value_of(input));
  const int64_t last = x.rank() - 1;
  return move_axis(ir::argsort(move_axis(x, axis, last), descending, count, stable), last, axis);
}

void require_count(const Tensor& input, int64_t axis, Size k, int64_t least) {
  const Size size = atleast_1d(input).size(axis);
  require<ValueError>(k >= least && k <= size, "k={} is out of range for size {}", k, size);
}

Value nonempty_order(const Tensor& input, int64_t axis, bool stable = true) {
  Value order = order_of(input, axis, /*descending=*/false, {}, stable);
  require_elements(order.shape(), {axis});
  return order;
}

/// What a median does about NaN.
enum class Missing : uint8_t { wins, is_skipped };

TensorPair middle_along(const Tensor& input, int64_t dim, bool keepdim, Missing missing) {
  const int64_t axis = wrap_dim(dim, input.dim());
  const Value order = nonempty_order(input, axis);
  // The numbers come first in the order, and the first NaN right after them.
  const Value numbers = sum(convert(~is_nan(at_least_vector(value_of(input))), int64), {axis});
  Value rank = maximum(numbers - 1, 0) / 2;
  if (missing == Missing::wins) rank = select(numbers < ir::size_value(order.shape()[axis]), numbers, rank);
  return elements_at(input, take_along(order, keep_dims(rank, {axis}), axis), axis, keepdim);
}

/// The elements that equal the median share its derivative evenly.
Tensor middle(const Tensor& input, Missing missing) {
  if (input.numel() == 0) {
    return full({}, is_floating(input.dtype()) ? std::numeric_limits<double>::quiet_NaN() : 0, input.dtype());
  }
  const Tensor line = flatten(input);
  const Value value = detach(value_of(std::get<0>(middle_along(line, 0, /*keepdim=*/false, missing))));
  const Value x = value_of(line);
  const Value is_middle = equal(x, value) | (is_nan(x) & is_nan(value));
  return tensor_of(reduce(select(is_middle, x, ir::identity_of(Combiner::max, x.dtype())), {0}, Combiner::max));
}

/// The two ranks around a fractional `rank`, and how far it lies toward the second.
struct Between {
  Value lower, upper, part;

  Between(const Value& rank, std::string_view interpolation) : lower(floor(rank)), upper(-floor(-rank)) {
    if (interpolation == "linear") {
      part = rank - lower;
    } else if (interpolation == "midpoint") {
      part = ir::full_like(rank, 0.5);
    } else if (interpolation == "higher") {
      lower = upper;
    } else if (interpolation == "nearest") {
      lower = round(rank);
    } else {
      require<ValueError>(
          interpolation == "lower",
          "expected interpolation to be 'linear', 'lower', 'higher', 'nearest' or 'midpoint', but got '{}'",
          interpolation);
    }
  }
};

Tensor quantiles(const Tensor& input, const Tensor& q, std::optional<int64_t> dim, bool keepdim,
                 std::string_view interpolation, Missing missing) {
  require_floating(input);
  require_rank(atleast_1d(q), "q", 1);
  if (!bare_number(q)) require_same_dtype(input, "input", q, "q");
  const Ints axes = reduced_axes(dim ? Ints{*dim} : Ints(), input.dim());
  const Tensor lines = dim ? movedim(atleast_1d(input), wrap_dim(*dim, input.dim()), -1) : flatten(input);
  const int64_t last = lines.dim() - 1;
  const Value order = nonempty_order(lines, last);
  const Value fractions = at_least_vector(widened(q, input.dtype()));
  ir::check((fractions >= 0) & (fractions <= 1), ir::Failure::value, "expected q in [0, 1], but got {}", {fractions});

  // NaN sorts last, so a line that it wins reads the last element.
  const Value numbers = keep_dims(sum(convert(~is_nan(value_of(lines)), fractions.dtype()), {last}), {last});
  const Value size = ir::size_value(lines.size(last), fractions.dtype());
  Value rank = fractions * maximum(numbers - 1, 0);
  if (missing == Missing::wins) rank = select(numbers < size, size - 1, rank);
  const Between between(rank, interpolation);
  auto at = [&](const Value& whole) {
    return std::get<0>(elements_at(lines, gather(order, convert(whole, int64), last), last));
  };
  const Tensor values =
      between.part ? lerp(at(between.lower), at(between.upper), tensor_of(convert(between.part, input.dtype())))
                   : at(between.lower);
  const Value result = keep_dims(move_axis(value_of(values), last, 0), shifted(axes, 1), keepdim);
  return tensor_of(q.dim() == 0 ? reshape(result, omit(result.shape(), {0})) : result);
}

TensorPair most_frequent(const Tensor& input, int64_t dim, bool keepdim, bool stable) {
  return operation("mode", [&] {
    const int64_t axis = wrap_dim(dim, input.dim());
    const Value order = nonempty_order(input, axis, stable);
    const Value sorted = take_along(at_least_vector(value_of(input)), order, axis);
    const Value rank = ir::iota(order.shape(), axis);
    const Value previous =
        ir::concat({slice_axis(sorted, axis, 0, 1), slice_axis(sorted, axis, 0, order.shape()[axis] - 1)}, axis);
    const Value run_start = cumulate(select(not_equal(sorted, previous), rank, 0), axis, Combiner::max);
    const Value longest_end = keep_dims(extreme_position(rank - run_start, axis, Combiner::max), {axis});
    return elements_at(input, take_along(order, longest_end, axis), axis, keepdim);
  });
}

}  // namespace

TensorPair sort(const Tensor& input, int64_t dim, bool descending) {
  if (!is_recording()) return eagerly("sort", &sort, input, dim, descending);
  return operation("sort", [&] {
    const int64_t axis = wrap_dim(dim, input.dim());
    return elements_at(input, order_of(input, axis, descending), axis);
  });
}

Tensor argsort(const Tensor& input, int64_t dim, bool descending) {
  if (!is_recording()) return eagerly("argsort", &argsort, input, dim, descending);
  return operation("argsort",
                   [&] { return reshape(order_of(input, wrap_dim(dim, input.dim()), descending), input.shape()); });
}

TensorPair topk(const Tensor& input, Size k, int64_t dim, bool largest) {
  if (!is_recording()) return eagerly("topk", &topk, input, k, dim, largest);
  return operation("topk", [&] {
    const int64_t axis = wrap_dim(dim, input.dim());
    require_count(input, axis, k, 0);
    return elements_at(input, order_of(input, axis, largest, input.dim() == 0 ? 1 : k), axis);
  });
}

TensorPair kthvalue(const Tensor& input, Size k, int64_t dim, bool keepdim) {
  if (!is_recording()) return eagerly("kthvalue", &kthvalue, input, k, dim, keepdim);
  return operation("kthvalue", [&] {
    const int64_t axis = wrap_dim(dim, input.dim());
    require_count(input, axis, k, 1);
    const Value order = order_of(input, axis, /*descending=*/false, k);
    return elements_at(input, slice_axis(order, axis, k - 1, 1), axis, keepdim);
  });
}

TensorPair median(const Tensor& input, int64_t dim, bool keepdim) {
  if (!is_recording()) return eagerly("median", overload<const Tensor&, int64_t, bool>(&median), input, dim, keepdim);
  return operation("median", [&] { return middle_along(input, dim, keepdim, Missing::wins); });
}

Tensor median(const Tensor& input) {
  return operation("median", [&] { return middle(input, Missing::wins); });
}

TensorPair nanmedian(const Tensor& input, int64_t dim, bool keepdim) {
  return operation("nanmedian", [&] { return middle_along(input, dim, keepdim, Missing::is_skipped); });
}

Tensor nanmedian(const Tensor& input) {
  return operation("nanmedian", [&] { return middle(input, Missing::is_skipped); });
}

Tensor quantile(const Tensor& input, const Tensor& q, std::optional<int64_t> dim, bool keepdim,
                std::string_view interpolation) {
  return operation("quantile", [&] { return quantiles(input, q, dim, keepdim, interpolation, Missing::wins); });
}

Tensor nanquantile(const Tensor& input, const Tensor& q, std::optional<int64_t> dim, bool keepdim,
                   std::string_view interpolation) {
  return operation("nanquantile",
                   [&] { return quantiles(input, q, dim, keepdim, interpolation, Missing::is_skipped); });
}

TensorPair mode(const Tensor& input, int64_t dim, bool keepdim) {
  return most_frequent(input, dim, keepdim, /*stable=*/true);
}

Tensor searchsorted(const Tensor& sorted_sequence, const Tensor& input, bool right) {
  if (!is_recording()) return eagerly("searchsorted", &searchsorted, sorted_sequence, input, right);
  return operation("searchsorted", [&] {
    require_min_rank(sorted_sequence, "the sequence", 1);
    const int64_t axis = sorted_sequence.dim() - 1;
    require<ShapeError>(
        axis == 0 || (input.dim() == axis + 1 && omit(input.shape(), {axis}) == omit(sorted_sequence.shape(), {axis})),
        "the shapes {} and {} differ before their last dimension", sorted_sequence.shape(), input.shape());
    const DType dtype = result_type({sorted_sequence, input});
    const Value sequence = value_as(sorted_sequence, dtype);
    const Value x = value_as(input, dtype);
    const Size size = sequence.shape()[axis];
    // All bisect at once, for as many rounds as the longest search takes.
    Value low = ir::full(x.shape(), 0, int64);
    Value high = broadcast_to(ir::size_value(size), x.shape());
    for (size_t rounds = ir::doubling_shifts(size + 1).size(); rounds > 0; --rounds) {
      const Value middle = shift_right(low + high, 1);
      const Value probe = gather(sequence, middle, axis);
      const Value lies_beyond = (middle < high) & (is_nan(x) | (right ? probe <= x : probe < x));
      low = select(lies_beyond, middle + 1, low);
      high = select(lies_beyond, high, middle);
    }
    return low;
  });
}

Tensor isin(const Tensor& elements, const Tensor& test_elements) {
  return operation("isin", [&] {
    if (provably_equal(test_elements.numel(), 0)) return ir::full(elements.shape(), false, bool_);
    const DType dtype = result_type({elements, test_elements});
    const Tensor x = to(elements, dtype);
    const Tensor sorted = std::get<0>(sort(flatten(to(test_elements, dtype))));
    const Value place = value_of(searchsorted(sorted, x));
    return (place < ir::size_value(sorted.numel())) & equal(gather(value_of(sorted), place, 0), value_of(x));
  });
}

Tensor histc(const Tensor& input, Size bins, double min, double max) {
  return operation("histc", [&] {
    require_floating(input);
    require<ValueError>(bins > 0, "expected a positive number of bins, but got {}", bins);
    require<ValueError>(min <= max, "min={} exceeds max={}", min, max);
    const Value x = detach(widened(flatten(input)));
    const bool fits_data = min == max && input.numel() > 0;
    const Value least = fits_data ? reduce(x, {0}, Combiner::min) : ir::literal(min, x.dtype());
    const Value most = fits_data ? reduce(x, {0}, Combiner::max) : ir::literal(max, x.dtype());
    ir::check(is_finite(least) & is_finite(most), ir::Failure::value, "the range [{}, {}] is not finite",
              {least, most});
    const Value margin = convert(equal(least, most), x.dtype());
    const Value low = least - margin;
    const Value high = most + margin;
    // `scatter` clamps, which puts the maximum into the last bin.
    const Value bin = convert((x - low) * ir::size_value(bins, x.dtype()) / (high - low), int64);
    const Value counted = convert((x >= low) & (x <= high), int64);
    return convert(scatter(ir::full({bins}, 0, int64), bin, counted, 0, Combiner::add), input.dtype());
  });
}

Tensor bincount(const Tensor& input, const std::optional<Tensor>& weights, int64_t minlength) {
  const ErrorContext context("bincount");
  require_rank(input, "input", 1);
  require<TypeError>(is_integer(input.dtype()), "expected integers, but got {}", input.dtype());
  require<ValueError>(minlength >= 0, "expected a minlength of at least 0, but got {}", minlength);
  const Size length = input.numel() == 0 ? Size(minlength) : max(Size(max(input).item<int64_t>()) + 1, Size(minlength));
  const auto body = [](const Tensor& input, const std::optional<Tensor>& weights, Size length) {
    const Tensor terms =
        weights ? to(*weights, weights->dtype() == float32 ? float32 : float64) : ones_like(input, int64);
    return index_add(new_zeros(terms, {length}), 0, to(input, int64), terms);
  };
  return pure_operation("bincount", body, input, weights, length);
}

namespace {

Tensor search(const Tensor& sorted_sequence, const Tensor& input, bool out_int32, bool right,
              std::optional<std::string_view> side, const std::optional<Tensor>& sorter) {
  require<ValueError>(!side || *side == "right" || (*side == "left" && !right),
                      "expected side to be 'right', or 'left' unless right=True, but got '{}'", side.value_or(""));
  return operation("searchsorted", [&] {
    const Tensor sequence = sorter ? gather(sorted_sequence, -1, *sorter) : sorted_sequence;
    return to(searchsorted(sequence, input, right || side == "right"), out_int32 ? int32 : int64);
  });
}

Tensor bucketize(const Tensor& input, const Tensor& boundaries, bool out_int32, bool right) {
  require_rank(boundaries, "boundaries", 1);
  return search(boundaries, input, out_int32, right, {}, {});
}

// ATen's forms order ties as PyTorch does, since that decides which element takes a derivative. Integers have none, and
// keep the stable order, which is the faster.

TensorPair aten_sort(const Tensor& input, int64_t dim, bool descending, std::optional<bool> stable) {
  if (stable.value_or(false) || !is_floating(input.dtype())) return sort(input, dim, descending);
  return operation("sort", [&] {
    const int64_t axis = wrap_dim(dim, input.dim());
    return elements_at(input, order_of(input, axis, descending, {}, /*stable=*/false), axis);
  });
}

Tensor aten_argsort(const Tensor& input, int64_t dim, bool descending, std::optional<bool> stable) {
  return operation("argsort", [&] { return std::get<1>(aten_sort(input, dim, descending, stable)); });
}

TensorPair aten_mode(const Tensor& input, int64_t dim, bool keepdim) {
  return most_frequent(input, dim, keepdim, /*stable=*/!is_floating(input.dtype()));
}

const registry::Family kAtenSorting(
    "ATen's forms", {
                        {"aten.sort(input, dim=-1, descending=False, *, stable=None) -> (values, indices)", &aten_sort},
                        {"aten.argsort(input, dim=-1, descending=False, *, stable=None)", &aten_argsort},
                        {"aten.mode(input, dim=-1, keepdim=False) -> (values, indices)", &aten_mode},
                    });

const registry::Family kSorting(
    "Sorting",
    {
        {"sort(input, dim=-1, descending=False, *, stable=None) -> (values, indices)",
         [](const Tensor& input, int64_t dim, bool descending, std::optional<bool> /*stable*/) {
           return sort(input, dim, descending);
         }},
        {"argsort(input, dim=-1, descending=False, *, stable=None)",
         [](const Tensor& input, int64_t dim, bool descending, std::optional<bool> /*stable*/) {
           return argsort(input, dim, descending);
         }},
        {"topk(input, k, dim=-1, largest=True, sorted=True) -> (values, indices)",
         [](const Tensor& input, Size k, int64_t dim, bool largest, bool /*sorted*/) {
           return topk(input, k, dim, largest);
         }},
        {"kthvalue(input, k, dim=-1, keepdim=False) -> (values, indices)", &kthvalue},
        {"median(input)", overload<const Tensor&>(&median)},
        {"median(input, dim, keepdim=False) -> (values, indices)", overload<const Tensor&, int64_t, bool>(&median)},
        {"nanmedian(input)", overload<const Tensor&>(&nanmedian)},
        {"nanmedian(input, dim, keepdim=False) -> (values, indices)",
         overload<const Tensor&, int64_t, bool>(&nanmedian)},
        {"quantile(input, q, dim=None, keepdim=False, *, interpolation='linear')", &quantile},
        {"nanquantile(input, q, dim=None, keepdim=False, *, interpolation='linear')", &nanquantile},
        {"isin(elements, test_elements, *, assume_unique=False, invert=False)",
         [](const Tensor& elements, const Tensor& test_elements, bool /*assume_unique*/, bool invert) {
           const Tensor found = isin(elements, test_elements);
           return invert ? ~found : found;
         }},
        {"histc(input, bins=100, min=0, max=0)", &histc},
        {"mode(input, dim=-1, keepdim=False) -> (values, indices)", &mode},
        {"searchsorted(sorted_sequence, input, *, out_int32=False, right=False, side=None, sorter=None)", &search},
        {"bucketize(input, boundaries, *, out_int32=False, right=False)", &bucketize},
        {"bincount(input, weights=None, minlength=0)", &bincount},
    });

}  // namespace
}  // namespace plait
