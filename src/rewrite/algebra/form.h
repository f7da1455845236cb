#pragma once

#include <optional>

#include "primitives/indexed.h"

namespace plait::rewrite {

using ir::Indexed;

/// The factor that is 1 where `label` equals the value of `index`, and a structural zero elsewhere.
struct OneHot {
  Indexed index;
  int64_t label;
  Size extent;
  /// Whether all but one of the summands that it sends to the same place are zero.
  bool is_distinct = false;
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
  /// The sums that have been multiplied by sums to give it. If they cancel, its terms lose twice as many digits.
  std::vector<Form> sums;
  /// Bools that are true where a product of some of its factors may overflow although the whole does not.
  ir::Values risks;

  /// `x` as the only factor.
  static Form of(const Indexed& x);
  /// The elements that its factors hold.
  double storage() const;
  bool may_cancel() const { return !sums.empty(); }
  /// Whether an element can have more than one summand.
  bool is_sum() const;
};

/// `form` with each of the labels `from` renamed to its counterpart in `to`.
Form relabelled(Form form, const Ints& from, const Ints& to);
/// `form` with `label` split row-major into `parts` of `extents`. Nothing if it is the label of a one-hot factor.
std::optional<Form> split(Form form, int64_t label, const Ints& parts, const Shape& extents);
/// `form` at `size` values of `label` from `start`. Nothing if it is the label of a one-hot factor.
std::optional<Form> sliced(Form form, int64_t label, Size start, Size size, int64_t step);
/// The sum over `labels`, which have `extents`. It forgets the form's `sums`.
Form summed(Form form, const Ints& labels, const Shape& extents, DType dtype);

Form operator+(Form a, const Form& b);
Form operator-(Form a);
Form operator*(const Form& a, const Form& b);
Form square(const Form& a);
/// The sum of the squares of the summands of `a`, which its square falls far below only where it cancels.
Form square_of_summands(Form a);
/// The absolute value, if `a` is real and each element is one product.
std::optional<Form> magnitude(Form a);

/// Computes `form`, with `labels` as its axes, contracting each term in its cheapest order. Gives null if a term is too
/// intricate.
ir::Value evaluate(const Form& form, const Ints& labels, const ir::Type& type);

}  // namespace plait::rewrite
