#include "plait/ops/products.h"

#include "ops/contraction.h"
#include "ops/define.h"
#include "ops/pure.h"
#include "ops/support.h"
#include "plait/ops/arithmetic.h"
#include "plait/ops/math.h"
#include "plait/ops/rearrangement.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

using ir::Value;

void require_factors(const Tensor& a, const Tensor& b) {
  require_same_dtype(a, "the first factor", b, "the second");
  require<TypeError>(a.dtype() != bool_, "expected numbers, but got bool");
}

/// `matmul` of factors of the given ranks, which does not broadcast.
Tensor product_of_ranks(std::string_view name, const Tensor& a, int64_t a_rank, const Tensor& b, int64_t b_rank) {
  const ErrorContext context(name);
  require_rank(a, "the first factor", a_rank);
  require_rank(b, "the second factor", b_rank);
  require<ShapeError>(a_rank < 3 || a.size(0) == b.size(0), "the shapes {} and {} differ in their batch size",
                      a.shape(), b.shape());
  return matmul(a, b);
}

/// beta * input + alpha * product(a, b), rounded once.
Value accumulated(const Tensor& input, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha,
                  Tensor (*product)(const Tensor&, const Tensor&)) {
  const DType dtype = input.dtype();
  require_same_dtype(input, "input", a, "the factors");
  require_same_dtype(input, "input", b, "the factors");
  const Tensor wide = to(a, compute_dtype(dtype));
  const Value term = scaled(value_of(product(wide, to(b, compute_dtype(dtype)))), alpha);
  const Value start = broadcast_argument(widened(input), "input", term.shape());
  return convert(beta.to_bool() ? scaled(start, beta) + term : term, dtype);
}

}  // namespace

Tensor matmul(const Tensor& input, const Tensor& other) {
  const auto body = [](const Tensor& input, const Tensor& other) {
    require_min_rank(input, "the first factor", 1);
    require_min_rank(other, "the second factor", 1);
    require_factors(input, other);
    const Size inner = other.size(other.dim() > 1 ? -2 : 0);
    require<ShapeError>(input.size(-1) == inner, "cannot multiply the shapes {} and {}: the inner sizes are {} and {}",
                        input.shape(), other.shape(), input.size(-1), inner);
    const int64_t batch = std::max({input.dim(), other.dim(), int64_t{2}}) - 2;
    const int64_t row = batch;
    const int64_t column = batch + 1;
    const int64_t shared = batch + 2;
    auto labelled = [&](const Tensor& x, const Ints& matrix) {
      return ir::Indexed{value_of(x), x.dim() == 1 ? Ints{shared} : join(range(batch + 2 - x.dim(), batch), matrix)};
    };
    Ints result = range(batch);
    if (input.dim() > 1) result.push_back(row);
    if (other.dim() > 1) result.push_back(column);
    return sum_of_products({labelled(input, {row, shared}), labelled(other, {shared, column})}, result);
  };
  return pure_operation("matmul", body, input, other);
}

Tensor mm(const Tensor& input, const Tensor& mat2) { return product_of_ranks("mm", input, 2, mat2, 2); }
Tensor bmm(const Tensor& input, const Tensor& mat2) { return product_of_ranks("bmm", input, 3, mat2, 3); }
Tensor mv(const Tensor& input, const Tensor& vec) { return product_of_ranks("mv", input, 2, vec, 1); }
Tensor dot(const Tensor& input, const Tensor& tensor) { return product_of_ranks("dot", input, 1, tensor, 1); }

Tensor vdot(const Tensor& input, const Tensor& other) {
  return operation("vdot", [&] { return dot(conj(input), other); });
}

Tensor inner(const Tensor& input, const Tensor& other) {
  const ErrorContext context("inner");
  if (input.dim() == 0 || other.dim() == 0) return input * other;
  require<ShapeError>(input.size(-1) == other.size(-1), "the shapes {} and {} differ in their last size", input.shape(),
                      other.shape());
  return tensordot(input, other, {-1}, {-1});
}

Tensor outer(const Tensor& input, const Tensor& vec2) {
  const ErrorContext context("outer");
  require_rank(input, "the first factor", 1);
  require_rank(vec2, "the second factor", 1);
  return unsqueeze(input, 1) * vec2;
}

Tensor kron(const Tensor& input, const Tensor& other) {
  if (!is_recording()) return eagerly("kron", &kron, input, other);
  return operation("kron", [&] {
    Shape coarse;
    Shape fine;
    Shape merged;
    for (int64_t back = std::max(input.dim(), other.dim()); back > 0; --back) {
      const Size blocks = back <= input.dim() ? input.size(-back) : 1;
      const Size block = back <= other.dim() ? other.size(-back) : 1;
      coarse = join(coarse, {blocks, 1});
      fine = join(fine, {1, block});
      merged.push_back(blocks * block);
    }
    return reshape(reshape(input, coarse) * reshape(other, fine), merged);
  });
}

Tensor cross(const Tensor& input, const Tensor& other, std::optional<int64_t> dim) {
  if (!is_recording()) return eagerly("cross", &cross, input, other, dim);
  return operation("cross", [&] {
    require_factors(input, other);
    require_rank(other, "other", input.dim());
    const auto first_triple = std::ranges::find_if(input.shape(), [](Size size) { return provably_equal(size, 3); });
    require<ShapeError>(dim || first_triple != input.shape().end(), "no dimension of shape {} has size 3",
                        input.shape());
    const int64_t axis = existing_axis(input, dim.value_or(first_triple - input.shape().begin()));
    require<ShapeError>(input.size(axis) == 3 && other.size(axis) == 3,
                        "expected size 3 in dimension {}, but the shapes are {} and {}", axis, input.shape(),
                        other.shape());
    const Value a = widened(input);
    const Value b = widened(other);
    auto product = [&](int64_t i, int64_t j) { return slice_axis(a, axis, i, 1) * slice_axis(b, axis, j, 1); };
    auto minor = [&](int64_t i, int64_t j) { return product(i, j) - product(j, i); };
    return convert(ir::concat({minor(1, 2), minor(2, 0), minor(0, 1)}, axis), input.dtype());
  });
}

Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2, Scalar beta, Scalar alpha) {
  if (!is_recording()) return eagerly("addmm", &addmm, input, mat1, mat2, beta, alpha);
  return operation("addmm", [&] { return accumulated(input, mat1, mat2, beta, alpha, mm); });
}

Tensor addmv(const Tensor& input, const Tensor& mat, const Tensor& vec, Scalar beta, Scalar alpha) {
  if (!is_recording()) return eagerly("addmv", &addmv, input, mat, vec, beta, alpha);
  return operation("addmv", [&] { return accumulated(input, mat, vec, beta, alpha, mv); });
}

Tensor addr(const Tensor& input, const Tensor& vec1, const Tensor& vec2, Scalar beta, Scalar alpha) {
  return operation("addr", [&] {
    const DType dtype = result_type({input, vec1, vec2});
    require_factor(beta, "beta", dtype);
    require_factor(alpha, "alpha", dtype);
    return accumulated(to(input, dtype), to(vec1, dtype), to(vec2, dtype), beta, alpha, outer);
  });
}

Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, Scalar beta, Scalar alpha) {
  if (!is_recording()) return eagerly("baddbmm", &baddbmm, input, batch1, batch2, beta, alpha);
  return operation("baddbmm", [&] { return accumulated(input, batch1, batch2, beta, alpha, bmm); });
}

Tensor addbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, Scalar beta, Scalar alpha) {
  return operation("addbmm", [&] {
    return accumulated(input, batch1, batch2, beta, alpha, [](const Tensor& a, const Tensor& b) {
      return sum(bmm(a, b), 0, /*keepdim=*/false, a.dtype());
    });
  });
}

Tensor tensordot(const Tensor& a, const Tensor& b, int64_t dims) {
  const ErrorContext context("tensordot");
  require<ValueError>(dims >= 0 && dims <= std::min(a.dim(), b.dim()),
                      "cannot sum over {} dimensions of the shapes {} and {}", dims, a.shape(), b.shape());
  return tensordot(a, b, range(a.dim() - dims, a.dim()), range(dims));
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Ints& dims_a, const Ints& dims_b) {
  return operation("tensordot", [&] {
    require_factors(a, b);
    require<ValueError>(dims_a.size() == dims_b.size(), "the dimensions {} and {} differ in number", dims_a, dims_b);
    require_min_rank(a, "a", std::ssize(dims_a));
    require_min_rank(b, "b", std::ssize(dims_b));
    const Ints a_axes = wrap_dims(dims_a, a.dim());
    const Ints b_axes = wrap_dims(dims_b, b.dim());
    const Ints a_labels = range(a.dim());
    const Ints b_labels = placed(range(a.dim(), a.dim() + b.dim()), b_axes, a_axes);
    return sum_of_products({{value_of(a), a_labels}, {value_of(b), b_labels}},
                           join(omit(a_labels, a_axes), omit(b_labels, b_axes)));
  });
}

namespace {

Tensor tensordot_over_pairs(const Tensor& a, const Tensor& b, const std::vector<Ints>& dims) {
  require<ValueError>(dims.size() == 2, "expected two lists of dimensions, but got {}", dims.size());
  return tensordot(a, b, dims[0], dims[1]);
}

Tensor vecdot(const Tensor& x, const Tensor& y, int64_t dim) {
  if (!is_recording()) return eagerly("linalg.vecdot", &vecdot, x, y, dim);
  return operation("linalg.vecdot", [&] {
    require_inexact(x, "x");
    require_same_dtype(x, "x", y, "y");
    const Value products = conj(widened(x)) * widened(y);
    return convert(sum(products, reduced_axes({dim}, products.rank())), x.dtype());
  });
}

const registry::Family kProducts("Products",
                                 {
                                     {"matmul|linalg.matmul(input, other)", &matmul},
                                     {"mm(input, mat2)", &mm},
                                     {"bmm(input, mat2)", &bmm},
                                     {"mv(input, vec)", &mv},
                                     {"dot(input, tensor)", &dot},
                                     {"vdot(input, other)", &vdot},
                                     {"linalg.vecdot(x, y, *, dim=-1)", &vecdot},
                                     {"inner(input, other)", &inner},
                                     {"outer|ger(input, vec2)", &outer},
                                     {"kron(input, other)", &kron},
                                     {"cross(input, other, dim=None)", &cross},
                                     {"linalg.cross(input, other, *, dim=-1)", &cross},
                                     {"addmm(input, mat1, mat2, *, beta=1, alpha=1)", &addmm, kInPlace},
                                     {"addmv(input, mat, vec, *, beta=1, alpha=1)", &addmv, kInPlace},
                                     {"addr(input, vec1, vec2, *, beta=1, alpha=1)", &addr, kInPlace},
                                     {"baddbmm(input, batch1, batch2, *, beta=1, alpha=1)", &baddbmm, kInPlace},
                                     {"addbmm(input, batch1, batch2, *, beta=1, alpha=1)", &addbmm, kInPlace},
                                     {"tensordot(a, b, dims=2)",
                                      overload<const Tensor&, const Tensor&, int64_t>(&tensordot)},
                                     {"tensordot(a, b, dims)", &tensordot_over_pairs},
                                     {"tensordot(a, b, dims_a, dims_b)",
                                      overload<const Tensor&, const Tensor&, const Ints&, const Ints&>(&tensordot)},
                                 });

}  // namespace
}  // namespace plait
