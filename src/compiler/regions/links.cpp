#include "compiler/regions/links.h"

#include "compiler/targets.h"
#include "primitives/builder.h"

namespace plait::compiler {
namespace {

using namespace ir;

/// The axis of a reshape's input that is its result's `axis`, unsplit and unmerged.
std::optional<int64_t> axis_before_reshape(const Shape& from, const Shape& to, int64_t axis) {
  const Size outer = numel(Shape(to.begin(), to.begin() + axis));
  Size seen = 1;
  for (int64_t i = 0; i < std::ssize(from); seen *= from[i++]) {
    if (provably_equal(seen, outer) && provably_equal(from[i], to[axis])) return i;
  }
  return std::nullopt;
}

/// The inputs' axes that go with the result's `axis`, if the node is independent along it.
std::optional<Ints> input_axes(const Node& node, int64_t axis) {
  const Shape& shape = node.types()[0].shape;
  auto same_axis_if = [&](bool independent) {
    return independent ? std::optional(Ints(node.inputs().size(), axis)) : std::nullopt;
  };
  auto spans = [&](const Value& part) {
    return is_zero(node[attr::starts][axis]) && node[attr::steps][axis] == 1 &&
           provably_equal(part.shape()[axis], shape[axis]);
  };

  if (node.primitive().elementwise || node.is(kZeros)) return same_axis_if(true);
  if (node.is(kSlice) || node.is(kUpdateSlice)) return same_axis_if(spans(node.inputs().back()));
  if (node.is(kConcat) || node.is(kCumulate)) return same_axis_if(axis != node[attr::axis]);
  if (node.is(kArgsort)) return same_axis_if(axis + 1 < std::ssize(shape));
  if (node.is(kWindows) || node.is(kFold)) {
    return same_axis_if(axis < node.input(0).rank() && !contains(node[attr::axes], axis));
  }
  if (node.is(kBroadcast)) return Ints{position(node[attr::axes], axis)};
  if (node.is(kTranspose)) return Ints{node[attr::axes][axis]};
  if (node.is(kReduce)) return Ints{complement(node[attr::axes], node.input(0).rank())[axis]};
  if (node.is(kReshape)) {
    const std::optional<int64_t> source = axis_before_reshape(node.input(0).shape(), shape, axis);
    return source ? std::optional(Ints{*source}) : std::nullopt;
  }
  if (node.is(kDiagonal) && axis != node[attr::axes][0]) return Ints{axis < node[attr::axes][1] ? axis : axis + 1};
  if (node.is(kEmbedDiagonal) && !contains(node[attr::axes], axis)) {
    return Ints{axis < node[attr::axes][1] ? axis : axis - 1};
  }
  if (node.is(kContract)) {
    const int64_t label = node[attr::result][axis];
    return Ints{position(node[attr::left], label), position(node[attr::right], label)};
  }
  if (node.is(kGather) || node.is(kScatter)) {
    const int64_t indexed = node[attr::axis];
    const int64_t index_rank = node.input(1).rank();
    if (axis < indexed) return same_axis_if(true);
    if (node.is(kGather)) return axis < index_rank ? Ints{kWhole, axis} : Ints{axis - index_rank + indexed + 1, kWhole};
    if (axis > indexed) return Ints{axis, kWhole, axis - indexed - 1 + index_rank};
  }
  return std::nullopt;
}

}  // namespace

std::vector<Link> links_of(const Node& node) {
  static_assert(kWhole == -1, "position() gives -1 for an absent axis");
  std::vector<Link> links;
  const Shape& shape = node.types()[0].shape;
  if (is_empty(shape) || std::ranges::any_of(node.inputs(), is_empty, &Value::shape)) return links;

  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::optional<Ints> inputs = input_axes(node, axis)) links.push_back({shape[axis], std::move(*inputs), axis});
  }
  if (node.is(kReduce)) {
    for (int64_t axis : node[attr::axes]) {
      links.push_back({node.input(0).shape()[axis], {axis}, kWhole, node[attr::combiner]});
    }
  }
  if (node.is(kContract)) {
    const Ints& left = node[attr::left];
    for (int64_t axis = 0; axis < std::ssize(left); ++axis) {
      if (contains(node[attr::result], left[axis])) continue;
      const Ints inputs = {axis, position(node[attr::right], left[axis])};
      links.push_back({node.input(0).shape()[axis], inputs, kWhole, Combiner::add});
    }
  }
  if (is_sum_of_rows(node)) {
    for (int64_t axis = node[attr::axis]; axis < node.input(1).rank(); ++axis) {
      links.push_back({node.input(1).shape()[axis], {kWhole, axis, axis}, kWhole, Combiner::add});
    }
  }
  std::erase_if(links, [](const Link& link) { return is_one(link.extent); });
  return links;
}

Value resized(const Node& node, const Link& link, Size extent, Values inputs) {
  if (!node.is(kBroadcast) && !node.is(kReshape) && !node.is(kSlice) && !node.is(kFold) && !node.is(kZeros)) {
    return apply(node.primitive(), std::move(inputs), node.attributes());
  }
  Shape shape = node[attr::shape];
  shape[link.output] = extent;
  return apply(node.primitive(), std::move(inputs), node.attributes().with(attr::shape(shape)));
}

}  // namespace plait::compiler
