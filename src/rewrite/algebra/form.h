#pragma once

#include <optional>

#include "rewrite/indexed.h"

namespace plait::rewrite {

/// The factor that is 1 where `label` equals the value of `index`, and a structural zero elsewhere.
struct OneHot {
  Indexed index;
  int64_t label;
  Size extent;
};

/// A product, summed over its inner labels.
struct Term {
  /// The inner labels run from here, without gaps. All others are below.
  static constexpr int64_t kInner = 1 << 10;

  double coefficient = 1;
  std::vector<Indexed> factors;
  std::vector<OneHot> one_hots;

  Ints labels() const;
  Ints inner_labels() const;
  Size extent(int64_t label) const;
  Shape extents(const Ints& labels) const;
};

/// A tensor in index notation that has not been computed: a sum of terms.
struct Form {
  std::vector<Term> terms;
  /// Set once two sums have been multiplied out. If both cancel, the terms lose twice as many digits as the sums did.
  bool may_cancel = false;

  /// `x` as the only factor.
  static Form of(const Indexed& x);
  /// The elements that its factors hold.
  double storage() const;
};

/// `form` with each of the labels `from` renamed to its counterpart in `to`.
Form relabelled(Form form, const Ints& from, const Ints& to);
/// `form` with `label` split row-major into `parts` of `extents`. Nothing if it is the label of a one-hot factor.
std::optional<Form> split(Form form, int64_t label, const Ints& parts, const Shape& extents);
/// `form` at `size` values of `label` from `start`. Nothing if it is the label of a one-hot factor.
std::optional<Form> sliced(Form form, int64_t label, Size start, Size size, int64_t step);
/// The sum over `labels`, which have `extents`.
Form summed(Form form, const Ints& labels, const Shape& extents, DType dtype);

Form operator+(Form a, const Form& b);
Form operator-(Form a);
Form operator*(const Form& a, const Form& b);
/// `a * a`. If that may cancel, it includes a bound on the square of the rounding error that `a` has in float32. So it
/// stays positive, and a norm is never far below that of `a` as computed elsewhere.
Form square(const Form& a);

/// The absolute value, if `a` is real and each element is one product.
std::optional<Form> magnitude(const Form& a);

/// Computes `form`, with `labels` as its axes, contracting each term in its cheapest order. A form that may cancel
/// runs in twice the precision. Gives null if there is no such dtype, or if a term is too intricate.
ir::Value evaluate(const Form& form, const Ints& labels, const ir::Type& type);

}  // namespace plait::rewrite
