#include "rewrite/indexed.h"

namespace plait::rewrite {

using namespace ir;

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

Value place(const Indexed& x, const Ints& labels, const Shape& shape) {
  if (x.value.is(kZeros)) return zeros({x.value.dtype(), shape});
  const Ints own = both(labels, x.labels);
  return broadcast(transpose(x.value, positions(x.labels, own)), shape, positions(labels, own));
}

Value arranged(const Indexed& x, const Ints& labels) { return place(x, labels, x.extents(labels)); }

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

Ints either(Ints a, const Ints& b) {
  for (int64_t label : b) {
    if (!contains(a, label)) a.push_back(label);
  }
  return a;
}

Ints both(Ints a, const Ints& b) {
  std::erase_if(a, [&](int64_t label) { return !contains(b, label); });
  return a;
}

Ints without(Ints a, const Ints& b) {
  std::erase_if(a, [&](int64_t label) { return contains(b, label); });
  return a;
}

Ints positions(const Ints& all, const Ints& some) {
  Ints found;
  found.reserve(some.size());
  for (int64_t label : some) found.push_back(position(all, label));
  return found;
}

}  // namespace plait::rewrite
