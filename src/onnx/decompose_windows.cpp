// Sliding windows. The position inside a window becomes the outermost axis, so that the runs in memory stay long.

#include <algorithm>

#include "onnx/decompose.h"
#include "primitives/builder.h"
#include "primitives/rules.h"

namespace plait::onnx {
namespace {

using namespace ir;

/// Beyond this, indexing is cheaper than one pass for each position in the window.
constexpr int64_t kLargestUnrolledWindow = 16;

/// The windows along one axis.
struct Sliding {
  Sliding(const Node& node, int64_t i, const Shape& of_windows)
      : count(of_windows[node[attr::axes][i]]),
        window(of_windows[std::ssize(of_windows) - std::ssize(node[attr::axes]) + i]),
        step(node[attr::steps][i]),
        dilation(node[attr::dilations][i]) {}

  bool is_unrolled() const { return window.known() > 0 && window.value() <= kLargestUnrolledWindow; }
  bool is_tiling() const { return dilation == 1 && window.known() == step; }

  /// The position that each element of each window reads.
  Value positions() const { return iota({count, window}, 0) * step + iota({count, window}, 1) * dilation; }

  /// For each position in the window, what all windows hold there.
  Values taps(const Value& x, int64_t axis) const {
    Values slices;
    for (int64_t k = 0; k < window.value(); ++k) slices.push_back(slice_axis(x, axis, k * dilation, count, step));
    return slices;
  }

  /// With the window's axis first.
  Value read(const Value& x, int64_t axis) const {
    if (is_unrolled()) return stacked(taps(x, axis));
    if (!is_tiling()) return move_axis(take(x, transpose(positions(), {1, 0}), axis), axis, 0);
    const Shape shape = inserted(placed(x.shape(), {axis}, {count}), axis + 1, window);
    return move_axis(reshape(slice_axis(x, axis, 0, count * window), shape), axis + 1, 0);
  }

  /// Adds up the windows that run along the first axis of `x`, and are counted along axis `axis` of the others.
  Value fold(const Value& x, int64_t axis, Size extent) const {
    const Shape entry = part(x.shape(), 1);
    const auto nothing = [&](Size length) { return zeros({x.dtype(), placed(entry, {axis}, {length})}); };
    if (is_tiling() && provably_equal(count * step, extent)) return interleaved(x, axis);
    if (!is_unrolled() || step > kLargestUnrolledWindow) {
      const Value index = broadcast_to(positions(), join(part(entry, 0, axis + 1), {window}));
      return scatter(nothing(extent), index, move_axis(x, 0, axis + 1), axis, Combiner::add);
    }
    // Each tap reaches the positions of one remainder by the step.
    const Value none = nothing(ceil_div(extent, step));
    Values phases(step, none);
    for (int64_t k = 0; k < window.value(); ++k) {
      const Shape starts = placed(Shape(entry.size()), {axis}, {k * dilation / step});
      const Value term = update_slice(none, reshape(slice_axis(x, 0, k, 1), entry), starts, Ints(entry.size(), 1));
      Value& phase = phases[k * dilation % step];
      phase = phase == none ? term : phase + term;
    }
    return step == 1 ? phases[0] : slice_axis(interleaved(stacked(phases), axis), axis, 0, extent);
  }

  static Value stacked(Values entries) {
    for (Value& entry : entries) entry = reshape(entry, join({1}, entry.shape()));
    return concat(entries, 0);
  }

  /// Merges the first axis of `x` into axis `axis` of the others, as the faster one.
  static Value interleaved(const Value& x, int64_t axis) {
    const Shape entry = part(x.shape(), 1);
    return reshape(move_axis(x, 0, axis + 1), placed(entry, {axis}, {entry[axis] * x.shape()[0]}));
  }

  Size count, window;
  int64_t step, dilation;
};

// The last axis is the slow one to cut or to pad, so that happens where there are the fewest elements.

Value read_windows(const Node& node) {
  Value x = node.input(0);
  const int64_t rank = x.rank();
  const Ints& axes = node[attr::axes];
  for (int64_t i = std::ssize(axes) - 1; i >= 0; --i) {
    x = Sliding(node, i, node.types()[0].shape).read(x, x.rank() - rank + axes[i]);
  }
  return transpose(x, join(range(std::ssize(axes), x.rank()), range(std::ssize(axes))));
}

Value fold_windows(const Node& node) {
  const Shape& shape = node[attr::shape];
  const Ints& axes = node[attr::axes];
  Value x = transpose(node.input(0), join(range(std::ssize(shape), node.input(0).rank()), range(std::ssize(shape))));
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const int64_t windows_left = std::ssize(axes) - 1 - i;
    x = Sliding(node, i, node.input(0).shape()).fold(x, windows_left + axes[i], shape[axes[i]]);
  }
  return x;
}

/// ONNX Runtime's `MaxPool` skips NaN and never gives -inf. Where no element is negative, an average is NaN just if it
/// reads one.
Value native_maxima(const Node& windows) {
  const Padded x = unpadded(windows, identity_of(Combiner::max, float32));
  const Shape& window = windows[attr::window];
  const int64_t dims = std::ssize(window);
  const bool is_rectified =
      x.value.is(kMaximum) && uniform_value(x.value.node().input(1)).value_or(-1).to_double() >= 0;
  if (!is_rectified || x.value.dtype() != float32 || dims > 3 || windows[attr::axes] != range(2, 2 + dims) ||
      x.value.rank() != 2 + dims || windows[attr::dilations] != Ints(dims, 1)) {
    return {};
  }
  const Shape shape = part(windows.types()[0].shape, 0, 2 + dims);
  for (int64_t i = 0; i < dims; ++i) {
    if (std::max(x.pads[i], x.pads[dims + i]) >= window[i].value()) return {};
  }
  if (!std::all_of(shape.begin() + 1, shape.end(), [](Size size) { return provably_less(0, size); })) return {};
  const auto pool = [&](Combiner combiner) {
    return apply(kPool, {x.value},
                 {attr::combiner(combiner), attr::window(window), attr::steps(windows[attr::steps]), kPads(x.pads),
                  attr::shape(shape)});
  };
  return maximum(pool(Combiner::max), minimum(pool(Combiner::add), 0));
}

}  // namespace

constinit const Primitive kPool{.name = "pool", .infer = &declared_type};

Padded unpadded(const Node& windows, Scalar fill) {
  const Value& x = windows.input(0);
  const Ints& axes = windows[attr::axes];
  const Padded whole{x, Ints(2 * axes.size(), 0)};
  if (!x.is(kUpdateSlice) || x.node()[attr::steps] != Ints(x.rank(), 1)) return whole;
  const std::optional<Scalar> filler = uniform_value(x.node().input(0));
  const Value& inner = x.node().input(1);
  if (!filler || filler->to_double() != fill.to_double() ||
      !provably_equal(omit(inner.shape(), axes), omit(x.shape(), axes)))
    return whole;
  Shape pads = pick(x.node()[attr::starts], axes);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!provably_less(0, inner.shape()[axes[i]])) return whole;
    pads.push_back(x.shape()[axes[i]] - inner.shape()[axes[i]] - pads[i]);
  }
  return std::ranges::any_of(pads, &Size::is_symbolic) ? whole : Padded{inner, to_ints(pads)};
}

Value find_pooling(const Node& node) {
  if (!node.is(kReduce) || !node.input(0).is(kWindows) || is_half(node.input(0).dtype())) return {};
  const Node& windows = node.input(0).node();
  Value x = windows.input(0);
  const Ints& axes = windows[attr::axes];
  if (node[attr::axes] != range(x.rank(), x.rank() + std::ssize(axes))) return {};
  std::vector<Sliding> slidings;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    if (!slidings.emplace_back(windows, i, node.input(0).shape()).is_unrolled()) return {};
  }
  if (node[attr::combiner] == Combiner::max) {
    if (Value maxima = native_maxima(windows)) return maxima;
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    const Values taps = slidings[i].taps(x, axes[i]);
    x = taps[0];
    for (const Value& tap : part(taps, 1)) x = apply(elementwise_of(node[attr::combiner]), {x, tap});
  }
  return x;
}

Values decompose_windows(const Node& node) {
  if (node.is(kWindows)) return {read_windows(node)};
  return node.is(kFold) ? Values{fold_windows(node)} : Values();
}

}  // namespace plait::onnx
