#include "plait/ops/bits.h"

#include "ops/define.h"
#include "ops/support.h"
#include "plait/ops/views.h"
#include "tensor/contents.h"
#include "tensor/views.h"

namespace plait {
namespace {

using ir::Value;

/// The signed integer dtype that is as wide as the real `dtype`.
DType bits_dtype(DType dtype) {
  const int64_t size = itemsize(dtype);
  return size == 1 ? int8 : size == 2 ? int16 : size == 4 ? int32 : int64;
}

Tensor viewed_as(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : view::reinterpret(x, dtype); }

/// Gives nothing if the layout does not allow the view.
std::optional<Tensor> view_bytes(const Tensor& input, DType dtype) {
  if (is_complex(input.dtype())) {
    const Tensor pairs = view::as_real(input);
    if (itemsize(dtype) == itemsize(input.dtype())) return squeeze(view_bytes(pairs, dtype).value(), -1);
    if (input.dim() == 0 || input.strides().back() != 1) return std::nullopt;
    return view_bytes(flatten(pairs, -2), dtype);
  }
  if (is_complex(dtype)) {
    const bool is_same_width = itemsize(dtype) == itemsize(input.dtype());
    const std::optional<Tensor> parts = view_bytes(is_same_width ? unsqueeze(input, -1) : input, real_dtype(dtype));
    if (!parts || parts->dim() == 0 || parts->size(-1) / 2 * 2 != parts->size(-1)) return std::nullopt;
    return view::as_complex(is_same_width ? *parts : unflatten(*parts, -1, {parts->size(-1) / 2, 2}));
  }
  std::optional<Tensor> bits = viewed_as(input, bits_dtype(input.dtype()));
  if (itemsize(dtype) != itemsize(input.dtype())) bits = view::regroup(*bits, bits_dtype(dtype));
  return bits ? std::optional(viewed_as(*bits, dtype)) : std::nullopt;
}

/// 2 to the power of an int64 that is in the range of normal float64 numbers.
Value power_of_two(const Value& exponent) { return reinterpret(shift_left(exponent + 1023, 52), float64); }

}  // namespace

Tensor reinterpret_view(const Tensor& input, DType dtype) {
  const ErrorContext context("view");
  if (dtype == input.dtype()) return view::detach(input);
  require<ValueError>(!view::is_conjugated(input), "cannot view a conjugated tensor as {}; call resolve_conj", dtype);
  std::optional<Tensor> viewed = view_bytes(input, dtype);
  if (!viewed) {
    fail<ShapeError>(
        "a {} tensor of shape {}, strides {} and offset {} cannot be viewed as {}: its rows have to be contiguous, "
        "and to start and end where elements of that dtype do",
        input.dtype(), input.shape(), input.strides(), input.storage_offset(), dtype);
  }
  return *std::move(viewed);
}

TensorPair frexp(const Tensor& input) {
  return operation("frexp", [&] {
    require_floating(input);
    const Value x = value_as(input, float64);
    // Scaled up, a subnormal number has its exponent in the usual bits too.
    const Value lift = select(abs(x) < 1, ir::full(x.shape(), 64, int64), 0);
    const Value biased = shift_right(reinterpret(abs(x) * power_of_two(lift), int64), 52);
    const Value exponent = select(is_finite(x) & not_equal(x, 0), biased - 1022 - lift, 0);
    // In two steps, since the whole factor may be out of range.
    const Value mantissa = x * power_of_two(-(exponent / 2)) * power_of_two(exponent / 2 - exponent);
    return TensorPair{tensor_of(convert(mantissa, input.dtype())), tensor_of(convert(exponent, int32))};
  });
}

Tensor nextafter(const Tensor& input, const Tensor& other) {
  return operation("nextafter", [&] {
    const DType dtype = result_type({input, other});
    require<TypeError>(is_floating(dtype), "expected floating arguments, but they are {}", dtype);
    const Shape shape = broadcast_shapes(input.shape(), other.shape());
    const Value x = broadcast_to(value_as(input, dtype), shape);
    const Value goal = detach(value_as(other, dtype));
    // Magnitudes are in the order of their bits.
    const Value bits = reinterpret(abs(x), bits_dtype(dtype));
    const Value grows = equal(x, 0) | equal(x < goal, x > 0);
    const Value next = copysign(reinterpret(select(grows, bits + 1, bits - 1), dtype), select(equal(x, 0), goal, x));
    return select(equal(x, goal), goal, keep_derivatives(x, select(is_nan(x) | is_nan(goal), x + goal, next)));
  });
}

namespace {

const registry::Family kBits("Mathematical functions", {
                                                           {"frexp(input) -> (mantissa, exponent)", &frexp},
                                                           {"nextafter(input, other)", &nextafter, kInPlace},
                                                       });

}  // namespace
}  // namespace plait
