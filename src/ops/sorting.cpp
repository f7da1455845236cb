#include "plait/ops/sorting.h"

#include <limits>

#include "ops/define.h"
#include "ops/support.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

using ir::Combiner;
using ir::Value;

/// The positions that sort `input` along `axis`, or the first `count` of them. A 0-d input counts as a vector.
Value order_of(const Tensor& input, int64_t axis, bool descending, std::optional<Size> count = {}) {
  require_real(input);
  const Value x = at_least_vector(value_of(input));
  const int64_t last = x.rank() - 1;
  return move_axis(ir::argsort(move_axis(x, axis, last), descending, count), last, axis);
}

void require_count(const Tensor& input, int64_t axis, Size k, int64_t least) {
  const Size size = atleast_1d(input).size(axis);
  require<ValueError>(k >= least && k <= size, "k={} is out of range for size {}", k, size);
}

Value nonempty_order(const Tensor& input, int64_t axis) {
  Value order = order_of(input, axis, /*descending=*/false);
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

}  // namespace

TensorPair sort(const Tensor& input, int64_t dim, bool descending) {
  return operation("sort", [&] {
    const int64_t axis = wrap_dim(dim, input.dim());
    return elements_at(input, order_of(input, axis, descending), axis);
  });
}

Tensor argsort(const Tensor& input, int64_t dim, bool descending) {
  return operation("argsort",
                   [&] { return reshape(order_of(input, wrap_dim(dim, input.dim()), descending), input.shape()); });
}

TensorPair topk(const Tensor& input, Size k, int64_t dim, bool largest) {
  return operation("topk", [&] {
    const int64_t axis = wrap_dim(dim, input.dim());
    require_count(input, axis, k, 0);
    return elements_at(input, order_of(input, axis, largest, input.dim() == 0 ? 1 : k), axis);
  });
}

TensorPair kthvalue(const Tensor& input, Size k, int64_t dim, bool keepdim) {
  return operation("kthvalue", [&] {
    const int64_t axis = wrap_dim(dim, input.dim());
    require_count(input, axis, k, 1);
    const Value order = order_of(input, axis, /*descending=*/false, k);
    return elements_at(input, slice_axis(order, axis, k - 1, 1), axis, keepdim);
  });
}

TensorPair median(const Tensor& input, int64_t dim, bool keepdim) {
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

TensorPair mode(const Tensor& input, int64_t dim, bool keepdim) {
  return operation("mode", [&] {
    const int64_t axis = wrap_dim(dim, input.dim());
    const Value order = nonempty_order(input, axis);
    const Value sorted = take_along(at_least_vector(value_of(input)), order, axis);
    const Value rank = ir::iota(order.shape(), axis);
    const Value previous =
        ir::concat({slice_axis(sorted, axis, 0, 1), slice_axis(sorted, axis, 0, order.shape()[axis] - 1)}, axis);
    const Value run_start = cumulate(select(not_equal(sorted, previous), rank, 0), axis, Combiner::max);
    const Value longest_end = keep_dims(extreme_position(rank - run_start, axis, Combiner::max), {axis});
    return elements_at(input, take_along(order, longest_end, axis), axis, keepdim);
  });
}

Tensor searchsorted(const Tensor& sorted_sequence, const Tensor& input, bool right) {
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
    // A binary search for all at once, by steps that halve.
    Shape steps = ir::doubling_shifts(size + 1);
    std::ranges::reverse(steps);
    Value count = ir::full(x.shape(), 0, int64);
    for (Size step : steps) {
      const Value further = count + ir::size_value(step);
      const Value probe = gather(sequence, further - 1, axis);
      count = select((further <= ir::size_value(size)) & ~(right ? probe > x : probe >= x), further, count);
    }
    return count;
  });
}

Tensor bincount(const Tensor& input, const std::optional<Tensor>& weights, int64_t minlength) {
  const ErrorContext context("bincount");
  require_rank(input, "input", 1);
  require<TypeError>(is_integer(input.dtype()), "expected integers, but got {}", input.dtype());
  require<ValueError>(minlength >= 0, "expected a minlength of at least 0, but got {}", minlength);
  const Size length = input.numel() == 0 ? Size(minlength) : max(Size(max(input).item<int64_t>()) + 1, Size(minlength));
  return operation("bincount", [&] {
    const Tensor terms =
        weights ? to(*weights, weights->dtype() == float32 ? float32 : float64) : ones_like(input, int64);
    return index_add(new_zeros(terms, {length}), 0, to(input, int64), terms);
  });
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
        {"mode(input, dim=-1, keepdim=False) -> (values, indices)", &mode},
        {"searchsorted(sorted_sequence, input, *, out_int32=False, right=False, side=None, sorter=None)", &search},
        {"bucketize(input, boundaries, *, out_int32=False, right=False)", &bucketize},
        {"bincount(input, weights=None, minlength=0)", &bincount},
    });

}  // namespace
}  // namespace plait
