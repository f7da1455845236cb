#include <bit>

#include "ops/linalg/support.h"

namespace plait {
namespace linalg {
namespace {

using ir::Basis;
using ir::Value;
using ir::Values;

Values hermitian_spectrum(const Tensor& A, std::string_view UPLO, Basis basis) {
  bool lower = UPLO == "L" || UPLO == "l";
  require<ValueError>(lower || UPLO == "U" || UPLO == "u", "expected UPLO 'L' or 'U', but got '{}'", UPLO);
  Value a = square_matrices(A);
  return ir::eigh(lower ? a : ir::adjoint(a), basis);
}

TensorPair pair_of(const Values& values) { return {tensor_of(values[0]), tensor_of(values[1])}; }

/// By repeated squaring; `exponent` is positive.
Value power(const Value& a, uint64_t exponent) {
  Value result = a;
  for (int bit = static_cast<int>(std::bit_width(exponent)) - 2; bit >= 0; --bit) {
    result = ir::matmul(result, result);
    if ((exponent >> bit & 1) != 0) result = ir::matmul(result, a);
  }
  return result;
}

}  // namespace

TensorPair eig(const Tensor& A) {
  return operation("linalg.eig", [&] { return pair_of(checked_spectrum(ir::eig, square_matrices(A), Basis::thin)); });
}

Tensor eigvals(const Tensor& A) {
  return operation("linalg.eigvals", [&] { return checked_spectrum(ir::eig, square_matrices(A), Basis::none)[0]; });
}

TensorPair eigh(const Tensor& A, std::string_view UPLO) {
  return operation("linalg.eigh", [&] { return pair_of(hermitian_spectrum(A, UPLO, Basis::thin)); });
}

Tensor eigvalsh(const Tensor& A, std::string_view UPLO) {
  return operation("linalg.eigvalsh", [&] { return hermitian_spectrum(A, UPLO, Basis::none)[0]; });
}

TensorTriple svd(const Tensor& A, bool full_matrices) {
  return operation("linalg.svd", [&] {
    Values results = checked_spectrum(ir::svd, matrices(A), full_matrices ? Basis::full : Basis::thin);
    return TensorTriple{tensor_of(results[1]), tensor_of(results[0]), tensor_of(results[2])};
  });
}

Tensor svdvals(const Tensor& A) {
  return operation("linalg.svdvals", [&] { return checked_spectrum(ir::svd, matrices(A), Basis::none)[0]; });
}

Tensor matrix_exp(const Tensor& A) {
  return operation("linalg.matrix_exp", [&] {
    if (!is_half(A.dtype())) return ir::matrix_exp(square_matrices(A));
    return ir::convert(ir::matrix_exp(square_matrices(tensor_of(widened(A)))), A.dtype());
  });
}

Tensor matrix_power(const Tensor& A, int64_t n) {
  return operation("linalg.matrix_power", [&] {
    if (n < 0) return power(value_of(inv(A)), -static_cast<uint64_t>(n));
    require_square(A, "A");
    return n == 0 ? ir::identity_matrix(A.shape(), A.dtype()) : power(value_of(A), n);
  });
}

}  // namespace linalg

namespace {

void require_no_driver(std::optional<std::string_view> driver) {
  require<ValueError>(!driver, "a driver is for CUDA only, but got '{}'", driver.value_or(""));
}

/// The older form: it gives V, not Vᴴ, and zeros for the vectors that it does not compute.
TensorTriple svd_with_v(const Tensor& input, bool some, bool compute_uv) {
  return operation("svd", [&] {
    if (compute_uv) {
      auto [u, s, vh] = linalg::svd(input, !some);
      return TensorTriple{u, s, tensor_of(ir::adjoint(value_of(vh)))};
    }
    ir::Value a = linalg::matrices(input, "input");
    auto blank = [&](Size n) { return tensor_of(ir::full(ir::batch_of(a, {n, n}), 0, a.dtype())); };
    return TensorTriple{blank(ir::row_count(a)), linalg::svdvals(input), blank(ir::column_count(a))};
  });
}

const registry::Family kSpectra("Linear algebra",
                                {
                                    {"linalg.eig(A) -> (eigenvalues, eigenvectors)", &linalg::eig},
                                    {"linalg.eigvals(A)", &linalg::eigvals},
                                    {"linalg.eigh(A, UPLO='L') -> (eigenvalues, eigenvectors)", &linalg::eigh},
                                    {"linalg.eigvalsh(A, UPLO='L')", &linalg::eigvalsh},
                                    {"linalg.svd(A, full_matrices=True, *, driver=None) -> (U, S, Vh)",
                                     [](const Tensor& A, bool full_matrices, std::optional<std::string_view> driver) {
                                       ErrorContext context("linalg.svd");
                                       require_no_driver(driver);
                                       return linalg::svd(A, full_matrices);
                                     }},
                                    {"linalg.svdvals(A, *, driver=None)",
                                     [](const Tensor& A, std::optional<std::string_view> driver) {
                                       ErrorContext context("linalg.svdvals");
                                       require_no_driver(driver);
                                       return linalg::svdvals(A);
                                     }},
                                    {"svd(input, some=True, compute_uv=True) -> (U, S, V)", &svd_with_v},
                                    {"linalg.matrix_exp|matrix_exp(A)", &linalg::matrix_exp},
                                    {"linalg.matrix_power|matrix_power(input, n)", &linalg::matrix_power},
                                });

}  // namespace
}  // namespace plait
