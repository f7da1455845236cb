#include "rewrite/algebra/form.h"

#include <cmath>
#include <functional>

#include "rewrite/cost.h"

namespace plait::rewrite {
namespace {

using namespace ir;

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

/// Changes each factor and index of `form`, unless `label` is that of a one-hot factor.
std::optional<Form> along(Form form, int64_t label, const std::function<void(Indexed&, int64_t axis)>& change) {
  auto visit = [&](Indexed& x) {
    if (x.has(label)) change(x, position(x.labels, label));
  };
  for (Term& term : form.terms) {
    std::ranges::for_each(term.factors, visit);
    for (OneHot& one_hot : term.one_hots) {
      if (one_hot.label == label) return std::nullopt;
      visit(one_hot.index);
    }
  }
  for (Form& sum : form.sums) {
    std::optional<Form> changed = along(std::move(sum), label, change);
    if (!changed) return std::nullopt;
    sum = *std::move(changed);
  }
  return form;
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

Shape Term::extents(const Ints& labels) const {
  Shape shape;
  for (int64_t label : labels) shape.push_back(extent(label));
  return shape;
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

bool Form::is_sum() const {
  if (terms.size() != 1) return !terms.empty();
  const Ints inner = terms[0].inner_labels();
  const std::vector<OneHot>& one_hots = terms[0].one_hots;
  if (one_hots.size() != 1 || !one_hots[0].is_distinct) return !inner.empty();
  return !without(inner, one_hots[0].index.labels).empty();
}

Form relabelled(Form form, const Ints& from, const Ints& to) {
  for (Term& term : form.terms) rename(term, from, to);
  for (Form& sum : form.sums) sum = relabelled(std::move(sum), from, to);
  return form;
}

std::optional<Form> split(Form form, int64_t label, const Ints& parts, const Shape& extents) {
  if (parts.size() == 1) return relabelled(std::move(form), {label}, parts);
  return along(std::move(form), label, [&](Indexed& x, int64_t axis) {
    Shape shape = x.value.shape();
    shape.insert(shape.erase(shape.begin() + axis), extents.begin(), extents.end());
    x.labels.insert(x.labels.erase(x.labels.begin() + axis), parts.begin(), parts.end());
    x.value = reshape(x.value, shape);
  });
}

std::optional<Form> sliced(Form form, int64_t label, Size start, Size size, int64_t step) {
  return along(std::move(form), label,
               [&](Indexed& x, int64_t axis) { x.value = slice_axis(x.value, axis, start, size, step); });
}

Form summed(Form form, const Ints& labels, const Shape& extents, DType dtype) {
  Form result{.risks = std::move(form.risks)};
  for (Term& term : form.terms) {
    for (OneHot& one_hot : term.one_hots) one_hot.is_distinct &= labels.empty();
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
  a.sums = join(std::move(a.sums), b.sums);
  a.risks = join(std::move(a.risks), b.risks);
  return a;
}

Form operator-(Form a) {
  for (Term& term : a.terms) term.coefficient = -term.coefficient;
  return a;
}

Form operator*(const Form& a, const Form& b) {
  Form result{.sums = join(a.sums, b.sums), .risks = join(a.risks, b.risks)};
  if (a.is_sum() && b.is_sum()) result.sums.insert(result.sums.end(), {a, b});
  for (const Term& left : a.terms) {
    for (const Term& right : b.terms) add(result, product(left, right));
  }
  return result;
}

Form square_of_summands(Form a) {
  for (Term& term : a.terms) {
    term.coefficient *= term.coefficient;
    for (Indexed& factor : term.factors) factor.value = factor.value * factor.value;
  }
  return a;
}

Form square(const Form& a) {
  if (!a.is_sum()) return square_of_summands(a);
  Form result = a * a;
  result.sums.pop_back();
  return result;
}

std::optional<Form> magnitude(Form a) {
  if (a.is_sum() || a.may_cancel()) return std::nullopt;
  for (Term& term : a.terms) {
    term.coefficient = std::abs(term.coefficient);
    for (Indexed& factor : term.factors) factor.value = abs(factor.value);
  }
  return a;
}

}  // namespace plait::rewrite
