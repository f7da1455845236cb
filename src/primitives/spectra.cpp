#include "primitives/matrix_family.h"

// A vector of norm 1 is fixed only up to its phase. The tangents here turn the phase as little as they can, so they
// are the derivatives of whatever does not depend on it. Reverse mode checks that the function does not.

namespace plait::ir {
namespace {

/// The results of `node`, with the vectors that its derivative needs.
Values with_vectors(const Node& node) {
  if (node[attr::basis] != Basis::none) return node.outputs();
  return apply_all(node.primitive(), node.inputs(), {attr::basis(Basis::thin)});
}

/// The diagonal of Aᵀ B.
Value column_dots(const Value& a, const Value& b) {
  Ints axes = range(a.rank());
  return contract(a, axes, b, axes, omit(axes, {a.rank() - 2}));
}

/// 1 / x off the diagonal, and 0 on it.
Value off_diagonal_reciprocals(const Value& x) {
  Value on = on_diagonal(x);
  return select(on, 0, 1 / select(on, 1, x));
}

/// 1 / (values[j] - values[i]) at [i, j], as `dtype`, and 0 on the diagonal.
Value inverse_gaps(const Value& values, DType dtype) {
  return convert(off_diagonal_reciprocals(as_row(values) - as_column(values)), dtype);
}

Values eig_tangent(const Node& node, const Values& t) {
  Values results = with_vectors(node);
  const Value& v = results[1];
  Value turned = solve(v, lu(detach(v)), matmul(convert(t[0], v.dtype()), v));
  if (node[attr::basis] == Basis::none) return {main_diagonal(turned)};
  Value dv = matmul(v, turned * inverse_gaps(results[0], v.dtype()));
  return {main_diagonal(turned), dv - v * as_row(column_dots(conj(v), dv))};
}

Values eigh_tangent(const Node& node, const Values& t) {
  Values results = with_vectors(node);
  const Value& v = results[1];
  Value moved = matmul(hermitian_part(t[0]), v);
  if (node[attr::basis] == Basis::none) return {real(column_dots(conj(v), moved))};
  Value turned = matmul(adjoint(v), moved);
  return {real(main_diagonal(turned)), matmul(v, turned * inverse_gaps(results[0], v.dtype()))};
}

/// The Hermitian part of Uᴴ dA V turns U and V together, and the skew part turns them against each other.
Values svd_tangent(const Node& node, const Values& t) {
  Values results = with_vectors(node);
  const Value& da = t[0];
  const Value& s = results[0];
  DType dtype = da.dtype();
  Size rank = s.shape().back();
  Value all_v = adjoint(results[2]);
  Value u = resized(results[1], row_count(da), rank);
  Value v = resized(all_v, column_count(da), rank);
  Value moved = matmul(da, v);
  if (node[attr::basis] == Basis::none) return {real(column_dots(conj(u), moved))};

  Value turned = matmul(adjoint(u), moved);
  Value sums = as_row(s) + as_column(s);
  // A real skew matrix has no diagonal, so a zero singular value must not divide it.
  Value inverse_sums = convert(is_complex(dtype) ? 1 / sums : off_diagonal_reciprocals(sums), dtype);
  Value together = hermitian_part(turned) * inverse_gaps(s, dtype);
  Value apart = (turned - adjoint(turned)) * (inverse_sums * 0.5);
  Value du = matmul(u, together + apart);
  Value dv = matmul(v, together - apart);
  Value inverse_s = convert(as_row(1 / s), dtype);
  if (row_count(da) > rank) du = du + (moved - matmul(u, turned)) * inverse_s;
  if (column_count(da) > rank) dv = dv + (matmul(adjoint(da), u) - matmul(v, adjoint(turned))) * inverse_s;
  return {real(main_diagonal(turned)), completed_basis_tangent(results[1], du),
          adjoint(completed_basis_tangent(all_v, dv))};
}

/// For each vector, how fast a function changes as its phase turns, and the size of the terms of that rate. The vectors
/// are the columns of V, or those of U and the rows of Vᴴ, which turn in opposite senses.
std::pair<Value, Value> phase_dependence(const Values& vectors, const Tangents& cotangents) {
  const Size count = min(column_count(vectors.front()), row_count(vectors.back()));
  Value rate;
  Value scale;
  for (size_t i = 0; i < vectors.size(); ++i) {
    if (cotangents[i].is_zero()) continue;
    const Value product = vectors[i] * dense(cotangents[i]);
    const Value terms = slice_axis(i == 0 ? product : adjoint(product), product.rank() - 1, 0, count);
    rate = plus(rate, sum(imag(terms), {terms.rank() - 2}));
    scale = plus(scale, sum(abs(terms), {terms.rank() - 2}));
  }
  return {rate, scale};
}

/// Passes on the tangents of complex vectors, which are its first inputs; the vectors are the others. It lives only
/// between linearization and transposition.
constinit const Primitive kWhateverPhase{
    .name = "whatever_phase",
    .infer = [](const Values& inputs,
                const Attributes&) { return types_of(pick(inputs, range(std::ssize(inputs) / 2))); },
    .transpose =
        [](const Node& node, const Tangents& cotangents, const Flags&) {
          constexpr double kTolerance = 1e-2;
          const auto [rate, scale] = phase_dependence(omit(node.inputs(), range(std::ssize(cotangents))), cotangents);
          check(~(abs(rate) > kTolerance * (1 + scale)), Failure::value,
                "the function depends on the phase of a complex eigenvector or singular vector, which is arbitrary, "
                "so it has no gradient");
          return join(cotangents, Tangents(cotangents.size()));
        },
};

template <MatrixRule rule>
Tangents spectral_jvp(const Node& node, const Tangents& tangents, Mode mode) {
  Tangents results = apply_matrix_rule(rule, node, tangents);
  if (mode == Mode::forward || results.size() == 1 || !is_complex(node.types()[1].dtype)) return results;
  Values moves;
  for (const Tangent& result : omit(results, {0})) moves.push_back(result.value);
  moves = apply_all(kWhateverPhase, join(moves, omit(node.outputs(), {0})), {});
  for (size_t i = 0; i < moves.size(); ++i) results[i + 1].value = moves[i];
  return results;
}

Types eigen_types(const Value& a, DType values, DType vectors, Basis basis) {
  require_square_matrices(a);
  Types types{{values, batch_of(a, {row_count(a)})}};
  if (basis != Basis::none) types.push_back({vectors, a.shape()});
  return types;
}

Types svd_types(const Values& inputs, const Attributes& attributes) {
  const Value& a = inputs[0];
  require_matrices(a);
  Basis basis = attributes[attr::basis];
  Size rows = row_count(a);
  Size columns = column_count(a);
  Size rank = min(rows, columns);
  Types types{{real_dtype(a.dtype()), batch_of(a, {rank})}};
  if (basis == Basis::none) return types;
  types.push_back({a.dtype(), batch_of(a, {rows, basis == Basis::full ? rows : rank})});
  types.push_back({a.dtype(), batch_of(a, {basis == Basis::full ? columns : rank, columns})});
  return types;
}

}  // namespace

constinit const Primitive kEig{
    .name = "eig",
    .infer =
        [](const Values& inputs, const Attributes& a) {
          DType dtype = complex_dtype(inputs[0].dtype());
          return eigen_types(inputs[0], dtype, dtype, a[attr::basis]);
        },
    .jvp = spectral_jvp<eig_tangent>,
    .batch = batch_along_leading_axis,
};

Values eig(const Value& a, Basis basis) { return apply_all(kEig, {a}, {attr::basis(basis)}); }

constinit const Primitive kEigh{
    .name = "eigh",
    .infer =
        [](const Values& inputs, const Attributes& a) {
          return eigen_types(inputs[0], real_dtype(inputs[0].dtype()), inputs[0].dtype(), a[attr::basis]);
        },
    .jvp = spectral_jvp<eigh_tangent>,
    .batch = batch_along_leading_axis,
};

Values eigh(const Value& a, Basis basis) { return apply_all(kEigh, {a}, {attr::basis(basis)}); }

constinit const Primitive kSvd{
    .name = "svd",
    .infer = svd_types,
    .jvp = spectral_jvp<svd_tangent>,
    .batch = batch_along_leading_axis,
};

Values svd(const Value& a, Basis basis) { return apply_all(kSvd, {a}, {attr::basis(basis)}); }

}  // namespace plait::ir
