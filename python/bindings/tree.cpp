#include "tree.h"

#include <algorithm>
#include <bit>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "core/require.h"
#include "numpy.h"

namespace plait::python {
namespace {

struct Box {
  nb::object array;
};

}  // namespace

bool is_plain_constant(nb::handle object) {
  PyObject* const raw = object.ptr();
  return raw == Py_None || PyLong_Check(raw) || PyFloat_Check(raw) || PyUnicode_Check(raw);
}

bool same_constant(nb::handle a, nb::handle b) {
  if (a.is(b)) return true;
  if (!a.type().is(b.type())) return false;
  if (PyFloat_Check(a.ptr())) {
    return std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(a.ptr())) == std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(b.ptr()));
  }
  return a.equal(b);
}

Tree::Tree(nb::handle root, const Frontend& frontend, Objects& leaves) {
  nodes_.reserve(8);
  append(root, frontend, leaves);
}

void Tree::clear() {
  nodes_.clear();
  tensor_count_ = 0;
}

Tree::Split Tree::split(nb::handle object) {
  PyObject* const raw = object.ptr();
  if (PyTuple_CheckExact(raw)) return {Kind::tuple, nb::none(), nb::borrow<nb::tuple>(object)};
  if (PyList_CheckExact(raw)) return {Kind::list, nb::none(), nb::tuple(object)};
  if (PyDict_CheckExact(raw)) {
    const auto dict = nb::borrow<nb::dict>(object);
    nb::tuple_builder keys(dict.size());
    nb::tuple_builder values(dict.size());
    for (const auto [key, value] : dict) {
      keys.put(key);
      values.put(value);
    }
    return {Kind::dict, keys.commit(), values.commit()};
  }
  if (PyTuple_Check(raw) && nb::hasattr(object, "_make")) {
    return {Kind::named_tuple, nb::borrow(object.type()), nb::borrow<nb::tuple>(object)};
  }
  if (!is_plain_constant(object) && !PyFunction_Check(raw)) {
    static const nb::handle split_container = imported("plait._containers", "split");
    if (const nb::object parts = split_container(object); !parts.is_none()) {
      return {Kind::custom, parts[0], nb::tuple(nb::object(parts[1]))};
    }
  }
  return {Kind::constant, nb::borrow(object)};
}

void Tree::append(nb::handle object, const Frontend& frontend, Objects& leaves) {
  if (frontend.is_tensor(object)) {
    nodes_.push_back({Kind::tensor, nb::none()});
    leaves.push_back(nb::borrow(object));
    ++tensor_count_;
    return;
  }
  const RecursionGuard guard;
  auto [kind, data, children] = split(object);
  const size_t index = nodes_.size();
  const size_t tensors_before = tensor_count_;
  nodes_.push_back({kind, std::move(data), children.size()});
  for (const nb::handle child : children) append(child, frontend, leaves);
  nodes_[index].extent = nodes_.size() - index;
  if (kind == Kind::custom && tensor_count_ == tensors_before) nodes_[index].original = nb::borrow(object);
}

nb::object Tree::fill(const Objects& leaves) const {
  require<ValueError>(leaves.size() == tensor_count_, "expected {} tensors, but got {}", tensor_count_, leaves.size());
  const nb::object* next = leaves.data();
  return build(0, next);
}

nb::object Tree::build(size_t index, const nb::object*& next) const {
  const Node& node = nodes_[index];
  if (node.kind == Kind::tensor) return *next++;
  if (node.kind == Kind::constant) return node.data;
  if (node.original.is_valid()) return node.original;

  nb::tuple_builder builder(node.arity);
  for (size_t child = index + 1; child < index + node.extent; child += nodes_[child].extent) {
    builder.put(build(child, next));
  }
  nb::tuple children = builder.commit();
  if (node.kind == Kind::tuple) return children;
  if (node.kind == Kind::list) return nb::list(nb::handle(children));
  if (node.kind == Kind::named_tuple) return node.data.attr("_make")(children);
  if (node.kind == Kind::custom) return node.data[0](nb::list(nb::handle(children)), node.data[1]);
  nb::dict dict;
  for (size_t i = 0; i < node.arity; ++i) dict[node.data[i]] = children[i];
  return dict;
}

bool Tree::operator==(const Tree& other) const {
  return std::ranges::equal(nodes_, other.nodes_, [](const Node& a, const Node& b) {
    return a.kind == b.kind && a.arity == b.arity && same_constant(a.data, b.data);
  });
}

struct Tree::Spreader {
  const std::vector<Node>& nodes;
  nb::handle is_leaf;
  nb::list for_tensors;
  nb::list with_constants;

  bool visit(size_t index, nb::handle prefix) {
    const Node& node = nodes[index];
    const bool at_leaf = node.kind == Kind::tensor || node.kind == Kind::constant;
    if (is_leaf.is_none() ? at_leaf : is_leaf(prefix).is(nb::bool_(true))) {
      for (const Node& below : std::span(nodes).subspan(index, node.extent)) {
        if (below.kind == Kind::tensor) for_tensors.append(prefix);
        if (below.kind == Kind::constant) with_constants.append(nb::make_tuple(below.data, prefix));
      }
      return true;
    }
    const std::optional<nb::tuple> children = at_leaf ? std::nullopt : children_for(node, prefix);
    if (!children) return false;
    size_t child = index + 1;
    for (const nb::handle item : *children) {
      if (!visit(child, item)) return false;
      child += nodes[child].extent;
    }
    return true;
  }

  /// Dicts are matched by key. Any kind of sequence stands for any other, and for a custom container's children.
  static std::optional<nb::tuple> children_for(const Node& node, nb::handle prefix) {
    if (node.kind == Kind::dict) {
      if (!nb::isinstance<nb::dict>(prefix) || nb::len(prefix) != node.arity) return std::nullopt;
      nb::list children;
      for (const nb::handle key : node.data) {
        if (!nb::borrow<nb::dict>(prefix).contains(key)) return std::nullopt;
        children.append(prefix[key]);
      }
      return nb::tuple(nb::handle(children));
    }
    const auto [kind, data, children] = split(prefix);
    const bool fits = kind == Kind::custom ? data.equal(node.data) : kind != Kind::constant && kind != Kind::dict;
    return fits && children.size() == node.arity ? std::optional(children) : std::nullopt;
  }
};

std::optional<std::pair<nb::list, nb::list>> Tree::spread(nb::handle prefix, nb::handle is_leaf) const {
  Spreader spreader{nodes_, is_leaf};
  if (!spreader.visit(0, prefix)) return std::nullopt;
  return std::pair(spreader.for_tensors, spreader.with_constants);
}

void Tree::visit_references(const Visitor& visit) const {
  for (const Node& node : nodes_) {
    visit(node.data);
    visit(node.original);
  }
}

nb::list Tree::constants() const {
  nb::list constants;
  for (const Node& node : nodes_) {
    if (node.kind == Kind::constant) constants.append(node.data);
  }
  return constants;
}

void Tree::pin_sizes() {
  for (Node& node : nodes_) {
    if (node.kind == Kind::constant) node.data = pin_symbolic(node.data);
    node.original.reset();
  }
}

void Tree::box_arrays() {
  for (Node& node : nodes_) {
    if (node.kind == Kind::constant && is_numpy_array(node.data)) node.data = nb::cast(Box{node.data});
  }
}

void Tree::unbox_arrays() {
  for (Node& node : nodes_) {
    if (nb::isinstance<Box>(node.data)) node.data = nb::object(nb::inst_ptr<Box>(node.data)->array);
  }
}

nb::object convert(nb::handle root, const Frontend& from, const Frontend& to) {
  Objects leaves;
  Tree tree(root, from, leaves);
  if (to.takes_numpy() && !from.takes_numpy()) tree.box_arrays();
  if (from.takes_numpy() && !to.takes_numpy()) tree.unbox_arrays();
  for (nb::object& leaf : leaves) leaf = to.from_tensor(from.to_tensor(leaf).value());
  return tree.fill(leaves);
}

void bind_trees(nb::module_& module) {
  nb::class_<Box>(module, "ndarray").attr("__hash__") = nb::none();
  nb::class_<Tree>(module, "Tree")
      .def("unflatten", &Tree::fill)
      .def("spread", &Tree::spread, nb::arg("prefix").none(), nb::arg("is_leaf").none())
      .def("unbox_arrays", &Tree::unbox_arrays)
      .def("constants", &Tree::constants)
      .def("__len__", &Tree::tensor_count)
      .def("__repr__", [](const Tree& self) {
        const nb::str outline = nb::repr(self.fill(Objects(self.tensor_count(), nb::ellipsis())));
        return outline.attr("replace")("Ellipsis", "Tensor");
      });

  module.def(
      "flatten",
      [](nb::handle root, const Frontend* frontend) {
        Objects leaves;
        const Frontend native;
        const Frontend& chosen = frontend ? *frontend : native;
        Tree tree(root, chosen, leaves);
        return std::pair(chosen.to_tensors(leaves), std::move(tree));
      },
      nb::arg("tree").none(), nb::arg("frontend").none() = nb::none());
  module.def(
      "objects",
      [](nb::handle root, const Frontend& frontend) {
        Objects leaves;
        const Tree tree(root, frontend, leaves);
        return leaves;
      },
      nb::arg("tree").none(), nb::arg("frontend"), "The tensors of a tree, as the objects that they are.");
  module.def("convert", &convert, nb::arg("tree").none(), nb::arg("source"), nb::arg("target"));
}

}  // namespace plait::python
