#include "primitives/matrices.h"

#include "primitives/builder.h"
#include "primitives/rules.h"

namespace plait::ir {
namespace {

/// Matrices and vectors, broadcast along their batch axes.
std::pair<Value, Value> with_one_batch(const Value& a, const Value& v) {
  Shape batch = broadcast_shapes(batch_shape(a), omit(v.shape(), {v.rank() - 1}));
  return {broadcast_to(a, join(batch, {row_count(a), column_count(a)})),
          broadcast_to(v, join(batch, {v.shape().back()}))};
}

}  // namespace

Shape batch_of(const Value& a, const Shape& item) { return join(batch_shape(a), item); }

Value transposed(const Value& a) { return move_axis(a, a.rank() - 1, a.rank() - 2); }

Value adjoint(const Value& a) { return conj(transposed(a)); }

Value hermitian_part(const Value& a) { return (a + adjoint(a)) * 0.5; }

Value matrix_dot(const Value& a, const Value& b) {
  return contract(a, range(a.rank()), b, range(a.rank()), range(a.rank() - 2));
}

Value as_row(const Value& v) { return reshape(v, inserted(v.shape(), v.rank() - 1, 1)); }

Value as_column(const Value& v) { return reshape(v, inserted(v.shape(), v.rank(), 1)); }

Value resized(const Value& a, Size rows, Size columns) {
  Shape origin(a.rank(), 0);
  Ints steps(a.rank(), 1);
  Value block = slice(a, origin, batch_of(a, {min(rows, row_count(a)), min(columns, column_count(a))}), steps);
  Shape shape = batch_of(a, {rows, columns});
  return provably_equal(block.shape(), shape) ? block : update_slice(zeros({a.dtype(), shape}), block, origin, steps);
}

Value main_diagonal(const Value& a) {
  Size length = min(row_count(a), column_count(a));
  return diagonal(resized(a, length, length), a.rank() - 2, a.rank() - 1);
}

Value diagonal_offsets(Size rows, Size columns) { return iota({rows, columns}, 1) - iota({rows, columns}, 0); }

Value on_diagonal(const Value& a) { return equal(diagonal_offsets(row_count(a), column_count(a)), 0); }

Value identity_matrix(const Shape& shape, DType dtype) {
  return broadcast_to(convert(equal(diagonal_offsets(shape.end()[-2], shape.back()), 0), dtype), shape);
}

Value stored_part(const Value& a, Triangle triangle) {
  Value offsets = diagonal_offsets(row_count(a), column_count(a));
  int nearest = is_unit(triangle) ? 1 : 0;
  return select(is_lower(triangle) ? offsets <= -nearest : offsets >= nearest, a, 0);
}

Value triangular(const Value& a, Triangle triangle) {
  Value part = stored_part(a, triangle);
  return is_unit(triangle) ? select(on_diagonal(a), 1, part) : part;
}

Value take_rows(const Value& a, const Value& order) {
  auto [rows, index] = with_one_batch(a, order);
  return gather(rows, index, index.rank() - 1, Unread::zero);
}

Value put_rows(const Value& a, const Value& order) {
  auto [rows, index] = with_one_batch(a, order);
  return scatter(zeros(rows.type()), index, rows, index.rank() - 1, Combiner::add);
}

}  // namespace plait::ir
