#include <limits>

#include "ops/linalg/support.h"
#include "plait/ops/products.h"
#include "transforms/control_flow.h"
#include "transforms/custom_call.h"

namespace plait {
namespace linalg {
namespace {

using ir::Basis;
using ir::matmul;
using ir::Value;
using ir::Values;

/// The size up to which singular values count as zero.
struct Tolerance {
  std::optional<Tensor> absolute;
  std::optional<Tensor> relative;

  /// Which of the singular values `sizes` of `a` exceed it.
  Value exceeded_by(const Value& sizes, const Value& a) const {
    DType dtype = sizes.dtype();
    auto read = [&](const Tensor& tolerance, std::string_view name) {
      require_real(tolerance, name);
      return broadcast_argument(ir::detach(value_as(tolerance, dtype)), name, ir::batch_shape(a));
    };
    double epsilon = dtype == float32 ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon();
    Value floor = read(absolute.value_or(0), "atol");
    Value usual = ir::size_value(max(ir::row_count(a), ir::column_count(a)), dtype) * epsilon;
    Value share = relative ? read(*relative, "rtol") : ir::select(floor > 0, 0, usual);
    Value largest = ir::reduce(sizes, {sizes.rank() - 1}, ir::Combiner::max);
    return sizes > ir::as_column(ir::maximum(floor, share * largest));
  }
};

Value count_of(const Value& flags) { return ir::sum(ir::convert(flags, int64), {flags.rank() - 1}); }

/// Golub and Pereyra's derivative of the pseudoinverse P at constant rank. It is arranged to form no matrix that is
/// square in A's longer extent.
Value pseudoinverse_tangent(const Value& a, const Value& p, const Value& da) {
  if (estimate(ir::row_count(a)) < estimate(ir::column_count(a))) {
    return ir::transposed(pseudoinverse_tangent(ir::transposed(a), ir::transposed(p), ir::transposed(da)));
  }
  Value turn = matmul(p, da);
  Value out_of_range = ir::adjoint(da) - matmul(matmul(ir::adjoint(da), a), p);
  Value into_kernel = ir::adjoint(turn) - matmul(matmul(p, a), ir::adjoint(turn));
  return matmul(into_kernel - turn, p) + matmul(matmul(p, ir::adjoint(p)), out_of_range);
}

/// Two factors of the pseudoinverse, and which singular values it inverts.
Values factors_by_spectrum(const Value& a, const Tolerance& tolerance, bool hermitian) {
  Values parts = checked_spectrum(hermitian ? ir::eigh : ir::svd, a, Basis::thin);
  Value kept = tolerance.exceeded_by(ir::abs(parts[0]), a);
  Value inverses = ir::convert(ir::select(kept, 1 / parts[0], 0), a.dtype());
  Value v = hermitian ? parts[1] : ir::adjoint(parts[2]);
  return {v * ir::as_row(inverses), ir::adjoint(parts[1]), kept};
}

/// The same, from a QR factorization if that proves every singular value to be kept. It takes a third of the time.
Values factors_by_qr(const Value& a, const Tolerance& tolerance) {
  const bool is_wide = ir::row_count(a) < ir::column_count(a);
  const Values qr = ir::qr(is_wide ? ir::adjoint(a) : a, Basis::thin);
  const Value inverse = ir::triangular_solve(qr[0], ir::Triangle::upper, ir::identity_matrix(qr[0].shape(), a.dtype()));
  // The singular values lie between 1 / |R⁻¹| and |R|, in the Frobenius norm.
  const auto norm = [&](const Value& x) {
    return ir::reshape(ir::sqrt(ir::sum(squared_magnitude(x), {a.rank() - 2, a.rank() - 1})), ir::batch_of(a, {1}));
  };
  const Value bounds = ir::concat({norm(qr[0]), 1 / norm(inverse)}, a.rank() - 2);
  const Value is_full = ir::reduce(tolerance.exceeded_by(bounds, a), range(bounds.rank()), ir::Combiner::min);
  const auto by_qr = [&]() -> Values {
    const Value kept = ir::full(ir::batch_of(a, {ir::row_count(inverse)}), true, bool_);
    if (is_wide) return {qr[1], ir::adjoint(inverse), kept};
    return {inverse, ir::adjoint(qr[1]), kept};
  };
  return ir::cond(is_full, by_qr, [&] { return factors_by_spectrum(a, tolerance, /*hermitian=*/false); });
}

struct Pseudoinverse {
  Value matrix;
  /// Which singular values it inverts.
  Value kept;
};

Pseudoinverse pseudoinverse(const Value& a, const Tolerance& tolerance, bool hermitian) {
  constexpr int64_t kSmallestByQr = 12;
  const bool tries_qr = !hermitian && std::min(ir::row_count(a).known(), ir::column_count(a).known()) >= kSmallestByQr;
  const Values factors =
      tries_qr ? factors_by_qr(ir::detach(a), tolerance) : factors_by_spectrum(ir::detach(a), tolerance, hermitian);
  // The vectors have no derivative where singular values repeat, but the pseudoinverse has.
  auto jvp = [](const Values& x, const Values& y, const Values& t) {
    return Values{t[0] ? pseudoinverse_tangent(x[0], y[0], t[0]) : Value()};
  };
  Values inputs{a, factors[0], factors[1]};
  return {ir::custom_call([](const Values& x) { return Values{matmul(x[1], x[2])}; }, inputs,
                          {.name = "pinv", .jvp = jvp})[0],
          factors[2]};
}

/// A product whose batch axes broadcast.
Value times(const Value& a, const Value& b) { return value_of(plait::matmul(tensor_of(a), tensor_of(b))); }

}  // namespace

Tensor pinv(const Tensor& A, const std::optional<Tensor>& atol, const std::optional<Tensor>& rtol, bool hermitian) {
  return operation("linalg.pinv", [&] {
    return pseudoinverse(hermitian ? square_matrices(A) : matrices(A), {atol, rtol}, hermitian).matrix;
  });
}

Tensor matrix_rank(const Tensor& A, const std::optional<Tensor>& atol, const std::optional<Tensor>& rtol,
                   bool hermitian) {
  return operation("linalg.matrix_rank", [&] {
    Value a = ir::detach(hermitian ? square_matrices(A) : matrices(A));
    Value sizes = ir::abs(checked_spectrum(hermitian ? ir::eigh : ir::svd, a, Basis::none)[0]);
    return count_of(Tolerance{atol, rtol}.exceeded_by(sizes, a));
  });
}

std::tuple<Tensor, Tensor, Tensor, Tensor> lstsq(const Tensor& A, const Tensor& B, std::optional<double> rcond,
                                                 std::optional<std::string_view> driver) {
  return operation("linalg.lstsq", [&] {
    std::string_view method = driver.value_or("gelsy");
    bool by_svd = method == "gelsd" || method == "gelss";
    require<ValueError>(by_svd || method == "gels" || method == "gelsy",
                        "expected driver 'gels', 'gelsy', 'gelsd' or 'gelss', but got '{}'", method);
    Value a = matrices(A);
    require_same_dtype(A, "A", B, "B");
    require<ShapeError>(B.dim() == A.dim() || B.dim() == A.dim() - 1,
                        "expected B to have as many dimensions as A, or one fewer, but got shapes {} of A and {} of B",
                        A.shape(), B.shape());
    bool vectors = holds_vectors(B, a);
    Value b = vectors ? ir::as_column(value_of(B)) : value_of(B);
    require<ShapeError>(ir::row_count(b) == ir::row_count(a),
                        "expected A and B to have equally many rows, but got shapes {} and {}", A.shape(), B.shape());

    // A negative `rcond` asks LAPACK for its default.
    Tolerance tolerance{{}, rcond && *rcond >= 0 ? std::optional<Tensor>(*rcond) : std::nullopt};
    auto [inverse, kept] = pseudoinverse(a, tolerance, /*hermitian=*/false);
    Value x = times(inverse, b);
    DType real = real_dtype(a.dtype());
    Tensor residuals = omitted(real);
    if (method != "gelsy" && ir::row_count(a) > ir::column_count(a)) {
      residuals = tensor_of(ir::sum(squared_magnitude(times(a, x) - b), {x.rank() - 2}));
    }
    Tensor rank = method == "gels" ? omitted(int64) : tensor_of(count_of(kept));
    Tensor sizes = by_svd ? tensor_of(ir::svd(a, Basis::none)[0]) : omitted(real);
    return std::tuple{tensor_of(vectors ? without_last_axis(x) : x), residuals, rank, sizes};
  });
}

}  // namespace linalg

namespace {

const registry::Family kLeastSquares(
    "Linear algebra",
    {
        {"linalg.pinv(A, *, atol=None, rtol=None, hermitian=False)", &linalg::pinv},
        {"linalg.pinv(A, rcond, hermitian=False)",
         [](const Tensor& A, const Tensor& rcond, bool hermitian) { return linalg::pinv(A, {}, rcond, hermitian); }},
        {"pinverse(input, rcond=1e-15)",
         [](const Tensor& input, double rcond) { return linalg::pinv(input, {}, rcond); }},
        {"linalg.matrix_rank(A, *, atol=None, rtol=None, hermitian=False)", &linalg::matrix_rank},
        {"linalg.matrix_rank(A, tol, hermitian=False)",
         [](const Tensor& A, const Tensor& tol, bool hermitian) { return linalg::matrix_rank(A, tol, 0, hermitian); }},
        {"linalg.lstsq(A, B, rcond=None, *, driver=None) -> (solution, residuals, rank, singular_values)",
         &linalg::lstsq},
    });

}  // namespace
}  // namespace plait
