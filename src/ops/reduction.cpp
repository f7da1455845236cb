#include "plait/ops/reduction.h"

#include "ops/define.h"
#include "ops/pure.h"
#include "ops/support.h"
#include "plait/ops/arithmetic.h"
#include "plait/ops/comparison.h"
#include "plait/ops/rearrangement.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

using ir::Combiner;
using ir::Value;
using Reducer = Value (*)(const Value& x, const Ints& axes);

DType accumulation_dtype(const Tensor& input, std::optional<DType> dtype) {
  return dtype.value_or(is_inexact(input.dtype()) ? input.dtype() : int64);
}

/// Converts to `dtype`, reduces in the dtype that computes for it, and rounds once.
Tensor reduction(std::string_view name, const Tensor& input, const Dims& dim, bool keepdim, DType dtype,
                 Reducer reducer) {
  const auto body = [](const Tensor& input, const Dims& dim, bool keepdim, DType dtype, Reducer reducer) {
    const Ints axes = reduced_axes(dim, input.dim());
    const Value x = convert(value_as(input, dtype), compute_dtype(dtype));
    return keep_dims(convert(reducer(x, axes), dtype), axes, keepdim);
  };
  return pure_operation(name, body, input, dim, keepdim, dtype, reducer);
}

template <Combiner combiner>
Value combined(const Value& x, const Ints& axes) {
  return reduce(x, axes, combiner);
}

template <Combiner extreme>
Value extreme_value(const Value& x, const Ints& axes) {
  require_elements(x.shape(), axes);
  return reduce(x, axes, extreme);
}

Tensor truth(std::string_view name, const Tensor& input, const Dims& dim, bool keepdim, Reducer reducer) {
  if (!is_recording()) return eagerly(name, &truth, name, input, dim, keepdim, reducer);
  return operation(name, [&] {
    return to(reduction(name, input, dim, keepdim, bool_, reducer), input.dtype() == uint8 ? uint8 : bool_);
  });
}

TensorPair extreme_along(const Tensor& input, int64_t dim, bool keepdim, Combiner extreme) {
  require_real(input);
  const int64_t axis = wrap_dim(dim, input.dim());
  const Value x = at_least_vector(value_of(input));
  require_elements(x.shape(), {axis});
  return elements_at(input, keep_dims(extreme_position(x, axis, extreme), {axis}), axis, keepdim);
}

Tensor position_of_extreme(std::string_view name, const Tensor& input, std::optional<int64_t> dim, bool keepdim,
                           Combiner extreme) {
  return operation(name, [&] {
    require<TypeError>(input.dtype() != bool_, "expected numbers, but got bool");
    if (dim) return std::get<1>(extreme_along(input, *dim, keepdim, extreme));
    const Tensor position = std::get<1>(extreme_along(flatten(input), 0, /*keepdim=*/false, extreme));
    return tensor_of(keep_dims(value_of(position), range(input.dim()), keepdim));
  });
}

DType mean_dtype(const Tensor& input, std::optional<DType> dtype) {
  const DType result = dtype.value_or(input.dtype());
  require<TypeError>(is_inexact(result), "expected a floating or complex dtype, but got {}", result);
  return result;
}

enum class Spread : uint8_t { variance, deviation };

/// The spread and the mean. Two passes, since the mean of the squares would cancel.
TensorPair moments(const Tensor& input, const Dims& dim, double correction, bool keepdim, Spread kind) {
  require_inexact(input);
  const Ints axes = reduced_axes(dim, input.dim());
  const Value x = widened(input);
  const Value mean = mean_over(x, axes);
  const Value squares = sum(squared_magnitude(x - spread(mean, x.shape(), axes)), axes);
  const Value count = ir::size_value(numel(pick(x.shape(), axes)), squares.dtype());
  const Value variance = squares / maximum(count - correction, 0);
  auto result = [&](const Value& y, DType dtype) { return tensor_of(keep_dims(convert(y, dtype), axes, keepdim)); };
  return {result(kind == Spread::variance ? variance : norm_root(variance, 2), real_dtype(input.dtype())),
          result(mean, input.dtype())};
}

Tensor running(std::string_view name, const Tensor& input, int64_t dim, std::optional<DType> dtype, Combiner combiner) {
  if (!is_recording()) return eagerly(name, &running, name, input, dim, dtype, combiner);
  return operation(name, [&] {
    const DType result = accumulation_dtype(input, dtype);
    const Value x = convert(at_least_vector(value_as(input, result)), compute_dtype(result));
    return reshape(convert(cumulate(x, wrap_dim(dim, input.dim()), combiner), result), input.shape());
  });
}

TensorPair running_extreme(const Tensor& input, int64_t dim, Combiner extreme) {
  require_real(input);
  const int64_t axis = wrap_dim(dim, input.dim());
  const Value x = at_least_vector(value_of(input));
  const Value values = cumulate(x, axis, extreme);
  const Value attains = equal(x, values) | is_nan(x);
  const Value positions = cumulate(select(attains, ir::iota(x.shape(), axis), 0), axis, Combiner::max);
  return {tensor_of(reshape(values, input.shape())), tensor_of(reshape(positions, input.shape()))};
}

}  // namespace

Tensor sum(const Tensor& input, const Dims& dim, bool keepdim, std::optional<DType> dtype) {
  return reduction("sum", input, dim, keepdim, accumulation_dtype(input, dtype), combined<Combiner::add>);
}

Tensor nansum(const Tensor& input, const Dims& dim, bool keepdim, std::optional<DType> dtype) {
  if (!is_recording()) return eagerly("nansum", &nansum, input, dim, keepdim, dtype);
  return operation("nansum", [&] {
    const Value x = value_of(input);
    return sum(tensor_of(where(is_nan(x), 0, x)), dim, keepdim, dtype);
  });
}

Tensor sum_to_size(const Tensor& input, const Shape& size) {
  return operation("sum_to_size", [&] {
    const int64_t added = input.dim() - std::ssize(size);
    auto expect = [&](bool fits) { require<ShapeError>(fits, "{} does not broadcast to {}", size, input.shape()); };
    expect(added >= 0);
    Ints axes = range(added);
    for (int64_t axis = added; axis < input.dim(); ++axis) {
      const Size wanted = size[axis - added];
      if (ir::is_one(wanted) ? ir::is_one(input.size(axis)) : wanted == input.size(axis)) continue;
      expect(wanted == 1);
      axes.push_back(axis);
    }
    return axes.empty() ? input : reshape(sum(input, axes), size);
  });
}

Tensor prod(const Tensor& input, const Dims& dim, bool keepdim, std::optional<DType> dtype) {
  return reduction("prod", input, dim, keepdim, accumulation_dtype(input, dtype), combined<Combiner::mul>);
}

Tensor logsumexp(const Tensor& input, const Dims& dim, bool keepdim) {
  return reduction("logsumexp", input, dim, keepdim, inexact_dtype(input.dtype()), log_sum_exp);
}

Tensor trace(const Tensor& input) {
  const ErrorContext context("trace");
  require_rank(input, "input", 2);
  return sum(diagonal(input));
}

Tensor any(const Tensor& input, const Dims& dim, bool keepdim) {
  return truth("any", input, dim, keepdim, combined<Combiner::max>);
}
Tensor all(const Tensor& input, const Dims& dim, bool keepdim) {
  return truth("all", input, dim, keepdim, combined<Combiner::min>);
}

Tensor count_nonzero(const Tensor& input, const Dims& dim) {
  if (!is_recording()) return eagerly("count_nonzero", &count_nonzero, input, dim);
  return operation("count_nonzero", [&] { return sum(to(input, bool_), dim); });
}

Tensor amax(const Tensor& input, const Dims& dim, bool keepdim) {
  return reduction("amax", input, dim, keepdim, input.dtype(), extreme_value<Combiner::max>);
}
Tensor amin(const Tensor& input, const Dims& dim, bool keepdim) {
  return reduction("amin", input, dim, keepdim, input.dtype(), extreme_value<Combiner::min>);
}
Tensor argmax(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  if (!is_recording()) return eagerly("argmax", &argmax, input, dim, keepdim);
  return position_of_extreme("argmax", input, dim, keepdim, Combiner::max);
}
Tensor argmin(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  if (!is_recording()) return eagerly("argmin", &argmin, input, dim, keepdim);
  return position_of_extreme("argmin", input, dim, keepdim, Combiner::min);
}
Tensor max(const Tensor& input) {
  return reduction("max", input, {}, false, input.dtype(), extreme_value<Combiner::max>);
}
Tensor min(const Tensor& input) {
  return reduction("min", input, {}, false, input.dtype(), extreme_value<Combiner::min>);
}
TensorPair max(const Tensor& input, int64_t dim, bool keepdim) {
  if (!is_recording()) return eagerly("max", overload<const Tensor&, int64_t, bool>(&max), input, dim, keepdim);
  return operation("max", [&] { return extreme_along(input, dim, keepdim, Combiner::max); });
}
TensorPair min(const Tensor& input, int64_t dim, bool keepdim) {
  if (!is_recording()) return eagerly("min", overload<const Tensor&, int64_t, bool>(&min), input, dim, keepdim);
  return operation("min", [&] { return extreme_along(input, dim, keepdim, Combiner::min); });
}

Tensor mean(const Tensor& input, const Dims& dim, bool keepdim, std::optional<DType> dtype) {
  const ErrorContext context("mean");
  return reduction("mean", input, dim, keepdim, mean_dtype(input, dtype), mean_over);
}

Tensor nanmean(const Tensor& input, const Dims& dim, bool keepdim, std::optional<DType> dtype) {
  const ErrorContext context("nanmean");
  require_inexact(input);
  return reduction("nanmean", input, dim, keepdim, mean_dtype(input, dtype), [](const Value& x, const Ints& axes) {
    const Value missing = is_nan(x);
    return sum(where(missing, 0, x), axes) / sum(convert(~missing, x.dtype()), axes);
  });
}

Tensor var(const Tensor& input, const Dims& dim, double correction, bool keepdim) {
  if (!is_recording()) return eagerly("var", &var, input, dim, correction, keepdim);
  return operation("var", [&] { return std::get<0>(moments(input, dim, correction, keepdim, Spread::variance)); });
}
Tensor std(const Tensor& input, const Dims& dim, double correction, bool keepdim) {
  if (!is_recording()) return eagerly("std", &plait::std, input, dim, correction, keepdim);
  return operation("std", [&] { return std::get<0>(moments(input, dim, correction, keepdim, Spread::deviation)); });
}
TensorPair var_mean(const Tensor& input, const Dims& dim, double correction, bool keepdim) {
  if (!is_recording()) return eagerly("var_mean", &var_mean, input, dim, correction, keepdim);
  return operation("var_mean", [&] { return moments(input, dim, correction, keepdim, Spread::variance); });
}
TensorPair std_mean(const Tensor& input, const Dims& dim, double correction, bool keepdim) {
  if (!is_recording()) return eagerly("std_mean", &std_mean, input, dim, correction, keepdim);
  return operation("std_mean", [&] { return moments(input, dim, correction, keepdim, Spread::deviation); });
}

Tensor cumsum(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return running("cumsum", input, dim, dtype, Combiner::add);
}
Tensor cumprod(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return running("cumprod", input, dim, dtype, Combiner::mul);
}

Tensor logcumsumexp(const Tensor& input, int64_t dim) {
  return operation("logcumsumexp", [&] {
    require_inexact(input);
    const int64_t axis = wrap_dim(dim, input.dim());
    // No one shift suits every prefix, so each step doubles the span that an element has summed.
    Value total = at_least_vector(widened(input));
    const Size size = total.shape()[axis];
    for (Size shift : ir::doubling_shifts(size)) {
      const Value earlier = slice_axis(total, axis, 0, size - shift);
      const Value later = log_add_exp(earlier, slice_axis(total, axis, shift, size - shift));
      total = ir::concat({slice_axis(total, axis, 0, shift), later}, axis);
    }
    return reshape(convert(total, input.dtype()), input.shape());
  });
}

TensorPair cummax(const Tensor& input, int64_t dim) {
  if (!is_recording()) return eagerly("cummax", &cummax, input, dim);
  return operation("cummax", [&] { return running_extreme(input, dim, Combiner::max); });
}
TensorPair cummin(const Tensor& input, int64_t dim) {
  if (!is_recording()) return eagerly("cummin", &cummin, input, dim);
  return operation("cummin", [&] { return running_extreme(input, dim, Combiner::min); });
}

Tensor diff(const Tensor& input, int64_t n, int64_t dim, const std::optional<Tensor>& prepend,
            const std::optional<Tensor>& append) {
  if (!is_recording()) return eagerly("diff", &diff, input, n, dim, prepend, append);
  return operation("diff", [&] {
    const int64_t axis = existing_axis(input, dim);
    require<ValueError>(n >= 0, "expected an order of at least 0, but got {}", n);
    if (n == 0) return clone(input);
    Tensors parts{input};
    if (prepend) parts.insert(parts.begin(), *prepend);
    if (append) parts.push_back(*append);
    Tensor result = cat(parts, axis);
    for (int64_t order = 0; order < n && result.size(axis) > 0; ++order) {
      const Tensor later = slice(result, axis, 1);
      const Tensor earlier = slice(result, axis, 0, -1);
      result = result.dtype() == bool_ ? later ^ earlier : later - earlier;
    }
    return result;
  });
}

namespace {

using registry::StrictTensor;

/// PyTorch's three ways to ask for a statistic.
template <auto statistic>
struct Statistic {
  static auto corrected(const Tensor& input, const Dims& dim, std::optional<double> correction, bool keepdim) {
    return statistic(input, dim, correction.value_or(1), keepdim);
  }
  static auto flagged(const Tensor& input, const Dims& dim, bool unbiased, bool keepdim) {
    return statistic(input, dim, unbiased ? 1 : 0, keepdim);
  }
  static auto overall(const Tensor& input, bool unbiased) { return flagged(input, {}, unbiased, false); }
};

/// Unlike the other reductions, `any` and `all` take an empty list to mean no dimension.
template <auto quantifier>
Tensor quantified(const Tensor& input, const std::optional<Ints>& dim, bool keepdim) {
  if (dim && dim->empty()) return quantifier(unsqueeze(input, 0), 0, false);
  return quantifier(input, dim.value_or(Ints()), keepdim);
}

TensorPair aminmax(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  const Dims dims = dim ? Dims(*dim) : Dims();
  return operation("aminmax", [&] { return TensorPair{amin(input, dims, keepdim), amax(input, dims, keepdim)}; });
}

const registry::Family kReductions(
    "Reductions",
    {
        {"sum(input, dim=None, keepdim=False, *, dtype=None)", &sum},
        {"nansum(input, dim=None, keepdim=False, *, dtype=None)", &nansum},
        {"sum_to_size(input, *size)", &sum_to_size},
        {"prod(input, dim=None, keepdim=False, *, dtype=None)", &prod},
        {"logsumexp(input, dim, keepdim=False)", &logsumexp},
        {"trace(input)", overload<const Tensor&>(&trace)},
        {"any(input, dim=None, keepdim=False)", &quantified<&any>},
        {"all(input, dim=None, keepdim=False)", &quantified<&all>},
        {"count_nonzero(input, dim=None)", &count_nonzero},
        {"amax(input, dim=(), keepdim=False)", &amax},
        {"amin(input, dim=(), keepdim=False)", &amin},
        {"aminmax(input, *, dim=None, keepdim=False) -> (min, max)", &aminmax},
        {"argmax(input, dim=None, keepdim=False)", &argmax},
        {"argmin(input, dim=None, keepdim=False)", &argmin},
        {"max(input)", overload<const Tensor&>(&max)},
        {"min(input)", overload<const Tensor&>(&min)},
        {"max(input, other)", [](const Tensor& input, const StrictTensor& other) { return maximum(input, other); }},
        {"min(input, other)", [](const Tensor& input, const StrictTensor& other) { return minimum(input, other); }},
        {"max(input, dim, keepdim=False) -> (values, indices)", overload<const Tensor&, int64_t, bool>(&max)},
        {"min(input, dim, keepdim=False) -> (values, indices)", overload<const Tensor&, int64_t, bool>(&min)},
        {"mean(input, dim=None, keepdim=False, *, dtype=None)", &mean},
        {"nanmean(input, dim=None, keepdim=False, *, dtype=None)", &nanmean},
        {"var(input, dim=None, *, correction=1, keepdim=False)", &Statistic<&var>::corrected},
        {"var(input, dim=None, unbiased=True, keepdim=False)", &Statistic<&var>::flagged},
        {"var(input, unbiased)", &Statistic<&var>::overall},
        {"std(input, dim=None, *, correction=1, keepdim=False)", &Statistic<&plait::std>::corrected},
        {"std(input, dim=None, unbiased=True, keepdim=False)", &Statistic<&plait::std>::flagged},
        {"std(input, unbiased)", &Statistic<&plait::std>::overall},
        {"var_mean(input, dim=None, *, correction=1, keepdim=False)", &Statistic<&var_mean>::corrected},
        {"var_mean(input, dim=None, unbiased=True, keepdim=False)", &Statistic<&var_mean>::flagged},
        {"var_mean(input, unbiased)", &Statistic<&var_mean>::overall},
        {"std_mean(input, dim=None, *, correction=1, keepdim=False)", &Statistic<&std_mean>::corrected},
        {"std_mean(input, dim=None, unbiased=True, keepdim=False)", &Statistic<&std_mean>::flagged},
        {"std_mean(input, unbiased)", &Statistic<&std_mean>::overall},
        {"cumsum(input, dim, *, dtype=None)", &cumsum, kInPlace},
        {"cumprod(input, dim, *, dtype=None)", &cumprod, kInPlace},
        {"logcumsumexp(input, dim)", &logcumsumexp},
        {"cummax(input, dim) -> (values, indices)", &cummax},
        {"cummin(input, dim) -> (values, indices)", &cummin},
        {"diff(input, n=1, dim=-1, prepend=None, append=None)", &diff},
    });

}  // namespace
}  // namespace plait
