#include "cpu/codegen/exponents.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/axes.h"
#include "core/require.h"
#include "cpu/codegen/external.h"
#include "cpu/jit/target.h"

namespace plait::cpu {
namespace {

struct Format {
  DType bits;
  int mantissa;
  int bias;

  explicit Format(Reg x)
      : bits(x.dtype == float32 ? int32 : int64),
        mantissa(x.dtype == float32 ? 23 : 52),
        bias(x.dtype == float32 ? 127 : 1023) {}

  /// Adding this to a small number rounds it to an integer, and leaves that, biased, in the low bits of the sum.
  double shift() const { return std::ldexp(1.5, mantissa) + bias; }
};

bool has_avx512() { return target().machine.vector_bytes == 64; }

/// The AVX-512 instruction `name` on all lanes. `immediates` follow its operands.
Reg avx512(std::string_view name, const Regs& operands, const Ints& immediates = {}) {
  const bool is_single = operands[0].dtype == float32;
  const std::string symbol = text("llvm.x86.avx512.mask.{}.{}.512", name, is_single ? "ps" : "pd");
  return in_whole_vectors(operands, [&](Regs arguments) {
    constexpr int kCurrentRounding = 4;
    Emitter& emitter = *arguments[0].emitter;
    for (int64_t immediate : immediates) arguments.push_back(emitter.constant(immediate, int32));
    const Reg unused_source = arguments[0];
    const Reg all_lanes = emitter.constant(-1, is_single ? int16 : int8);
    arguments.insert(arguments.end(), {unused_source, all_lanes, emitter.constant(kCurrentRounding, int32)});
    return emitter.call(symbol, arguments);
  });
}

}  // namespace

bool has_register_tables() { return has_avx512(); }

Rounded::Rounded(Reg x, double unit) : shift_(unit * Format(x).shift()), shifted_(x + shift_) {}

Reg Rounded::value() const { return shifted_ - shift_; }

Reg Rounded::low_bits() const {
  const Format format(shifted_);
  return bitcast(shifted_, format.bits) - format.bias;
}

Reg Rounded::look_up(Table table) const {
  // Turning the table saves taking the bias out of the index.
  const Format format(shifted_);
  std::ranges::rotate(table, table.end() - format.bias % kTableEntries);
  Emitter& emitter = *shifted_.emitter;
  Regs entries;
  for (double entry : table) entries.push_back(emitter.constant(entry, shifted_.dtype));
  const Reg all = concatenate(entries);
  return in_whole_vectors({bitcast(shifted_, format.bits)}, [&](const Regs& index) {
    if (all.dtype == float32) return emitter.call("llvm.x86.avx512.permvar.sf.512", {all, index[0]});
    constexpr int64_t kHalf = kTableEntries / 2;
    return emitter.call("llvm.x86.avx512.vpermi2var.pd.512",
                        {shuffle(all, range(kHalf)), index[0], shuffle(all, range(kHalf, kTableEntries))});
  });
}

Reg Rounded::power_of_two() const {
  const Format format(shifted_);
  return bitcast(bitcast(shifted_, format.bits) << format.mantissa, shifted_.dtype);
}

Reg scaled(Reg x, Reg n) {
  if (has_avx512()) return avx512("scalef", {x, n});
  const Rounded half(n * 0.5);
  return x * half.power_of_two() * Rounded(n - half.value()).power_of_two();
}

Binade::Binade(Reg x) {
  if (has_avx512()) {
    constexpr int kFromThreeQuartersAndNanIfNegative = 0b1111;
    mantissa = avx512("getmant", {x}, {kFromThreeQuartersAndNanIfNegative});
    exponent = avx512("getexp", {x}) - avx512("getexp", {mantissa});
    return;
  }
  const Format format(x);
  const Reg subnormal = x < std::ldexp(1.0, 1 - format.bias);
  const Reg normal = select(subnormal, x * std::ldexp(1.0, format.mantissa), x);
  // The offset carries into the exponent where the mantissa passes 3/2.
  auto number = [&](double value) { return x.emitter->constant(value, x.dtype); };
  auto bits_of = [&](double value) { return bitcast(number(value), format.bits); };
  const Reg moved = bitcast(normal, format.bits) + (bits_of(1) - bits_of(0.75));
  mantissa = bitcast((moved & ((int64_t{1} << format.mantissa) - 1)) + bits_of(0.75), x.dtype);
  const Reg biased = shift_right_logical(moved, format.mantissa) | bits_of(format.shift() - format.bias);
  const Reg finite =
      bitcast(biased, x.dtype) - select(subnormal, number(format.shift() + format.mantissa), format.shift());

  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Reg not_positive = select(equal(x, 0), number(-kInfinity), std::numeric_limits<double>::quiet_NaN());
  exponent = select(x > 0, select(x < kInfinity, finite, x), not_positive);
}

}  // namespace plait::cpu
