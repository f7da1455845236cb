#include "primitives/elementwise_family.h"

namespace plait::ir {
namespace {

void require_in(Domain domain, DType dtype) {
  auto expect = [&](bool holds, std::string_view kind) {
    require<TypeError>(holds, "expected {} dtype, but got {}", kind, dtype);
  };
  switch (domain) {
    case Domain::any:
      return;
    case Domain::ordered:
      return expect(!is_complex(dtype), "a real");
    case Domain::bits:
      return expect(!is_inexact(dtype), "an integer or bool");
    case Domain::inexact:
      return expect(is_inexact(dtype), "a floating or complex");
    case Domain::floating:
      return expect(is_floating(dtype), "a floating");
    case Domain::complex:
      return expect(is_complex(dtype), "a complex");
  }
}

}  // namespace

Type shared_type(const Values& inputs, Domain domain) {
  const Type& type = inputs[0].type();
  require_in(domain, type.dtype);
  for (size_t i = 1; i < inputs.size(); ++i) {
    require_dtype(inputs[i].dtype(), type.dtype);
    require_shape(inputs[i].shape(), type.shape);
  }
  return type;
}

Values broadcast_operands(std::initializer_list<const Operand*> operands, Shape shape) {
  std::optional<DType> value_dtype;
  DType number_dtype = bool_;
  for (const Operand* operand : operands) {
    if (const Value& value = operand->value) {
      value_dtype = value.dtype();
      if (!provably_equal(shape, value.shape())) {
        shape = shape.empty() ? value.shape() : broadcast_shapes(shape, value.shape());
      }
    } else {
      number_dtype = std::max(number_dtype, operand->number.dtype());
    }
  }
  Values values;
  values.reserve(operands.size());
  for (const Operand* operand : operands) {
    values.push_back(operand->value ? broadcast_to(operand->value, shape)
                                    : full(shape, operand->number, value_dtype.value_or(number_dtype)));
  }
  return values;
}

}  // namespace plait::ir
