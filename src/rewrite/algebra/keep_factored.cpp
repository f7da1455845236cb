#include <cmath>
#include <map>

#include "rewrite/algebra/form.h"
#include "rewrite/algebra/passes.h"
#include "rewrite/algebra/squares.h"
#include "rewrite/cost.h"
#include "rewrite/patterns.h"

// A contraction, an outer product, a diagonal matrix or a scatter starts a form. Sums, scalings and masks carry it on,
// and a reduction or a contraction ends it: that is a sink, which can be computed from the factors.

namespace plait::rewrite {
namespace {

using namespace ir;

constexpr size_t kMostTerms = 6;
constexpr size_t kMostFactors = 6;
/// The estimates are rough, so a near tie leaves the graph as it was written.
constexpr double kMargin = 0.1;
constexpr double kWideMargin = 0.3;

double core_elements(const Value& x) { return elements(peel(in_order(x)).value.shape()); }

/// Whether the elementwise `node` is larger than each of its inputs.
bool expands(const Node& node) {
  const double count = elements(node.types()[0].shape);
  return std::ranges::all_of(node.inputs(), [&](const Value& input) { return core_elements(input) < count; });
}

bool is_simple(const Form& form) {
  const size_t most = form.may_cancel() ? kMostTerms * kMostTerms : kMostTerms;
  return form.terms.size() <= most &&
         std::ranges::all_of(form.terms, [](const Term& term) { return term.factors.size() <= kMostFactors; });
}

/// Whether `form` may be multiplied by `weights`. A check for cancellation sees the sum of all elements, and weights
/// could single out the ones that cancel.
bool takes_weights(const Form& form, const Indexed& weights) {
  return !form.may_cancel() || peel(weights).labels.empty();
}

Form scaled(const Form& form, const Indexed& weights) {
  return takes_weights(form, weights) ? form * Form::of(weights) : Form{};
}

/// `form` with zeros where `mask` is false. Every factor is masked, so that no NaN gets through.
Form masked(Form form, const Indexed& mask, DType dtype) {
  for (Term& term : form.terms) {
    if (term.factors.empty()) term.factors.push_back({literal(1, dtype)});
    for (Indexed& factor : term.factors) {
      const auto [live, condition] = aligned(factor, mask);
      factor = {where(condition.value, live.value, zeros(live.value.type())), live.labels};
    }
  }
  return form;
}

/// `form / divisor`, by dividing a factor of each term that has all its labels. A reciprocal might overflow, so that
/// is the last resort.
Form divided(Form form, const Indexed& divisor) {
  if (!takes_weights(form, divisor)) return {};
  for (Term& term : form.terms) {
    Indexed* smallest = nullptr;
    for (Indexed& factor : term.factors) {
      const bool covers = without(divisor.labels, factor.labels).empty();
      if (covers && (!smallest || elements(factor.value.shape()) < elements(smallest->value.shape())))
        smallest = &factor;
    }
    if (smallest != nullptr) {
      smallest->value = smallest->value / place(divisor, smallest->labels, smallest->value.shape());
    } else if (is_floating(divisor.value.dtype())) {
      term.factors.push_back({1 / divisor.value, divisor.labels});
      form.risks.push_back(is_too_large(abs(term.factors.back().value), std::ssize(term.factors)));
    } else {
      return {};
    }
  }
  return form;
}

Form converted(Form form, DType dtype) {
  if (form.may_cancel()) return {};
  for (Term& term : form.terms) {
    for (Indexed& factor : term.factors) factor.value = convert(factor.value, dtype);
  }
  return form;
}

/// Whether one of `labels` counts the examples of `form`: the factors of a term share it.
bool has_examples_along(const Form& form, const Ints& labels) {
  return std::ranges::any_of(form.terms, [&](const Term& term) {
    Ints seen = term.one_hots.empty() ? Ints{} : term.one_hots[0].index.labels;
    return std::ranges::any_of(term.factors, [&](const Indexed& factor) {
      const Ints own = both(factor.labels, labels);
      return !both(own, std::exchange(seen, either(seen, own))).empty();
    });
  });
}

/// Whether nothing that may be infinite can be taken out of a sum of `form` over `label`.
bool stays_inside_sum(const Form& form, int64_t label) {
  return std::ranges::all_of(form.terms, [&](const Term& term) {
    return std::isfinite(term.coefficient) &&
           std::ranges::all_of(term.factors, [&](const Indexed& factor) { return factor.has(label); });
  });
}

class Factoring {
 public:
  explicit Factoring(Editor& editor) : editor_(editor), squared_(squared_values(editor.graph())) {}

  void run() {
    for (const Node* node : editor_.graph().nodes()) {
      if (node->inputs().empty() || !reassociates(node->types()[0].dtype)) continue;
      if (node->is(kContract) || is_sum(*node)) end_at(*node);
      if (Form form = form_of(*node); !form.terms.empty() && is_simple(form)) record(*node, std::move(form));
    }

    // A small gain may stand in the way of a large one that the next round would find.
    if (!offer_sinks(kWideMargin)) offer_sinks(kMargin);
  }

 private:
  /// Says whether any was taken.
  bool offer_sinks(double margin) {
    bool is_taken = false;
    // A sink may pay only once all the others that need the same product have let go of it too.
    std::map<int64_t, std::vector<Edit>> declined;
    for (const auto& [source, edit] : sinks_) {
      if (editor_.offer({&edit, 1}, margin)) {
        is_taken = true;
      } else {
        declined[family(source)].push_back(edit);
      }
    }
    for (const auto& [source, edits] : declined) is_taken |= edits.size() > 1 && editor_.offer(edits, margin);
    return is_taken;
  }

  void record(const Node& node, Form form) {
    Values sums;
    if (form.is_sum() && !is_any(node, {&kContract, &kScatter})) sums = first_sums_behind(node);
    if (sums.empty() && form.is_sum()) sums = {node.output()};
    first_sums_.emplace(node.id(), std::move(sums));
    forms_.emplace(node.id(), std::move(form));
  }

  /// Those of the largest inputs of `node`. The others are weights.
  Values first_sums_behind(const Node& node) const {
    double largest = 0;
    for (const Value& input : node.inputs()) largest = std::max(largest, core_elements(input));
    Values found;
    for (const Value& input : node.inputs()) {
      if (core_elements(input) < largest || !is_compact(input)) continue;
      for (const Value& sum : first_sums_.at(source_of(input))) {
        if (found.size() < kMostTerms && std::ranges::find(found, sum) == found.end()) found.push_back(sum);
      }
    }
    return found;
  }

  /// The first of the forms that have been combined with that of `id`.
  int64_t family(int64_t id) {
    while (relatives_.contains(id)) {
      int64_t& next = relatives_.at(id);
      if (relatives_.contains(next)) next = relatives_.at(next);
      id = next;
    }
    return id;
  }

  void relate(int64_t a, int64_t b) {
    const auto [first, second] = std::minmax({family(a), family(b)});
    if (first != second) relatives_.emplace(second, first);
  }

  /// The id of the form that `x` is a view of, or 0.
  int64_t source_of(const Value& x) const {
    const int64_t id = peel(in_order(x)).value.id();
    return forms_.contains(id) ? id : 0;
  }

  Form open(const Indexed& x) const {
    const Indexed core = peel(x);
    const auto found = forms_.find(core.value.id());
    return found == forms_.end() ? Form::of(core) : relabelled(found->second, range(core.value.rank()), core.labels);
  }

  /// Gives no terms where multiplying out would make too many, or is not allowed.
  Form product(const Indexed& x, const Indexed& y) const {
    if (source_of(x.value) == 0) return scaled(open(y), x);
    if (source_of(y.value) == 0) return scaled(open(x), y);
    const Form a = open(x);
    const Form b = open(y);
    if (a.may_cancel() || b.may_cancel()) return {};
    const bool is_square = peel(x) == peel(y);
    Form result = is_square ? square(a) : a * b;
    return add_overflow_risks(result, a) && (is_square || add_overflow_risks(result, b)) ? result : Form{};
  }

  /// Sums over the labels of `x` that the result of `node` lacks. The result's labels are its axes.
  static Form sum_into(const Node& node, Form form, const Indexed& x, const Ints& result) {
    const Ints inner = without(x.labels, result);
    const Shape extents = x.extents(inner);
    for (int64_t label : inner) {
      if (!is_nonempty(x.extent(label)) && !stays_inside_sum(form, label)) return {};
    }
    return relabelled(summed(std::move(form), inner, extents, node.types()[0].dtype), result,
                      range(std::ssize(result)));
  }

  void end_at(const Node& node) {
    const int64_t first = source_of(node.input(0));
    const int64_t last = source_of(node.inputs().back());
    if (first == 0 && last == 0) return;
    if (first != 0 && last != 0) relate(first, last);
    if (node.is(kReduce)) {
      const Indexed x = in_order(node.input(0));
      propose(node, open(x), x, without(x.labels, node[attr::axes]));
      return;
    }
    // Another order can pay only if it avoids a large operand.
    auto is_large = [&](const Value& x) {
      return is_compact(x) || (source_of(x) != 0 && core_elements(x) > 2 * elements(node.types()[0].shape));
    };
    if (std::ranges::none_of(node.inputs(), is_large)) return;
    auto [a, b] = factors_of(node);
    if (core_elements(a.value) < core_elements(b.value)) std::swap(a, b);
    // Two sums are multiplied out only if both are compact. Otherwise the larger one is opened alone.
    const bool opens_both = first == 0 || last == 0 || (is_compact(a.value) && is_compact(b.value));
    const Ints axes = range(node.output().rank());
    if (opens_both && propose(node, product(a, b), a, axes)) return;
    if (first != 0 && last != 0) propose(node, scaled(open(a), b), a, axes);
  }

  /// Notes that `node` is `form`, summed over the labels of its operand `x` that `result` lacks, if that is allowed.
  bool propose(const Node& node, const Form& form, const Indexed& x, const Ints& result) {
    const Shortcuts shortcuts = editor_.shortcuts();
    if (form.may_cancel() && shortcuts != Shortcuts::sums) return false;
    if (!form.risks.empty() && shortcuts == Shortcuts::none) return false;
    const Type& type = node.types()[0];
    const Form total = sum_into(node, form, x, result);
    if (total.terms.empty()) return false;
    Edit edit{node.output(), evaluate(total, range(std::ssize(result)), type)};
    if (!edit.replacement) return false;

    const Ints inner = without(x.labels, result);
    if (shortcuts != Shortcuts::unchecked_products) edit.risks = form.risks;
    for (const Form& sum : form.sums) {
      edit.risks.push_back(cancels(sum, inner, type.dtype));
      if (!edit.risks.back()) return false;
    }
    // Weights that come from an example's expanded sum, as a clipping factor may, hold only for the way that was
    // rounded.
    if (has_examples_along(form, inner)) edit.obsolete = first_sums_behind(node);
    sinks_.emplace_back(std::max(source_of(node.input(0)), source_of(node.inputs().back())), std::move(edit));
    return true;
  }

  /// Whether `x` has a form that is smaller than it is.
  bool is_compact(const Value& x) const {
    const int64_t source = source_of(x);
    return source != 0 && forms_.at(source).storage() < core_elements(x);
  }

  /// Gives no terms if `node` has no form.
  Form form_of(const Node& node) {
    const Ints axes = range(node.output().rank());
    if (node.is(kContract)) {
      const auto [a, b] = factors_of(node);
      return sum_into(node, Form::of(a) * Form::of(b), a, axes);
    }
    if (node.is(kScatter)) return of_scatter(node);
    if (node.is(kEmbedDiagonal)) {
      const Diagonal diagonal = *as_diagonal(in_order(node.output()));
      const Value identity = delta(node.output().shape()[diagonal.label], node.output().dtype());
      return Form::of(diagonal.values) * Form::of({identity, {diagonal.label, diagonal.twin}});
    }
    if (!node.primitive().elementwise && !is_any(node, {&kReshape, &kSlice}) && !is_sum(node)) return {};
    if (node.primitive().elementwise && expands(node)) {
      return node.is(kMul) ? Form::of(in_order(node.input(0))) * Form::of(in_order(node.input(1))) : Form{};
    }

    Ints sources;
    for (const Value& input : node.inputs()) sources.push_back(source_of(input));
    std::erase(sources, 0);
    if (sources.empty()) return {};
    Form form = node.is(kReshape)  ? of_reshape(node)
                : node.is(kSlice)  ? of_slice(node)
                : node.is(kReduce) ? of_sum(node)
                                   : of_elementwise(node);
    if (form.terms.empty()) return {};
    for (int64_t source : sources) relate(source, node.id());
    return form;
  }

  Form of_scatter(const Node& node) {
    const Value& table = node.input(0);
    const int64_t axis = node[attr::axis];
    const Shape& index = node.input(1).shape();
    const Shape extents(index.begin() + axis, index.end());
    if (node[attr::combiner] != Combiner::add || !is_nonempty(table.shape()[axis] * numel(extents))) return {};
    const Ints entries = shifted(range(std::ssize(extents)), table.rank());
    const Ints leading = join(range(axis), entries);
    const Ints labels = join(leading, range(axis + 1, table.rank()));
    // Rows that only repeat cannot cancel, and are cheaper as they are.
    const bool rows_differ = entries.empty() || !both(entries, peel({node.input(2), labels}).labels).empty();
    const bool is_merged = table.is(kZeros) && rows_differ && squared_.contains(node.id());
    Form form = Form::of({is_merged ? merged_rows(node) : node.input(2), labels});
    form.terms[0].one_hots.push_back({peel({node.input(1), leading}), axis, table.shape()[axis]});
    form = summed(std::move(form), entries, extents, table.dtype());
    form.terms[0].one_hots[0].is_distinct = is_merged;
    if (const int64_t source = source_of(table); source != 0) relate(source, node.id());
    return table.is(kZeros) ? form : form + open(in_order(table));
  }

  /// A sum is carried on only while its factors are the smaller.
  Form of_sum(const Node& node) const {
    const Indexed x = in_order(node.input(0));
    const Form form = open(x);
    if (form.may_cancel() || form.storage() >= elements(node.types()[0].shape)) return {};
    return sum_into(node, form, x, without(x.labels, node[attr::axes]));
  }

  Form of_slice(const Node& node) const {
    if (!is_compact(node.input(0))) return {};
    std::optional<Form> form = open(in_order(node.input(0)));
    for (int64_t axis : sliced_axes(node)) {
      if (form)
        form =
            sliced(*std::move(form), axis, node[attr::starts][axis], node[attr::shape][axis], node[attr::steps][axis]);
    }
    return form.value_or(Form{});
  }

  /// A reshape carries a form if it only splits axes.
  Form of_reshape(const Node& node) const {
    const Shape& from = node.input(0).shape();
    const Shape& to = node[attr::shape];
    const Ints old_labels = shifted(range(std::ssize(from)), std::ssize(to));
    std::optional<Form> form = open({node.input(0), old_labels});
    int64_t next = 0;
    for (size_t axis = 0; axis < from.size() && form; ++axis) {
      Ints parts;
      while (next < std::ssize(to) && !provably_equal(numel(pick(to, parts)), from[axis])) parts.push_back(next++);
      if (!provably_equal(numel(pick(to, parts)), from[axis])) return {};
      form = split(*std::move(form), old_labels[axis], parts, pick(to, parts));
    }
    return form.value_or(Form{});
  }

  Form of_elementwise(const Node& node) const {
    auto input = [&](int64_t i) { return in_order(node.input(i)); };
    auto is_smaller = [&](int64_t i) { return core_elements(node.input(i)) < elements(node.types()[0].shape); };
    if (node.is(kNeg)) return -open(input(0));
    if (node.is(kAbs) && is_floating(node.input(0).dtype())) return magnitude(open(input(0))).value_or(Form{});
    if (node.is(kConvert) && node.input(0).dtype() == float32 && node.types()[0].dtype == float64) {
      return converted(open(input(0)), float64);
    }
    auto summand = [&](int64_t i) { return is_smaller(i) ? Form::of(input(i)) : open(input(i)); };
    if (node.is(kAdd)) return summand(0) + summand(1);
    if (node.is(kSub)) return summand(0) + -summand(1);
    if (node.is(kDiv)) return is_smaller(1) ? divided(open(input(0)), peel(input(1))) : Form{};
    if (node.is(kMul)) {
      for (const int i : {0, 1}) {
        if (is_smaller(i)) return source_of(node.input(1 - i)) == 0 ? Form{} : scaled(open(input(1 - i)), input(i));
      }
      if (is_compact(node.input(0)) == is_compact(node.input(1))) {
        return is_compact(node.input(0)) ? product(input(0), input(1)) : Form{};
      }
      const int compact = is_compact(node.input(0)) ? 0 : 1;
      return scaled(open(input(compact)), input(1 - compact));
    }
    if (!is_any(node, {&kWhere, &kSelect}) || !is_smaller(0)) return {};
    if (open(input(1)).may_cancel() || open(input(2)).may_cancel()) return {};
    const Indexed condition = peel(input(0));
    auto branch = [&](int64_t i, const Value& mask) {
      return is_uniform(node.input(i), 0) ? Form{}
                                          : masked(open(input(i)), {mask, condition.labels}, node.types()[0].dtype);
    };
    return branch(1, condition.value) + branch(2, ~condition.value);
  }

  Editor& editor_;
  /// Their labels are the axes of the values that they stand for.
  ValueMap<Form> forms_;
  /// For each form, the values on the way to it at which it became a sum.
  ValueMap<Values> first_sums_;
  std::unordered_set<int64_t> squared_;
  ValueMap<int64_t> relatives_;
  std::vector<std::pair<int64_t, Edit>> sinks_;
};

}  // namespace

void keep_factored(Editor& editor) { Factoring(editor).run(); }

}  // namespace plait::rewrite
