#pragma once

#include <span>

#include "ir/value.h"
#include "plait/func/flat.h"
#include "tensor/random.h"

namespace plait::flat {

/// Memory that a trace reads or writes: an input's, or a captured tensor's.
struct Place {
  std::optional<size_t> input;
  Array captured;

  const Array& in(std::span<const Array> arguments) const { return input ? arguments[*input] : captured; }
};

/// A captured tensor whose elements the traced function looked at.
struct Assumption {
  Array captured;
  Array elements;

  bool holds() const;
};

/// A function recorded on parameters, with all that the record assumes.
struct Trace {
  Trace(const Function& function, const Tensors& inputs, const DynamicShapes& dynamic_shapes);

  ir::Types types;
  /// The sizes that the symbols had while it was made.
  Bindings bindings;
  /// The inputs, then the random key if `key_source` is set.
  ir::Values parameters;
  /// The outputs, then what to write to each of `written`.
  ir::Values results;
  ir::Values effects;
  KeySource key_source;
  std::vector<Place> written;

  std::vector<Guard> guards;
  std::vector<Assumption> assumptions;
  /// Layouts decide what `as_strided` finds and, where anything is written, what aliases what.
  bool depends_on_layout = false;
  /// The inputs' storage offsets, if the function counts from the start of a storage.
  Shape offsets;
  std::vector<Place> places;
};

}  // namespace plait::flat
