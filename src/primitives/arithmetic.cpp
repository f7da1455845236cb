// Arithmetic, and the parts and widths of numbers.
//
// Transposes are taken under the pairing Re(sum(cotangent * tangent)), which conjugates nothing.

#include "primitives/elementwise_family.h"

namespace plait::ir {
namespace {

/// The derivative of `maximum` or `minimum` by an operand that `loses` in some places and ties in others.
Value extremum_derivative(const Binary& d, const Value& loses) {
  return select(loses, 0, d.t * select(equal(d.a, d.b), full_like(d.a, 0.5), 1));
}

Value pow_by_base(const Binary& d) {
  if (std::optional<Scalar> exponent = uniform_value(d.b)) {
    std::complex<double> n = exponent->to_complex();
    if (n == 0.0) return {};
    if (n == 1.0) return d.t;
    return d.t * (d.b * (n == 2.0 ? d.a : pow(d.a, n - 1.0)));
  }
  // b a^(b - 1) is 0 for b = 0. Only where that would be 0 * inf is the power replaced, so that the mixed second
  // derivative stays right elsewhere.
  Value singular = equal(d.b, 0) & ~is_finite(1 / d.a);
  return d.t * (d.b * pow(d.a, select(singular, 0, d.b - 1)));
}

Value pow_by_exponent(const Binary& d) {
  Value flat = equal(d.a, 0) & (real(d.b) >= 0);
  if (is_complex(d.b.dtype())) flat = flat & equal(imag(d.b), 0);
  return d.t * (d.y * log(select(flat, 1, d.a)));
}

Value abs_derivative(const Unary& d) {
  if (!is_complex(d.x.dtype())) return d.t * sign(d.x);
  Value at_zero = equal(d.y, 0);
  Value radius = select(at_zero, 1, d.y);
  return real(d.t * select(at_zero, 0, complex(real(d.x) / radius, -imag(d.x) / radius)));
}

Tangent as_real_part(const Tangent& t) {
  return each_keeping_zeros(t, [](const Value& x) { return complex(x, 0); });
}

Tangent as_imaginary_part(const Tangent& t) {
  return each_keeping_zeros(t, [](const Value& x) { return complex(0, x); });
}

}  // namespace

constinit const Primitive kNeg = linear("neg", same_type<Domain::any>, [](const Value& ct, DType) { return -ct; });

constinit const Primitive kAdd = elementwise(
    "add", same_type<Domain::any>, [](const Node&, const Tangents& t, Mode) { return Tangents{t[0] + t[1]}; },
    [](const Node&, const Tangents& ct, const Flags&) { return Tangents{ct[0], ct[0]}; });

constinit const Primitive kSub = elementwise(
    "sub", same_type<Domain::any>, [](const Node&, const Tangents& t, Mode) { return Tangents{t[0] - t[1]}; },
    [](const Node&, const Tangents& ct, const Flags& linear) {
      return Tangents{ct[0], linear[1] ? -ct[0] : Tangent{}};
    });

constinit const Primitive kMul = binary(
    "mul", same_type<Domain::any>, [](Binary d) { return d.t * d.b; }, [](Binary d) { return d.t * d.a; },
    [](const Node& node, const Tangents& ct, const Flags& linear) {
      require_linear(linear[0] != linear[1], node);
      return linear[0] ? Tangents{ct[0] * node.input(1), {}} : Tangents{{}, ct[0] * node.input(0)};
    });

constinit const Primitive kDiv = binary(
    "div", same_type<Domain::any>, [](Binary d) { return d.t / d.b; }, [](Binary d) { return d.t * -(d.y / d.b); },
    [](const Node& node, const Tangents& ct, const Flags& linear) {
      require_linear(!linear[1], node);
      return Tangents{each(ct[0], [&](const Value& x) { return x / node.input(1); }), {}};
    });

constinit const Primitive kRem = binary(
    "rem", same_type<Domain::ordered>, [](Binary d) { return d.t; },
    [](Binary d) { return d.t * round((d.y - d.a) / d.b); });

constinit const Primitive kPow = binary(
    "pow", same_type<Domain::any>, [](Binary d) { return pow_by_base(d); },
    [](Binary d) { return pow_by_exponent(d); });

constinit const Primitive kMaximum = binary(
    "maximum", same_type<Domain::ordered>, [](Binary d) { return extremum_derivative(d, d.a < d.b); },
    [](Binary d) { return extremum_derivative(d, d.b < d.a); });

constinit const Primitive kMinimum = binary(
    "minimum", same_type<Domain::ordered>, [](Binary d) { return extremum_derivative(d, d.a > d.b); },
    [](Binary d) { return extremum_derivative(d, d.b > d.a); });

constinit const Primitive kAbs = unary("abs", real_type<Domain::any>, [](Unary d) { return abs_derivative(d); });

constinit const Primitive kSign = elementwise("sign", same_type<Domain::ordered>);

constinit const Primitive kComplex = elementwise(
    "complex",
    [](const Values& inputs, const Attributes&) -> Types {
      Type type = shared_type(inputs, Domain::floating);
      require<TypeError>(!is_half(type.dtype), "expected float32 or float64 parts, but got {}", type.dtype);
      return {{complex_dtype(type.dtype), type.shape}};
    },
    [](const Node&, const Tangents& t, Mode) -> Tangents {
      if (t[0].is_zero() || t[1].is_zero()) return {as_real_part(t[0]) + as_imaginary_part(t[1])};
      return {{complex(dense(t[0]), dense(t[1])), either_live(t[0].live, t[1].live), true}};
    },
    [](const Node&, const Tangents& ct, const Flags&) {
      return Tangents{each_keeping_zeros(ct[0], real), -each_keeping_zeros(ct[0], imag)};
    });

constinit const Primitive kReal =
    linear("real", real_type<Domain::complex>, [](const Value& ct, DType) { return complex(ct, 0); });

constinit const Primitive kImag =
    linear("imag", real_type<Domain::complex>, [](const Value& ct, DType) { return complex(0, -ct); });

constinit const Primitive kConj =
    linear("conj", same_type<Domain::complex>, [](const Value& ct, DType) { return conj(ct); });

constinit const Primitive kConvert = linear(
    "convert", [](const Values& inputs, const Attributes& a) { return Types{{a[attr::dtype], inputs[0].shape()}}; },
    [](const Value& ct, DType from) { return convert(ct, from); });

constinit const Primitive kVariable = elementwise(
    "variable", same_type<Domain::any>, [](const Node&, const Tangents& t, Mode) { return t; },
    [](const Node&, const Tangents& ct, const Flags&) { return ct; });

constinit const Primitive kDetach = elementwise(
    "detach", same_type<Domain::any>, nullptr,
    [](const Node&, const Tangents& ct, const Flags&) { return Tangents{each_keeping_zeros(ct[0], detach)}; });

Value operator-(const Value& x) { return apply(kNeg, {x}); }
Value operator+(const Operand& a, const Operand& b) { return apply_binary(kAdd, a, b); }
Value operator-(const Operand& a, const Operand& b) { return apply_binary(kSub, a, b); }
Value operator*(const Operand& a, const Operand& b) { return apply_binary(kMul, a, b); }
Value operator/(const Operand& a, const Operand& b) { return apply_binary(kDiv, a, b); }
Value rem(const Operand& a, const Operand& b) { return apply_binary(kRem, a, b); }
Value pow(const Operand& base, const Operand& exponent) { return apply_binary(kPow, base, exponent); }
Value maximum(const Operand& a, const Operand& b) { return apply_binary(kMaximum, a, b); }
Value minimum(const Operand& a, const Operand& b) { return apply_binary(kMinimum, a, b); }
Value abs(const Value& x) { return apply(kAbs, {x}); }
Value sign(const Value& x) { return apply(kSign, {x}); }

Value complex(const Operand& real, const Operand& imag) { return apply_binary(kComplex, real, imag); }
Value real(const Value& z) { return is_complex(z.dtype()) ? apply(kReal, {z}) : z; }
Value imag(const Value& z) { return is_complex(z.dtype()) ? apply(kImag, {z}) : full_like(z, 0); }
Value conj(const Value& z) { return is_complex(z.dtype()) ? apply(kConj, {z}) : z; }

Value convert(const Value& x, DType dtype) {
  return x.dtype() == dtype ? x : apply(kConvert, {x}, {attr::dtype(dtype)});
}
Value variable(const Value& x) { return apply(kVariable, {x}); }
Value detach(const Value& x) { return apply(kDetach, {x}); }

}  // namespace plait::ir
