#pragma once

#include "ir/primitive.h"

// Elementwise primitives. A node's inputs share one shape and, unless stated, one dtype. The functions here
// broadcast by NumPy's rule and give a `Scalar` the other operand's dtype, but never promote.

namespace plait::ir {

/// A value, or a number that takes the dtype of the value beside it.
struct Operand {
  Operand(Value value) : value(std::move(value)) {}
  template <typename T>
    requires std::convertible_to<T, Scalar>
  Operand(T number) : number(number) {}

  Value value;
  Scalar number = 0;
};

// Arithmetic on any dtype. Integers wrap; on bool, + is "or" and * is "and".
Value operator-(const Value& x);
Value operator+(const Operand& a, const Operand& b);
Value operator-(const Operand& a, const Operand& b);
Value operator*(const Operand& a, const Operand& b);
/// Integers truncate, and give 0 for a zero divisor: the caller adds the check.
Value operator/(const Operand& a, const Operand& b);
/// Takes the dividend's sign, as C's `fmod`; 0 for a zero integer divisor. Not complex.
Value rem(const Operand& a, const Operand& b);
/// On integers, a negative exponent truncates toward zero.
Value pow(const Operand& base, const Operand& exponent);
/// NaN wins; a tie splits the derivative evenly. Not complex.
Value maximum(const Operand& a, const Operand& b);
Value minimum(const Operand& a, const Operand& b);
/// Real for a complex input.
Value abs(const Value& x);
/// -1, 0 or 1, and 0 for NaN. Not complex.
Value sign(const Value& x);
extern const Primitive kNeg, kAdd, kSub, kMul, kDiv, kRem, kPow, kMaximum, kMinimum, kAbs, kSign;

// Floating or complex.
Value sqrt(const Value& x);
Value exp(const Value& x);
Value expm1(const Value& x);
Value log(const Value& x);
Value log1p(const Value& x);
Value sin(const Value& x);
Value cos(const Value& x);
Value tan(const Value& x);
Value asin(const Value& x);
Value acos(const Value& x);
Value atan(const Value& x);
Value sinh(const Value& x);
Value cosh(const Value& x);
Value tanh(const Value& x);
Value asinh(const Value& x);
Value acosh(const Value& x);
Value atanh(const Value& x);
/// 1 / (1 + exp(-x)).
Value logistic(const Value& x);
extern const Primitive kSqrt, kExp, kExpm1, kLog, kLog1p, kSin, kCos, kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kTanh,
    kAsinh, kAcosh, kAtanh, kLogistic;

// Floating only.
Value erf(const Value& x);
Value erfc(const Value& x);
Value atan2(const Operand& y, const Operand& x);
Value copysign(const Operand& magnitude, const Operand& sign);
Value floor(const Value& x);
/// Ties go to the even neighbour.
Value round(const Value& x);
extern const Primitive kErf, kErfc, kAtan2, kCopysign, kFloor, kRound;

// Comparisons give bool. Complex values have only `equal` and `not_equal`.
Value equal(const Operand& a, const Operand& b);
Value not_equal(const Operand& a, const Operand& b);
Value operator<(const Operand& a, const Operand& b);
Value operator<=(const Operand& a, const Operand& b);
Value operator>(const Operand& a, const Operand& b);
Value operator>=(const Operand& a, const Operand& b);
extern const Primitive kEqual, kNotEqual, kLess, kLessEqual;

// Bitwise on integers, logical on bool. A shift by a negative count or by the width or more shifts everything out.
Value operator~(const Value& x);
Value operator&(const Operand& a, const Operand& b);
Value operator|(const Operand& a, const Operand& b);
Value operator^(const Operand& a, const Operand& b);
Value shift_left(const Operand& x, const Operand& count);
/// Arithmetic for signed dtypes.
Value shift_right(const Operand& x, const Operand& count);
extern const Primitive kNot, kAnd, kOr, kXor, kShiftLeft, kShiftRight;

/// Chooses by a bool `condition`. The element that is not chosen is dead, so it puts no NaN into a derivative.
Value where(const Value& condition, const Operand& a, const Operand& b);
/// Chooses as `where` does, but only zeroes the other derivative and makes no mask: the cheap form for kinks.
Value select(const Value& condition, const Operand& a, const Operand& b);
extern const Primitive kWhere, kSelect;

// Complex numbers. On a real value `real` and `conj` return it, and `imag` gives zeros.
Value complex(const Operand& real, const Operand& imag);
Value real(const Value& z);
Value imag(const Value& z);
Value conj(const Value& z);
extern const Primitive kComplex, kReal, kImag, kConj;

/// Returns `x` if it has `dtype`. Complex to real keeps the real part; floating to integer truncates, and saturates
/// at int64 before it wraps.
Value convert(const Value& x, DType dtype);
extern const Primitive kConvert;  // dtype

/// The same bits as `dtype`. Of the two dtypes one is floating and the other an integer of the same width.
Value reinterpret(const Value& x, DType dtype);
extern const Primitive kReinterpret;  // dtype

/// The identity as a fresh value, with respect to which a derivative can be taken.
Value variable(const Value& x);
/// The identity with a zero derivative in both modes.
Value detach(const Value& x);
extern const Primitive kVariable, kDetach;

/// 64 random bits as int64: the first two words, low first, of Philox 4x32-10 with `key` as its two key words and
/// `counter` as its first two counter words.
Value philox(const Operand& key, const Operand& counter);
extern const Primitive kPhilox;

}  // namespace plait::ir
