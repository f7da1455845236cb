#include "cpu/codegen/element.h"

#include "core/axes.h"
#include "cpu/codegen/arithmetic.h"
#include "primitives/elementwise.h"

namespace plait::cpu {
namespace {

/// What the parts of an element are in memory.
DType stored_dtype(DType dtype) { return dtype == bool_ ? uint8 : is_half(dtype) ? int16 : real_dtype(dtype); }

Reg decode(Reg stored, DType dtype) {
  if (dtype == float16) return from_float16_bits(stored);
  if (dtype == bfloat16) return bitcast(cast(stored, int32) << 16, float32);
  return cast(stored, real_dtype(dtype));
}

Reg encode(Reg x, DType dtype) {
  if (dtype == float16) return to_float16_bits(x);
  if (dtype != bfloat16) return cast(x, stored_dtype(dtype));
  const Reg bits = bitcast(x, int32);
  const Reg nearest_even = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  return cast(select(is_nan(x), 0x7fc0, nearest_even), int16);
}

/// `x`, computed in the width of the registers, as a real element of `dtype`.
Elements rounded(Reg x, DType dtype) { return {dtype, is_half(dtype) ? decode(encode(x, dtype), dtype) : x}; }

Elements convert(const Elements& x, DType dtype) {
  if (dtype == bool_ && x.imag) return {dtype, cast(x.real, bool_) | cast(x.imag, bool_)};
  if (is_integer(dtype)) return {dtype, cast(cast(x.real, is_inexact(x.dtype) ? int64 : dtype), dtype)};
  const Reg real = cast(x.real, compute_dtype(real_dtype(dtype)));
  if (!is_complex(dtype)) return rounded(real, dtype);
  return {dtype, real, x.imag ? cast(x.imag, real.dtype) : splat(real.emitter->constant(0, real.dtype), real.width)};
}

Elements reinterpret(const Elements& x, DType dtype) {
  return {dtype, decode(bitcast(encode(x.real, x.dtype), stored_dtype(dtype)), dtype)};
}

Reg in_lane_order(Reg x, const Addresses& addresses) {
  if (!addresses.reversed) return x;
  const Ints lanes = range(x.width);
  return shuffle(x, {lanes.rbegin(), lanes.rend()});
}

Ints spaced(int64_t first, int64_t step, int64_t count) {
  Ints indices = range(count);
  for (int64_t& index : indices) index = first + step * index;
  return indices;
}

/// Which of the elements that a run with gaps spans belong to it.
Reg mask_of(const Addresses& addresses) {
  return equal(addresses.starts[0].emitter->lane_numbers(int32, addresses.run * addresses.step) % addresses.step, 0);
}

}  // namespace

Elements constant(Emitter& emitter, Scalar number, DType dtype) {
  const DType part = compute_dtype(real_dtype(dtype));
  const Scalar exact = number.rounded_to(dtype);
  if (!is_complex(dtype)) return {dtype, emitter.constant(exact, part)};
  return {dtype, emitter.constant(exact.to_complex().real(), part), emitter.constant(exact.to_complex().imag(), part)};
}

Elements select(Reg condition, const Elements& a, const Elements& b) {
  return {a.dtype, select(condition, a.real, b.real), a.imag ? select(condition, a.imag, b.imag) : Reg{}};
}

Elements load(const Addresses& addresses, DType dtype) {
  if (addresses.step > 1) {
    const Reg span = load(addresses.starts[0], stored_dtype(dtype), addresses.run * addresses.step, mask_of(addresses));
    return {dtype, decode(shuffle(span, spaced(0, addresses.step, addresses.run)), dtype)};
  }
  const int64_t parts = is_complex(dtype) ? 2 : 1;
  Regs runs;
  for (Reg start : addresses.starts) runs.push_back(load(start, stored_dtype(dtype), parts * addresses.run));
  const Reg all = concatenate(runs);
  if (parts == 1) return {dtype, decode(in_lane_order(all, addresses), dtype)};
  auto part = [&](int64_t first) { return in_lane_order(shuffle(all, spaced(first, 2, all.width / 2)), addresses); };
  return {dtype, part(0), part(1)};
}

void store(const Addresses& addresses, const Elements& elements) {
  const int64_t width = addresses.run * std::ssize(addresses.starts);
  const Elements full =
      elements.map([&](Reg part) { return in_lane_order(splat(encode(part, elements.dtype), width), addresses); });
  if (addresses.step > 1) {
    Ints lanes = range(addresses.run * addresses.step);
    for (int64_t& lane : lanes) lane = lane % addresses.step == 0 ? lane / addresses.step : -1;
    return store(addresses.starts[0], shuffle(full.real, lanes), mask_of(addresses));
  }
  const Reg all = full.imag ? concatenate({full.real, full.imag}) : full.real;
  int64_t next = 0;
  for (Reg start : addresses.starts) {
    Ints indices;
    for (const int64_t end = next + addresses.run; next < end; ++next) {
      indices.push_back(next);
      if (full.imag) indices.push_back(width + next);
    }
    store(start, shuffle(all, indices));
  }
}

Elements apply(const ir::Primitive& primitive, DType dtype, const std::vector<Elements>& inputs) {
  if (&primitive == &ir::kConvert) return convert(inputs[0], dtype);
  if (&primitive == &ir::kReinterpret) return reinterpret(inputs[0], dtype);
  if (&primitive == &ir::kWhere || &primitive == &ir::kSelect) return select(inputs[0].real, inputs[1], inputs[2]);
  const Elements& a = inputs.front();
  const Elements& b = inputs.back();
  if (!is_complex(dtype) && !a.imag) return rounded(real_arithmetic(primitive, a.real, b.real), dtype);

  const Complex result = complex_arithmetic(primitive, {a.real, a.imag}, {b.real, b.imag});
  if (!result.imag) return {dtype, result.real};
  const int64_t width = std::max(result.real.width, result.imag.width);
  return {dtype, splat(result.real, width), splat(result.imag, width)};
}

}  // namespace plait::cpu
