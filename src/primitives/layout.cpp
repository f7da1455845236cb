// Movement that keeps every element: broadcast, transpose and reshape.

#include "primitives/builder.h"
#include "primitives/rules.h"
#include "primitives/tangent.h"

namespace plait::ir {
namespace {

/// Whether the node that made `x` may be bypassed. A derivative can be taken by any inexact value, so those stay.
bool is_bypassable(const Value& x, const Primitive& primitive) { return !is_inexact(x.dtype()) && x.is(primitive); }

/// A mask on `from` as one on `to`. Where a run of axes of `from` holds the same elements as a run of `to`, and the
/// mask does not vary along it, it stays unbroadcast.
Value reshape_mask(const Value& mask, const Shape& from, const Shape& to) {
  if (!mask || provably_equal(numel(from), 0)) return {};
  Shape leading{1};  // The products of the first 0, 1, 2... extents of `to`.
  for (Size size : to) leading.push_back(leading.back() * size);

  Ints wide_from;
  Ints wide_to;
  int64_t from_begin = 0;
  int64_t to_begin = 0;
  auto end_run = [&](int64_t from_end, int64_t to_end) {
    if (Ints run = range(from_begin, from_end); varies_along(mask, run)) {
      wide_from = join(wide_from, run);
      wide_to = join(wide_to, range(to_begin, to_end));
    }
    from_begin = from_end;
    to_begin = to_end;
  };
  Size count = 1;
  for (int64_t axis = 0; axis + 1 < std::ssize(from); ++axis) {
    count *= from[axis];
    auto match = std::find_if(leading.begin() + to_begin, leading.end(),
                              [&](Size product) { return provably_equal(product, count); });
    if (match != leading.end()) end_run(axis + 1, match - leading.begin());
  }
  end_run(std::ssize(from), std::ssize(to));
  return reshape(widened(mask, from, wide_from), placed(Shape(to.size(), 1), wide_to, pick(to, wide_to)));
}

}  // namespace

constinit const Primitive kBroadcast{
    .name = "broadcast",
    .infer = [](const Values& inputs, const Attributes& a) -> Types {
      const Shape& shape = a[attr::shape];
      require_extents(shape);
      require_ascending_axes(a[attr::axes], std::ssize(shape));
      require_shape(inputs[0].shape(), pick(shape, a[attr::axes]));
      return {{inputs[0].dtype(), shape}};
    },
    .jvp = [](const Node& node, const Tangents& t, Mode) -> Tangents {
      return {broadcast(t[0], node[attr::shape], node[attr::axes])};
    },
    .transpose = [](const Node& node, const Tangents& ct, const Flags&) -> Tangents {
      return {sum(ct[0], complement(node[attr::axes], ct[0].value.rank()))};
    },
    .batch = [](const Node& node, const Values& inputs, const Flags&, Size size) -> Values {
      return {broadcast(inputs[0], inserted(node[attr::shape], 0, size), inserted(shifted(node[attr::axes], 1), 0, 0))};
    },
};

Value broadcast(const Value& x, const Shape& shape, const Ints& axes) {
  if (axes.size() == shape.size() && provably_equal(x.shape(), shape)) return x;
  if (is_bypassable(x, kBroadcast) && std::ssize(axes) == x.rank()) {
    return broadcast(x.node().input(0), shape, pick(axes, x.node()[attr::axes]));
  }
  return apply(kBroadcast, {x}, {attr::shape(shape), attr::axes(axes)});
}

Tangent broadcast(const Tangent& t, const Shape& shape, const Ints& axes) {
  if (t.is_zero()) return t;
  Value live = t.live ? reshape(t.live, placed(Shape(shape.size(), 1), axes, t.live.shape())) : Value();
  return {broadcast(t.value, shape, axes), live, t.zeroed};
}

Value broadcast_to(const Value& x, const Shape& shape) {
  if (provably_equal(x.shape(), shape)) return x;
  int64_t added = std::ssize(shape) - x.rank();
  auto expect = [&](bool fits) { require<ShapeError>(fits, "cannot broadcast shape {} to {}", x.shape(), shape); };
  expect(added >= 0);
  Shape kept;
  Ints axes;
  for (int64_t axis = added; axis < std::ssize(shape); ++axis) {
    Size size = x.shape()[axis - added];
    if (is_one(size) ? is_one(shape[axis]) : size == shape[axis]) {
      kept.push_back(size);
      axes.push_back(axis);
    } else {
      expect(size == 1);
    }
  }
  return broadcast(reshape(x, kept), shape, axes);
}

constinit const Primitive kTranspose{
    .name = "transpose",
    .infer = [](const Values& inputs, const Attributes& a) -> Types {
      const Ints& axes = a[attr::axes];
      Ints all = range(inputs[0].rank());
      require<ValueError>(std::is_permutation(axes.begin(), axes.end(), all.begin(), all.end()),
                          "expected a permutation of {} axes, but got {}", all.size(), axes);
      return {{inputs[0].dtype(), pick(inputs[0].shape(), axes)}};
    },
    .jvp = [](const Node& node, const Tangents& t, Mode) -> Tangents { return {transpose(t[0], node[attr::axes])}; },
    .transpose = [](const Node& node, const Tangents& ct, const Flags&) -> Tangents {
      return {transpose(ct[0], inverse_permutation(node[attr::axes]))};
    },
    .batch = [](const Node& node, const Values& inputs, const Flags&, Size) -> Values {
      return {transpose(inputs[0], inserted(shifted(node[attr::axes], 1), 0, 0))};
    },
};

Value transpose(const Value& x, const Ints& axes) {
  if (axes == range(x.rank())) return x;
  Value result = apply(kTranspose, {x}, {attr::axes(axes)});
  return is_bypassable(x, kTranspose) ? transpose(x.node().input(0), pick(x.node()[attr::axes], axes)) : result;
}

Tangent transpose(const Tangent& t, const Ints& axes) {
  if (t.is_zero()) return t;
  return {transpose(t.value, axes), t.live ? transpose(t.live, axes) : Value(), t.zeroed};
}

Value move_axis(const Value& x, int64_t from, int64_t to) {
  require_axis(from, x.rank());
  require_axis(to, x.rank());
  return from == to ? x : transpose(x, inserted(complement({from}, x.rank()), to, from));
}

constinit const Primitive kReshape{
    .name = "reshape",
    .infer = [](const Values& inputs, const Attributes& a) -> Types {
      const Shape& shape = a[attr::shape];
      require_extents(shape);
      require<ShapeError>(numel(inputs[0].shape()) == numel(shape), "cannot reshape {} to {}", inputs[0].shape(),
                          shape);
      return {{inputs[0].dtype(), shape}};
    },
    .jvp = [](const Node& node, const Tangents& t, Mode) -> Tangents { return {reshape(t[0], node[attr::shape])}; },
    .transpose = [](const Node& node, const Tangents& ct, const Flags&) -> Tangents {
      return {reshape(ct[0], node.input(0).shape())};
    },
    .batch = [](const Node& node, const Values& inputs, const Flags&, Size size) -> Values {
      return {reshape(inputs[0], inserted(node[attr::shape], 0, size))};
    },
};

Value reshape(const Value& x, const Shape& shape) {
  if (provably_equal(x.shape(), shape)) return x;
  if (is_bypassable(x, kReshape)) return reshape(x.node().input(0), shape);
  return apply(kReshape, {x}, {attr::shape(shape)});
}

Tangent reshape(const Tangent& t, const Shape& shape) {
  if (t.is_zero()) return t;
  return {reshape(t.value, shape), reshape_mask(t.live, t.value.shape(), shape), t.zeroed};
}

}  // namespace plait::ir
