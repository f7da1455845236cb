#include "ops/support.h"

#include <cmath>
#include <limits>

#include "ops/pure.h"
#include "tensor/views.h"
#include "transforms/custom_call.h"

namespace plait {
namespace {

using ir::Combiner;
using ir::Value;
using ir::Values;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// As in PyTorch, an unsigned dtype also holds the negatives of its values, which wrap.
bool can_hold(DType dtype, Scalar number) {
  if (dtype == bool_) return true;
  const std::complex<double> exact = number.to_complex();
  if (!is_complex(dtype) && exact.imag() != 0) return false;
  if (is_inexact(dtype)) {
    const std::complex<double> rounded = number.rounded_to(dtype).to_complex();
    return std::isinf(rounded.real()) == std::isinf(exact.real()) &&
           std::isinf(rounded.imag()) == std::isinf(exact.imag());
  }
  if (dtype == int64 && number.dtype() == int64) return true;
  const double largest = ir::identity_of(Combiner::min, dtype).to_double();
  return exact.real() <= largest && exact.real() >= (dtype == uint8 ? -largest : -largest - 1);
}

}  // namespace

int64_t existing_axis(const Tensor& tensor, int64_t dim) {
  require<IndexError>(tensor.dim() > 0, "a 0-d tensor has no dimension {}", dim);
  return wrap_dim(dim, tensor.dim());
}

int64_t wrap_dim(int64_t dim, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  require<IndexError>(dim >= -count && dim < count, "dimension {} is out of range: expected one in [{}, {}]", dim,
                      -count, count - 1);
  return dim < 0 ? dim + count : dim;
}

Ints wrap_dims(const Ints& dims, int64_t rank) {
  Ints axes;
  axes.reserve(dims.size());
  for (int64_t dim : dims) {
    const int64_t axis = wrap_dim(dim, rank);
    require<ValueError>(!contains(axes, axis), "dimension {} appears more than once in {}", axis, dims);
    axes.push_back(axis);
  }
  return axes;
}

Ints reduced_axes(const Ints& dims, int64_t rank) {
  Ints axes = wrap_dims(dims, rank);
  if (axes.empty() || rank == 0) return range(rank);
  std::ranges::sort(axes);
  return axes;
}

Value keep_dims(const Value& reduced, const Ints& axes, bool keepdim) {
  if (!keepdim) return reduced;
  Shape shape = reduced.shape();
  for (int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return ir::reshape(reduced, shape);
}

Value spread(const Value& reduced, const Shape& shape, const Ints& axes) {
  return ir::broadcast(reduced, shape, complement(axes, std::ssize(shape)));
}

Value at_least_vector(const Value& x) { return x.rank() == 0 ? ir::reshape(x, {1}) : x; }

Value broadcast_argument(const Value& x, std::string_view name, const Shape& shape) {
  bool fits = x.rank() <= std::ssize(shape);
  for (int64_t back = 1; fits && back <= x.rank(); ++back) {
    const Size size = x.shape().end()[-back];
    fits = ir::is_one(size) || size == shape.end()[-back] || size == 1;
  }
  require<ShapeError>(fits, "{} of shape {} does not broadcast to {}", name, x.shape(), shape);
  return ir::broadcast_to(x, shape);
}

void require_rank(const Tensor& tensor, std::string_view name, int64_t rank) {
  require<ShapeError>(tensor.dim() == rank, "expected {} to be {}-d, but its shape is {}", name, rank, tensor.shape());
}

void require_min_rank(const Tensor& tensor, std::string_view name, int64_t rank) {
  require<ShapeError>(tensor.dim() >= rank, "expected {} to be at least {}-d, but its shape is {}", name, rank,
                      tensor.shape());
}

void require_elements(const Shape& shape, const Ints& axes) {
  for (int64_t axis : axes) {
    require<IndexError>(shape[axis] != 0, "dimension {} of shape {} has no element to choose", axis, shape);
  }
}

DType default_dtype_for(Scalar number) {
  if (number.dtype() == complex128) return complex_dtype(default_dtype());
  return number.dtype() == float64 ? default_dtype() : number.dtype();
}

DType inexact_dtype(DType dtype) { return is_inexact(dtype) ? dtype : default_dtype(); }

Value value_as(const Tensor& tensor, DType dtype) {
  if (const std::optional<Scalar> number = bare_number(tensor)) return ir::literal(*number, dtype);
  return ir::convert(value_of(tensor), dtype);
}

Value widened(const Tensor& tensor, DType dtype) { return value_as(tensor, compute_dtype(dtype)); }

Value widened(const Tensor& tensor) { return widened(tensor, tensor.dtype()); }

void require_floating(const Tensor& tensor, std::string_view name) {
  require<TypeError>(is_floating(tensor.dtype()), "expected {} to be floating, but it is {}", name, tensor.dtype());
}

void require_inexact(const Tensor& tensor, std::string_view name) {
  require<TypeError>(is_inexact(tensor.dtype()), "expected {} to be floating or complex, but it is {}", name,
                     tensor.dtype());
}

void require_real(const Tensor& tensor, std::string_view name) {
  require<TypeError>(!is_complex(tensor.dtype()), "expected {} to be real, but it is {}", name, tensor.dtype());
}

void require_dtype(const Tensor& tensor, std::string_view name, DType dtype) {
  require<TypeError>(tensor.dtype() == dtype, "expected {} to be {}, but it is {}", name, dtype, tensor.dtype());
}

void require_same_dtype(const Tensor& a, std::string_view a_name, const Tensor& b, std::string_view b_name) {
  require<TypeError>(a.dtype() == b.dtype(), "expected {} and {} to have the same dtype, but got {} and {}", a_name,
                     b_name, a.dtype(), b.dtype());
}

void require_representable(Scalar number, DType dtype) {
  require<ValueError>(can_hold(dtype, number), "the value {} cannot be converted to {} without overflow", number,
                      dtype);
}

void require_factor(Scalar number, std::string_view name, DType dtype) {
  const bool fits =
      number.dtype() == bool_ ? dtype == bool_ : number.dtype() == int64 || can_cast(number.dtype(), dtype);
  require<TypeError>(fits, "{}={} cannot scale elements of {}", name, number, dtype);
}

Value fill_value_as(const Tensor& value, DType dtype) {
  require_rank(value, "the value", 0);
  if (const std::optional<Scalar> number = bare_number(value)) require_representable(*number, dtype);
  return value_as(value, dtype);
}

Value is_nan(const Value& x) { return is_inexact(x.dtype()) ? not_equal(x, x) : ir::full(x.shape(), false, bool_); }

Value squared_magnitude(const Value& x) {
  if (!is_complex(x.dtype())) return x * x;
  const Value re = real(x);
  const Value im = imag(x);
  return re * re + im * im;
}

Value norm_root(const Value& total, double degree) {
  if (degree == 1) return total;
  auto body = [degree](const Values& in) { return Values{degree == 2 ? sqrt(in[0]) : pow(in[0], 1 / degree)}; };
  auto jvp = [degree](const Values& in, const Values& out, const Values& tangents) {
    const Value at_zero = equal(out[0], 0);
    const Value slope = degree == 2 ? 0.5 / select(at_zero, 1, out[0]) : out[0] / (degree * select(at_zero, 1, in[0]));
    // At zero the subgradient is 0. The square of a Euclidean norm has a Hessian there, which a second derivative of 0
    // would silently get wrong, so that subgradient is the root of the result, whose derivative is not finite.
    return Values{tangents[0] * (degree == 2 ? select(at_zero, sqrt(out[0]), slope) : select(at_zero, 0, slope))};
  };
  return ir::custom_call(body, {total}, {.name = "norm_root", .jvp = jvp})[0];
}

Value scaled(const Value& x, Scalar factor) { return factor.to_complex() == 1.0 ? x : x * factor; }

Value mean_over(const Value& x, const Ints& axes) {
  return axes.empty() ? x : sum(x, axes) / ir::size_value(numel(pick(x.shape(), axes)), x.dtype());
}

// Both orders are smooth at a tie, so the choice between them costs no derivative of any order.
Value log_add_exp(const Value& a, const Value& b) {
  const Value a_leads = real(a) >= real(b);
  const Value high = select(a_leads, a, b);
  const Value low = select(a_leads, b, a);
  const Value same_infinity = equal(real(a), real(b)) & ~is_finite(real(a));
  return high + log1p(exp(select(same_infinity, 0, low - high)));
}

Value log_sum_exp(const Value& x, const Ints& axes) {
  if (axes.empty() && !is_complex(x.dtype())) return x;
  const Value peak = reduce(detach(real(x)), axes, Combiner::max);
  const Value shift = convert(select(is_finite(peak), peak, 0), x.dtype());
  const Value total = sum(exp(x - spread(shift, x.shape(), axes)), axes);
  return log(select(equal(peak, -kInfinity), 1, total)) + convert(peak, x.dtype());
}

Value extreme_position(const Value& x, int64_t axis, Combiner extreme) {
  const Value hit = equal(x, spread(reduce(x, {axis}, extreme), x.shape(), {axis})) | is_nan(x);
  return reduce(select(hit, ir::iota(x.shape(), axis), ir::size_value(x.shape()[axis])), {axis}, Combiner::min);
}

Tensor map_elements(std::string_view name, DType dtype, const Tensor& input, UnaryRule rule) {
  const auto body = [](DType dtype, const Tensor& x, UnaryRule rule) {
    return convert(rule(widened(x, dtype)), dtype);
  };
  return pure_operation(name, body, dtype, input, rule);
}

Tensor map_elements(std::string_view name, DType dtype, const Tensor& input, const Tensor& other, BinaryRule rule) {
  const auto body = [](DType dtype, const Tensor& x, const Tensor& y, BinaryRule rule) {
    const Value a = widened(x, dtype);
    return convert(rule(a, widened(y, dtype)), dtype);
  };
  return pure_operation(name, body, dtype, input, other, rule);
}

Value checked_index(const Tensor& index, Size size, Negative negative) {
  require<TypeError>(is_integer(index.dtype()), "expected integer indices, but got {}", index.dtype());
  const Value given = value_as(index, int64);
  const Value count = ir::size_value(size);
  const Value position = negative == Negative::wraps ? select(given < 0, given + count, given) : given;
  ir::check((position >= 0) & (position < count), ir::Failure::index, "index {} is out of range for size {}",
            {given, count});
  return position;
}

std::optional<Size> fixed_integer(const Tensor& tensor) {
  if (tensor.dim() > 0 || !is_integer(tensor.dtype())) return std::nullopt;
  if (is_tracing() && !value_of(tensor).node().is_constant()) return std::nullopt;
  return tensor.item<int64_t>();
}

Size wrap_index(Size index, Size size) {
  const Size position = index < 0 ? index + size : index;
  require<IndexError>(position >= 0 && position < size, "index {} is out of range for size {}", index, size);
  return position;
}

TensorPair elements_at(const Tensor& input, const Value& positions, int64_t axis, bool keepdim) {
  const Value elements = take_along(at_least_vector(value_of(input)), positions, axis, ir::Unread::zero);
  const Shape shape = keepdim && input.dim() > 0 ? positions.shape() : omit(positions.shape(), {axis});
  return {tensor_of(reshape(elements, shape)), tensor_of(reshape(positions, shape))};
}

Tensor write_result(const Tensor& target, const Tensor& result) {
  require<ShapeError>(result.shape() == target.shape(), "cannot write a result of shape {} into a tensor of shape {}",
                      result.shape(), target.shape());
  require<TypeError>(can_cast(result.dtype(), target.dtype()), "cannot write a result of {} into a tensor of {}",
                     result.dtype(), target.dtype());
  if (view::try_store(target, result)) return target;
  return operation("copy_", [&] {
    view::write(target, value_as(result, target.dtype()));
    return target;
  });
}

}  // namespace plait
