#include "primitives/matrix_family.h"

namespace plait::ir {
namespace {

Types shared_square_type(const Values& inputs, const Attributes& /*attributes*/) {
  require_square_matrices(inputs[0]);
  for (const Value& x : inputs) {
    require_dtype(x.dtype(), inputs[0].dtype());
    require_shape(x.shape(), inputs[0].shape());
  }
  return {inputs[0].type()};
}

Value exp_derivative(const Value& a, const Value& direction) { return apply(kMatrixExpDerivative, {a, direction}); }

Values exp_tangent(const Node& node, const Values& t) { return {exp_derivative(node.input(0), t[0])}; }

/// [[diagonal, corner], [0, diagonal]].
Value block_triangle(const Value& diagonal, const Value& corner) {
  int64_t last = diagonal.rank() - 1;
  return concat({concat({diagonal, corner}, last), concat({zeros(diagonal.type()), diagonal}, last)}, last - 1);
}

/// The derivative at A along E is the corner of the exponential of [[A, E], [0, A]], so its own derivative is the
/// corner of a first derivative.
Values exp_derivative_tangent(const Node& node, const Values& t) {
  const Value& a = node.input(0);
  Value by_matrix;
  if (t[0]) {
    Value blocks = exp_derivative(block_triangle(a, node.input(1)), block_triangle(t[0], zeros(a.type())));
    Size n = row_count(a);
    by_matrix = slice_axis(slice_axis(blocks, a.rank() - 2, 0, n), a.rank() - 1, n, n);
  }
  return {plus(by_matrix, t[1] ? exp_derivative(a, t[1]) : Value())};
}

Values cofactor_derivative_tangent(const Node& node, const Values& t) {
  Value total = t[0] ? ir::apply(kCofactorDerivative, join(node.inputs(), {t[0]})) : Value();
  for (int64_t i = 1; i < std::ssize(t); ++i) {
    if (t[i]) total = plus(total, ir::apply(kCofactorDerivative, placed(node.inputs(), {i}, {t[i]})));
  }
  return {total};
}

}  // namespace

constinit const Primitive kMatrixExp{
    .name = "matrix_exp",
    .infer = shared_square_type,
    .jvp = matrix_jvp<exp_tangent>,
    .batch = batch_along_leading_axis,
};

Value matrix_exp(const Value& a) { return apply(kMatrixExp, {a}); }

constinit const Primitive kMatrixExpDerivative{
    .name = "matrix_exp_derivative",
    .infer = shared_square_type,
    .jvp = matrix_jvp<exp_derivative_tangent>,
    .transpose = [](const Node& node, const Tangents& ct, const Flags& linear) -> Tangents {
      require_linear(!linear[0], node);
      return {{}, each_matrix(ct[0], [&](const Value& x) { return exp_derivative(transposed(node.input(0)), x); })};
    },
    .batch = batch_along_leading_axis,
};

constinit const Primitive kCofactorDerivative{
    .name = "cofactor_derivative",
    .infer = shared_square_type,
    .jvp = matrix_jvp<cofactor_derivative_tangent>,
    // A derivative of the determinant is symmetric in its directions, of which the cotangent is one.
    .transpose =
        [](const Node& node, const Tangents& ct, const Flags& linear) {
          require_linear(!linear[0] && std::count(linear.begin(), linear.end(), true) == 1, node);
          int64_t which = std::find(linear.begin(), linear.end(), true) - linear.begin();
          Tangents cotangents(linear.size());
          cotangents[which] = each_matrix(ct[0], [&](const Value& x) {
            return ir::apply(kCofactorDerivative, placed(node.inputs(), {which}, {x}));
          });
          return cotangents;
        },
    .batch = batch_along_leading_axis,
};

Value cofactor_derivative(const Value& a, const Value& direction) { return apply(kCofactorDerivative, {a, direction}); }

}  // namespace plait::ir
