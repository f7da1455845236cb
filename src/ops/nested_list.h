#pragma once

#include "ops/converters.h"
#include "plait/ops/creation.h"

namespace plait::registry {

template <>
struct Converter<NestedList> {
  static std::string annotation() { return "Tensor | Number | Sequence[Any]"; }
  static bool accepts(const Argument& argument);
  static NestedList from(const Argument& argument);
};

}  // namespace plait::registry
