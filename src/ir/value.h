#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/origin.h"
#include "ir/attributes.h"
#include "plait/core/array.h"

// Values form one immutable, reference-counted DAG. A `Graph` is a function cut out of it.

namespace plait::ir {

struct Primitive;
class Node;

struct Type {
  DType dtype;
  Shape shape;
};
using Types = std::vector<Type>;

bool provably_equal(const Type& a, const Type& b);
/// As "f32[n,3]".
std::string to_string(const Type& type);

/// One result of a node. A default-constructed value is null.
class Value {
 public:
  Value() = default;
  Value(std::shared_ptr<const Node> node, int index) : node_(std::move(node)), index_(index) {}

  explicit operator bool() const { return node_ != nullptr; }
  const Node& node() const { return *node_; }
  int index() const { return index_; }

  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int64_t rank() const { return std::ssize(shape()); }

  /// Whether `primitive` made this value.
  bool is(const Primitive& primitive) const;
  /// Unique in the process, and larger than the ids of all that this value depends on.
  int64_t id() const;
  /// Identity, not equality of elements.
  bool operator==(const Value&) const = default;

 private:
  friend class Node;
  std::shared_ptr<const Node> node_;
  int index_ = 0;
};
using Values = std::vector<Value>;

/// A primitive applied to values.
class Node : public std::enable_shared_from_this<Node> {
 public:
  /// Use `apply`, which infers the types.
  Node(const Primitive& primitive, Values inputs, Attributes attributes, Types types);
  /// Releases a chain of any length without recursion.
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  const Primitive& primitive() const { return *primitive_; }
  bool is(const Primitive& primitive) const { return primitive_ == &primitive; }
  const Values& inputs() const { return inputs_; }
  const Value& input(int64_t i) const { return inputs_[i]; }
  const Attributes& attributes() const { return attributes_; }
  template <typename T>
  typename Key<T>::Read operator[](Key<T> key) const {
    return attributes_[key];
  }

  const Types& types() const { return types_; }
  Value output(int i = 0) const { return {shared_from_this(), i}; }
  Values outputs() const;
  /// The id of the first output; the others follow it. Sorting by id gives program order.
  int64_t id() const { return id_; }
  /// Whether no parameter, capture or effect lies behind it.
  bool is_constant() const { return is_constant_; }
  /// Null unless `DebugNans` watches it. A pass that makes nodes from this one opens an `OriginScope` on it.
  const OriginRef& origin() const { return origin_; }
  /// Whether it has an origin, or a node behind it or in its subgraphs has.
  bool is_watched() const { return is_watched_; }

 private:
  const Primitive* primitive_;
  Values inputs_;
  Attributes attributes_;
  Types types_;
  int64_t id_;
  OriginRef origin_;
  bool is_constant_;
  bool is_watched_;
};

inline const Type& Value::type() const { return node_->types()[index_]; }
inline bool Value::is(const Primitive& primitive) const { return node_->is(primitive); }
inline int64_t Value::id() const { return node_->id() + index_; }

Types types_of(const Values& values);
bool any_watched(const Values& values);

/// Makes a node. One with an effect also joins the innermost `EffectScope`, so that it cannot be lost.
Values apply_all(const Primitive& primitive, Values inputs, Attributes attributes = {});
/// `apply_all` for a primitive with one result.
Value apply(const Primitive& primitive, Values inputs, Attributes attributes = {});
/// `node`'s operation on other inputs; `node` itself if they are the same and it has no effect.
Values reapply(const Node& node, Values inputs);

/// A leaf that stands for an argument: of a graph, of `compile`, or for one example under `vmap`.
/// `role` completes the sentence "its value is not available because it ..." in the error for reading it.
Value parameter(Type type, std::string role = "is the argument of a traced function");
extern const Primitive kParameter;

/// A leaf that reads `array` when it is evaluated. Graphs take these as inputs, and embed only folded constants.
Value capture(Array array);
const Array& captured_array(const Node& node);
extern const Primitive kCapture;

namespace attr {
inline constexpr Key<std::string> role{"role"};
}

}  // namespace plait::ir
