// Movement that ties two axes together: diagonals, sliding windows, and their transposes.

#include "primitives/builder.h"
#include "primitives/rules.h"
#include "primitives/tangent.h"

namespace plait::ir {
namespace {

Tangent diagonal(const Tangent& t, const Ints& axes) {
  Value live = varies_along(t.live, axes) ? ir::diagonal(widened(t.live, t.value.shape(), axes), axes[0], axes[1])
                                          : any_live(t.live, {axes[1]});
  return {ir::diagonal(t.value, axes[0], axes[1]), live, t.zeroed};
}

Tangent embed_diagonal(const Tangent& t, const Ints& axes) {
  Value live = widened(explicit_mask(t, t.value.rank()), t.value.shape(), {axes[0]});
  return {ir::embed_diagonal(t.value, axes[0], axes[1]), ir::embed_diagonal(live, axes[0], axes[1]),
          !t.live || t.zeroed};
}

Shape windows_shape(const Shape& shape, const Shape& window, const Attributes& a) {
  const Ints& axes = a[attr::axes];
  const Ints& steps = a[attr::steps];
  const Ints& dilations = a[attr::dilations];
  require<ShapeError>(window.size() == axes.size() && steps.size() == axes.size() && dilations.size() == axes.size(),
                      "windows along axes {} cannot have sizes {}, steps {} and dilations {}", axes, window, steps,
                      dilations);
  require_extents(window);
  Shape counts = shape;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    require_axis(axes[i], std::ssize(shape));
    require<ValueError>(position(axes, axes[i]) == i, "axes {} repeat", axes);
    require<ValueError>(steps[i] > 0 && dilations[i] > 0, "expected positive steps and dilations, but got {} and {}",
                        steps, dilations);
    Size slack = shape[axes[i]] - ((window[i] - 1) * dilations[i] + 1);
    counts[axes[i]] = max(slack / steps[i] + 1, 0);
  }
  return join(counts, window);
}

/// The extents of the last `count` axes.
Shape trailing(const Shape& shape, size_t count) { return {shape.end() - std::min(count, shape.size()), shape.end()}; }

/// Whether `windowed`, the shape of the windows of `shape`, provably reads every element.
bool covers(const Shape& shape, const Shape& windowed, const Node& node) {
  const Ints& axes = node[attr::axes];
  for (size_t i = 0; i < axes.size(); ++i) {
    Size count = windowed[axes[i]];
    Size window = windowed[shape.size() + i];
    int64_t step = node[attr::steps][i];
    int64_t dilation = node[attr::dilations][i];
    bool gapless =
        (dilation == 1 && provably_less(step - 1, window)) || (step == 1 && provably_less(dilation - 1, count));
    if (!gapless || !provably_equal((count - 1) * step + (window - 1) * dilation + 1, shape[axes[i]])) return false;
  }
  return true;
}

/// `node` is a `windows` or a `fold`, and gives the axes, steps and dilations.
Tangent windows(const Tangent& t, const Shape& window, const Node& node) {
  const Ints& axes = node[attr::axes];
  auto read = [&](const Value& x) { return ir::windows(x, axes, window, node[attr::steps], node[attr::dilations]); };
  if (!t.live) return {read(t.value)};
  Value live = varies_along(t.live, axes) ? read(widened(t.live, t.value.shape(), axes))
                                          : reshape(t.live, join(t.live.shape(), Shape(axes.size(), 1)));
  return {read(t.value), live, t.zeroed};
}

Tangent fold(const Tangent& t, const Shape& shape, const Node& node) {
  const Ints& axes = node[attr::axes];
  auto add_up = [&](const Value& x, const Shape& into) {
    return ir::fold(x, into, axes, node[attr::steps], node[attr::dilations]);
  };
  Ints inner = range(std::ssize(shape), t.value.rank());
  Ints involved = join(axes, inner);
  if (!varies_along(t.live, involved) && covers(shape, t.value.shape(), node)) {
    return {add_up(t.value, shape), any_live(t.live, inner), t.zeroed};
  }
  Value mask = widened(explicit_mask(t, t.value.rank()), t.value.shape(), involved);
  return {add_up(dense(t), shape), add_up(mask, placed(omit(mask.shape(), inner), axes, pick(shape, axes))), true};
}

}  // namespace

constinit const Primitive kDiagonal{
    .name = "diagonal",
    .infer = [](const Values& inputs, const Attributes& a) -> Types {
      const Shape& shape = inputs[0].shape();
      const Ints& axes = a[attr::axes];
      require_ascending_axes(axes, inputs[0].rank());
      require<ShapeError>(shape[axes[0]] == shape[axes[1]], "axes {} of shape {} differ in size", axes, shape);
      return {{inputs[0].dtype(), omit(shape, {axes[1]})}};
    },
    .jvp = [](const Node& node, const Tangents& t, Mode) -> Tangents { return {diagonal(t[0], node[attr::axes])}; },
    .transpose = [](const Node& node, const Tangents& ct, const Flags&) -> Tangents {
      return {embed_diagonal(ct[0], node[attr::axes])};
    },
    .batch = batch_along_leading_axis,
};

Value diagonal(const Value& x, int64_t first, int64_t second) {
  return apply(kDiagonal, {x}, {attr::axes({first, second})});
}

constinit const Primitive kEmbedDiagonal{
    .name = "embed_diagonal",
    .infer = [](const Values& inputs, const Attributes& a) -> Types {
      const Shape& shape = inputs[0].shape();
      const Ints& axes = a[attr::axes];
      require_ascending_axes(axes, inputs[0].rank() + 1);
      return {{inputs[0].dtype(), inserted(shape, axes[1], shape[axes[0]])}};
    },
    .jvp = [](const Node& node, const Tangents& t, Mode) -> Tangents {
      return {embed_diagonal(t[0], node[attr::axes])};
    },
    .transpose = [](const Node& node, const Tangents& ct, const Flags&) -> Tangents {
      return {diagonal(ct[0], node[attr::axes])};
    },
    .batch = batch_along_leading_axis,
};

Value embed_diagonal(const Value& x, int64_t first, int64_t second) {
  return apply(kEmbedDiagonal, {x}, {attr::axes({first, second})});
}

constinit const Primitive kWindows{
    .name = "windows",
    .infer = [](const Values& inputs, const Attributes& a) -> Types {
      return {{inputs[0].dtype(), windows_shape(inputs[0].shape(), a[attr::window], a)}};
    },
    .jvp = [](const Node& node, const Tangents& t, Mode) -> Tangents {
      return {windows(t[0], node[attr::window], node)};
    },
    .transpose = [](const Node& node, const Tangents& ct, const Flags&) -> Tangents {
      return {fold(ct[0], node.input(0).shape(), node)};
    },
    .batch = batch_along_leading_axis,
};

Value windows(const Value& x, const Ints& axes, const Shape& window, const Ints& steps, const Ints& dilations) {
  if (axes.empty()) return x;
  return apply(kWindows, {x}, {attr::axes(axes), attr::window(window), attr::steps(steps), attr::dilations(dilations)});
}

constinit const Primitive kFold{
    .name = "fold",
    .infer = [](const Values& inputs, const Attributes& a) -> Types {
      const Shape& windowed = inputs[0].shape();
      require_extents(a[attr::shape]);
      require_shape(windowed, windows_shape(a[attr::shape], trailing(windowed, a[attr::axes].size()), a));
      return {{inputs[0].dtype(), a[attr::shape]}};
    },
    .jvp = [](const Node& node, const Tangents& t, Mode) -> Tangents { return {fold(t[0], node[attr::shape], node)}; },
    .transpose = [](const Node& node, const Tangents& ct, const Flags&) -> Tangents {
      return {windows(ct[0], trailing(node.input(0).shape(), node[attr::axes].size()), node)};
    },
    .batch = [](const Node& node, const Values& inputs, const Flags&, Size size) -> Values {
      return {fold(inputs[0], inserted(node[attr::shape], 0, size), shifted(node[attr::axes], 1), node[attr::steps],
                   node[attr::dilations])};
    },
};

Value fold(const Value& x, const Shape& shape, const Ints& axes, const Ints& steps, const Ints& dilations) {
  if (axes.empty() && provably_equal(x.shape(), shape)) return x;
  return apply(kFold, {x}, {attr::shape(shape), attr::axes(axes), attr::steps(steps), attr::dilations(dilations)});
}

}  // namespace plait::ir
