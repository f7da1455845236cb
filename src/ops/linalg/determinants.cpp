#include <limits>

#include "ops/linalg/support.h"
#include "ops/pure.h"
#include "primitives/rules.h"
#include "transforms/custom_call.h"

namespace plait {
namespace linalg {
namespace {

using ir::Value;
using ir::Values;

/// A matrix and its factors, as the inputs of a custom call. Derivatives go to the matrix alone.
Values with_factors(const Value& a) {
  ir::Lu factors = ir::lu(ir::detach(a));
  return {a, factors.packed, factors.pivots};
}

ir::Lu factors_in(const Values& inputs) { return {inputs[1], inputs[2]}; }

Value product_of_each(const Value& vectors) { return ir::reduce(vectors, {vectors.rank() - 1}, ir::Combiner::mul); }

/// The determinant of the row swaps.
Value parity(const ir::Lu& factors) {
  Value stays = ir::equal(factors.pivots, ir::iota(ir::row_count(factors.packed)));
  return product_of_each(ir::select(stays, 1, ir::literal(-1, factors.packed.dtype())));
}

/// At [i, j], the product of the elements of `diagonal` that lie strictly between positions i - 1 and j; else 1.
Value run_products(const Value& diagonal) {
  Size size = diagonal.shape().back() + 1;
  int64_t last = diagonal.rank() - 1;
  Value one = ir::full(placed(diagonal.shape(), {last}, {1}), 1, diagonal.dtype());
  Value previous = ir::as_row(ir::concat({one, diagonal}, last));
  return ir::cumulate(ir::select(ir::diagonal_offsets(size, size) > 0, previous, 1), last + 1, ir::Combiner::mul);
}

/// det(A) A⁻ᵀ. Scaling the entries of U by the pivots that they skip clears every denominator from its back
/// substitution, so that nothing is divided by a pivot.
Value cofactors_from(const ir::Lu& factors) {
  const Value& packed = factors.packed;
  Size n = ir::row_count(packed);
  int64_t rows = packed.rank() - 2;
  Value runs = run_products(ir::main_diagonal(packed));
  Value later_runs = ir::slice_axis(runs, rows, 1, n);
  Value between = ir::slice_axis(later_runs, rows + 1, 0, n);
  Value after = ir::slice_axis(later_runs, rows + 1, n, 1);
  Value before = ir::slice_axis(ir::slice_axis(runs, rows, 0, 1), rows + 1, 0, n);

  Value scaled = ir::triangular_solve(packed * between, ir::Triangle::unit_upper,
                                      ir::identity_matrix(packed.shape(), packed.dtype()), /*transposed=*/true);
  Value permuted = ir::triangular_solve(packed, ir::Triangle::unit_lower, after * scaled * before, /*transposed=*/true);
  return ir::put_rows(permuted, ir::pivot_order(factors.pivots, n)) * ir::as_column(ir::as_column(parity(factors)));
}

Value cofactors(const Values& matrix) {
  return ir::custom_call([](const Values& x) { return Values{cofactors_from(factors_in(x))}; }, matrix,
                         {.name = "cofactors", .jvp = [](const Values& x, const Values&, const Values& t) {
                            return Values{t[0] ? ir::cofactor_derivative(x[0], t[0]) : Value()};
                          }})[0];
}

Value determinant(const Value& a) {
  auto body = [](const Values& x) { return Values{parity(factors_in(x)) * product_of_each(ir::main_diagonal(x[1]))}; };
  auto jvp = [](const Values& x, const Values&, const Values& t) {
    return Values{t[0] ? ir::matrix_dot(cofactors(x), t[0]) : Value()};
  };
  return ir::custom_call(body, with_factors(a), {.name = "det", .jvp = jvp})[0];
}

/// The sign, and the logarithm of the magnitude. Together they are log det A, whose derivative is tr(A⁻¹ dA).
Values signed_log_determinant(const Value& a) {
  auto body = [](const Values& x) {
    Value pivots = ir::main_diagonal(x[1]);
    Value sizes = ir::abs(pivots);
    Value signs = is_complex(pivots.dtype())
                      ? ir::select(ir::equal(sizes, 0), 0, pivots / ir::convert(sizes, pivots.dtype()))
                      : ir::sign(pivots);
    return Values{parity(factors_in(x)) * product_of_each(signs), ir::sum(ir::log(sizes), {sizes.rank() - 1})};
  };
  auto jvp = [](const Values& x, const Values& y, const Values& t) {
    if (!t[0]) return Values(2);
    Value identity = ir::identity_matrix(x[0].shape(), x[0].dtype());
    Value change = ir::matrix_dot(ir::solve(x[0], factors_in(x), identity, /*transposed=*/true), t[0]);
    if (!is_complex(change.dtype())) return Values{{}, change};
    return Values{ir::convert(ir::imag(change), change.dtype()) * (y[0] * std::complex<double>(0, 1)),
                  ir::real(change)};
  };
  return ir::custom_call(body, with_factors(a), {.name = "slogdet", .jvp = jvp});
}

}  // namespace

Tensor det(const Tensor& A) {
  if (!is_recording()) return eagerly("linalg.det", &det, A);
  return operation("linalg.det", [&] { return determinant(square_matrices(A)); });
}

TensorPair slogdet(const Tensor& A) {
  if (!is_recording()) return eagerly("linalg.slogdet", &slogdet, A);
  return operation("linalg.slogdet", [&] {
    Values results = signed_log_determinant(square_matrices(A));
    return TensorPair{tensor_of(results[0]), tensor_of(results[1])};
  });
}

}  // namespace linalg

Tensor logdet(const Tensor& input) {
  return operation("logdet", [&] {
    ir::Values parts = linalg::signed_log_determinant(linalg::square_matrices(input, "input"));
    if (is_complex(input.dtype())) return ir::log(parts[0]) + ir::convert(parts[1], input.dtype());
    return ir::select(parts[0] < 0, std::numeric_limits<double>::quiet_NaN(), parts[1]);
  });
}

namespace {

const registry::Family kDeterminants("Linear algebra",
                                     {
                                         {"linalg.det|det(A)", &linalg::det},
                                         {"linalg.slogdet|slogdet(A) -> (sign, logabsdet)", &linalg::slogdet},
                                         {"logdet(input)", &logdet},
                                     });

}  // namespace
}  // namespace plait
