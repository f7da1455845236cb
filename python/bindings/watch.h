#pragma once

#include <vector>

#include "frontend.h"

namespace plait::python {

/// Places in Python's heap, each with what it held when a trace was made. A check takes nanoseconds for each place.
class Watch {
 public:
  enum class Place : uint8_t {
    item,      // Of a dict.
    member,    // Of a class, without regard to its bases.
    slot,      // Of an instance, with its descriptor as the key.
    cell,      // A closure's variable.
    length,    // Of any container.
    elements,  // Of a list, or of anything else that can be iterated over.
    bytes,     // Of a NumPy array.
    result,    // Of a function without arguments.
  };

  /// Remembers what the place holds now, and gives that; None if it is empty.
  nb::object add(Place place, nb::object owner, nb::object key);
  bool holds() const;
  /// Stops watching the places that have changed, and gives `add`'s arguments and former result for each.
  nb::list drop_changed();
  void visit_references(const Visitor& visit) const;

 private:
  struct Entry {
    Place place;
    nb::object owner;
    nb::object key;
    /// Null for an empty place.
    nb::object content;

    nb::object read() const;
    bool holds() const;
  };

  std::vector<Entry> entries_;
};

}  // namespace plait::python
