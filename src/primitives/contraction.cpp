#include <limits>

#include "primitives/builder.h"
#include "primitives/indexed.h"
#include "primitives/rules.h"
#include "primitives/tangent.h"

namespace plait::ir {
namespace {

Types contraction_type(const Values& inputs, const Attributes& attributes) {
  const Ints& left = attributes[attr::left];
  const Ints& right = attributes[attr::right];
  const Ints& result = attributes[attr::result];
  const Shape& a = inputs[0].shape();
  const Shape& b = inputs[1].shape();
  require_dtype(inputs[1].dtype(), inputs[0].dtype());
  auto expect = [&](bool holds) {
    require<ShapeError>(holds, "cannot contract shape {}, labelled {}, with shape {}, labelled {}, into {}", a, left, b,
                        right, result);
  };
  expect(left.size() == a.size() && right.size() == b.size());
  for (const Ints* labels : {&left, &right, &result}) {
    for (int64_t i = 0; i < std::ssize(*labels); ++i) {
      int64_t label = (*labels)[i];
      expect(position(*labels, label) == i &&
             contains(left, label) + contains(right, label) + contains(result, label) >= 2);
    }
  }
  for (size_t i = 0; i < left.size(); ++i) {
    if (int64_t j = position(right, left[i]); j >= 0) expect(a[i] == b[j]);
  }
  Shape shape;
  for (int64_t label : result)
    shape.push_back(contains(left, label) ? a[position(left, label)] : b[position(right, label)]);
  return {{inputs[0].dtype(), shape}};
}

/// The axes whose `labels` are not among `others`.
Ints axes_missing_from(const Ints& labels, const Ints& others) { return positions(labels, without(labels, others)); }

/// A mask over `labels` as one over `target`: true where it holds for any value of the labels that `target` lacks.
Value project(const Value& mask, const Ints& labels, const Ints& target) {
  Ints dropped = axes_missing_from(labels, target);
  Value shared = any_live(mask, dropped);
  if (!shared) return {};
  Ints kept = omit(labels, dropped);
  Ints present = both(target, kept);
  Ints axes = positions(target, present);
  shared = transpose(shared, positions(kept, present));
  return reshape(shared, placed(Shape(target.size(), 1), axes, shared.shape()));
}

/// Masking a weight that all examples share by each example's own mask would copy it for every example. If `weight`
/// is such a copy, this moves the mask to the smaller factor `other`. The weight's elements that are not finite become
/// zeros, and the elements of `other` that would have met them alive become NaN.
void share_masked_weight(Indexed& weight, Indexed& other, int64_t batch_label, Size size) {
  if (!weight.value.is(kWhere) || !contains(weight.labels, batch_label)) return;
  auto is_repeated = [](const Value& x) { return x.is(kBroadcast) && x.node()[attr::axes] == range(1, x.rank()); };
  const Values masked = weight.value.node().inputs();
  if (!is_repeated(masked[1]) || !is_repeated(masked[2]) || !masked[2].node().input(0).is(kZeros)) return;

  Indexed shared{masked[1].node().input(0), omit(weight.labels, {0})};
  bool is_batched = contains(other.labels, batch_label);
  Indexed factor{with_batch_axis(other.value, is_batched, size),
                 is_batched ? other.labels : inserted(other.labels, 0, batch_label)};
  Value mask = as_mask(masked[0]);
  if (varies_along(mask, axes_missing_from(weight.labels, factor.labels)) ||
      estimate(numel(shared.value.shape())) <= estimate(numel(omit(factor.value.shape(), {0})))) {
    return;
  }
  Value finite = is_finite(shared.value);
  Value taint = select(project(~finite, shared.labels, factor.labels),
                       literal(std::numeric_limits<double>::quiet_NaN(), shared.value.dtype()), 1);
  other = {dense({factor.value * taint, project(mask, weight.labels, factor.labels)}), factor.labels};
  weight = {select(finite, shared.value, 0), shared.labels};
}

}  // namespace

constinit const Primitive kContract{
    .name = "contract",
    .infer = contraction_type,
    .jvp = [](const Node& node, const Tangents& t, Mode) -> Tangents {
      Tangent by_left = contract(t[0], node[attr::left], node.input(1), node[attr::right], node[attr::result]);
      return {by_left + contract(t[1], node[attr::right], node.input(0), node[attr::left], node[attr::result])};
    },
    .transpose = [](const Node& node, const Tangents& ct, const Flags& linear) -> Tangents {
      require_linear(linear[0] != linear[1], node);
      if (linear[0])
        return {contract(ct[0], node[attr::result], node.input(1), node[attr::right], node[attr::left]), {}};
      return {{}, contract(ct[0], node[attr::result], node.input(0), node[attr::left], node[attr::right])};
    },
    .batch = [](const Node& node, const Values& inputs, const Flags& batched, Size size) -> Values {
      int64_t label = 0;
      while (contains(node[attr::left], label) || contains(node[attr::right], label)) ++label;
      Indexed a{inputs[0], batched[0] ? inserted(node[attr::left], 0, label) : node[attr::left]};
      Indexed b{inputs[1], batched[1] ? inserted(node[attr::right], 0, label) : node[attr::right]};
      share_masked_weight(b, a, label, size);
      share_masked_weight(a, b, label, size);
      return {contract(a.value, a.labels, b.value, b.labels, inserted(node[attr::result], 0, label))};
    },
};

Value contract(const Value& a, const Ints& a_labels, const Value& b, const Ints& b_labels, const Ints& result_labels) {
  return apply(kContract, {a, b}, {attr::left(a_labels), attr::right(b_labels), attr::result(result_labels)});
}

Tangent contract(const Tangent& t, const Ints& t_labels, const Value& factor, const Ints& factor_labels,
                 const Ints& result_labels) {
  auto product = [&](const Value& a, const Value& b) { return contract(a, t_labels, b, factor_labels, result_labels); };
  if (t.is_zero()) return t;
  if (!t.live) return {product(t.value, factor)};

  Value live = project(t.live, t_labels, result_labels);
  Ints summed = axes_missing_from(t_labels, result_labels);
  bool is_outer_product = is_one(numel(pick(t.value.shape(), summed)));
  if (!is_outer_product && !varies_along(t.live, summed)) return {product(t.value, factor), live};

  // Mask both factors, not the result: a sum needs that, and an outer product stays factored by it. An element of
  // `factor` goes if it meets dead elements only.
  Value masked = dense(t);
  return {product(masked, dense({factor, project(t.live, t_labels, factor_labels)})), live, true};
}

Value matmul(const Value& a, const Value& b) {
  require<ShapeError>(a.rank() >= 2 && a.rank() == b.rank(), "cannot multiply shapes {} and {} as matrices", a.shape(),
                      b.shape());
  int64_t row = a.rank() - 2;
  int64_t column = row + 1;
  int64_t inner = row + 2;
  Ints batch = range(row);
  return contract(a, join(batch, {row, inner}), b, join(batch, {inner, column}), join(batch, {row, column}));
}

}  // namespace plait::ir
