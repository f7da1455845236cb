// Contractions as matrix products and convolutions.

#include <algorithm>

#include "onnx/decompose.h"
#include "primitives/builder.h"
#include "primitives/matrices.h"
#include "primitives/rules.h"
#include "transforms/subgraphs.h"

namespace plait::onnx {
namespace {

using namespace ir;

/// A value with a label for each axis.
struct Labelled {
  Value value;
  Ints labels;

  Ints axes_of(const Ints& wanted) const {
    Ints axes;
    for (const int64_t label : wanted) axes.push_back(position(labels, label));
    return axes;
  }
  Shape shape_of(const Ints& wanted) const { return pick(value.shape(), axes_of(wanted)); }

  /// With one axis for each of `groups`.
  Value grouped(const std::vector<Ints>& groups) const {
    Ints order;
    Shape shape;
    for (const Ints& group : groups) {
      order = join(std::move(order), group);
      shape.push_back(numel(shape_of(group)));
    }
    return reshape(transpose(value, axes_of(order)), shape);
  }
};

/// The labels of a contraction by their roles.
struct Roles {
  Roles(const Ints& left, const Ints& right, const Ints& result) {
    for (const int64_t label : result) {
      (!contains(right, label) ? rows : !contains(left, label) ? columns : batch).push_back(label);
    }
    std::ranges::copy_if(left, std::back_inserter(summed), [&](int64_t label) { return !contains(result, label); });
  }

  Ints batch, rows, columns, summed;
};

std::vector<Ints> singly(const Ints& labels) {
  std::vector<Ints> groups;
  for (const int64_t label : labels) groups.push_back({label});
  return groups;
}

/// Where the axes are the other way round, it ends in a transpose that a runtime can fuse into the product.
Value as_matrices(const Labelled& x, const Ints& batch, const Ints& rows, const Ints& columns) {
  const bool is_turned = !rows.empty() && !columns.empty() && x.axes_of(columns)[0] < x.axes_of(rows)[0];
  const std::vector<Ints> lead = batch.empty() ? std::vector<Ints>() : std::vector<Ints>{batch};
  return is_turned ? transposed(x.grouped(join(lead, {columns, rows}))) : x.grouped(join(lead, {rows, columns}));
}

Value spread(const Labelled& x, const Ints& all, const Shape& space) {
  Ints present;
  std::ranges::copy_if(all, std::back_inserter(present), [&](int64_t label) { return contains(x.labels, label); });
  return broadcast(x.grouped(singly(present)), space, Labelled{{}, all}.axes_of(present));
}

Value product(const Labelled& a, const Labelled& b, const Ints& result, const Shape& shape) {
  const Roles roles(a.labels, b.labels, result);
  if (!roles.rows.empty() && !roles.columns.empty() &&
      position(result, roles.columns[0]) < position(result, roles.rows[0])) {
    return product(b, a, result, shape);
  }
  const Shape rows = a.shape_of(roles.rows);
  const Shape columns = b.shape_of(roles.columns);
  const Shape depth = a.shape_of(roles.summed);
  if (is_one(numel(depth)) || (is_one(numel(rows)) && is_one(numel(columns)))) {
    const Ints all = join(result, roles.summed);
    const Shape space = join(shape, depth);
    return sum(spread(a, all, space) * spread(b, all, space), range(std::ssize(result), std::ssize(all)));
  }
  const Value matrices = apply(kMatrixProduct, {as_matrices(a, roles.batch, roles.rows, roles.summed),
                                                as_matrices(b, roles.batch, roles.summed, roles.columns)});
  const Labelled whole{reshape(matrices, join(join(a.shape_of(roles.batch), rows), columns)),
                       join(join(roles.batch, roles.rows), roles.columns)};
  return whole.grouped(singly(result));
}

/// Null unless `windowed` holds windows, which the contraction sums with `weight` at each of their positions.
Value convolution(Labelled windowed, const Labelled& weight, const Ints& result, const Shape& shape) {
  while (windowed.value.is(kTranspose)) {
    const Node& node = windowed.value.node();
    windowed = {node.input(0), pick(windowed.labels, inverse_permutation(node[attr::axes]))};
  }
  if (!windowed.value.is(kWindows) || windowed.value.dtype() != float32) return {};
  const Node& windows = windowed.value.node();
  const Labelled image{windows.input(0), part(windowed.labels, 0, windows.input(0).rank())};
  const Ints places = pick(windowed.labels, windows[attr::axes]);
  const Ints taps = part(windowed.labels, image.value.rank());

  Roles roles(windowed.labels, weight.labels, result);
  const auto remove_all = [](Ints& labels, const Ints& removed) {
    return std::erase_if(labels, [&](int64_t label) { return contains(removed, label); }) == removed.size();
  };
  if (places.size() > 3 || !remove_all(roles.rows, places) || !remove_all(roles.summed, taps)) return {};
  // `Conv` takes a fixed, nonempty kernel, and at least one position.
  const Shape counts = windowed.shape_of(places);
  if (!(numel(weight.value.shape()).known() > 0)) return {};
  for (const Size count : counts) {
    if (!provably_less(0, count)) return {};
  }

  const Ints channels = join(roles.batch, roles.columns);
  const Value x = image.grouped(join({roles.rows, join(roles.batch, roles.summed)}, singly(places)));
  const Value w = weight.grouped(join({channels, roles.summed}, singly(taps)));
  const Value y =
      apply(kConvolution, {x, w},
            {attr::steps(windows[attr::steps]), attr::dilations(windows[attr::dilations]),
             attr::shape(join({x.shape()[0], w.shape()[0]}, counts)), attr::size(numel(weight.shape_of(roles.batch)))});
  const Ints labels = join(join(roles.rows, channels), places);
  return Labelled{reshape(y, pick(shape, Labelled{{}, result}.axes_of(labels))), labels}.grouped(singly(result));
}

}  // namespace

constinit const Primitive kConvolution{
    .name = "convolution",
    .infer = [](const Values& x, const Attributes& a) { return Types{{x[0].dtype(), a[attr::shape]}}; },
};

constinit const Primitive kMatrixProduct{
    .name = "matrix_product",
    .infer =
        [](const Values& x, const Attributes&) {
          return Types{{x[0].dtype(), batch_of(x[0], {row_count(x[0]), column_count(x[1])})}};
        },
};

Values find_convolution(const Node& node, Values inputs) {
  if (node.is(kContract)) {
    const Labelled a{inputs[0], node[attr::left]};
    const Labelled b{inputs[1], node[attr::right]};
    if (Value y = convolution(a, b, node[attr::result], node.types()[0].shape)) return {y};
    if (Value y = convolution(b, a, node[attr::result], node.types()[0].shape)) return {y};
  }
  return reapply(node, std::move(inputs));
}

Values decompose_contraction(const Node& node) {
  if (!node.is(kContract)) return {};
  return {product({node.input(0), node[attr::left]}, {node.input(1), node[attr::right]}, node[attr::result],
                  node.types()[0].shape)};
}

}  // namespace plait::onnx
