#include "rewrite/vector_signs.h"

#include <set>

#include "primitives/linalg.h"
#include "rewrite/patterns.h"

// Let s[batch, k] be the sign of vector k. Changing the signs multiplies a value by copies of s, each indexed by some
// of the value's axes. Those lists of axes are followed through the graph, and two equal ones cancel.

namespace plait::rewrite {
namespace {

using namespace ir;

using Signs = std::set<Ints>;

void multiply(Signs& signs, const Ints& sign) {
  if (signs.erase(sign) == 0) signs.insert(sign);
}

/// In the place of an axis, once a slice has left only its index `position`.
int64_t fixed_at(int64_t position) { return kMixed - 1 - position; }

/// `signs` with each axis renamed to `names[axis]`. Nothing if one of their axes is absent.
std::optional<Signs> renamed(const Signs& signs, const Ints& names) {
  Signs result;
  for (Ints sign : signs) {
    for (int64_t& axis : sign) axis = axis < 0 ? axis : names[axis];
    if (contains(sign, kAbsent)) return std::nullopt;
    multiply(result, sign);
  }
  return result;
}

/// What each of `rank` axes becomes when the two `axes` are made one.
Ints on_diagonal(int64_t rank, const Ints& axes) {
  Ints names = positions(omit(range(rank), {axes[1]}), range(rank));
  names[axes[1]] = names[axes[0]];
  return names;
}

/// What each axis of input `which` becomes in `node`'s result.
Ints names_in(const Node& node, int64_t which) {
  const Ints all = range(node.input(which).rank());
  if (node.is(kDiagonal)) return on_diagonal(std::ssize(all), node[attr::axes]);
  Ints names = positions(carried_axes(node, which), all);
  for (int64_t axis : node.is(kSlice) ? sliced_axes(node) : Ints{}) {
    const std::optional<int64_t> start = node[attr::starts][axis].known();
    if (start && provably_equal(node.types()[0].shape[axis], 1)) names[axis] = fixed_at(*start);
  }
  return names;
}

class SignFlow {
 public:
  explicit SignFlow(const Node& decomposition) {
    const int64_t rank = decomposition.input(0).rank();
    Ints batch = range(rank - 2);
    std::erase_if(batch, [&](int64_t axis) { return provably_equal(decomposition.input(0).shape()[axis], 1); });
    for (int i = 1; i < std::ssize(decomposition.types()); ++i)
      signs_[decomposition.output(i).id()] = {join(batch, {rank - i})};
  }

  bool is_signed(const Value& x) const { return !of(x).empty(); }

  /// Says whether the signs can be followed through `node`.
  bool follow(const Node& node) {
    if (std::ranges::none_of(node.inputs(), [&](const Value& x) { return is_signed(x); })) return true;
    const std::optional<Signs> signs = through(node);
    if (signs) signs_[node.id()] = *signs;
    return signs.has_value();
  }

 private:
  Signs of(const Value& x) const {
    const auto found = signs_.find(x.id());
    return found == signs_.end() ? Signs{} : found->second;
  }

  std::optional<Signs> through(const Node& node) const {
    if (node.is(kAbs)) return Signs{};
    if (is_any(node, {&kMul, &kDiv, &kContract})) return through_product(node);
    if (node.is(kSign) || (node.is(kConvert) && is_floating(node.output().dtype()))) return of(node.input(0));
    const std::vector<Ints> linear = linear_inputs(node);
    return linear.empty() ? std::nullopt : through_linear(node, linear[0]);
  }

  /// The signs that all `terms` share.
  std::optional<Signs> through_linear(const Node& node, const Ints& terms) const {
    std::optional<Signs> shared;
    Nodes diagonals;
    for (int64_t i = 0; i < std::ssize(node.inputs()); ++i) {
      const Value& input = node.input(i);
      if (is_uniform(input, 0) || (!contains(terms, i) && !is_signed(input))) continue;
      if (node.primitive().elementwise && input.is(kEmbedDiagonal) && !is_signed(input)) {
        diagonals.push_back(&input.node());
        continue;
      }
      const std::optional<Signs> signs = renamed(of(input), names_in(node, i));
      if (!contains(terms, i) || !signs || (shared && shared != signs)) return std::nullopt;
      shared = signs;
    }
    // A diagonal matrix may be said to have any signs that cancel on its diagonal.
    auto fits = [&](const Node* each) {
      return shared && renamed(*shared, on_diagonal(node.output().rank(), (*each)[attr::axes])) == Signs{};
    };
    return std::ranges::all_of(diagonals, fits) ? shared : std::nullopt;
  }

  std::optional<Signs> through_product(const Node& node) const {
    const auto [left, right] =
        node.is(kDiv) ? std::pair(in_order(node.input(0)), in_order(node.input(1))) : factors_of(node);
    Signs signs;
    for (const Indexed& factor : {left, right}) {
      for (const Ints& sign : renamed(of(factor.value), factor.labels).value_or(Signs{})) multiply(signs, sign);
    }
    const auto labels = std::ssize(either(left.labels, right.labels));
    return renamed(signs, positions(range(node.output().rank()), range(labels)));
  }

  ValueMap<Signs> signs_;
};

}  // namespace

bool ignores_vector_signs(const Graph& graph, const Node& decomposition) {
  SignFlow flow(decomposition);
  return std::ranges::all_of(graph.nodes(), [&](const Node* node) { return flow.follow(*node); }) &&
         std::ranges::none_of(graph.results(), [&](const Value& x) { return flow.is_signed(x); });
}

}  // namespace plait::rewrite
