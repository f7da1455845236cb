#include "plait/ops/sorting.h"

#include <limits>

#include "ops/define.h"
#include "ops/support.h"
#include "plait/ops/creation.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

using ir::Combiner;
using ir::Value;

/// The positions that sort `input` along `axis`. A 0-d input counts as a vector.
Value order_of(const Tensor& input, int64_t axis, bool descending) {
  require_real(input);
  const Value x = at_least_vector(value_of(input));
  const int64_t last = x.rank() - 1;
  return move_axis(ir::argsort(move_axis(x, axis, last), descending), last, axis);
}

/// What a median does about NaN.
enum class Missing : uint8_t { wins, is_skipped };

TensorPair middle_along(const Tensor& input, int64_t dim, bool keepdim, Missing missing) {
  const int64_t axis = wrap_dim(dim, input.dim());
  const Value order = order_of(input, axis, /*descending=*/false);
  require<IndexError>(order.shape()[axis] != 0, "dimension {} of shape {} has no element to choose", axis,
                      input.shape());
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
    const Value order = order_of(input, axis, largest);
    require<ValueError>(k >= 0 && k <= order.shape()[axis], "k={} is out of range for size {}", k, order.shape()[axis]);
    return elements_at(input, input.dim() == 0 ? order : slice_axis(order, axis, 0, k), axis);
  });
}

TensorPair kthvalue(const Tensor& input, Size k, int64_t dim, bool keepdim) {
  return operation("kthvalue", [&] {
    const int64_t axis = wrap_dim(dim, input.dim());
    const Value order = order_of(input, axis, /*descending=*/false);
    require<ValueError>(k >= 1 && k <= order.shape()[axis], "k={} is out of range for size {}", k, order.shape()[axis]);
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

namespace {

const registry::Family kSorting("Sorting",
                                {
                                    {"sort(input, dim=-1, descending=False, *, stable=None) -> (values, indices)",
                                     [](const Tensor& input, int64_t dim, bool descending,
                                        std::optional<bool> /*stable*/) { return sort(input, dim, descending); }},
                                    {"argsort(input, dim=-1, descending=False, *, stable=None)",
                                     [](const Tensor& input, int64_t dim, bool descending,
                                        std::optional<bool> /*stable*/) { return argsort(input, dim, descending); }},
                                    {"topk(input, k, dim=-1, largest=True, sorted=True) -> (values, indices)",
                                     [](const Tensor& input, Size k, int64_t dim, bool largest, bool /*sorted*/) {
                                       return topk(input, k, dim, largest);
                                     }},
                                    {"kthvalue(input, k, dim=-1, keepdim=False) -> (values, indices)", &kthvalue},
                                    {"median(input)", overload<const Tensor&>(&median)},
                                    {"median(input, dim, keepdim=False) -> (values, indices)",
                                     overload<const Tensor&, int64_t, bool>(&median)},
                                    {"nanmedian(input)", overload<const Tensor&>(&nanmedian)},
                                    {"nanmedian(input, dim, keepdim=False) -> (values, indices)",
                                     overload<const Tensor&, int64_t, bool>(&nanmedian)},
                                });

}  // namespace
}  // namespace plait
