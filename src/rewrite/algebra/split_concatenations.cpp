#include <map>

#include "rewrite/algebra/passes.h"
#include "rewrite/cost.h"
#include "rewrite/patterns.h"

namespace plait::rewrite {
namespace {

using namespace ir;

/// How many operations may lie between a concatenation and its sum. Each is repeated for every part.
constexpr int kLongestPath = 6;

/// A value as consecutive parts along `axis`.
struct Pieces {
  /// The concatenation that they stem from, and how many operations have followed it.
  int64_t origin;
  int distance;
  int64_t axis;
  Values parts;
};

/// A chain of updates along one axis as its parts, with slices of its base in the gaps.
std::optional<Pieces> pieces_of_updates(const Node& last, const Editor& editor) {
  const Ints axes = sliced_axes(last);
  const std::optional<int64_t> length = axes.size() == 1 ? last.types()[0].shape[axes[0]].known() : std::nullopt;
  if (!length) return std::nullopt;
  const int64_t axis = axes[0];
  std::map<int64_t, Value> by_start;
  Value base = last.output();
  for (; base.is(kUpdateSlice) && (base == last.output() || editor.uses(base.node()) == 1);) {
    const Node& update = base.node();
    const std::optional<int64_t> start = update[attr::starts][axis].known();
    const bool is_piece = start && sliced_axes(update) == axes && update[attr::steps][axis] == 1;
    if (!is_piece || !update.input(1).shape()[axis].known() || !by_start.emplace(*start, update.input(1)).second) break;
    base = Value(update.input(0));
  }
  if (by_start.empty()) return std::nullopt;

  Pieces pieces{last.id(), 0, axis, {}};
  int64_t end = 0;
  for (const auto& [start, part] : by_start) {
    if (start < end) return std::nullopt;
    if (start > end) pieces.parts.push_back(slice_axis(base, axis, end, start - end));
    pieces.parts.push_back(part);
    end = start + part.shape()[axis].value();
  }
  if (end < *length) pieces.parts.push_back(slice_axis(base, axis, end, *length - end));
  return pieces;
}

bool joins(const Node& node) { return is_any(node, {&kConcat, &kUpdateSlice}); }

class Splitting {
 public:
  explicit Splitting(Editor& editor) : editor_(editor) {}

  void run() {
    find_paths_to_sums();
    for (const Node* node : editor_.graph().nodes()) {
      if (!distances_.contains(node->id())) continue;
      if (node->is(kConcat)) {
        pieces_.emplace(node->id(), Pieces{node->id(), 0, (*node)[attr::axis], node->inputs()});
        continue;
      }
      if (node->is(kUpdateSlice)) {
        if (std::optional<Pieces> pieces = pieces_of_updates(*node, editor_))
          pieces_.emplace(node->id(), *std::move(pieces));
        continue;
      }
      const auto cut = std::ranges::find_if(node->inputs(), [&](const Value& x) { return pieces_.contains(x.id()); });
      if (cut != node->inputs().end()) follow(*node, cut - node->inputs().begin());
    }
    for (const auto& [origin, edits] : sums_) editor_.offer(edits, 0);
  }

 private:
  static bool sums(const Node& node) { return node.is(kContract) || is_sum(node); }

  void find_paths_to_sums() {
    const Nodes& nodes = editor_.graph().nodes();
    for (auto each = nodes.rbegin(); each != nodes.rend(); ++each) {
      const Node& node = **each;
      if ((sums(node) || node.is(kSlice)) && reassociates(node.types()[0].dtype)) distances_[node.id()] = 0;
      const auto found = distances_.find(node.id());
      if (found == distances_.end() || joins(node)) continue;
      const int distance = found->second + 1;
      for (const Value& input : node.inputs()) {
        const bool carries =
            input.node().primitive().elementwise || is_any(input.node(), {&kTranspose, &kBroadcast, &kSlice});
        if (!joins(input.node()) && (!carries || distance > kLongestPath)) continue;
        int& known = distances_.try_emplace(input.id(), distance).first->second;
        known = std::min(known, distance);
      }
    }
  }

  /// The axis of input `other` that runs along with `axis` of input `which`, or -1.
  static int64_t partner(const Node& node, int64_t which, int64_t axis, int64_t other) {
    if (!node.is(kContract) || which == other) return axis;
    return position(node[other == 0 ? attr::left : attr::right], node[which == 0 ? attr::left : attr::right][axis]);
  }

  /// Part `i` of `x` along `axis`, where it starts at `start`.
  Value part_of(const Value& x, int64_t axis, size_t i, Size start, const Pieces& like) const {
    const auto own = pieces_.find(x.id());
    const bool is_cut_alike = own != pieces_.end() && own->second.origin == like.origin && own->second.axis == axis;
    return is_cut_alike ? own->second.parts[i] : slice_axis(x, axis, start, like.parts[i].shape()[like.axis]);
  }

  /// Takes the slice `node` from the part of `source` that holds it, if one does.
  void read_part(const Node& node, const Pieces& source) {
    const int64_t axis = source.axis;
    if (node[attr::steps][axis] != 1) return;
    Shape starts = node[attr::starts];
    for (const Value& part : source.parts) {
      if (provably_less(-1, starts[axis]) &&
          provably_less(starts[axis] + node[attr::shape][axis] - 1, part.shape()[axis])) {
        sums_[source.origin].push_back({node.output(), slice(part, starts, node[attr::shape], node[attr::steps])});
        return;
      }
      starts[axis] = starts[axis] - part.shape()[axis];
    }
  }

  void follow(const Node& node, int64_t which) {
    const Pieces& source = pieces_.at(node.input(which).id());
    Pieces result{source.origin, source.distance + 1, position(carried_axes(node, which), source.axis), {}};
    if (result.axis < 0 && node.is(kSlice) && source.distance > 0) read_part(node, source);
    if (result.axis < 0 && !sums(node)) return;
    Size start = 0;
    for (size_t i = 0; i < source.parts.size(); ++i) {
      Values inputs = node.inputs();
      for (int64_t other = 0; other < std::ssize(inputs); ++other) {
        const int64_t axis = partner(node, which, source.axis, other);
        if (axis >= 0) inputs[other] = part_of(inputs[other], axis, i, start, source);
      }
      const Size extent = source.parts[i].shape()[source.axis];
      start += extent;
      Attributes attributes = node.attributes();
      if (is_any(node, {&kBroadcast, &kSlice})) {
        Shape shape = node[attr::shape];
        shape[result.axis] = extent;
        attributes = attributes.with(attr::shape(shape));
      }
      result.parts.push_back(apply(node.primitive(), std::move(inputs), std::move(attributes)));
    }

    if (!sums(node)) {
      if (result.distance <= kLongestPath) pieces_.emplace(node.id(), std::move(result));
      return;
    }
    Value whole = result.axis >= 0 ? concat(result.parts, result.axis) : result.parts[0];
    for (size_t i = 1; result.axis < 0 && i < result.parts.size(); ++i) whole = whole + result.parts[i];
    sums_[result.origin].push_back({node.output(), whole});
  }

  Editor& editor_;
  /// From each node to the nearest sum or slice that it reaches through operations that can be done part by part.
  ValueMap<int> distances_;
  ValueMap<Pieces> pieces_;
  std::map<int64_t, std::vector<Edit>> sums_;
};

}  // namespace

void split_concatenations(Editor& editor) {
  const bool has_any = std::ranges::any_of(editor.graph().nodes(), [](const Node* node) { return joins(*node); });
  if (has_any) Splitting(editor).run();
}

}  // namespace plait::rewrite
