#include "ops/linalg/support.h"

namespace plait::linalg {

ir::Value matrices(const Tensor& tensor, std::string_view name) {
  require_min_rank(tensor, name, 2);
  require<TypeError>(is_inexact(tensor.dtype()) && !is_half(tensor.dtype()),
                     "expected {} to be float32, float64, complex64 or complex128, but got {}", name, tensor.dtype());
  return value_of(tensor);
}

ir::Value square_matrices(const Tensor& tensor, std::string_view name) {
  require_square(tensor, name);
  return matrices(tensor, name);
}

void require_square(const Tensor& tensor, std::string_view name) {
  require_min_rank(tensor, name, 2);
  require<ShapeError>(tensor.size(-2) == tensor.size(-1), "expected {} to hold square matrices, but got shape {}", name,
                      tensor.shape());
}

bool holds_vectors(const Tensor& b, const ir::Value& a) {
  return b.dim() == 1 || b.shape() == omit(a.shape(), {a.rank() - 1});
}

ir::Value without_last_axis(const ir::Value& x) { return ir::reshape(x, omit(x.shape(), {x.rank() - 1})); }

ir::Value first_failure(const ir::Value& ok) {
  Size length = ok.shape().back();
  ir::Value none = ir::size_value(length + 1, int32);
  ir::Value positions = ir::convert(ir::iota(length) + 1, int32);
  ir::Value first = ir::reduce(ir::select(ok, none, positions), {ok.rank() - 1}, ir::Combiner::min);
  return ir::select(first < none, first, 0);
}

ir::Value first_zero_pivot(const ir::Lu& factors) {
  return first_failure(ir::not_equal(ir::main_diagonal(factors.packed), 0));
}

void check_nonsingular(const ir::Lu& factors) {
  ir::Value info = first_zero_pivot(factors);
  ir::check(ir::equal(info, 0), ir::Failure::linalg,
            "expected each matrix in the batch to be invertible, but one is singular: its pivot {} is zero", {info});
}

ir::Value checked_pivots(const Tensor& pivots, const ir::Value& packed) {
  require_dtype(pivots, "the pivots", int32);
  Size rows = ir::row_count(packed);
  Shape expected = ir::batch_of(packed, {min(rows, ir::column_count(packed))});
  require<ShapeError>(pivots.shape() == expected, "expected pivots of shape {} for factors of shape {}, but got {}",
                      expected, packed.shape(), pivots.shape());
  ir::Value swaps = value_as(pivots, int64);
  ir::Value last = ir::size_value(rows);
  ir::check((swaps >= 1) & (swaps <= last), ir::Failure::value, "expected pivots from 1 to {}, but got {}",
            {last, swaps});
  return swaps - 1;
}

ir::Values checked_spectrum(ir::Values (*primitive)(const ir::Value&, ir::Basis), const ir::Value& a, ir::Basis basis) {
  ir::Values results = primitive(a, basis);
  const ir::Value& values = results[0];
  ir::check(ir::reduce(ir::equal(values, values), {values.rank() - 1}, ir::Combiner::min), ir::Failure::linalg,
            "expected each matrix in the batch to be finite, but one holds inf or NaN, or did not converge");
  return results;
}

Tensor omitted(DType dtype) { return tensor_of(ir::zeros({dtype, {0}})); }

}  // namespace plait::linalg
