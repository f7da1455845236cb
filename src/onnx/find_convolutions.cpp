// A convolution is a contraction of windows, and its transpose a fold of a contraction.

#include "onnx/decompose.h"
#include "primitives/indexed.h"
#include "primitives/rules.h"

namespace plait::onnx {
namespace {

using namespace ir;

/// Says whether `labels` held all of `removed`.
bool remove_all(Ints& labels, const Ints& removed) {
  return std::erase_if(labels, [&](int64_t label) { return contains(removed, label); }) == removed.size();
}

/// ONNX Runtime takes float32, a fixed, nonempty kernel, and at least one position.
bool is_supported(const Value& weight, const Shape& counts) {
  return weight.dtype() == float32 && counts.size() <= 3 && numel(weight.shape()).known() > 0 &&
         std::ranges::all_of(counts, [](Size count) { return provably_less(0, count); });
}

/// `sliding` is the node that reads or folds the windows.
Value convolve(const Primitive& kind, const Value& x, const Value& w, const Node& sliding, const Ints& pads,
               Size groups, const Shape& shape) {
  return apply(kind, {x, w},
               {attr::steps(sliding[attr::steps]), attr::dilations(sliding[attr::dilations]), kPads(pads),
                attr::size(groups), attr::shape(shape)});
}

/// Null unless `windowed` holds windows, which the contraction sums with `weight` at each of their positions.
Value convolution(const Indexed& windowed, const Indexed& weight, const Ints& result) {
  if (!windowed.value.is(kWindows)) return {};
  const Node& windows = windowed.value.node();
  const Padded padded = unpadded(windows, 0);
  const Indexed image{padded.value, part(windowed.labels, 0, padded.value.rank())};
  const Ints places = pick(windowed.labels, windows[attr::axes]);
  const Ints taps = part(windowed.labels, image.value.rank());
  const Shape counts = windowed.extents(places);
  Roles roles(windowed.labels, weight.labels, result);
  if (!remove_all(roles.rows, places) || !remove_all(roles.summed, taps) || !is_supported(weight.value, counts))
    return {};

  const Ints channels = join(roles.batch, roles.columns);
  const Value x = grouped(image, {roles.rows, join(roles.batch, roles.summed)}, places);
  const Value w = grouped(weight, {channels, roles.summed}, taps);
  const Value y = convolve(kConvolution, x, w, windows, padded.pads, numel(weight.extents(roles.batch)),
                           join({x.shape()[0], w.shape()[0]}, counts));
  const Shape shape = join(join(image.extents(roles.rows), weight.extents(channels)), counts);
  return arranged({reshape(y, shape), join(join(roles.rows, channels), places)}, result);
}

/// Null unless `fold` adds up windows that are counted along axes of `image`, and run along axes of `weight`.
Value transposed_convolution(const Node& fold, const Indexed& image, const Indexed& weight, const Ints& of_windows) {
  const Shape& shape = fold[attr::shape];
  const Ints result = part(of_windows, 0, std::ssize(shape));
  const Ints places = pick(result, fold[attr::axes]);
  const Ints taps = part(of_windows, std::ssize(shape));
  Roles roles(image.labels, weight.labels, of_windows);
  if (!remove_all(roles.rows, places) || !remove_all(roles.columns, taps) ||
      !is_supported(weight.value, image.extents(places)))
    return {};

  Shape covered;
  for (size_t i = 0; i < places.size(); ++i) {
    covered.push_back((image.extents(places)[i] - 1) * fold[attr::steps][i] +
                      (weight.extents(taps)[i] - 1) * fold[attr::dilations][i] + 1);
  }
  const Ints channels = join(roles.batch, roles.columns);
  const Value x = grouped(image, {roles.rows, join(roles.batch, roles.summed)}, places);
  const Value w = grouped(weight, {join(roles.batch, roles.summed), roles.columns}, taps);
  const Value y =
      convolve(kTransposedConvolution, x, w, fold, Ints(2 * places.size(), 0), numel(weight.extents(roles.batch)),
               join({x.shape()[0], numel(weight.extents(channels))}, covered));
  const Indexed reached{reshape(y, join(join(image.extents(roles.rows), weight.extents(channels)), covered)),
                        join(join(roles.rows, channels), places)};
  return update_slice(zeros({y.dtype(), shape}), arranged(reached, result), Shape(shape.size(), 0),
                      Ints(shape.size(), 1));
}

/// What `fold` makes of `windows`, if those are a product that it can take apart, or a sum of such.
Value folded_products(const Node& fold, const Indexed& windows, const Ints& order) {
  const auto [value, labels] = untransposed(windows);
  const Node& node = value.node();
  if (node.is(kAdd)) {
    const Value a = folded_products(fold, {node.input(0), labels}, order);
    const Value b = a ? folded_products(fold, {node.input(1), labels}, order) : a;
    return b ? a + b : b;
  }
  if (!node.is(kContract)) return {};
  const Ints of_windows = pick(node[attr::result], positions(labels, order));
  const Indexed a{node.input(0), node[attr::left]}, b{node.input(1), node[attr::right]};
  const Value y = transposed_convolution(fold, a, b, of_windows);
  return y ? y : transposed_convolution(fold, b, a, of_windows);
}

}  // namespace

constinit const Primitive kConvolution{.name = "convolution", .infer = &declared_type};
constinit const Primitive kTransposedConvolution{.name = "transposed_convolution", .infer = &declared_type};

Value find_convolution(const Node& node) {
  if (node.is(kFold)) {
    const Ints order = range(node.input(0).rank());
    return folded_products(node, {node.input(0), order}, order);
  }
  if (!node.is(kContract)) return {};
  const Indexed a{node.input(0), node[attr::left]}, b{node.input(1), node[attr::right]};
  const Value y = convolution(untransposed(a), b, node[attr::result]);
  return y ? y : convolution(untransposed(b), a, node[attr::result]);
}

}  // namespace plait::onnx
