#include "ops/linalg/support.h"

namespace plait::linalg {
namespace {

/// Each element's position along the last axis, from 1.
ir::Value positions_in(const ir::Value& vectors) { return ir::iota(vectors.shape().back()) + 1; }

}  // namespace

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

void check_each_matrix(const ir::Value& ok, std::string_view problem) {
  std::string subject = "the matrix ";
  ir::Values details;
  for (int64_t axis = 0; axis + 1 < ok.rank(); ++axis) {
    subject += axis == 0 ? "at batch index [{}" : ", {}";
    details.push_back(ir::iota(ok.shape(), axis));
  }
  if (!details.empty()) subject += "] ";
  if (problem.find("{}") != std::string_view::npos) details.push_back(positions_in(ok));
  ir::check(ok, ir::Failure::linalg, subject.append(problem), details);
}

Tensor first_failure(const ir::Value& ok) {
  ir::Value none = ir::size_value(ok.shape().back() + 1);
  ir::Value first = ir::reduce(ir::select(ok, none, positions_in(ok)), {ok.rank() - 1}, ir::Combiner::min);
  return tensor_of(ir::convert(ir::select(first < none, first, 0), int32));
}

ir::Value nonzero_pivots(const ir::Lu& factors) { return ir::not_equal(ir::main_diagonal(factors.packed), 0); }

void check_nonsingular(const ir::Lu& factors) {
  check_each_matrix(nonzero_pivots(factors), "is singular: pivot {} of its LU factorization is zero");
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
  check_each_matrix(ir::equal(results[0], results[0]), "holds inf or NaN, or the iteration did not converge on it");
  return results;
}

Tensor omitted(DType dtype) { return tensor_of(ir::zeros({dtype, {0}})); }

}  // namespace plait::linalg
