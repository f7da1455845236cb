#pragma once

#include <random>
#include <string>
#include <vector>

#include "ops/registry.h"

namespace plait::fuzz {

/// One argument for each parameter of an overload.
using Call = registry::Argument::List;

/// As Python would spell it, with a tensor's type in place of its elements.
std::string describe(const registry::Argument& argument);

/// Draws arguments: mostly of the kind that a parameter takes, and often huge, negative, empty or of another kind.
class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {}

  /// A plausible call, whose tensors agree in their extents and whose optional arguments mostly keep their defaults.
  Call fresh(const registry::Overload& overload);
  /// `call` with one or two arguments changed.
  Call mutated(Call call, const registry::Overload& overload);

  size_t below(size_t count) { return random_() % count; }
  bool one_in(size_t count) { return below(count) == 0; }

 private:
  template <typename T>
  T pick(std::initializer_list<T> items) {
    return items.begin()[below(items.size())];
  }

  registry::Argument draw(std::string_view annotation);
  registry::Argument anything(int depth = 0);
  registry::Argument changed(const registry::Argument& argument, std::string_view annotation);
  int64_t integer();
  double real();
  DType dtype();
  Tensor filled(const Ints& shape, DType dtype);
  Tensor changed(const Tensor& tensor);

  std::mt19937_64 random_;
  bool is_wild_ = false;
  int64_t extent_ = 2;
  int64_t rank_ = 2;
};

}  // namespace plait::fuzz
