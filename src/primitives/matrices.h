#pragma once

#include "ir/primitive.h"

// The last two axes of a value as a matrix, and the others as a batch.

namespace plait::ir {

inline Size row_count(const Value& a) { return a.shape().end()[-2]; }
inline Size column_count(const Value& a) { return a.shape().back(); }
inline Shape batch_shape(const Value& a) { return {a.shape().begin(), a.shape().end() - 2}; }
/// `a`'s batch axes, followed by `item`.
Shape batch_of(const Value& a, const Shape& item);

Value transposed(const Value& a);
/// The conjugate transpose.
Value adjoint(const Value& a);
/// (A + Aᴴ) / 2.
Value hermitian_part(const Value& a);
/// The sum of the products of corresponding elements, which is the trace of Aᵀ B.
Value matrix_dot(const Value& a, const Value& b);

/// A batch of vectors as matrices of one row, or of one column.
Value as_row(const Value& v);
Value as_column(const Value& v);
/// The leading block, surrounded with zeros where it is larger than `a`.
Value resized(const Value& a, Size rows, Size columns);
Value main_diagonal(const Value& a);

/// For each element of a matrix, its column less its row.
Value diagonal_offsets(Size rows, Size columns);
/// Whether each element of `a`'s matrices is on the diagonal.
Value on_diagonal(const Value& a);
/// Ones on the diagonal.
Value identity_matrix(const Shape& shape, DType dtype);

/// Which part of a matrix holds a triangular one. A unit triangle has ones on its diagonal, whatever is stored there.
enum class Triangle : uint8_t { lower, upper, unit_lower, unit_upper };
constexpr bool is_lower(Triangle triangle) { return triangle == Triangle::lower || triangle == Triangle::unit_lower; }
constexpr bool is_unit(Triangle triangle) { return triangle >= Triangle::unit_lower; }

/// The elements that `triangle` reads, and zeros elsewhere. It is linear in `a`.
Value stored_part(const Value& a, Triangle triangle);
/// The triangular matrix itself.
Value triangular(const Value& a, Triangle triangle);

/// Row i of the result is row `order[i]` of `a`. The batch axes broadcast.
Value take_rows(const Value& a, const Value& order);
/// The inverse of `take_rows`, for an `order` that is a permutation.
Value put_rows(const Value& a, const Value& order);

}  // namespace plait::ir
