#include "rewrite/algebra/form.h"

#include "rewrite/cost.h"

namespace plait::rewrite {
namespace {

using namespace ir;

/// The square of two units in the last place of a float32.
constexpr double kSquaredRounding = 0x1p-44;

void rename(Term& term, const Ints& from, const Ints& to) {
  auto rename_one = [&](int64_t& label) {
    if (const int64_t i = position(from, label); i >= 0) label = to[i];
  };
  for (Indexed& factor : term.factors) std::ranges::for_each(factor.labels, rename_one);
  for (OneHot& one_hot : term.one_hots) {
    std::ranges::for_each(one_hot.index.labels, rename_one);
    rename_one(one_hot.label);
  }
}

/// Orders the factors and the inner labels, so that most terms that are equal also look it.
Term canonical(Term term) {
  std::ranges::stable_sort(term.factors, {}, [](const Indexed& factor) { return factor.value.id(); });
  const Ints inner = term.inner_labels();
  rename(term, inner, shifted(range(std::ssize(inner)), Term::kInner));
  return term;
}

void add(Form& form, Term term) {
  term = canonical(std::move(term));
  const auto like = std::ranges::find_if(form.terms, [&](const Term& other) {
    return other.factors == term.factors && other.one_hots.empty() && term.one_hots.empty();
  });
  if (like == form.terms.end()) {
    form.terms.push_back(std::move(term));
  } else {
    like->coefficient += term.coefficient;
  }
}

/// The inner labels of `b` follow those of `a`.
Term product(Term a, Term b) {
  const Ints inner = b.inner_labels();
  rename(b, inner, shifted(inner, std::ssize(a.inner_labels())));
  return {a.coefficient * b.coefficient, join(std::move(a.factors), b.factors),
          join(std::move(a.one_hots), b.one_hots)};
}

bool is_sum(const Form& form) {
  return form.terms.size() > 1 || (form.terms.size() == 1 && !form.terms[0].inner_labels().empty());
}

Shape extents(const Term& term, const Ints& labels) {
  Shape shape;
  for (int64_t label : labels) shape.push_back(term.extent(label));
  return shape;
}

/// `term * term`, in which the square of each summand counts `1 + extra` times.
Term weighted_square(const Term& term, double extra) {
  Term result = product(term, term);
  const Ints inner = shifted(range(std::ssize(term.inner_labels())), Term::kInner);
  const Shape shape = extents(term, inner);
  const Size count = numel(shape);
  const Value weights = select(equal(iota({count, count}, 0), iota({count, count}, 1)), literal(1 + extra, float64), 1);
  result.factors.push_back({reshape(weights, join(shape, shape)), join(inner, shifted(inner, std::ssize(inner)))});
  return result;
}

}  // namespace

Ints Term::labels() const {
  Ints all;
  for (const Indexed& factor : factors) all = either(std::move(all), factor.labels);
  for (const OneHot& one_hot : one_hots) all = either(either(std::move(all), one_hot.index.labels), {one_hot.label});
  return all;
}

Ints Term::inner_labels() const {
  Ints inner = labels();
  std::erase_if(inner, [](int64_t label) { return label < kInner; });
  return inner;
}

Size Term::extent(int64_t label) const {
  for (const OneHot& one_hot : one_hots) {
    if (one_hot.label == label) return one_hot.extent;
    if (one_hot.index.has(label)) return one_hot.index.extent(label);
  }
  return std::ranges::find_if(factors, [&](const Indexed& factor) { return factor.has(label); })->extent(label);
}

Form Form::of(const Indexed& x) {
  const Indexed core = peel(x);
  if (core.value.is(kLiteral) && is_floating(core.value.dtype())) {
    return {{Term{.coefficient = core.value.node()[attr::number].to_double()}}};
  }
  return {{Term{.factors = {core}}}};
}

double Form::storage() const {
  double total = 0;
  for (const Term& term : terms) {
    for (const Indexed& factor : term.factors) total += elements(factor.value.shape());
  }
  return total;
}

Form relabelled(Form form, const Ints& from, const Ints& to) {
  for (Term& term : form.terms) rename(term, from, to);
  return form;
}

std::optional<Form> split(Form form, int64_t label, const Ints& parts, const Shape& extents) {
  auto split_one = [&](Indexed& x) {
    const int64_t axis = position(x.labels, label);
    if (axis < 0) return;
    Shape shape = x.value.shape();
    shape.insert(shape.erase(shape.begin() + axis), extents.begin(), extents.end());
    x.labels.insert(x.labels.erase(x.labels.begin() + axis), parts.begin(), parts.end());
    x.value = reshape(x.value, shape);
  };
  for (Term& term : form.terms) {
    std::ranges::for_each(term.factors, split_one);
    for (OneHot& one_hot : term.one_hots) {
      if (one_hot.label == label && parts.size() != 1) return std::nullopt;
      if (one_hot.label == label) one_hot.label = parts[0];
      split_one(one_hot.index);
    }
  }
  return form;
}

Form summed(Form form, const Ints& labels, const Shape& extents, DType dtype) {
  Form result{.may_cancel = form.may_cancel};
  for (Term& term : form.terms) {
    const Ints repeated = without(labels, term.labels());
    if (!repeated.empty())
      term.factors.push_back({size_value(numel(pick(extents, positions(labels, repeated))), dtype)});
    rename(term, labels, shifted(range(std::ssize(labels)), Term::kInner + std::ssize(term.inner_labels())));
    add(result, std::move(term));
  }
  return result;
}

Form operator+(Form a, const Form& b) {
  for (const Term& term : b.terms) add(a, term);
  a.may_cancel |= b.may_cancel;
  return a;
}

Form operator-(Form a) {
  for (Term& term : a.terms) term.coefficient = -term.coefficient;
  return a;
}

Form operator*(const Form& a, const Form& b) {
  Form result{.may_cancel = a.may_cancel || b.may_cancel || (is_sum(a) && is_sum(b))};
  for (const Term& left : a.terms) {
    for (const Term& right : b.terms) add(result, product(left, right));
  }
  return result;
}

Form square(const Form& a) {
  if (!is_sum(a)) return a * a;
  // Each summand is rounded by its own size, and (Σ|x|)² is at most n Σx².
  double summands = 0;
  for (const Term& term : a.terms) summands += elements(extents(term, term.inner_labels()));
  Form result{.may_cancel = true};
  for (const Term& left : a.terms) {
    for (const Term& right : a.terms) {
      add(result, &left == &right ? weighted_square(left, summands * kSquaredRounding) : product(left, right));
    }
  }
  return result;
}

}  // namespace plait::rewrite
