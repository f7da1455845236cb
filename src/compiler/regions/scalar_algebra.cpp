#include "compiler/regions/scalar_algebra.h"

#include <bit>

#include "primitives/elementwise.h"

namespace plait::compiler {

using Op = Instruction::Op;
using Term = ScalarAlgebra::Term;

namespace {
constexpr int kNone = Instruction::kNone;
}

size_t ScalarAlgebra::KeyHasher::operator()(const Key& key) const {
  uint64_t hash = 0;
  for (int64_t word : key) hash = (hash + word) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 32);
}

Term ScalarAlgebra::intern(const Key& key, const Instruction& instruction) {
  const auto [entry, is_new] = known_.try_emplace(key, static_cast<Term>(terms_.size()));
  if (is_new) terms_.push_back(instruction);
  return entry->second;
}

Term ScalarAlgebra::constant(Scalar number, DType dtype) {
  number = number.rounded_to(dtype);
  const std::complex<double> parts = number.to_complex();
  return intern({0, static_cast<int64_t>(dtype), number.to_int(), std::bit_cast<int64_t>(parts.real()),
                 std::bit_cast<int64_t>(parts.imag())},
                {.op = Op::constant, .dtype = dtype, .number = number});
}

Term ScalarAlgebra::load(int input, int64_t position, DType dtype) {
  return intern({1, input, position}, {.op = Op::load, .dtype = dtype, .operand = input, .offset = position});
}

Term ScalarAlgebra::plain(const ir::Primitive& primitive, DType dtype, std::array<Term, 3> inputs) {
  return intern({reinterpret_cast<intptr_t>(&primitive), static_cast<int64_t>(dtype), inputs[0], inputs[1], inputs[2]},
                {.op = Op::apply, .dtype = dtype, .inputs = inputs, .primitive = &primitive});
}

std::optional<Scalar> ScalarAlgebra::number(Term term) const {
  if (term == kZero) return Scalar(0);
  return terms_[term].op == Op::constant ? std::optional(terms_[term].number) : std::nullopt;
}

std::optional<Term> ScalarAlgebra::negated(Term term) const {
  return terms_[term].primitive == &ir::kNeg ? std::optional(terms_[term].inputs[0]) : std::nullopt;
}

Term ScalarAlgebra::negate(Term x, DType dtype) {
  if (x == kZero) return kZero;
  if (const std::optional<Scalar> known = number(x)) return constant(-known->to_double(), dtype);
  return negated(x) ? *negated(x) : plain(ir::kNeg, dtype, {x, kNone, kNone});
}

Term ScalarAlgebra::add(Term a, Term b, DType dtype) {
  if (a == kZero || b == kZero) return a == kZero ? b : a;
  if (negated(a)) std::swap(a, b);
  if (!negated(b)) return plain(ir::kAdd, dtype, {std::min(a, b), std::max(a, b), kNone});
  // -x - y is not made -(x + y): where x = -y the two are zeros of opposite signs.
  return plain(ir::kSub, dtype, {a, *negated(b), kNone});
}

/// A product or a quotient.
Term ScalarAlgebra::multiply(const ir::Primitive& primitive, Term a, Term b, DType dtype) {
  const bool commutes = &primitive == &ir::kMul;
  if (a == kZero || (b == kZero && commutes)) return kZero;
  b = explicit_zero(b, dtype);
  bool negative = false;
  for (Term* factor : {&a, &b}) {
    const std::optional<Scalar> known = number(*factor);
    if (!negated(*factor) && !(known && known->to_double() < 0)) continue;
    *factor = negate(*factor, dtype);
    negative = !negative;
  }
  auto is_one = [&](Term factor) { return number(factor) && number(factor)->to_double() == 1; };
  if (commutes && (is_one(a) || (!is_one(b) && a > b))) std::swap(a, b);
  const Term product = is_one(b) ? a : plain(primitive, dtype, {a, b, kNone});
  return negative ? negate(product, dtype) : product;
}

Term ScalarAlgebra::select(Term condition, Term a, Term b, DType dtype) {
  if (const std::optional<Scalar> known = number(condition)) return known->to_bool() ? a : b;
  return a == b ? a : plain(ir::kSelect, dtype, {condition, explicit_zero(a, dtype), explicit_zero(b, dtype)});
}

Term ScalarAlgebra::apply(const ir::Primitive& primitive, DType dtype, std::array<Term, 3> inputs, int arity,
                          DType operand_dtype) {
  using namespace ir;
  auto is = [&](const Primitive& other) { return &primitive == &other; };
  const auto [a, b, c] = inputs;
  if (is(kSelect) || is(kWhere)) return select(a, b, c, dtype);
  if (is_floating(dtype)) {
    if (is(kNeg)) return negate(a, dtype);
    if (is(kAdd)) return add(a, b, dtype);
    if (is(kSub)) return add(a, negate(b, dtype), dtype);
    if (is(kMul) || is(kDiv)) return multiply(primitive, a, b, dtype);
  }
  if (a == kZero && (is(kConvert) || is(kNeg) || is(kReal) || is(kImag) || is(kConj))) return kZero;
  if (is(kMul) && (a == kZero || b == kZero)) return kZero;
  if (is(kAdd) && (a == kZero || b == kZero)) return a == kZero ? b : a;
  if (is(kConvert) && number(a)) return constant(*number(a), dtype);
  if (dtype == bool_ && operand_dtype == bool_) {
    const bool is_and = is(kAnd) || is(kMinimum);
    if (is(kNot) && number(a)) return constant(!number(a)->to_bool(), dtype);
    if ((is_and || is(kOr) || is(kMaximum)) && (number(a) || number(b))) {
      const auto [known, other] = number(a) ? std::pair(a, b) : std::pair(b, a);
      return number(known)->to_bool() == is_and ? other : known;
    }
  }
  for (int i = 0; i < 3; ++i) inputs[i] = i < arity ? explicit_zero(inputs[i], operand_dtype) : kNone;
  return plain(primitive, dtype, inputs);
}

}  // namespace plait::compiler
