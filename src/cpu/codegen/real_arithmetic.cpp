#include <array>
#include <unordered_map>

#include "core/require.h"
#include "cpu/codegen/arithmetic.h"
#include "cpu/codegen/external.h"
#include "cpu/codegen/math.h"
#include "primitives/elementwise.h"

namespace plait::cpu {
namespace {

/// A divisor that cannot trap: 1 in place of 0, and of -1, which overflows on the most negative dividend.
Reg safe_divisor(Reg b) { return select(equal(b, 0) | (equal(b, -1) & (b < 0)), 1, b); }

Reg divide(Reg a, Reg b) {
  if (is_floating(a.dtype)) return a / b;
  if (a.dtype == bool_) return a & b;
  const Reg safe = safe_divisor(b);
  return select(equal(safe, b), a / safe, a * b);
}

Reg remainder(Reg a, Reg b) { return is_floating(a.dtype) ? fmod(a, b) : a % safe_divisor(b); }

Reg power(Reg base, Reg exponent) {
  if (is_floating(base.dtype)) return call_sleef("pow", "u10", {base, exponent});
  if (base.dtype == bool_) return base | ~exponent;
  Emitter& emitter = *base.emitter;
  const int64_t width = std::max(base.width, exponent.width);
  const Regs start = {splat(emitter.constant(1, base.dtype), width), splat(base, width), splat(exponent, width)};
  const Reg by_squaring =
      emitter.loop(emitter.constant(8 * itemsize(base.dtype), int64), 1, start, [](Reg, const Regs& state) {
        const Reg odd = cast(state[2] & 1, bool_);
        return Regs{select(odd, state[0] * state[1], state[0]), state[1] * state[1], shift_right_logical(state[2], 1)};
      })[0];
  // Under a negative exponent only 1 and -1 survive truncation, and squaring gets those right.
  return select((exponent < 0) & ~equal(abs(base), 1), 0, by_squaring);
}

Reg is_valid_shift(Reg count) { return (count >= 0) & (count < 8 * itemsize(count.dtype)); }

Reg shift_right(Reg x, Reg count) { return select(is_valid_shift(count), x >> count, -cast(x < 0, x.dtype)); }

/// Philox 4x32-10 (Salmon et al., 2011), with each 32-bit word in an int64 lane.
Reg philox(Reg key, Reg counter) {
  constexpr int64_t kWord = 0xffffffff;
  auto low = [](Reg x) { return x & kWord; };
  auto high = [](Reg x) { return shift_right_logical(x, 32); };
  const Reg zero = key.emitter->constant(0, int64);
  Reg k0 = low(key);
  Reg k1 = high(key);
  std::array<Reg, 4> c = {low(counter), high(counter), zero, zero};
  for (int round = 0; round < 10; ++round) {
    const Reg first = c[0] * int64_t{0xD2511F53};
    const Reg second = c[2] * int64_t{0xCD9E8D57};
    c = {high(second) ^ c[1] ^ k0, low(second), high(first) ^ c[3] ^ k1, low(first)};
    k0 = low(k0 + int64_t{0x9E3779B9});
    k1 = low(k1 + int64_t{0xBB67AE85});
  }
  return c[0] | (c[1] << 32);
}

}  // namespace

Reg real_arithmetic(const ir::Primitive& primitive, Reg a, Reg b) {
  static const std::unordered_map<const ir::Primitive*, Reg (*)(Reg, Reg)> kRules = {
      {&ir::kNeg, [](Reg x, Reg) { return -x; }},
      {&ir::kAdd, [](Reg x, Reg y) { return x.dtype == bool_ ? x | y : x + y; }},
      {&ir::kSub, [](Reg x, Reg y) { return x - y; }},
      {&ir::kMul, [](Reg x, Reg y) { return x.dtype == bool_ ? x & y : x * y; }},
      {&ir::kDiv, divide},
      {&ir::kRem, remainder},
      {&ir::kPow, power},
      {&ir::kMaximum, [](Reg x, Reg y) { return select(is_nan(y), y, at_least(x, y)); }},
      {&ir::kMinimum, [](Reg x, Reg y) { return select(is_nan(y), y, at_most(x, y)); }},
      {&ir::kAbs, [](Reg x, Reg) { return abs(x); }},
      {&ir::kSign, [](Reg x, Reg) { return cast(x > 0, x.dtype) - cast(x < 0, x.dtype); }},
      {&ir::kSqrt, [](Reg x, Reg) { return sqrt(x); }},
      {&ir::kExp, [](Reg x, Reg) { return exp(x); }},
      {&ir::kExpm1, [](Reg x, Reg) { return expm1(x); }},
      {&ir::kLog, [](Reg x, Reg) { return log(x); }},
      {&ir::kLog1p, [](Reg x, Reg) { return log1p(x); }},
      {&ir::kSin, [](Reg x, Reg) { return sin(x); }},
      {&ir::kCos, [](Reg x, Reg) { return cos(x); }},
      {&ir::kTan, [](Reg x, Reg) { return call_sleef("tan", "u35", {x}); }},
      {&ir::kAsin, [](Reg x, Reg) { return call_sleef("asin", "u35", {x}); }},
      {&ir::kAcos, [](Reg x, Reg) { return call_sleef("acos", "u35", {x}); }},
      {&ir::kAtan, [](Reg x, Reg) { return call_sleef("atan", "u35", {x}); }},
      {&ir::kSinh, [](Reg x, Reg) { return sinh(x); }},
      {&ir::kCosh, [](Reg x, Reg) { return cosh(x); }},
      {&ir::kTanh, [](Reg x, Reg) { return tanh(x); }},
      {&ir::kAsinh, [](Reg x, Reg) { return asinh(x); }},
      {&ir::kAcosh, [](Reg x, Reg) { return acosh(x); }},
      {&ir::kAtanh, [](Reg x, Reg) { return call_sleef("atanh", "u10", {x}); }},
      {&ir::kLogistic, [](Reg x, Reg) { return logistic(x); }},
      {&ir::kErf, [](Reg x, Reg) { return erf(x); }},
      {&ir::kErfc, [](Reg x, Reg) { return call_sleef("erfc", "u15", {x}); }},
      {&ir::kAtan2, [](Reg y, Reg x) { return call_sleef("atan2", "u35", {y, x}); }},
      {&ir::kCopysign, [](Reg x, Reg y) { return copysign(x, y); }},
      {&ir::kFloor, [](Reg x, Reg) { return floor(x); }},
      {&ir::kRound, [](Reg x, Reg) { return round_to_even(x); }},
      {&ir::kEqual, [](Reg x, Reg y) { return equal(x, y); }},
      {&ir::kNotEqual, [](Reg x, Reg y) { return ~equal(x, y); }},
      {&ir::kLess, [](Reg x, Reg y) { return x < y; }},
      {&ir::kLessEqual, [](Reg x, Reg y) { return x <= y; }},
      {&ir::kNot, [](Reg x, Reg) { return ~x; }},
      {&ir::kAnd, [](Reg x, Reg y) { return x & y; }},
      {&ir::kOr, [](Reg x, Reg y) { return x | y; }},
      {&ir::kXor, [](Reg x, Reg y) { return x ^ y; }},
      {&ir::kShiftLeft, [](Reg x, Reg count) { return select(is_valid_shift(count), x << count, 0); }},
      {&ir::kShiftRight, shift_right},
      {&ir::kPhilox, philox},
  };
  const auto rule = kRules.find(&primitive);
  require<NotImplementedError>(rule != kRules.end(), "there is no kernel for {} on {}", primitive.name, a.dtype);
  return rule->second(a, b);
}

}  // namespace plait::cpu
