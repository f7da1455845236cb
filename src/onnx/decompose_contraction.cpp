// Contractions as matrix products.

#include "onnx/decompose.h"
#include "primitives/indexed.h"
#include "primitives/matrices.h"
#include "primitives/rules.h"

namespace plait::onnx {
namespace {

using namespace ir;

/// Where the axes lie the other way round, it ends in a transpose that a runtime can fuse into the product.
Value as_matrices(const Indexed& x, const Ints& batch, const Ints& rows, const Ints& columns) {
  const bool is_turned =
      !rows.empty() && !columns.empty() && positions(x.labels, columns).back() < positions(x.labels, rows).back();
  const std::vector<Ints> lead = batch.empty() ? std::vector<Ints>() : std::vector<Ints>{batch};
  return is_turned ? transposed(grouped(x, join(lead, {columns, rows}))) : grouped(x, join(lead, {rows, columns}));
}

Value product(const Indexed& a, const Indexed& b, const Ints& result, const Shape& shape) {
  const Roles roles(a.labels, b.labels, result);
  if (!roles.rows.empty() && !roles.columns.empty() &&
      position(result, roles.columns[0]) < position(result, roles.rows[0])) {
    return product(b, a, result, shape);
  }
  const Shape depth = a.extents(roles.summed);
  if (is_one(numel(depth)) || (is_one(numel(a.extents(roles.rows))) && is_one(numel(b.extents(roles.columns))))) {
    const Ints all = join(result, roles.summed);
    const Shape space = join(shape, depth);
    return sum(place(a, all, space) * place(b, all, space), range(std::ssize(result), std::ssize(all)));
  }
  // The order inside each group of axes is that in which the operands lie, the larger one first.
  const Indexed& larger = estimate(numel(a.value.shape())) >= estimate(numel(b.value.shape())) ? a : b;
  const Ints batch = both(larger.labels, roles.batch), summed = both(larger.labels, roles.summed);
  const Ints rows = both(a.labels, roles.rows), columns = both(b.labels, roles.columns);
  const Value matrices =
      apply(kMatrixProduct, {as_matrices(a, batch, rows, summed), as_matrices(b, batch, summed, columns)});
  const Ints left = join(batch, rows);
  return arranged({reshape(matrices, join(a.extents(left), b.extents(columns))), join(left, columns)}, result);
}

}  // namespace

constinit const Primitive kMatrixProduct{
    .name = "matrix_product",
    .infer =
        [](const Values& x, const Attributes&) {
          return Types{{x[0].dtype(), batch_of(x[0], {row_count(x[0]), column_count(x[1])})}};
        },
};

Values decompose_contraction(const Node& node) {
  if (!node.is(kContract)) return {};
  const Indexed a{node.input(0), node[attr::left]}, b{node.input(1), node[attr::right]};
  return {product(untransposed(a), untransposed(b), node[attr::result], node.types()[0].shape)};
}

}  // namespace plait::onnx
