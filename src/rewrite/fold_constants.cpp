#include <unordered_set>

#include "rewrite/passes.h"
#include "rewrite/patterns.h"

namespace plait::rewrite {
namespace {

using namespace ir;

/// The most elements that any step of a folded computation has.
constexpr int64_t kLargestConstant = 1 << 14;

bool is_small(const Type& type) { return numel(type.shape).known().value_or(kLargestConstant + 1) <= kLargestConstant; }

bool has_symbols(const Node& node) {
  return std::ranges::any_of(node.attributes().items(), [](const Attribute& item) {
    const auto* size = std::get_if<Size>(&item.value);
    const auto* shape = std::get_if<Shape>(&item.value);
    return (size != nullptr && size->is_symbolic()) ||
           (shape != nullptr && std::ranges::any_of(*shape, &Size::is_symbolic));
  });
}

/// The constants that are computed, and that something other than a constant reads.
Values worth_folding(const Graph& graph) {
  std::unordered_set<int64_t> constant;
  auto is_constant = [&](const Value& x) { return constant.contains(x.node().id()); };
  for (const Node* node : graph.nodes()) {
    // An array cannot say that its zeros are structural.
    const bool places_zeros = node->is(kDelta) || node->is(kEmbedDiagonal) || node->is(kZeros);
    if ((places_zeros && is_inexact(node->types()[0].dtype)) || has_effect(*node) || has_symbols(*node)) continue;
    if (std::ranges::all_of(node->inputs(), is_constant) && std::ranges::all_of(node->types(), is_small)) {
      constant.insert(node->id());
    }
  }

  Values chosen;
  std::unordered_set<int64_t> seen;
  auto read = [&](Value x) {
    if (!is_constant(x)) return;
    while (is_view(x.node()) && !x.is(kSlice)) x = Value(x.node().input(0));
    const bool is_computed = !x.node().inputs().empty() || x.is(kCapture);
    if (is_computed && seen.insert(x.id()).second) chosen.push_back(x);
  };
  for (const Node* node : graph.nodes()) {
    if (!constant.contains(node->id())) std::ranges::for_each(node->inputs(), read);
  }
  std::ranges::for_each(graph.results(), read);
  return chosen;
}

std::string_view bytes_of(const Array& array) {
  return {array.as<char>(), static_cast<size_t>(array.numel() * itemsize(array.dtype))};
}

/// Leaves for contiguous arrays. Equal ones get the same leaf, and a uniform one a literal.
class Leaves {
 public:
  Value of(const Array& array, const Value& original) {
    const std::string_view bytes = bytes_of(array);
    const size_t width = itemsize(array.dtype);
    if (bytes.substr(width) == bytes.substr(0, bytes.size() - width)) {
      return full(to_shape(array.shape), Scalar::load(array.data.get(), array.dtype), array.dtype);
    }
    HashBuilder hash;
    hash.add(static_cast<int64_t>(array.dtype));
    hash.add(array.shape);
    hash.add(bytes);
    return leaves_.try_emplace(hash.finish(), original.is(kCapture) ? original : capture(array)).first->second;
  }

 private:
  std::unordered_map<Hash, Value, Hash::Hasher> leaves_;
};

}  // namespace

std::optional<Graph> fold_constants(const Graph& graph, const Folder& fold) {
  Values constants = worth_folding(graph);
  const auto at_hand = std::ranges::stable_partition(
      constants, [](const Value& x) { return !x.is(kCapture) || !captured_array(x.node()).is_contiguous(); });
  const Values computed(constants.begin(), at_hand.begin());
  std::vector<Array> arrays = computed.empty() ? std::vector<Array>() : fold(computed);
  for (const Value& x : at_hand) arrays.push_back(captured_array(x.node()));

  Leaves leaves;
  ValueMap<Value> folded;
  for (size_t i = 0; i < constants.size(); ++i) {
    if (Value leaf = leaves.of(arrays[i], constants[i]); leaf != constants[i]) folded.emplace(constants[i].id(), leaf);
  }
  if (folded.empty()) return std::nullopt;
  return rebuild(graph, [&](const Node& node, Values inputs) {
    Values outputs = reapply(node, std::move(inputs));
    for (int64_t i = 0; i < std::ssize(outputs); ++i) {
      if (folded.contains(node.id() + i)) outputs[i] = folded.at(node.id() + i);
    }
    return outputs;
  });
}

}  // namespace plait::rewrite
