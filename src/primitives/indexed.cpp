#include "primitives/indexed.h"

namespace plait::ir {

Shape Indexed::extents(const Ints& some) const { return pick(value.shape(), positions(labels, some)); }

Indexed in_order(const Value& x) { return {x, range(x.rank())}; }

Indexed peel(Indexed x) {
  while (x.value.is(kBroadcast) || x.value.is(kTranspose)) {
    const Node& node = x.value.node();
    const Ints& axes = node[attr::axes];
    x = {node.input(0), pick(x.labels, node.is(kBroadcast) ? axes : inverse_permutation(axes))};
  }
  if (x.value.is(kZeros) && !x.labels.empty()) return {zeros({x.value.dtype(), {}}), {}};
  return x;
}

Indexed untransposed(Indexed x) {
  while (x.value.is(kTranspose)) {
    x = {x.value.node().input(0), pick(x.labels, inverse_permutation(x.value.node()[attr::axes]))};
  }
  return x;
}

Value place(const Indexed& x, const Ints& labels, const Shape& shape) {
  if (x.value.is(kZeros)) return zeros({x.value.dtype(), shape});
  const Ints own = both(labels, x.labels);
  return broadcast(transpose(x.value, positions(x.labels, own)), shape, positions(labels, own));
}

Value arranged(const Indexed& x, const Ints& labels) { return place(x, labels, x.extents(labels)); }

Value grouped(const Indexed& x, const std::vector<Ints>& groups, const Ints& rest) {
  Ints order;
  Shape shape;
  for (const Ints& group : groups) {
    order = join(std::move(order), group);
    shape.push_back(numel(x.extents(group)));
  }
  return reshape(arranged(x, join(order, rest)), join(shape, x.extents(rest)));
}

std::pair<Indexed, Indexed> aligned(const Indexed& a, const Indexed& b) {
  const Ints labels = either(a.labels, b.labels);
  const Shape shape = join(a.value.shape(), b.extents(without(b.labels, a.labels)));
  return {{place(a, labels, shape), labels}, {place(b, labels, shape), labels}};
}

Indexed identify(Indexed x, int64_t from, int64_t to) {
  if (!x.has(from)) return x;
  const int64_t axis = position(x.labels, from);
  const int64_t twin = position(x.labels, to);
  x.labels[axis] = to;
  if (twin < 0) return x;
  return {diagonal(x.value, std::min(axis, twin), std::max(axis, twin)), omit(x.labels, {std::max(axis, twin)})};
}

Indexed sum_except(const Indexed& x, const Ints& kept) {
  return {sum(x.value, positions(x.labels, without(x.labels, kept))), both(x.labels, kept)};
}

Indexed multiply(const Indexed& a, const Indexed& b, const Ints& kept) {
  const Indexed left = sum_except(a, either(kept, b.labels));
  const Indexed right = sum_except(b, either(kept, a.labels));
  const Ints result = both(kept, either(a.labels, b.labels));
  return {contract(left.value, left.labels, right.value, right.labels, result), result};
}

Roles::Roles(const Ints& left, const Ints& right, const Ints& result)
    : batch(both(both(result, left), right)),
      rows(without(result, right)),
      columns(without(result, left)),
      summed(without(left, result)) {}

}  // namespace plait::ir
