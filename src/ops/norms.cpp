#include "plait/ops/norms.h"

#include <cmath>

#include "ops/contraction.h"
#include "ops/define.h"
#include "ops/pure.h"
#include "ops/support.h"
#include "plait/ops/arithmetic.h"
#include "plait/ops/linalg.h"
#include "plait/ops/math.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

using ir::Combiner;
using ir::Value;

/// |x|^p. For p below 1 it has no derivative at 0, where PyTorch takes 0.
Value magnitude_power(const Value& x, double p) {
  if (p == 2) return squared_magnitude(x);
  const Value magnitude = abs(x);
  if (p == 1) return magnitude;
  if (p > 1) return pow(magnitude, p);
  const Value at_zero = equal(magnitude, 0);
  return select(at_zero, std::pow(0.0, p), pow(select(at_zero, 1, magnitude), p));
}

Value norm_over(const Value& x, double p, const Ints& axes) {
  if (p == 0) return sum(convert(not_equal(x, 0), real_dtype(x.dtype())), axes);
  if (std::isinf(p)) return reduce(abs(x), axes, p > 0 ? Combiner::max : Combiner::min);
  if (ir::is_one(numel(pick(x.shape(), axes)))) return sum(abs(x), axes);
  return norm_root(sum(magnitude_power(x, p), axes), p);
}

/// The dtype that a norm is computed for: that of the input, or a wider one of its kind.
DType norm_dtype(const Tensor& input, std::optional<DType> dtype) {
  require_inexact(input);
  const DType chosen = dtype.value_or(input.dtype());
  require<TypeError>(is_complex(chosen) == is_complex(input.dtype()) && promote_types(input.dtype(), chosen) == chosen,
                     "expected a dtype of the kind of {} and at least as wide, but got {}", input.dtype(), chosen);
  return chosen;
}

bool is_named(const NormOrder& order, std::string_view name) {
  const auto* given = std::get_if<std::string_view>(&order);
  if (given)
    require<ValueError>(*given == "fro" || *given == "nuc", "expected the order 'fro' or 'nuc', but got '{}'", *given);
  return given && *given == name;
}

/// A matrix norm of the last two dimensions that is an extreme, or the sum of the singular values.
Tensor operator_norm(const Tensor& matrices, const NormOrder& order) {
  if (is_named(order, "nuc")) return sum(linalg::svdvals(matrices), -1);
  const double p = std::get<double>(order);
  require<ValueError>(std::abs(p) == 1 || std::abs(p) == 2 || std::isinf(p),
                      "expected the order 'fro', 'nuc', or 1, 2 or inf with either sign, but got {}", p);
  const Tensor gains = std::abs(p) == 2 ? linalg::svdvals(matrices) : sum(abs(matrices), std::isinf(p) ? -1 : -2);
  if (p < 0) return amin(gains, -1);
  return gains.size(-1) == 0 ? sum(gains, -1) : amax(gains, -1);
}

/// A root of a sum of powers of differences. Where it is 0, so are its derivatives of every order: the distance from
/// a point to itself is smooth.
Value distance_root(const Value& total, double p) {
  const Value coincide = total <= 0;
  const Value apart = select(coincide, 1, total);
  return select(coincide, 0, p == 2 ? sqrt(apart) : pow(apart, 1 / p));
}

/// The `p`-norms of the differences along the last axis.
Value distances(const Value& gaps, double p) {
  require<ValueError>(p >= 0, "expected p of at least 0, but got {}", p);
  const Ints last{gaps.rank() - 1};
  if (gaps.shape().back() == 0) return sum(gaps, last);
  if (p == 0 || p == 1 || std::isinf(p)) return norm_over(gaps, p, last);
  return distance_root(sum(magnitude_power(gaps, p), last), p);
}

/// |a - b|² as |a|² + |b|² - 2 a·b, for rows [..., m, d] and [..., n, d] of one rank.
Value squared_distances(const Value& a, const Value& b) {
  const int64_t last = a.rank() - 1;
  const Ints batch = range(last - 1);
  const int64_t row = last - 1;
  const int64_t column = last;
  const int64_t feature = last + 1;
  const Value products =
      sum_of_products({{a, join(batch, {row, feature})}, {b, join(batch, {column, feature})}}, range(last + 1));
  const Value a_squares = keep_dims(sum(a * a, {last}), {column});
  return a_squares + keep_dims(sum(b * b, {last}), {row}) - 2 * products;
}

}  // namespace

namespace linalg {

Tensor vector_norm(const Tensor& x, double ord, const Dims& dim, bool keepdim, std::optional<DType> dtype) {
  if (!is_recording()) return eagerly("linalg.vector_norm", &vector_norm, x, ord, dim, keepdim, dtype);
  return operation("linalg.vector_norm", [&] {
    const DType chosen = norm_dtype(x, dtype);
    const Ints axes = reduced_axes(dim, x.dim());
    if (ord < 0 || std::isinf(ord)) {
      require<ValueError>(numel(pick(x.shape(), axes)) != 0,
                          "the norm of order {} has no value over no elements, as in shape {}", ord, x.shape());
    }
    return keep_dims(convert(norm_over(widened(x, chosen), ord, axes), real_dtype(chosen)), axes, keepdim);
  });
}

Tensor matrix_norm(const Tensor& input, NormOrder ord, const Ints& dim, bool keepdim, std::optional<DType> dtype) {
  if (!is_recording()) return eagerly("linalg.matrix_norm", &matrix_norm, input, ord, dim, keepdim, dtype);
  return operation("linalg.matrix_norm", [&] {
    const DType chosen = norm_dtype(input, dtype);
    require_min_rank(input, "input", 2);
    require<ValueError>(dim.size() == 2, "expected two dimensions, but got {}", dim);
    if (is_named(ord, "fro")) return vector_norm(input, 2, dim, keepdim, dtype);
    const Tensor norms = operator_norm(movedim(to(input, compute_dtype(chosen)), dim, {-2, -1}), ord);
    return tensor_of(keep_dims(value_as(norms, real_dtype(chosen)), reduced_axes(dim, input.dim()), keepdim));
  });
}

Tensor norm(const Tensor& input, std::optional<NormOrder> ord, const Dims& dim, bool keepdim,
            std::optional<DType> dtype) {
  const ErrorContext context("linalg.norm");
  require<ValueError>(dim.size() <= 2, "expected one or two dimensions, but got {}", Ints(dim));
  if (!ord) return vector_norm(input, 2, dim, keepdim, dtype);
  const Ints dims = dim.empty() ? range(input.dim()) : Ints(dim);
  require<ShapeError>(dims.size() == 1 || dims.size() == 2,
                      "with an order and no dim, expected a vector or a matrix, but the shape is {}", input.shape());
  if (dims.size() == 1 && std::holds_alternative<double>(*ord))
    return vector_norm(input, std::get<double>(*ord), dims, keepdim, dtype);
  return matrix_norm(input, *ord, dims, keepdim, dtype);
}

}  // namespace linalg

Tensor norm(const Tensor& input, std::optional<NormOrder> p, const Dims& dim, bool keepdim,
            std::optional<DType> dtype) {
  const ErrorContext context("norm");
  if (p && is_named(*p, "nuc"))
    return linalg::matrix_norm(input, *p, dim.empty() ? range(input.dim()) : Ints(dim), keepdim, dtype);
  return linalg::vector_norm(input, !p || is_named(*p, "fro") ? 2 : std::get<double>(*p), dim, keepdim, dtype);
}

Tensor dist(const Tensor& input, const Tensor& other, double p) {
  if (!is_recording()) return eagerly("dist", &dist, input, other, p);
  return operation("dist", [&] { return linalg::vector_norm(input - other, p); });
}

Tensor cdist(const Tensor& x1, const Tensor& x2, double p, std::string_view compute_mode) {
  if (!is_recording()) return eagerly("cdist", &cdist, x1, x2, p, compute_mode);
  return operation("cdist", [&] {
    constexpr int64_t kMostDirectRows = 25;
    const bool by_size = compute_mode == "use_mm_for_euclid_dist_if_necessary";
    const bool always = compute_mode == "use_mm_for_euclid_dist";
    require<ValueError>(by_size || always || compute_mode == "donot_use_mm_for_euclid_dist", "'{}' is no compute_mode",
                        compute_mode);
    require_min_rank(x1, "x1", 2);
    require_min_rank(x2, "x2", 2);
    require_floating(x1, "x1");
    require_same_dtype(x1, "x1", x2, "x2");
    require<ShapeError>(x1.size(-1) == x2.size(-1), "the rows of the shapes {} and {} differ in length", x1.shape(),
                        x2.shape());

    const int64_t rank = std::max(x1.dim(), x2.dim());
    const Value a = keep_dims(widened(x1), range(rank - x1.dim()));
    const Value b = keep_dims(widened(x2), range(rank - x2.dim()));
    if (p == 2 && (always || (by_size && (x1.size(-2) > kMostDirectRows || x2.size(-2) > kMostDirectRows)))) {
      return convert(distance_root(squared_distances(a, b), 2), x1.dtype());
    }
    return convert(distances(keep_dims(a, {rank - 1}) - keep_dims(b, {rank - 2}), p), x1.dtype());
  });
}

Tensor pdist(const Tensor& input, double p) {
  return operation("pdist", [&] {
    require_rank(input, "input", 2);
    require_floating(input);
    // Counted from the end, the rows of the triangle have 1, 2, 3... pairs, so a root finds a pair's row.
    const Size size = input.size(0);
    const Value from_end = flip(ir::iota(size * max(size - 1, 0) / 2), {0});
    const Value row = convert((sqrt(convert(8 * from_end + 1, float64)) - 1) / 2, int64);
    const Value last = ir::size_value(size - 1);
    const Value x = widened(input);
    const Value first = gather(x, last - 1 - row, 0, ir::Unread::zero);
    const Value second = gather(x, last - (from_end - row * (row + 1) / 2), 0, ir::Unread::zero);
    return convert(distances(first - second, p), input.dtype());
  });
}

template <>
struct registry::Converter<NormOrder> {
  static std::string annotation() { return "float | str"; }
  static bool accepts(const Argument& argument) {
    return argument.is<std::string>() || Converter<double>::accepts(argument);
  }
  static NormOrder from(const Argument& argument) {
    if (argument.is<std::string>()) return std::string_view(argument.as<std::string>());
    return Converter<double>::from(argument);
  }
};

namespace {

const registry::Family kNorms(
    "Norms and distances",
    {
        {"linalg.vector_norm(x, ord=2, dim=None, keepdim=False, *, dtype=None)", &linalg::vector_norm},
        {"linalg.matrix_norm(input, ord='fro', dim=(-2, -1), keepdim=False, *, dtype=None)", &linalg::matrix_norm},
        {"linalg.norm(input, ord=None, dim=None, keepdim=False, *, dtype=None)", &linalg::norm},
        {"norm(input, p='fro', dim=None, keepdim=False, *, dtype=None)", &norm},
        {"dist(input, other, p=2)", &dist},
        {"pdist(input, p=2.0)", &pdist},
        {"cdist(x1, x2, p=2.0, compute_mode='use_mm_for_euclid_dist_if_necessary')", &cdist},
    });

}  // namespace
}  // namespace plait
