#pragma once

#include "plait/ops/arguments.h"
#include "plait/ops/conversion.h"
#include "primitives/builder.h"
#include "primitives/rules.h"
#include "tensor/operation.h"

// What decompositions share: PyTorch's rules for dimensions, dtypes, indices and writes.

namespace plait {

// Dimensions.

/// `dim` of `tensor`, wrapped, or `IndexError`, for a 0-d tensor too.
int64_t existing_axis(const Tensor& tensor, int64_t dim);
/// `dim` in [0, rank), or `IndexError`. As in PyTorch, a 0-d tensor takes 0 and -1.
int64_t wrap_dim(int64_t dim, int64_t rank);
/// Each wrapped, in the given order. Throws if one repeats.
Ints wrap_dims(const Ints& dims, int64_t rank);
/// The ascending axes that a reduction over `dims` removes: all for an empty list, and none of a 0-d tensor.
Ints reduced_axes(const Ints& dims, int64_t rank);
/// `reduced`, the result of removing `axes`, with those back at size 1 if `keepdim`.
ir::Value keep_dims(const ir::Value& reduced, const Ints& axes, bool keepdim = true);
/// `reduced`, the result of removing `axes` from `shape`, repeated along them.
ir::Value spread(const ir::Value& reduced, const Shape& shape, const Ints& axes);
/// A 0-d value as a vector of one element; any other as it is.
ir::Value at_least_vector(const ir::Value& x);
/// `x` broadcast to `shape`, or a `ShapeError` that calls it `name`.
ir::Value broadcast_argument(const ir::Value& x, std::string_view name, const Shape& shape);

/// Throw a `ShapeError` that calls the tensor `name`.
void require_rank(const Tensor& tensor, std::string_view name, int64_t rank);
void require_min_rank(const Tensor& tensor, std::string_view name, int64_t rank);
/// Throws an `IndexError` if one of `axes` is empty.
void require_elements(const Shape& shape, const Ints& axes);

// Dtypes. `result_type` and `can_cast` are in conversion.h.

/// The dtype that `number` has on its own: bool, int64, or the default precision.
DType default_dtype_for(Scalar number);
/// `dtype` if it is floating or complex, else the default dtype.
DType inexact_dtype(DType dtype);
/// The elements as `dtype`. A bare number becomes a literal.
ir::Value value_as(const Tensor& tensor, DType dtype);
/// The elements as `compute_dtype(dtype)`. An operator widens its inputs, computes, and rounds once, with
/// `ir::convert`.
ir::Value widened(const Tensor& tensor, DType dtype);
ir::Value widened(const Tensor& tensor);

/// Throw a `TypeError` that calls the tensor `name`.
void require_floating(const Tensor& tensor, std::string_view name = "input");
/// Floating or complex.
void require_inexact(const Tensor& tensor, std::string_view name = "input");
/// Anything but complex.
void require_real(const Tensor& tensor, std::string_view name = "input");
void require_dtype(const Tensor& tensor, std::string_view name, DType dtype);
void require_same_dtype(const Tensor& a, std::string_view a_name, const Tensor& b, std::string_view b_name);
/// Throws if an element of `dtype` cannot hold `number`.
void require_representable(Scalar number, DType dtype);
/// Throws unless `number`, called `name`, is of a kind that can scale elements of `dtype`.
void require_factor(Scalar number, std::string_view name, DType dtype);
/// Throws if `value` is a bare number that an element of `dtype` cannot hold, or a tensor with dimensions.
ir::Value fill_value_as(const Tensor& value, DType dtype);

// Values.

ir::Value is_nan(const ir::Value& x);
using ir::is_finite;
/// |x|², real, and smooth at 0.
ir::Value squared_magnitude(const ir::Value& x);
/// The `degree`th root of a sum of powers. Where it is 0 so are its derivatives, but for the second of a square root,
/// which is NaN.
ir::Value norm_root(const ir::Value& total, double degree);
/// `x` times `factor`; `x` itself if that is 1.
ir::Value scaled(const ir::Value& x, Scalar factor);
/// The mean over `axes`, which ascend, of a floating or complex value.
ir::Value mean_over(const ir::Value& x, const Ints& axes);
/// log(exp(a) + exp(b)), without overflow.
ir::Value log_add_exp(const ir::Value& a, const ir::Value& b);
/// log(sum(exp(x))) over `axes`, which ascend, without overflow. A row that is all -inf has derivative 0.
ir::Value log_sum_exp(const ir::Value& x, const Ints& axes);
/// The first position of the maximum or minimum along `axis`, which is removed. NaN wins.
ir::Value extreme_position(const ir::Value& x, int64_t axis, ir::Combiner extreme);

// Elementwise operators.

using UnaryRule = ir::Value (*)(const ir::Value&);
using BinaryRule = ir::Value (*)(const ir::Value&, const ir::Value&);

/// The operator `name`, which applies `rule` to the elements widened for `dtype`, and rounds the result to it.
Tensor map_elements(std::string_view name, DType dtype, const Tensor& input, UnaryRule rule);
Tensor map_elements(std::string_view name, DType dtype, const Tensor& input, const Tensor& other, BinaryRule rule);

// Indices.

/// Whether an index may count from the end.
enum class Negative : uint8_t { invalid, wraps };

/// The integer `index` as int64 in [0, size), with a run-time check that throws `IndexError`.
ir::Value checked_index(const Tensor& index, Size size, Negative negative = Negative::invalid);
/// The element of a 0-d integer tensor, if reading it ties no trace to data. It can then name a view.
std::optional<Size> fixed_integer(const Tensor& tensor);
/// `index` in [0, size), counting from the end if it is negative, or `IndexError`.
Size wrap_index(Size index, Size size);
/// The elements of `input` at `positions` along `axis`, where a 0-d input counts as a vector, and those positions.
/// Without `keepdim` there is one position in each line, and the axis is removed.
TensorPair elements_at(const Tensor& input, const ir::Value& positions, int64_t axis, bool keepdim = true);

// Writes.

/// Writes `result` into `target` and returns that, as every in-place form and `out=` do: the shapes are equal, and
/// `can_cast` allows the conversion.
Tensor write_result(const Tensor& target, const Tensor& result);

}  // namespace plait
