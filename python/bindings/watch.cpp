#include "watch.h"

#include <algorithm>

#include "tree.h"

namespace plait::python {
namespace {

/// Numbers and strings count by value, and everything else by identity.
bool is_same(nb::handle a, nb::handle b) {
  return a.is(b) || (a.is_valid() && b.is_valid() && is_plain_constant(a) && same_constant(a, b));
}

std::span<PyObject* const> items_of(nb::handle sequence) {
  return {PySequence_Fast_ITEMS(sequence.ptr()), static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence.ptr()))};
}

nb::object lookup(PyObject* dict, nb::handle key) {
  PyObject* const found = PyDict_GetItemWithError(dict, key.ptr());
  if (!found && PyErr_Occurred()) throw nb::python_error();
  return nb::borrow(found);
}

}  // namespace

nb::object Watch::Entry::read() const {
  switch (place) {
    case Place::item:
      return lookup(owner.ptr(), key);
    case Place::member:
      return lookup(reinterpret_cast<PyTypeObject*>(owner.ptr())->tp_dict, key);
    case Place::slot: {
      PyObject* const found = Py_TYPE(key.ptr())->tp_descr_get(key.ptr(), owner.ptr(), nullptr);
      if (!found) PyErr_Clear();
      return nb::steal(found);
    }
    case Place::cell:
      return nb::borrow(PyCell_GET(owner.ptr()));
    case Place::length:
      return nb::int_(nb::len(owner));
    case Place::elements:
      return nb::tuple(owner);
    case Place::bytes:
      return owner.attr("tobytes")();
    case Place::result:
      return owner();
  }
  return {};
}

bool Watch::Entry::holds() const {
  if (place == Place::bytes) return read().equal(content);
  if (place != Place::elements) return is_same(read(), content);
  const nb::object elements = PyList_Check(owner.ptr()) ? owner : read();
  return std::ranges::equal(items_of(elements), items_of(content), is_same);
}

nb::object Watch::add(Place place, nb::object owner, nb::object key) {
  Entry entry{place, std::move(owner), std::move(key)};
  entry.content = entry.read();
  entries_.push_back(entry);
  return entry.content.is_valid() ? entry.content : nb::none();
}

bool Watch::holds() const { return std::ranges::all_of(entries_, &Entry::holds); }

nb::list Watch::drop_changed() {
  nb::list changes;
  std::erase_if(entries_, [&](const Entry& entry) {
    if (entry.holds()) return false;
    changes.append(
        nb::make_tuple(entry.place, entry.owner, entry.key, entry.content.is_valid() ? entry.content : nb::none()));
    return true;
  });
  return changes;
}

void Watch::visit_references(const Visitor& visit) const {
  for (const Entry& entry : entries_) {
    for (const nb::object* held : {&entry.owner, &entry.key, &entry.content}) visit(*held);
  }
}

void bind_watch(nb::module_& module) {
  nb::class_<Watch> watch(module, "Watch");
  nb::enum_<Watch::Place>(watch, "Place")
      .value("item", Watch::Place::item)
      .value("member", Watch::Place::member)
      .value("slot", Watch::Place::slot)
      .value("cell", Watch::Place::cell)
      .value("length", Watch::Place::length)
      .value("elements", Watch::Place::elements)
      .value("bytes", Watch::Place::bytes)
      .value("result", Watch::Place::result);
  watch.def(nb::init<>())
      .def("add", &Watch::add, nb::arg("place"), nb::arg("owner"), nb::arg("key").none() = nb::none())
      .def("drop_changed", &Watch::drop_changed);
}

}  // namespace plait::python
