// The square root of a Hermitian matrix, and the polar decomposition. Their derivatives solve Sylvester's equation, and
// so exist where eigenvalues repeat, as those of the vectors do not.

#include "ops/linalg/support.h"
#include "transforms/custom_call.h"

namespace plait::linalg {
namespace {

using ir::Basis;
using ir::Value;
using ir::Values;

/// The eigenvalues and eigenvectors of a Hermitian matrix, as constants.
struct Spectrum {
  Value values, vectors;

  Value matrix() const { return matmul(vectors * ir::as_row(values), ir::adjoint(vectors)); }
};

/// Y with H Y + Y H = C, computed from the `spectrum` of H. The derivative goes straight to H.
Value sylvester(const Value& h, const Spectrum& spectrum, const Value& c) {
  auto body = [](const Values& in) {
    const Value& v = in[3];
    const Value turned = matmul(ir::adjoint(v), matmul(in[1], v)) / (ir::as_row(in[2]) + ir::as_column(in[2]));
    return Values{matmul(v, matmul(turned, ir::adjoint(v)))};
  };
  auto jvp = [](const Values& in, const Values& out, const Values& t) {
    if (!t[0]) return Values{sylvester(in[0], {in[2], in[3]}, t[1])};
    const Value shift = matmul(t[0], out[0]) + matmul(out[0], t[0]);
    return Values{sylvester(in[0], {in[2], in[3]}, t[1] ? t[1] - shift : -shift)};
  };
  // Transposing the body instead would lose the dependence on H.
  auto backward = [](const Values& in, const Values& out, const Values& gradients) {
    const Value by_c = sylvester(in[0], {in[2], in[3]}, gradients[0]);
    return Values{-(matmul(by_c, ir::adjoint(out[0])) + matmul(ir::adjoint(out[0]), by_c)), by_c, {}, {}};
  };
  const Values inputs{h, c, spectrum.values, spectrum.vectors};
  return ir::custom_call(body, inputs, {.name = "sylvester", .jvp = jvp, .backward = backward})[0];
}

}  // namespace

Tensor matrix_sqrth(const Tensor& A) {
  return operation("linalg.matrix_sqrth", [&] {
    const Value a = square_matrices(A);
    const Values parts = checked_spectrum(ir::eigh, detach(a), Basis::thin);
    const Values inputs{a, convert(sqrt(maximum(parts[0], 0)), a.dtype()), parts[1]};
    auto body = [](const Values& in) { return Values{ir::hermitian_part(Spectrum{in[1], in[2]}.matrix())}; };
    auto jvp = [](const Values& in, const Values& out, const Values& t) {
      return Values{sylvester(out[0], {in[1], in[2]}, ir::hermitian_part(t[0]))};
    };
    return ir::custom_call(body, inputs, {.name = "matrix_sqrth", .jvp = jvp})[0];
  });
}

TensorPair polar(const Tensor& A) {
  return operation("linalg.polar", [&] {
    const Value a = matrices(A);
    require<ShapeError>(A.size(-2) >= A.size(-1), "expected A to have no more columns than rows, but got shape {}",
                        a.shape());
    const Values parts = checked_spectrum(ir::svd, detach(a), Basis::thin);
    const Values inputs{a, convert(parts[0], a.dtype()), ir::adjoint(parts[2]), parts[1]};
    auto body = [](const Values& in) {
      return Values{matmul(in[3], ir::adjoint(in[2])), ir::hermitian_part(Spectrum{in[1], in[2]}.matrix())};
    };
    // Within the range of U, the change of A is a rotation of U and a change of H. The rest tilts U out of that range.
    auto jvp = [](const Values& in, const Values& out, const Values& t) {
      const Value& u = out[0];
      const Value& h = out[1];
      const Value within = matmul(ir::adjoint(u), t[0]);
      const Value rotation = sylvester(h, {in[1], in[2]}, within - ir::adjoint(within));
      Value du = matmul(u, rotation);
      if (!provably_equal(ir::row_count(u), ir::column_count(u))) {
        const Value rest = ir::transposed(t[0] - matmul(u, within));
        du = du + ir::transposed(ir::solve(h, ir::lu(detach(h)), rest, /*transposed=*/true));
      }
      return Values{du, within - matmul(rotation, h)};
    };
    const Values factors = ir::custom_call(body, inputs, {.name = "polar", .jvp = jvp});
    return TensorPair{tensor_of(factors[0]), tensor_of(factors[1])};
  });
}

namespace {

const registry::Family kRoots("Linear algebra", {
                                                    {"linalg.matrix_sqrth(A)", &matrix_sqrth},
                                                    {"linalg.polar(A) -> (U, H)", &polar},
                                                });

}  // namespace
}  // namespace plait::linalg
