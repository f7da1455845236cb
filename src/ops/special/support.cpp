#include "ops/special/support.h"

namespace plait::approximation {

Tensor in_double_precision(std::string_view name, const Tensor& input, const Rule& rule) {
  return operation(name, [&] {
    require_real(input);
    return convert(rule(value_as(input, float64)), inexact_dtype(result_type({input})));
  });
}

Tensor in_double_precision(std::string_view name, const Tensor& input, const Tensor& other,
                           const std::function<Value(const Value&, const Value&)>& rule) {
  return operation(name, [&] {
    require_real(input);
    require_real(other, "other");
    const Shape shape = broadcast_shapes(input.shape(), other.shape());
    const Value first = broadcast_to(value_as(input, float64), shape);
    return convert(rule(first, broadcast_to(value_as(other, float64), shape)),
                   inexact_dtype(result_type({input, other})));
  });
}

Value with_slope(const std::string& name, const Value& x, const Rule& function,
                 const std::function<Value(const Value& x, const Value& y)>& slope) {
  auto jvp = [slope](const Values& in, const Values& out, const Values& t) {
    return Values{t[0] * slope(in[0], out[0])};
  };
  return ir::custom_call([&](const Values& in) { return Values{function(in[0])}; }, {x}, {.name = name, .jvp = jvp})[0];
}

Value polynomial(const Value& x, const Coefficients& coefficients) {
  Value total = ir::full_like(x, coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) total = total * x + coefficients[i];
  return total;
}

}  // namespace plait::approximation
