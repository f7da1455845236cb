#include "primitives/rules.h"
#include "rewrite/patterns.h"
#include "rewrite/simplify/identities.h"

namespace plait::rewrite {
namespace {

using namespace ir;

/// Those of `labels` along which `x` only repeats, at least once.
Ints repeats(const Indexed& x, const Ints& labels) {
  Ints found = without(labels, peel(x).labels);
  std::erase_if(found, [&](int64_t label) { return !is_nonempty(x.extent(label)); });
  return found;
}

/// `x` without the labels `repeated`, along which it only repeats.
Indexed once(const Indexed& x, const Ints& repeated) {
  const Ints rest = without(x.labels, repeated);
  return {place(peel(x), rest, pick(x.value.shape(), positions(x.labels, rest))), rest};
}

/// The product of a diagonal tensor and `other`, summed over the labels that `result` lacks.
Value multiply_diagonal(Diagonal diagonal, const Indexed& other, const Ints& result, const Shape& shape) {
  const int64_t first = position(result, diagonal.label);
  const int64_t second = position(result, diagonal.twin);
  if (second >= 0 && (first < 0 || second < first)) {
    diagonal.values = identify(diagonal.values, diagonal.label, diagonal.twin);
    std::swap(diagonal.label, diagonal.twin);
  }
  const Ints kept = without(result, {diagonal.twin});
  const Indexed product = multiply(diagonal.values, identify(other, diagonal.twin, diagonal.label), kept);
  const Value values = place(product, kept, pick(shape, positions(result, kept)));
  return kept == result ? values : embed_diagonal(values, std::min(first, second), std::max(first, second));
}

/// Overlapping windows repeat elements, so the axes that they leave alone are reduced first.
Value reduce_before_windows(const Node& node) {
  const Node& view = node.input(0).node();
  const Value& source = view.input(0);
  const Ints early = both(node[attr::axes], complement(view[attr::axes], source.rank()));
  if (early.empty() || !provably_less(numel(source.shape()), numel(view.types()[0].shape))) return {};
  const Ints rest = complement(early, view.output().rank());
  const Attributes moved = view.attributes().with(attr::axes(positions(rest, view[attr::axes])));
  const Value windowed = apply(kWindows, {reduce(source, early, node[attr::combiner])}, moved);
  return reduce(windowed, positions(rest, without(node[attr::axes], early)), node[attr::combiner]);
}

Value of_reduce(const Node& node) {
  const Indexed x = in_order(node.input(0));
  const Ints& axes = node[attr::axes];
  const Combiner combiner = node[attr::combiner];
  const auto& [dtype, shape] = node.types()[0];
  const Ints kept = without(x.labels, axes);
  const Size terms = numel(pick(x.value.shape(), axes));
  if (provably_equal(terms, 0)) return full(shape, identity_of(combiner, dtype), dtype);
  if (x.value.is(kZeros) && combiner == Combiner::add) return zeros(node.types()[0]);

  if (const Ints repeated = repeats(x, axes); !repeated.empty() && combiner != Combiner::mul) {
    const Indexed rest = once(x, repeated);
    const Ints left = positions(rest.labels, without(axes, repeated));
    if (combiner != Combiner::add) return reduce(rest.value, left, combiner);
    const DType wide = compute_dtype(dtype);
    const Value count = convert(size_value(numel(pick(x.value.shape(), repeated))), wide);
    return convert(sum(convert(rest.value, wide), left) * count, dtype);
  }
  if (combiner == Combiner::add && x.value.is(kNeg) && is_inexact(dtype)) return -sum(x.value.node().input(0), axes);
  if (const Value earlier = x.value.is(kWindows) && !is_half(dtype) ? reduce_before_windows(node) : Value())
    return earlier;
  const std::optional<Diagonal> diagonal = combiner == Combiner::add ? as_diagonal(x) : std::nullopt;
  if (!diagonal || (contains(kept, diagonal->label) && contains(kept, diagonal->twin))) return {};
  return x.value.is(kBroadcast) ? Value() : multiply_diagonal(*diagonal, {literal(1, dtype), {}}, kept, shape);
}

Value of_contract(const Node& node) {
  const Indexed a{node.input(0), node[attr::left]};
  const Indexed b{node.input(1), node[attr::right]};
  const Ints& result = node[attr::result];
  const auto& [dtype, shape] = node.types()[0];
  const Ints summed = without(a.labels, result);
  if (summed.empty()) return place(a, result, shape) * place(b, result, shape);
  if (provably_equal(numel(a.value.shape()), 0)) return full(shape, 0, dtype);
  if (a.value.is(kZeros) || b.value.is(kZeros)) return zeros(node.types()[0]);

  for (const auto& [x, other] : {std::pair(a, b), std::pair(b, a)}) {
    // A partial sum would be rounded to half precision, and might overflow.
    if (const Ints repeated = repeats(x, summed); !repeated.empty() && !is_half(dtype)) {
      return multiply(once(x, repeated), other, result).value;
    }
    const std::optional<Diagonal> diagonal = x.value.is(kBroadcast) ? std::nullopt : as_diagonal(x);
    if (diagonal) return multiply_diagonal(*diagonal, other, result, shape);
  }
  if (a.labels.size() != b.labels.size() || !without(a.labels, b.labels).empty() || !reassociates(dtype)) return {};
  // An inner product has one spelling.
  return place(sum_except({a.value * place(b, a.labels, a.value.shape()), a.labels}, result), result, shape);
}

Value of_diagonal(const Node& node) {
  const int64_t first = node[attr::axes][0];
  const int64_t second = node[attr::axes][1];
  const Indexed x = peel(in_order(node.input(0)));
  const Ints labels = without(range(node.input(0).rank()), {second});
  const Shape& shape = node.types()[0].shape;
  if (!x.has(first) || !x.has(second)) return place(identify(x, second, first), labels, shape);
  const std::optional<Diagonal> diagonal = as_diagonal(x);
  if (!diagonal) return {};
  const Indexed values = identify(diagonal->values, second, first);
  auto tied = [&](int64_t label) { return label == second ? first : label; };
  const auto [label, twin] = std::minmax({tied(diagonal->label), tied(diagonal->twin)});
  if (label == twin) return place(values, labels, shape);
  const Ints axes = positions(labels, {label, twin});
  const Value line = place(identify(values, twin, label), without(labels, {twin}), omit(shape, {axes[1]}));
  return embed_diagonal(line, axes[0], axes[1]);
}

Value of_gather(const Node& node) {
  const Value& table = node.input(0);
  const int64_t axis = node[attr::axis];
  const Size rows = table.shape()[axis];
  const std::optional<Scalar> index = uniform_value(node.input(1));
  if (!is_nonempty(rows) || node.input(1).rank() != axis) return {};
  if (!index && peel(in_order(table)).has(axis)) return {};
  const Size row = index ? min(max(index->to_int(), 0), rows - 1) : 0;
  return reshape(slice_axis(table, axis, row, 1), node.types()[0].shape);
}

/// A linear `node` that leaves the axes of a diagonal alone runs on the diagonal.
Value through_diagonal(const Node& node) {
  const std::vector<Ints> linear = linear_inputs(node);
  if (linear.empty()) return {};
  Ints pair;
  for (int64_t i : linear[0]) {
    if (node.input(i).is(kZeros)) continue;
    const std::optional<Diagonal> own = as_diagonal(in_order(node.input(i)));
    if (!own) return {};
    Ints axes = positions(carried_axes(node, i), {own->label, own->twin});
    std::ranges::sort(axes);
    if (axes[0] < 0 || (!pair.empty() && pair != axes)) return {};
    pair = axes;
  }
  if (pair.empty()) return {};

  // With the second axis kept at size 1, the node's attributes still hold.
  Values inputs = node.inputs();
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    const Ints axes = pick(carried_axes(node, i), pair);
    if (axes == Ints{kAbsent, kAbsent}) continue;
    if (axes[0] < 0 || axes[1] < 0) return {};
    inputs[i] = reshape(diagonal(inputs[i], axes[0], axes[1]), placed(inputs[i].shape(), {axes[1]}, {1}));
  }
  const Shape& shape = node.types()[0].shape;
  Attributes attributes = node.attributes();
  if (is_any(node, {&kSlice, &kFold})) attributes = attributes.with(attr::shape(placed(shape, {pair[1]}, {1})));
  const Value values = apply(node.primitive(), std::move(inputs), std::move(attributes));
  return embed_diagonal(reshape(values, omit(shape, {pair[1]})), pair[0], pair[1]);
}

}  // namespace

Value linear_identities(const Node& node) {
  const Type& type = node.types()[0];
  if (node.is(kReduce)) return of_reduce(node);
  if (node.is(kContract)) return of_contract(node);
  if (node.is(kDiagonal)) return of_diagonal(node);
  if (is_any(node, {&kDelta, &kIota}) && provably_equal(type.shape[0], 1)) {
    return full(type.shape, node.is(kDelta) ? 1 : 0, type.dtype);
  }
  if (node.is(kEmbedDiagonal) && provably_equal(type.shape[node[attr::axes][0]], 1))
    return reshape(node.input(0), type.shape);
  if (node.is(kEmbedDiagonal) && type.shape.size() == 2 && is_uniform(node.input(0), 1)) {
    return delta(type.shape[0], type.dtype);
  }
  const bool is_linear = is_any(node, {&kEmbedDiagonal, &kWindows, &kFold, &kGather, &kCumulate});
  if (is_linear && node.input(0).is(kZeros)) return zeros(type);
  if (is_any(node, {&kWindows, &kFold, &kGather, &kScatter, &kCumulate, &kSlice, &kUpdateSlice, &kConcat})) {
    if (Value narrower = through_diagonal(node)) return narrower;
  }
  if (node.is(kGather)) return of_gather(node);
  if (node.is(kScatter)) {
    const bool adds_zeros = node[attr::combiner] == Combiner::add && node.input(2).is(kZeros);
    if (adds_zeros || provably_equal(numel(node.input(2).shape()), 0)) return node.input(0);
  }
  return {};
}

}  // namespace plait::rewrite
