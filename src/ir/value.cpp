#include "ir/value.h"

#include <algorithm>
#include <atomic>

#include "core/axes.h"
#include "core/interrupt.h"
#include "core/limits.h"
#include "core/require.h"
#include "ir/graph.h"

namespace plait::ir {
namespace {

/// Every pass makes nodes, so this is where a long one can be interrupted, and a runaway one refused.
constexpr int64_t kValuesPerPoll = 1024;

std::atomic<int64_t> next_id{1};
std::atomic<int64_t> freed_values{0};

/// What a node holds other nodes by. Attributes can do so through subgraphs and closures.
struct References {
  Values inputs;
  Attributes attributes;
};

/// Nodes are released recursively down to a small depth, and what lies deeper is left to the outermost destructor.
struct Release {
  static constexpr int kMaxDepth = 32;
  int depth = 0;
  std::vector<References>* postponed = nullptr;
};
thread_local Release release;

struct CapturedArray : Opaque {
  explicit CapturedArray(Array array) : array(std::move(array)) {}
  Array array;
};
constexpr Key<OpaqueRef> kArray{"array"};

bool holds_watched_graph(const Attribute& item) {
  const auto* graph = std::get_if<GraphRef>(&item.value);
  return graph != nullptr && *graph && any_watched((*graph)->results());
}

void poll(const Node& latest) {
  poll_interrupt();
  // Cleaning up after an error makes leaves, and must not fail.
  if (!latest.inputs().empty()) require_value_count(latest.id() - freed_values.load(std::memory_order_relaxed));
}

std::shared_ptr<const Node> make_node(const Primitive& primitive, Values inputs, Attributes attributes, Types types) {
  for (const Type& type : types) {
    require<ShapeError>(std::ssize(type.shape) <= kMaxRank,
                        "a tensor may have at most {} dimensions, counting those of enclosing vmaps, but got {}",
                        kMaxRank, type.shape.size());
  }
  auto node = std::make_shared<const Node>(primitive, std::move(inputs), std::move(attributes), std::move(types));
  if ((node->id() + std::ssize(node->types())) / kValuesPerPoll > node->id() / kValuesPerPoll) poll(*node);
  if (has_effect(*node)) EffectScope::record(node->output());
  return node;
}

std::shared_ptr<const Node> infer_node(const Primitive& primitive, Values inputs, Attributes attributes) {
  require<Error>(primitive.infer != nullptr, "{} is a leaf and cannot be applied", primitive.name);
  for (const Value& input : inputs) require<Error>(static_cast<bool>(input), "{} got a null input", primitive.name);
  Types types = primitive.infer(inputs, attributes);
  require<Error>(!types.empty(), "{} has no result", primitive.name);
  return make_node(primitive, std::move(inputs), std::move(attributes), std::move(types));
}

Value make_leaf(const Primitive& primitive, Attribute attribute, Type type) {
  Types types;
  types.push_back(std::move(type));
  return {make_node(primitive, {}, {std::move(attribute)}, std::move(types)), 0};
}

}  // namespace

const Primitive kParameter{.name = "parameter"};
const Primitive kCapture{.name = "capture"};

bool provably_equal(const Type& a, const Type& b) {
  return a.dtype == b.dtype && plait::provably_equal(a.shape, b.shape);
}

Node::Node(const Primitive& primitive, Values inputs, Attributes attributes, Types types)
    : primitive_(&primitive),
      inputs_(std::move(inputs)),
      attributes_(std::move(attributes)),
      types_(std::move(types)),
      id_(next_id.fetch_add(std::ssize(types_), std::memory_order_relaxed)),
      origin_(current_origin()),
      is_constant_(!is(kParameter) && !is(kCapture) &&
                   std::ranges::all_of(inputs_, [](const Value& input) { return input.node().is_constant(); }) &&
                   !has_effect(*this)),
      is_watched_(origin_ || any_watched(inputs_) || std::ranges::any_of(attributes_.items(), holds_watched_graph)) {}

Node::~Node() {
  freed_values.fetch_add(std::ssize(types_), std::memory_order_relaxed);
  Release& state = release;
  References references{std::move(inputs_), std::move(attributes_)};
  if (state.depth == Release::kMaxDepth) {
    state.postponed->push_back(std::move(references));
    return;
  }
  std::vector<References> postponed;
  if (state.depth++ == 0) state.postponed = &postponed;
  references = {};
  while (!postponed.empty()) {
    References next = std::move(postponed.back());
    postponed.pop_back();
  }
  if (--state.depth == 0) state.postponed = nullptr;
}

Values Node::outputs() const {
  Values values;
  values.reserve(types_.size());
  for (int i = 0; i < std::ssize(types_); ++i) values.push_back(output(i));
  return values;
}

bool any_watched(const Values& values) {
  return std::ranges::any_of(values, [](const Value& value) { return value.node().is_watched(); });
}

Types types_of(const Values& values) {
  Types types;
  types.reserve(values.size());
  for (const Value& value : values) types.push_back(value.type());
  return types;
}

Values apply_all(const Primitive& primitive, Values inputs, Attributes attributes) {
  return infer_node(primitive, std::move(inputs), std::move(attributes))->outputs();
}

Value apply(const Primitive& primitive, Values inputs, Attributes attributes) {
  return {infer_node(primitive, std::move(inputs), std::move(attributes)), 0};
}

Values reapply(const Node& node, Values inputs) {
  if (inputs == node.inputs() && !has_effect(node)) return node.outputs();
  return apply_all(node.primitive(), std::move(inputs), node.attributes());
}

Value parameter(Type type, std::string role) {
  return make_leaf(kParameter, attr::role(std::move(role)), std::move(type));
}

Value capture(Array array) {
  Type type{array.dtype, to_shape(array.shape)};
  return make_leaf(kCapture, kArray(std::make_shared<CapturedArray>(std::move(array))), std::move(type));
}

const Array& captured_array(const Node& node) { return static_cast<const CapturedArray&>(*node[kArray]).array; }

}  // namespace plait::ir
