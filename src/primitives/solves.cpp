#include "primitives/matrix_family.h"

// In both primitives here the last input is the right-hand side, and the others describe the matrix.

namespace plait::ir {
namespace {

Types solution_type(const Values& inputs, const Attributes& /*attributes*/) {
  const Value& a = inputs.front();
  const Value& b = inputs.back();
  require_square_matrices(a);
  require_matrices(b);
  require_dtype(b.dtype(), a.dtype());
  require_shape(b.shape(), batch_of(a, {row_count(a), column_count(b)}));
  return {b.type()};
}

/// Applies a solving primitive to inputs whose batch axes broadcast. Where only the right-hand side varies along an
/// axis, that axis joins its columns, so that no matrix is repeated.
Value solve_broadcasting(const Primitive& primitive, Values inputs, const Attributes& attributes) {
  require_matrices(inputs.front());
  require_matrices(inputs.back());
  Shape own = batch_shape(inputs.front());
  if (provably_equal(own, batch_shape(inputs.back()))) return ir::apply(primitive, std::move(inputs), attributes);

  Shape batch = broadcast_shapes(own, batch_shape(inputs.back()));
  auto rank = std::ssize(batch);
  Shape aligned = join(Shape(rank - own.size(), 1), own);
  Ints shared;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (aligned[axis] == 1) shared.push_back(axis);
  }
  Shape kept = omit(batch, shared);
  Value b = std::move(inputs.back());
  inputs.pop_back();
  for (Value& x : inputs) x = reshape(x, join(kept, Shape(x.shape().begin() + std::ssize(own), x.shape().end())));

  Ints order = join(join(complement(shared, rank), {rank}), join(shared, {rank + 1}));
  Value arranged = transpose(broadcast_to(b, join(batch, {row_count(b), column_count(b)})), order);
  inputs.push_back(reshape(arranged, join(kept, {row_count(b), numel(pick(batch, shared)) * column_count(b)})));
  Value x = ir::apply(primitive, std::move(inputs), attributes);
  return transpose(reshape(x, arranged.shape()), inverse_permutation(order));
}

/// The solution of `node`'s system, or of the transposed one, for another right-hand side.
Value solve_again(const Node& node, const Value& b, bool transpose = false) {
  Values inputs = node.inputs();
  inputs.back() = b;
  return ir::apply(node.primitive(), std::move(inputs),
                   node.attributes().with(attr::transposed(node[attr::transposed] != transpose)));
}

/// dX = A⁻¹ (dB - dA X).
Values solution_tangent(const Node& node, const Values& t) {
  Value by_matrix;
  if (Value da = t.front()) {
    if (node.is(kTriangularSolve)) da = stored_part(da, node[attr::triangle]);
    by_matrix = matmul(node[attr::transposed] ? transposed(da) : da, -node.output());
  }
  Value residual = plus(t.back(), by_matrix);
  return {residual ? solve_again(node, residual) : residual};
}

Tangents transpose_solution(const Node& node, const Tangents& ct, const Flags& linear) {
  require_linear(std::count(linear.begin(), linear.end() - 1, true) == 0, node);
  Tangents cotangents(linear.size());
  cotangents.back() = each_matrix(ct[0], [&](const Value& b) { return solve_again(node, b, /*transpose=*/true); });
  return cotangents;
}

Values batch_solution(const Node& node, const Values& inputs, const Flags& batched, Size size) {
  bool shares_matrix = std::count(batched.begin(), batched.end() - 1, true) == 0;
  return {solve_broadcasting(node.primitive(), shares_matrix ? inputs : with_batch_axis(inputs, batched, size),
                             node.attributes())};
}

}  // namespace

constinit const Primitive kTriangularSolve{
    .name = "triangular_solve",
    .infer = solution_type,
    .jvp = matrix_jvp<solution_tangent>,
    .transpose = transpose_solution,
    .batch = batch_solution,
};

Value triangular_solve(const Value& a, Triangle triangle, const Value& b, bool transposed) {
  return solve_broadcasting(kTriangularSolve, {a, b}, {attr::triangle(triangle), attr::transposed(transposed)});
}

constinit const Primitive kSolve{
    .name = "solve",
    .infer =
        [](const Values& inputs, const Attributes& attributes) {
          Types types = solution_type(inputs, attributes);
          require_dtype(inputs[1].dtype(), inputs[0].dtype());
          require_shape(inputs[1].shape(), inputs[0].shape());
          require_dtype(inputs[2].dtype(), int64);
          require_shape(inputs[2].shape(), batch_of(inputs[0], {row_count(inputs[0])}));
          return types;
        },
    .jvp = matrix_jvp<solution_tangent>,
    .transpose = transpose_solution,
    .batch = batch_solution,
};

Value solve(const Value& a, const Lu& factors, const Value& b, bool transposed) {
  return solve_broadcasting(kSolve, {a, factors.packed, factors.pivots, b}, {attr::transposed(transposed)});
}

}  // namespace plait::ir
