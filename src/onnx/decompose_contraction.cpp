// Contractions as matrix products.

#include "onnx/decompose.h"
#include "onnx/labelled.h"
#include "primitives/matrices.h"

namespace plait::onnx {
namespace {

using namespace ir;

/// Where the axes lie the other way round, it ends in a transpose that a runtime can fuse into the product.
Value as_matrices(const Labelled& x, const Ints& batch, const Ints& rows, const Ints& columns) {
  const bool is_turned = !rows.empty() && !columns.empty() && x.axes_of(columns).back() < x.axes_of(rows).back();
  const std::vector<Ints> lead = batch.empty() ? std::vector<Ints>() : std::vector<Ints>{batch};
  return is_turned ? transposed(x.grouped(join(lead, {columns, rows}))) : x.grouped(join(lead, {rows, columns}));
}

Value spread(const Labelled& x, const Ints& all, const Shape& space) {
  const Labelled whole{{}, all};
  const Ints present = whole.in_own_order(x.labels);
  return broadcast(x.arranged(present), space, whole.axes_of(present));
}

Value product(const Labelled& a, const Labelled& b, const Ints& result, const Shape& shape) {
  const Roles roles(a.labels, b.labels, result);
  if (!roles.rows.empty() && !roles.columns.empty() &&
      position(result, roles.columns[0]) < position(result, roles.rows[0])) {
    return product(b, a, result, shape);
  }
  const Shape depth = a.shape_of(roles.summed);
  if (is_one(numel(depth)) || (is_one(numel(a.shape_of(roles.rows))) && is_one(numel(b.shape_of(roles.columns))))) {
    const Ints all = join(result, roles.summed);
    const Shape space = join(shape, depth);
    return sum(spread(a, all, space) * spread(b, all, space), range(std::ssize(result), std::ssize(all)));
  }
  // The order inside each group of axes is that in which the operands lie, the larger one first.
  const Labelled& larger = estimate(numel(a.value.shape())) >= estimate(numel(b.value.shape())) ? a : b;
  const Ints batch = larger.in_own_order(roles.batch), summed = larger.in_own_order(roles.summed);
  const Ints rows = a.in_own_order(roles.rows), columns = b.in_own_order(roles.columns);
  const Value matrices =
      apply(kMatrixProduct, {as_matrices(a, batch, rows, summed), as_matrices(b, batch, summed, columns)});
  const Ints left = join(batch, rows);
  return Labelled{reshape(matrices, join(a.shape_of(left), b.shape_of(columns))), join(left, columns)}.arranged(result);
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
  const Labelled a{node.input(0), node[attr::left]}, b{node.input(1), node[attr::right]};
  return {product(a.untransposed(), b.untransposed(), node[attr::result], node.types()[0].shape)};
}

}  // namespace plait::onnx
