#include <limits>
#include <unordered_map>

#include "cpu/codegen/arithmetic.h"
#include "cpu/codegen/external.h"
#include "cpu/codegen/math.h"
#include "cpu/jit/symbols.h"
#include "primitives/elementwise.h"

namespace plait::cpu {
namespace {

using Z = const Complex&;

/// Smith's algorithm: scaling by the divisor's larger part keeps its square from overflowing.
Complex divide(Z a, Z b) {
  const Reg swap = abs(b.real) < abs(b.imag);
  const Reg large = select(swap, b.imag, b.real);
  const Reg small = select(swap, b.real, b.imag);
  const Reg x = select(swap, a.imag, a.real);
  const Reg y = select(swap, a.real, a.imag);
  const Reg ratio = select(equal(large, 0), 0, small / large);
  const Reg scale = large + small * ratio;
  const Reg imag = (y - x * ratio) / scale;
  return {(x + y * ratio) / scale, select(swap, -imag, imag)};
}

Reg same(Z a, Z b) { return equal(a.real, b.real) & equal(a.imag, b.imag); }

/// Goes through memory to the host's function, in double precision.
Complex call_host(const ir::Primitive& primitive, Z a, Z b) {
  const std::string symbol = complex_function_symbol(primitive.name);
  Emitter& emitter = *a.real.emitter;
  const Reg slots = emitter.stack(4 * sizeof(double));
  const Regs result = lane_by_lane({a.real, a.imag, b.real, b.imag}, [&](const Regs& parts) {
    for (size_t i = 0; i < parts.size(); ++i) store(slots + i * sizeof(double), cast(parts[i], float64));
    const Reg address = emitter.call(symbol, {slots});
    return Regs{load(address, float64), load(address + sizeof(double), float64)};
  });
  return {cast(result[0], a.real.dtype), cast(result[1], a.real.dtype)};
}

/// The host's function knows what to do near overflow, and with parts that are not finite.
Complex exponential(Z z, Z /*same*/) {
  constexpr double kSafeExponent = 80;
  const Reg size = exp(z.real);
  const Complex plain{size * cos(z.imag), size * sin(z.imag)};
  const Reg is_plain = (abs(z.real) < kSafeExponent) & (abs(z.imag) < std::numeric_limits<double>::infinity());
  auto mended = [&] {
    const Complex careful = call_host(ir::kExp, z, z);
    return Regs{select(is_plain, plain.real, careful.real), select(is_plain, plain.imag, careful.imag)};
  };
  const Regs parts = z.real.emitter->branch(
      any(~is_plain), mended, [&] { return Regs{plain.real, plain.imag}; }, Emitter::Likelihood::rare);
  return {parts[0], parts[1]};
}

}  // namespace

Complex complex_arithmetic(const ir::Primitive& primitive, Z a, Z b) {
  static const std::unordered_map<const ir::Primitive*, Complex (*)(Z, Z)> kInlined = {
      {&ir::kComplex, [](Z x, Z y) { return Complex{x.real, y.real}; }},
      {&ir::kReal, [](Z x, Z) { return Complex{x.real}; }},
      {&ir::kImag, [](Z x, Z) { return Complex{x.imag}; }},
      {&ir::kConj, [](Z x, Z) { return Complex{x.real, -x.imag}; }},
      {&ir::kNeg, [](Z x, Z) { return Complex{-x.real, -x.imag}; }},
      {&ir::kAdd, [](Z x, Z y) { return Complex{x.real + y.real, x.imag + y.imag}; }},
      {&ir::kSub, [](Z x, Z y) { return Complex{x.real - y.real, x.imag - y.imag}; }},
      {&ir::kMul,
       [](Z x, Z y) { return Complex{x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real}; }},
      {&ir::kDiv, divide},
      {&ir::kExp, exponential},
      {&ir::kAbs, [](Z x, Z) { return Complex{call_sleef("hypot", "u05", {x.real, x.imag})}; }},
      {&ir::kEqual, [](Z x, Z y) { return Complex{same(x, y)}; }},
      {&ir::kNotEqual, [](Z x, Z y) { return Complex{~same(x, y)}; }},
  };
  const auto rule = kInlined.find(&primitive);
  return rule != kInlined.end() ? rule->second(a, b) : call_host(primitive, a, b);
}

}  // namespace plait::cpu
