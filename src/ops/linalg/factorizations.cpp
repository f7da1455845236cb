#include "ops/linalg/support.h"
#include "ops/pure.h"

namespace plait {
namespace linalg {
namespace {

using ir::Triangle;
using ir::Value;

ir::Lu pivoted_factors(const Tensor& A, bool pivot) {
  require<NotImplementedError>(pivot, "LU without pivoting is not implemented; pass pivot=True");
  return ir::lu(matrices(A));
}

Tensor pivots_from_one(const ir::Lu& factors) { return tensor_of(ir::convert(factors.pivots + 1, int32)); }

Tensor permutation_matrix(const ir::Lu& factors) {
  Size rows = ir::row_count(factors.packed);
  Value places = ir::equal(ir::as_column(ir::iota(rows)), ir::as_row(ir::pivot_order(factors.pivots, rows)));
  return tensor_of(ir::convert(places, factors.packed.dtype()));
}

TensorTriple unpacked(const Tensor& permutation, const Value& packed) {
  Size rank = min(ir::row_count(packed), ir::column_count(packed));
  return {permutation,
          tensor_of(ir::triangular(ir::resized(packed, ir::row_count(packed), rank), Triangle::unit_lower)),
          tensor_of(ir::triangular(ir::resized(packed, rank, ir::column_count(packed)), Triangle::upper))};
}

/// The factor, and the order of the first leading minor that is not positive.
std::pair<Value, Value> cholesky_factor(const Tensor& A, bool upper, bool check_errors) {
  Value a = square_matrices(A);
  // The transpose of the upper factor of A is the lower factor of Aᵀ.
  Value lower = ir::cholesky(upper ? ir::transposed(a) : a);
  Value info = first_failure(ir::real(ir::main_diagonal(lower)) > 0);
  if (check_errors) {
    ir::check(
        ir::equal(info, 0), ir::Failure::linalg,
        "expected each matrix in the batch to be positive definite, but the leading minor of order {} of one is not",
        {info});
  }
  return {upper ? ir::transposed(lower) : lower, info};
}

/// A product of Householder reflections, as I - V W.
struct Reflections {
  Value v, w;
};

Reflections reflections(const Tensor& A, const Tensor& tau) {
  Value a = matrices(A);
  require_same_dtype(A, "A", tau, "tau");
  require_min_rank(tau, "tau", 1);
  Size most = min(ir::row_count(a), ir::column_count(a));
  Size count = tau.size(-1);
  require<ShapeError>(count <= most && tau.shape() == ir::batch_of(a, {count}),
                      "expected tau to have A's batch dimensions and at most {} reflections, but got shapes {} and {}",
                      most, tau.shape(), a.shape());
  // W is (I + diag(tau) N)⁻¹ diag(tau) Vᴴ, with N the part of Vᴴ V above its diagonal.
  Value v = ir::triangular(ir::resized(a, ir::row_count(a), count), Triangle::unit_lower);
  Value scaled = ir::as_column(value_of(tau)) * ir::adjoint(v);
  return {v, ir::triangular_solve(ir::matmul(scaled, v), Triangle::unit_upper, scaled)};
}

}  // namespace

TensorPair lu_factor(const Tensor& A, bool pivot) {
  return operation("linalg.lu_factor", [&] {
    ir::Lu factors = pivoted_factors(A, pivot);
    check_nonsingular(factors);
    return TensorPair{tensor_of(factors.packed), pivots_from_one(factors)};
  });
}

TensorTriple lu_factor_ex(const Tensor& A, bool pivot, bool check_errors) {
  return operation("linalg.lu_factor_ex", [&] {
    ir::Lu factors = pivoted_factors(A, pivot);
    if (check_errors) check_nonsingular(factors);
    return TensorTriple{tensor_of(factors.packed), pivots_from_one(factors), tensor_of(first_zero_pivot(factors))};
  });
}

TensorTriple lu(const Tensor& A, bool pivot) {
  return operation("linalg.lu", [&] {
    ir::Lu factors = pivoted_factors(A, pivot);
    return unpacked(permutation_matrix(factors), factors.packed);
  });
}

Tensor cholesky(const Tensor& A, bool upper) {
  if (!is_recording()) return eagerly("linalg.cholesky", &cholesky, A, upper);
  return operation("linalg.cholesky", [&] { return cholesky_factor(A, upper, /*check_errors=*/true).first; });
}

TensorPair cholesky_ex(const Tensor& A, bool upper, bool check_errors) {
  return operation("linalg.cholesky_ex", [&] {
    auto [factor, info] = cholesky_factor(A, upper, check_errors);
    return TensorPair{tensor_of(factor), tensor_of(info)};
  });
}

TensorPair qr(const Tensor& A, std::string_view mode) {
  return operation("linalg.qr", [&] {
    require<ValueError>(mode == "reduced" || mode == "complete" || mode == "r",
                        "expected mode 'reduced', 'complete' or 'r', but got '{}'", mode);
    ir::Basis basis = mode == "r" ? ir::Basis::none : mode == "reduced" ? ir::Basis::thin : ir::Basis::full;
    ir::Values factors = ir::qr(matrices(A), basis);
    return TensorPair{mode == "r" ? omitted(A.dtype()) : tensor_of(factors[1]), tensor_of(factors[0])};
  });
}

Tensor householder_product(const Tensor& A, const Tensor& tau) {
  return operation("linalg.householder_product", [&] {
    const Reflections q = reflections(A, tau);
    require<ShapeError>(A.size(-2) >= A.size(-1), "expected A to have no more columns than rows, but got shape {}",
                        A.shape());
    return ir::identity_matrix(A.shape(), A.dtype()) - matmul(q.v, ir::resized(q.w, tau.size(-1), A.size(-1)));
  });
}

}  // namespace linalg

Tensor ormqr(const Tensor& input, const Tensor& tau, const Tensor& other, bool left, bool transpose) {
  return operation("ormqr", [&] {
    auto [v, w] = linalg::reflections(input, tau);
    if (transpose) std::tie(v, w) = std::pair(ir::adjoint(w), ir::adjoint(v));
    const ir::Value c = linalg::matrices(other, "other");
    require_same_dtype(input, "input", other, "other");
    require<ShapeError>(batch_shape(c) == batch_shape(v) && other.size(left ? -2 : -1) == input.size(-2),
                        "the reflections of shape {} cannot multiply shape {} from the {}", input.shape(),
                        other.shape(), left ? "left" : "right");
    return c - (left ? matmul(v, matmul(w, c)) : matmul(matmul(c, v), w));
  });
}

TensorTriple lu_unpack(const Tensor& LU_data, const Tensor& LU_pivots, bool unpack_data, bool unpack_pivots) {
  return operation("lu_unpack", [&] {
    ir::Value packed = linalg::matrices(LU_data, "LU_data");
    auto omitted = [&] { return linalg::omitted(packed.dtype()); };
    // Apart from the braces, whose members g++ 12 destroys wrongly if one throws inside a conditional.
    const ir::Value pivots = unpack_pivots ? linalg::checked_pivots(LU_pivots, packed) : ir::Value();
    Tensor p = unpack_pivots ? linalg::permutation_matrix({packed, pivots}) : omitted();
    return unpack_data ? linalg::unpacked(p, packed) : TensorTriple{p, omitted(), omitted()};
  });
}

namespace {

Tensors lu_with_optional_info(const Tensor& A, bool pivot, bool get_infos) {
  auto [packed, pivots, info] = linalg::lu_factor_ex(A, pivot);
  return get_infos ? Tensors{packed, pivots, info} : Tensors{packed, pivots};
}

/// What ATen's composite operators call on the `info` of an `_ex` form.
Tensor check_info(const Tensor& info, std::string_view api_name, bool /*is_matrix*/) {
  return operation("_linalg_check_errors", [&] {
    const ir::Value code = value_of(info);
    ir::check(equal(code, 0), ir::Failure::linalg,
              text("a matrix cannot be factorized for {}: its pivot {} fails", api_name, "{}"), {code});
    return code;
  });
}

const registry::Family kAtenChecks("ATen's forms",
                                   {{"aten._linalg_check_errors(info, api_name, *, is_matrix)", &check_info}});

const registry::Family kFactorizations(
    "Linear algebra",
    {
        {"linalg.lu_factor(A, *, pivot=True) -> (LU, pivots)", &linalg::lu_factor},
        {"linalg.lu_factor_ex(A, *, pivot=True, check_errors=False) -> (LU, pivots, info)", &linalg::lu_factor_ex},
        {"linalg.lu(A, *, pivot=True) -> (P, L, U)", &linalg::lu},
        {"lu(A, pivot=True, get_infos=False)", &lu_with_optional_info},
        {"lu_unpack(LU_data, LU_pivots, unpack_data=True, unpack_pivots=True) -> (P, L, U)", &lu_unpack},
        {"linalg.cholesky(A, *, upper=False)", &linalg::cholesky},
        {"linalg.cholesky_ex(A, *, upper=False, check_errors=False) -> (L, info)", &linalg::cholesky_ex},
        {"linalg.qr(A, mode='reduced') -> (Q, R)", &linalg::qr},
        {"linalg.householder_product|orgqr(A, tau)", &linalg::householder_product},
        {"ormqr(input, input2, input3, left=True, transpose=False)", &ormqr},
    });

}  // namespace
}  // namespace plait
