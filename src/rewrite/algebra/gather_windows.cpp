#include "primitives/rules.h"
#include "rewrite/algebra/passes.h"
#include "rewrite/patterns.h"

// With steps of 1, fold(Σ w[k] g[i]) at y is Σ w[k] g[y - k]: a contraction of the flipped weights with windows of g.

namespace plait::rewrite {
namespace {

using namespace ir;

constexpr int kDeepestSum = 2;
constexpr double kMargin = 0.1;

/// The part of the result of `fold` that has `shape` and lies at `starts`.
struct Folding {
  const Node& fold;
  Shape starts;
  Shape shape;

  /// What `windowed` adds to it, or null if that is no sum of convolutions. Its labels are the axes of the fold's
  /// input.
  Value of(const Indexed& windowed, int depth = 0) const {
    const Indexed core = peel(windowed);
    const Node& node = core.value.node();
    if (core.labels.size() < windowed.labels.size()) return {};
    if (node.is(kAdd) && depth < kDeepestSum) {
      const Value first = of({node.input(0), core.labels}, depth + 1);
      const Value second = first ? of({node.input(1), core.labels}, depth + 1) : Value();
      return second ? first + second : Value();
    }
    if (!node.is(kContract)) return {};
    auto [weights, image] = factors_of(node);
    for (Ints* labels : {&weights.labels, &image.labels}) {
      for (int64_t& label : *labels) label = label < core.value.rank() ? core.labels[label] : label;
    }
    const Ints& sliding = fold[attr::axes];
    const Ints taps = range(std::ssize(shape), core.value.rank());
    if (image.has(taps[0])) std::swap(weights, image);
    return both(taps, image.labels).empty() && both(sliding, weights.labels).empty() ? convolve(weights, image, taps)
                                                                                     : Value();
  }

  Value convolve(const Indexed& weights, const Indexed& image, const Ints& taps) const {
    const Ints& sliding = fold[attr::axes];
    const Ints axes = positions(image.labels, sliding);
    const Shape window = weights.extents(taps);
    Shape before(image.value.rank(), 0);
    Shape after = before;
    for (size_t i = 0; i < axes.size(); ++i) {
      before[axes[i]] = (window[i] - 1) * fold[attr::dilations][i] - starts[sliding[i]];
      after[axes[i]] = starts[sliding[i]] + shape[sliding[i]] - image.extent(sliding[i]);
    }
    const Value padded = pad(image.value, before, after, 0);
    const Indexed patches{windows(padded, axes, window, fold[attr::steps], fold[attr::dilations]),
                          join(image.labels, taps)};
    const Value finite = select(is_finite(weights.value), weights.value, 0);
    const Ints all = range(std::ssize(shape));
    const Indexed flipped{flip(finite, positions(weights.labels, taps)), weights.labels};
    return multiply(flipped, patches, all).value + place(taint(weights, taps), all, shape);
  }

  /// NaN where a weight that is not finite reaches, and 0 elsewhere. Left in the product, it would meet the padding
  /// too.
  Indexed taint(const Indexed& weights, const Ints& taps) const {
    const Ints labels = both(range(std::ssize(shape)), either(weights.labels, fold[attr::axes]));
    const Ints windowed = join(labels, taps);
    const Indexed spoiled = sum_except({weights.value - weights.value, weights.labels}, windowed);
    const Value whole =
        ir::fold(place(spoiled, windowed, pick(fold.input(0).shape(), windowed)), pick(fold[attr::shape], labels),
                 positions(labels, fold[attr::axes]), fold[attr::steps], fold[attr::dilations]);
    return {slice(whole, pick(starts, labels), pick(shape, labels), Ints(labels.size(), 1)), labels};
  }
};

bool has_unit_steps(const Node& node) {
  return std::ranges::all_of(node[attr::steps], [](int64_t step) { return step == 1; });
}

}  // namespace

void gather_windows(Editor& editor) {
  const Nodes& nodes = editor.graph().nodes();
  for (auto each = nodes.rbegin(); each != nodes.rend(); ++each) {
    const Node& node = **each;
    // A padded convolution's gradient is cropped.
    const Node& fold = node.is(kSlice) ? node.input(0).node() : node;
    if (!fold.is(kFold) || !has_unit_steps(fold) || !has_unit_steps(node) || !editor.is_intact(fold)) continue;
    const auto& [dtype, shape] = node.types()[0];
    if (!reassociates(dtype) || (node.is(kSlice) && !without(sliced_axes(node), fold[attr::axes]).empty())) continue;
    const Folding folding{fold, node.is(kSlice) ? node[attr::starts] : Shape(shape.size(), 0), shape};
    const Edit edit{node.output(), folding.of(in_order(fold.input(0)))};
    if (edit.replacement) editor.offer({&edit, 1}, kMargin);
  }
}

}  // namespace plait::rewrite
