#include "rewrite/algebra/form.h"

#include <cmath>
#include <functional>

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

/// `term` with the rows that its one-hot factor sends to one place added into the first of them.
std::optional<Term> without_collisions(Term term) {
  const Ints inner = term.inner_labels();
  if (term.one_hots.size() != 1 || term.one_hots[0].label >= Term::kInner) return std::nullopt;
  const auto& [index, label, extent] = term.one_hots[0];
  auto is_summed = [&](const Indexed& factor) { return !both(factor.labels, inner).empty(); };
  if (std::ranges::count_if(term.factors, is_summed) != 1 || !without(inner, index.labels).empty()) return std::nullopt;
  Indexed& rows = *std::ranges::find_if(term.factors, is_summed);

  const Ints batch = without(index.labels, inner);
  const Ints labels = either(join(batch, inner), rows.labels);
  const Size count = numel(index.extents(inner));
  const int64_t axis = std::ssize(batch);
  const Shape flat = join(index.extents(batch), {count});
  const Shape pairs = join(flat, {count});
  const Value places = minimum(maximum(reshape(arranged(index, join(batch, inner)), flat), 0), size_value(extent - 1));
  const Value collides =
      equal(broadcast(places, pairs, join(range(axis), {axis + 1})), broadcast(places, pairs, range(axis + 1)));
  const Value first = reduce(select(collides, iota(pairs, axis + 1), size_value(count)), {axis + 1}, Combiner::min);

  const Type type{rows.value.dtype(), join(flat, rows.extents(without(rows.labels, index.labels)))};
  const Value apart = reshape(place(rows, labels, term.extents(labels)), type.shape);
  rows = {reshape(scatter(zeros(type), first, apart, axis, Combiner::add), term.extents(labels)), labels};
  return term;
}

/// The one term of `form`, arranged so that at most one summand of each element is not zero, if it can be.
std::optional<Term> as_product(const Form& form) {
  if (form.terms.size() != 1 || form.may_cancel) return std::nullopt;
  return is_sum(form) ? without_collisions(form.terms[0]) : form.terms[0];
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
  return form;
}

/// `term * term`, in which the square of each summand counts `1 + extra` times.
Term weighted_square(const Term& term, double extra) {
  Term result = product(term, term);
  const Ints inner = shifted(range(std::ssize(term.inner_labels())), Term::kInner);
  const Shape shape = term.extents(inner);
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

Form relabelled(Form form, const Ints& from, const Ints& to) {
  for (Term& term : form.terms) rename(term, from, to);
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

std::optional<Form> magnitude(const Form& a) {
  std::optional<Term> term = as_product(a);
  if (!term) return std::nullopt;
  term->coefficient = std::abs(term->coefficient);
  for (Indexed& factor : term->factors) factor.value = abs(factor.value);
  return Form{{*std::move(term)}};
}

Form square(const Form& a) {
  if (std::optional<Term> term = as_product(a)) {
    term->coefficient *= term->coefficient;
    term->factors = join(term->factors, term->factors);
    return {{*std::move(term)}};
  }
  // Each summand is rounded by its own size, and (Σ|x|)² is at most n Σx².
  double summands = 0;
  for (const Term& term : a.terms) summands += elements(term.extents(term.inner_labels()));
  Form result{.may_cancel = true};
  for (const Term& left : a.terms) {
    for (const Term& right : a.terms) {
      add(result, &left == &right ? weighted_square(left, summands * kSquaredRounding) : product(left, right));
    }
  }
  return result;
}

}  // namespace plait::rewrite
