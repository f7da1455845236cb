#pragma once

#include <unordered_map>

#include "compiler/regions/region.h"

namespace plait::compiler {

/// Builds expressions over single elements. Equal ones are built once, structural zeros and constant ones fold, and
/// signs move outward, so that terms which differ only in sign share their work.
class ScalarAlgebra {
 public:
  /// An index into `terms()`, or `kZero`.
  using Term = int;
  /// A structural zero of any dtype.
  static constexpr Term kZero = -2;

  Term constant(Scalar number, DType dtype);
  Term load(int input, int64_t position, DType dtype);
  /// The elementwise `primitive` with a result of `dtype`. Its first `arity` inputs count; `operand_dtype` is the last
  /// one's.
  Term apply(const ir::Primitive& primitive, DType dtype, std::array<Term, 3> inputs, int arity, DType operand_dtype);
  Term apply(const ir::Primitive& primitive, DType dtype, Term a, Term b) {
    return apply(primitive, dtype, {a, b}, 2, dtype);
  }
  /// `term`, with a structural zero as a constant.
  Term explicit_zero(Term term, DType dtype) { return term == kZero ? constant(0, dtype) : term; }

  std::optional<Scalar> number(Term term) const;
  /// Each comes after its inputs.
  const std::vector<Instruction>& terms() const { return terms_; }

 private:
  using Key = std::array<int64_t, 5>;
  struct KeyHasher {
    size_t operator()(const Key& key) const;
  };

  Term intern(const Key& key, const Instruction& instruction);
  Term plain(const ir::Primitive& primitive, DType dtype, std::array<Term, 3> inputs);
  /// What `term` negates, if it is a negation.
  std::optional<Term> negated(Term term) const;
  Term negate(Term x, DType dtype);
  Term add(Term a, Term b, DType dtype);
  Term multiply(const ir::Primitive& primitive, Term a, Term b, DType dtype);
  Term select(Term condition, Term a, Term b, DType dtype);

  std::vector<Instruction> terms_;
  std::unordered_map<Key, Term, KeyHasher> known_;
};

}  // namespace plait::compiler
