#include "rewrite/algebra/squares.h"

#include <cmath>

#include "rewrite/patterns.h"

namespace plait::rewrite {
namespace {

using namespace ir;

/// The binary exponent that a coefficient may reach, in either direction, before it is squared.
constexpr double kWidestCoefficient = 24;

/// A square that is multiplied out is off by a few units in the last place of the squares of its summands. So at this
/// share of those, a float32 norm still has five digits and a float64 one twelve.
double least_share(DType dtype) { return dtype == float32 ? 0x1p-6 : 0x1p-12; }

/// The labels of factor `which` that another factor has too.
Ints shared_labels(const Term& term, size_t which) {
  Ints others;
  for (size_t i = 0; i < term.factors.size(); ++i) {
    if (i != which) others = either(std::move(others), term.factors[i].labels);
  }
  for (const OneHot& one_hot : term.one_hots) others = either(std::move(others), one_hot.index.labels);
  return both(term.factors[which].labels, others);
}

}  // namespace

Value is_too_large(const Value& magnitude, int64_t count) {
  const double largest_exponent = magnitude.dtype() == float32 ? 120 : 1000;
  return magnitude > std::exp2(largest_exponent / static_cast<double>(std::max<int64_t>(count, 2)));
}

// A factor that underflows needs no check: beside others that are in range, it stands for a negligible product.
bool add_overflow_risks(Form& product, const Form& operand) {
  for (const Term& term : operand.terms) {
    if (term.coefficient != 0 && !(std::abs(std::log2(std::abs(term.coefficient))) <= kWidestCoefficient)) return false;
    for (size_t i = 0; i < term.factors.size(); ++i) {
      const Value magnitude =
          is_complex(term.factors[i].value.dtype()) ? abs(term.factors[i].value) : term.factors[i].value;
      const Indexed squares = sum_except({magnitude * magnitude, term.factors[i].labels}, shared_labels(term, i));
      product.risks.push_back(is_too_large(squares.value, std::ssize(term.factors)));
    }
  }
  return true;
}

Value cancels(const Form& form, const Ints& inner, DType dtype) {
  if (!is_floating(dtype)) return {};
  Term all;
  for (const Term& term : form.terms) {
    all.factors = join(std::move(all.factors), term.factors);
    all.one_hots = join(std::move(all.one_hots), term.one_hots);
  }
  Ints labels = without(all.labels(), all.inner_labels());
  std::ranges::sort(labels);
  const Ints pooled = both(inner, labels);
  const Ints kept = without(labels, inner);
  auto total = [&](const Form& squares) {
    return evaluate(summed(squares, pooled, all.extents(pooled), dtype), kept, {dtype, all.extents(kept)});
  };
  const Value whole = total(square(form));
  const Value apart = total(square_of_summands(form));
  return whole && apart ? whole < apart * least_share(dtype) : Value();
}

std::unordered_set<int64_t> squared_values(const Graph& graph) {
  std::unordered_set<int64_t> squared;
  auto is_scatter = [](const Node* node) { return node->is(kScatter); };
  if (std::ranges::none_of(graph.nodes(), is_scatter)) return squared;
  auto core = [](const Value& x) { return peel(in_order(x)).value.id(); };
  for (auto each = graph.nodes().rbegin(); each != graph.nodes().rend(); ++each) {
    const Node& node = **each;
    const bool squares =
        node.is(kAbs) || (is_any(node, {&kMul, &kContract}) && core(node.input(0)) == core(node.input(1)));
    const bool scales = is_any(node, {&kMul, &kDiv, &kNeg, &kConvert, &kWhere, &kSelect, &kReshape, &kSlice});
    if (!squares && !(scales && squared.contains(node.id()))) continue;
    for (const Value& input : node.inputs()) squared.insert(core(input));
  }
  return squared;
}

Value merged_rows(const Node& scatter) {
  const int64_t axis = scatter[attr::axis];
  const Value& index = scatter.input(1);
  const Value& rows = scatter.input(2);
  if (index.rank() == axis) return rows;
  const Size count = numel(pick(index.shape(), range(axis, index.rank())));
  const Shape flat = join(pick(index.shape(), range(axis)), {count});
  const Shape pairs = join(flat, {count});
  const Value places = minimum(maximum(reshape(index, flat), 0), size_value(scatter.input(0).shape()[axis] - 1));
  const Value collides =
      equal(broadcast(places, pairs, join(range(axis), {axis + 1})), broadcast(places, pairs, range(axis + 1)));
  const Value first = reduce(select(collides, iota(pairs, axis + 1), size_value(count)), {axis + 1}, Combiner::min);

  const Type type{rows.dtype(), join(flat, pick(rows.shape(), range(index.rank(), rows.rank())))};
  return reshape(ir::scatter(zeros(type), first, reshape(rows, type.shape), axis, Combiner::add), rows.shape());
}

}  // namespace plait::rewrite
