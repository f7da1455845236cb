#include <map>

#include "rewrite/algebra/form.h"
#include "rewrite/algebra/passes.h"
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

double core_elements(const Value& x) { return elements(peel(in_order(x)).value.shape()); }

/// Whether the elementwise `node` is larger than each of its inputs.
bool expands(const Node& node) {
  const double count = elements(node.types()[0].shape);
  return std::ranges::all_of(node.inputs(), [&](const Value& input) { return core_elements(input) < count; });
}

bool is_simple(const Form& form) {
  const size_t most = form.may_cancel ? kMostTerms * kMostTerms : kMostTerms;
  return form.terms.size() <= most &&
         std::ranges::all_of(form.terms, [](const Term& term) { return term.factors.size() <= kMostFactors; });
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

/// `form / divisor`, by dividing a factor of each term that has all its labels. A reciprocal might overflow.
Form divided(Form form, const Indexed& divisor) {
  for (Term& term : form.terms) {
    Indexed* smallest = nullptr;
    for (Indexed& factor : term.factors) {
      const bool covers =
          without(divisor.labels, factor.labels).empty() && factor.value.dtype() == divisor.value.dtype();
      if (covers && (!smallest || elements(factor.value.shape()) < elements(smallest->value.shape())))
        smallest = &factor;
    }
    if (smallest == nullptr) return {};
    smallest->value = smallest->value / place(divisor, smallest->labels, smallest->value.shape());
  }
  return form;
}

class Factoring {
 public:
  explicit Factoring(Editor& editor) : editor_(editor) {}

  void run() {
    for (const Node* node : editor_.graph().nodes()) {
      if (node->inputs().empty() || !reassociates(node->types()[0].dtype)) continue;
      if (node->is(kContract) || is_sum(*node)) end_at(*node);
      if (Form form = form_of(*node); !form.terms.empty() && is_simple(form))
        forms_.emplace(node->id(), std::move(form));
    }

    // A sink may pay only once all the others that need the same product have let go of it too.
    std::map<int64_t, std::vector<Edit>> declined;
    for (const auto& [source, edit] : sinks_) {
      if (!editor_.offer({&edit, 1}, kMargin)) declined[family(source)].push_back(edit);
    }
    for (const auto& [source, edits] : declined) {
      if (edits.size() > 1) editor_.offer(edits, kMargin);
    }
  }

 private:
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

  /// Gives no terms where multiplying out would make too many.
  Form product(const Indexed& x, const Indexed& y) const {
    const Form a = open(x);
    const Form b = open(y);
    if ((a.may_cancel && source_of(y.value) != 0) || (b.may_cancel && source_of(x.value) != 0)) return {};
    return peel(x) == peel(y) ? square(a) : a * b;
  }

  /// Sums over the labels of `x` that the result of `node` lacks. The result's labels are its axes.
  static Form sum_into(const Node& node, Form form, const Indexed& x, const Ints& result) {
    const Ints inner = without(x.labels, result);
    const Shape extents = x.extents(inner);
    if (!std::ranges::all_of(extents, is_nonempty)) return {};
    return relabelled(summed(std::move(form), inner, extents, node.types()[0].dtype), result,
                      range(std::ssize(result)));
  }

  void end_at(const Node& node) {
    const int64_t first = source_of(node.input(0));
    const int64_t last = source_of(node.inputs().back());
    if (first == 0 && last == 0) return;
    if (first != 0 && last != 0) relate(first, last);
    const Ints axes = range(node.output().rank());
    auto propose = [&](const Form& form) {
      const Value value = form.terms.empty() ? Value() : evaluate(form, axes, node.types()[0]);
      if (value) sinks_.emplace_back(std::max(first, last), Edit{node.output(), value});
      return static_cast<bool>(value);
    };
    if (node.is(kReduce)) {
      const Indexed x = in_order(node.input(0));
      propose(sum_into(node, open(x), x, without(x.labels, node[attr::axes])));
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
    if (opens_both && propose(sum_into(node, product(a, b), a, axes))) return;
    if (first != 0 && last != 0) propose(sum_into(node, open(a) * Form::of(b), a, axes));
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
    if (!node.primitive().elementwise && !is_any(node, {&kReshape, &kSlice})) return {};
    if (node.primitive().elementwise && expands(node)) {
      return node.is(kMul) ? Form::of(in_order(node.input(0))) * Form::of(in_order(node.input(1))) : Form{};
    }

    Ints sources;
    for (const Value& input : node.inputs()) sources.push_back(source_of(input));
    std::erase(sources, 0);
    if (sources.empty()) return {};
    Form form = node.is(kReshape) ? of_reshape(node) : node.is(kSlice) ? of_slice(node) : of_elementwise(node);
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
    Form form = Form::of({node.input(2), join(leading, range(axis + 1, table.rank()))});
    form.terms[0].one_hots.push_back({peel({node.input(1), leading}), axis, table.shape()[axis]});
    form = summed(std::move(form), entries, extents, table.dtype());
    if (const int64_t source = source_of(table); source != 0) relate(source, node.id());
    return table.is(kZeros) ? form : form + open(in_order(table));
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
    if (node.is(kAdd)) return open(input(0)) + open(input(1));
    if (node.is(kSub)) return open(input(0)) + -open(input(1));
    if (node.is(kDiv)) return is_smaller(1) ? divided(open(input(0)), peel(input(1))) : Form{};
    if (node.is(kMul)) {
      for (const int i : {0, 1}) {
        if (is_smaller(i)) return source_of(node.input(1 - i)) == 0 ? Form{} : open(input(1 - i)) * Form::of(input(i));
      }
      if (is_compact(node.input(0)) == is_compact(node.input(1))) {
        return is_compact(node.input(0)) ? product(input(0), input(1)) : Form{};
      }
      const int compact = is_compact(node.input(0)) ? 0 : 1;
      return open(input(compact)) * Form::of(input(1 - compact));
    }
    if (!is_any(node, {&kWhere, &kSelect}) || !is_smaller(0)) return {};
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
  ValueMap<int64_t> relatives_;
  std::vector<std::pair<int64_t, Edit>> sinks_;
};

}  // namespace

void keep_factored(Editor& editor) { Factoring(editor).run(); }

}  // namespace plait::rewrite
