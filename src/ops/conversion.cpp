#include "plait/ops/conversion.h"

#include "ops/define.h"
#include "ops/pure.h"
#include "ops/support.h"
#include "tensor/aliasing.h"
#include "tensor/meta.h"
#include "tensor/views.h"

namespace plait {
namespace {

using registry::StrictTensor;

thread_local DType current_default_dtype = float32;

/// Bool, integer, floating, complex: in the order in which they absorb each other.
int kind_of(DType dtype) { return is_complex(dtype) ? 3 : is_floating(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

/// `weak` counts only if it is of a higher kind, and even then a floating `strong` sets the precision.
DType combine(DType strong, DType weak) {
  if (kind_of(weak) <= kind_of(strong)) return strong;
  return is_floating(strong) ? complex_dtype(strong) : weak;
}

template <DType dtype>
Tensor converted(const Tensor& input) {
  return to(input, dtype);
}

}  // namespace

DType default_dtype() { return current_default_dtype; }

void set_default_dtype(DType dtype) {
  require<TypeError>(is_floating(dtype), "set_default_dtype: expected a floating dtype, but got {}", dtype);
  current_default_dtype = dtype;
}

DType result_type(const Tensors& tensors) {
  // Bool changes no promotion, so it can stand for a group that has no member.
  DType dimensioned = bool_;
  DType zero_dimensional = bool_;
  DType numbers = bool_;
  for (const Tensor& tensor : tensors) {
    if (const std::optional<Scalar> number = bare_number(tensor)) {
      numbers = promote_types(numbers, default_dtype_for(*number));
    } else if (is_symbolic_number(tensor)) {
      numbers = promote_types(numbers, is_floating(tensor.dtype()) ? default_dtype() : tensor.dtype());
    } else {
      DType& group = tensor.dim() == 0 ? zero_dimensional : dimensioned;
      group = promote_types(group, tensor.dtype());
    }
  }
  return combine(dimensioned, combine(zero_dimensional, numbers));
}

bool can_cast(DType from, DType to) { return kind_of(from) <= kind_of(to); }

Tensor to(const Tensor& input, DType dtype, bool copy) {
  if (input.dtype() == dtype && !copy && !bare_number(input)) return input;
  return pure_operation("to", [](const Tensor& x, DType dtype) { return value_as(x, dtype); }, input, dtype);
}

Tensor type_as(const Tensor& input, const Tensor& other) { return to(input, other.dtype()); }

Tensor clone(const Tensor& input) {
  // A value of its own lets a hook or a gradient tell the copy from the original.
  const auto body = [](const Tensor& x) { return is_tracing() ? ir::variable(value_of(x)) : value_of(x); };
  return pure_operation("clone", body, input);
}

Tensor contiguous(const Tensor& input) {
  return view_or_copy(input, [&] { return input.is_contiguous() ? input : clone(input); });
}

Tensor detach(const Tensor& input) { return view::detach(input); }

Tensor copy_(const Tensor& input, const Tensor& src) {
  if (view::try_store(input, src)) return input;
  const auto body = [](const Tensor& src, DType dtype, const Shape& shape) {
    return broadcast_argument(value_as(src, dtype), "src", shape);
  };
  return eagerly_into(input, "copy_", +body, src, input.dtype(), input.shape());
}

Tensor& Tensor::operator=(const Tensor& source) && {
  if (this != &source) copy_(*this, source);
  return *this;
}

Tensor fill_(const Tensor& input, const Tensor& value) {
  const ErrorContext context("fill_");
  if (const std::optional<Scalar> number = bare_number(value)) {
    require_representable(*number, input.dtype());
    return copy_(input, value);
  }
  return operation("fill_", [&] { return copy_(input, tensor_of(fill_value_as(value, input.dtype()))); });
}

Tensor zero_(const Tensor& input) { return fill_(input, 0); }

namespace {

const registry::Family kConversion(
    "Conversion and copies",
    {
        {"to(input, dtype=None, non_blocking=False, copy=False)",
         [](const Tensor& input, std::optional<DType> dtype, bool /*non_blocking*/, bool copy) {
           return to(input, dtype.value_or(input.dtype()), copy);
         }},
        {"to(input, other, non_blocking=False, copy=False)",
         [](const Tensor& input, const StrictTensor& other, bool /*non_blocking*/, bool copy) {
           return to(input, other.dtype(), copy);
         }},
        {"type_as(input, other)", &type_as},
        {"bool(input)", &converted<bool_>},
        {"byte(input)", &converted<uint8>},
        {"char(input)", &converted<int8>},
        {"short(input)", &converted<int16>},
        {"int(input)", &converted<int32>},
        {"long(input)", &converted<int64>},
        {"half(input)", &converted<float16>},
        {"bfloat16(input)", &converted<bfloat16>},
        {"float(input)", &converted<float32>},
        {"double(input)", &converted<float64>},
        {"cfloat(input)", &converted<complex64>},
        {"cdouble(input)", &converted<complex128>},
        {"clone(input)", &clone},
        {"contiguous(input)", &contiguous},
        {"detach(input)", overload<const Tensor&>(&detach)},
        {"copy_(input, src, non_blocking=False)",
         [](const Tensor& input, const Tensor& src, bool /*non_blocking*/) { return copy_(input, src); }},
        {"fill_(input, value)", &fill_},
        {"zero_(input)", &zero_},
        {"result_type(tensor, other)",
         [](const Tensor& tensor, const Tensor& other) { return result_type({tensor, other}); }},
    });

}  // namespace
}  // namespace plait
