#pragma once

#include <vector>

#include "frontend.h"

namespace plait::python {

/// None, a number or a string.
bool is_plain_constant(nb::handle object);
/// Stricter than `==`: 1, 1.0 and True differ, as do 0.0 and -0.0, while NaN is itself.
bool same_constant(nb::handle a, nb::handle b);

/// Everything about a nest of containers but its tensors. Any other leaf is a constant, and part of the structure.
class Tree {
 public:
  Tree() = default;
  /// Adds the tensors of `root` to `leaves`, from left to right.
  Tree(nb::handle root, const Frontend& frontend, Objects& leaves);

  /// Adds a further root. A tree with several serves only for comparing.
  void append(nb::handle object, const Frontend& frontend, Objects& leaves);
  void clear();

  /// The nest again, with any objects in the tensors' places.
  nb::object fill(const Objects& leaves) const;

  /// The same containers, and constants of the same type and value.
  bool operator==(const Tree& other) const;

  /// For each tensor, and then with each constant, the leaf of `prefix` that stands at or above it. `is_leaf` says
  /// where `prefix` ends; if it is None, `prefix` has to reach every leaf. Nothing if the two do not fit.
  std::optional<std::pair<nb::list, nb::list>> spread(nb::handle prefix, nb::handle is_leaf) const;

  void visit_references(const Visitor& visit) const;
  size_t tensor_count() const { return tensor_count_; }
  nb::list constants() const;
  /// Replaces symbolic sizes among the constants with their present values.
  void pin_sizes();
  /// Puts the NumPy arrays among the constants in boxes, which no front end takes for tensors; or takes them out.
  void box_arrays();
  void unbox_arrays();

 private:
  enum class Kind : uint8_t { tensor, constant, tuple, list, named_tuple, dict, custom };
  struct Node {
    Kind kind;
    /// The constant, a named tuple's type, a dict's keys, or a custom container's (rebuild, context).
    nb::object data;
    size_t arity = 0;
    /// How many nodes its subtree has, itself included.
    size_t extent = 1;
    /// A custom container that holds no tensor is kept instead of being rebuilt.
    nb::object original;
  };
  struct Split {
    Kind kind;
    nb::object data;
    nb::tuple children;
  };
  struct Spreader;

  static Split split(nb::handle object);
  nb::object build(size_t index, const nb::object*& next) const;

  std::vector<Node> nodes_;  // Parents come before their children.
  size_t tensor_count_ = 0;
};

/// The tree with the tensors of one front end replaced by those of another.
nb::object convert(nb::handle root, const Frontend& from, const Frontend& to);

}  // namespace plait::python
