#include <bit>
#include <limits>

#include "rewrite/algebra/form.h"
#include "rewrite/cost.h"

namespace plait::rewrite {
namespace {

using namespace ir;

/// The search for an order takes 3^n steps.
constexpr size_t kMostFactors = 8;
constexpr size_t kMostLabels = 32;

/// The cheapest order in which to multiply factors two at a time.
class Ordering {
 public:
  Ordering(const Term& term, const Ints& kept, DType dtype)
      : factors_(term.factors), labels_(either(both(kept, term.labels()), term.labels())) {
    for (int64_t label : labels_) extents_.push_back(elements({term.extent(label)}));
    const Set all = (Set{1} << factors_.size()) - 1;
    std::vector<Set> held(all + 1);
    for (Set some = 1; some <= all; ++some) {
      held[some] = held[some & (some - 1)] | set_of(factors_[std::countr_zero(some)].labels);
    }
    steps_.resize(all + 1);
    const Set wanted = set_of(both(kept, labels_));
    for (Set some = 1; some <= all; ++some) {
      steps_[some].labels = held[some] & (wanted | held[all & ~some]);
      if (!std::has_single_bit(some)) choose_split(some, dtype);
    }
  }

  Indexed compute() const { return compute(static_cast<Set>(steps_.size() - 1)); }

 private:
  /// Factors or labels, by position.
  using Set = uint32_t;

  struct Step {
    /// Those that are still needed once these factors have been multiplied.
    Set labels = 0;
    Set left = 0;
    double cost = 0;
  };

  Set set_of(const Ints& labels) const {
    Set set = 0;
    for (int64_t label : labels) set |= Set{1} << position(labels_, label);
    return set;
  }

  double size(Set labels) const {
    double count = 1;
    for (; labels != 0; labels &= labels - 1) count *= extents_[std::countr_zero(labels)];
    return count;
  }

  void choose_split(Set factors, DType dtype) {
    Step& step = steps_[factors];
    step.cost = std::numeric_limits<double>::infinity();
    for (Set left = (factors - 1) & factors; left > (factors ^ left); left = (left - 1) & factors) {
      const Step& a = steps_[left];
      const Step& b = steps_[factors ^ left];
      const Set shared = a.labels & b.labels;
      const Product product{size(shared & step.labels), size(a.labels & ~shared), size(b.labels & ~shared),
                            size(shared & ~step.labels)};
      if (const double total = a.cost + b.cost + cost(product, dtype); total < step.cost)
        step = {step.labels, left, total};
    }
  }

  Indexed compute(Set factors) const {
    const Step& step = steps_[factors];
    Ints kept = labels_;
    std::erase_if(kept, [&](int64_t label) { return (step.labels & set_of({label})) == 0; });
    if (step.left == 0) return sum_except(factors_[std::countr_zero(factors)], kept);
    const Indexed a = compute(factors ^ step.left);
    const Indexed b = compute(step.left);
    if (factors + 1 == steps_.size()) return multiply(a, b, kept);
    // A step in between has the batch outermost, like its operands.
    return multiply(a, b, both(either(either(both(a.labels, b.labels), a.labels), b.labels), kept));
  }

  const std::vector<Indexed>& factors_;
  Ints labels_;
  std::vector<double> extents_;
  std::vector<Step> steps_;
};

/// `x` where its label `one_hot.label` has the value of `one_hot.index`.
Indexed read_at(const Indexed& x, const OneHot& one_hot) {
  const Ints batch = both(one_hot.index.labels, x.labels);
  const Ints entries = either(batch, one_hot.index.labels);
  const Ints leading = join(batch, {one_hot.label});
  const Ints row = without(x.labels, leading);
  return {gather(arranged(x, join(leading, row)), arranged(one_hot.index, entries), std::ssize(batch)),
          join(entries, row)};
}

/// 1 where two one-hot factors with the same label agree.
Indexed agreement(const OneHot& a, const OneHot& b, const Term& term, DType dtype) {
  const Ints labels = either(a.index.labels, b.index.labels);
  const Shape shape = term.extents(labels);
  auto clamped = [&](const Indexed& index) {
    return place({minimum(maximum(index.value, 0), size_value(a.extent - 1)), index.labels}, labels, shape);
  };
  return {convert(equal(clamped(a.index), clamped(b.index)), dtype), labels};
}

/// Turns one-hot factors into gathers and comparisons. What is left of them has labels that nothing else has, and
/// that are not summed.
void resolve_one_hots(Term& term, DType dtype) {
  const Term original = term;
  term.one_hots.clear();
  for (const OneHot& one_hot : original.one_hots) {
    const auto same = std::ranges::find(term.one_hots, one_hot.label, &OneHot::label);
    if (same == term.one_hots.end()) {
      term.one_hots.push_back(one_hot);
    } else {
      term.factors.push_back(agreement(*same, one_hot, original, dtype));
    }
  }
  for (const OneHot& one_hot : term.one_hots) {
    for (Indexed& factor : term.factors) {
      if (factor.has(one_hot.label)) factor = read_at(factor, one_hot);
    }
  }
  std::erase_if(term.one_hots, [](const OneHot& one_hot) { return one_hot.label >= Term::kInner; });
  // An inner label that nothing has any more still counts its summands.
  for (const OneHot& one_hot : original.one_hots) {
    for (int64_t label : without(both(one_hot.index.labels, original.inner_labels()), term.labels())) {
      term.factors.push_back({full({original.extent(label)}, 1, dtype), {label}});
    }
  }
}

/// The term's other factors, added into the rows that its one-hot factor names.
Indexed scatter_rows(const Term& term, const Ints& labels, DType dtype) {
  const OneHot& one_hot = term.one_hots[0];
  const Ints batch = both(labels, one_hot.index.labels);
  const Ints entries = either(batch, one_hot.index.labels);
  const Ints row = without(both(labels, term.labels()), join(batch, {one_hot.label}));
  const Ints table = join(join(batch, {one_hot.label}), row);
  const Ints all = join(entries, row);
  const Value rows = place(Ordering({.factors = term.factors}, all, dtype).compute(), all, term.extents(all));
  const Value index = arranged(one_hot.index, entries);
  return {scatter(zeros({dtype, term.extents(table)}), index, rows, std::ssize(batch), Combiner::add), table};
}

std::optional<Indexed> evaluate(Term term, const Ints& labels, DType dtype) {
  for (const OneHot& one_hot : term.one_hots) {
    auto depends_on_it = [&](const OneHot& other) { return other.index.has(one_hot.label); };
    if (std::ranges::any_of(term.one_hots, depends_on_it)) return std::nullopt;
  }
  resolve_one_hots(term, dtype);

  if (term.coefficient != 1 || term.factors.empty()) term.factors.push_back({literal(term.coefficient, dtype)});
  if (term.factors.size() > kMostFactors || term.labels().size() > kMostLabels || term.one_hots.size() > 1) {
    return std::nullopt;
  }
  return term.one_hots.empty() ? Ordering(term, labels, dtype).compute() : scatter_rows(term, labels, dtype);
}

/// Removes the numbers that scale `term`, and gives their product.
Value take_scale(Term& term, DType dtype) {
  Value scale = literal(std::exchange(term.coefficient, 1), dtype);
  std::erase_if(term.factors, [&](const Indexed& factor) {
    if (factor.labels.empty()) scale = scale * factor.value;
    return factor.labels.empty();
  });
  return scale;
}

}  // namespace

Value evaluate(const Form& form, const Ints& labels, const Type& type) {
  Value total = zeros(type);
  for (Term term : form.terms) {
    // Several terms often differ by little more than their scales, and then share their contractions.
    const Value scale = form.terms.size() > 1 ? take_scale(term, type.dtype) : literal(1, type.dtype);
    const std::optional<Indexed> value = evaluate(std::move(term), labels, type.dtype);
    if (!value) return {};
    total = total + place({value->value * scale, value->labels}, labels, type.shape);
  }
  return total;
}

}  // namespace plait::rewrite
