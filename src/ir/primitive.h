#pragma once

#include <string_view>
#include <vector>

#include "ir/value.h"

namespace plait::ir {

/// A tangent or a cotangent: a symbolic zero, a value, or a value with a liveness mask.
struct Tangent {
  /// Null for a symbolic zero.
  Value value;
  /// Null if every element is live. Elsewhere the tangent is exactly zero, whatever `value` holds there.
  /// It has `value`'s rank, and extent 1 along the axes where it does not vary.
  Value live;
  /// Whether `value` already holds zeros where it is not live, so that the mask need not be applied.
  bool zeroed = false;

  bool is_zero() const { return !value; }
};
using Tangents = std::vector<Tangent>;

/// One flag for each input of a node.
using Flags = std::vector<bool>;

/// Whether tangents are wanted for themselves, or to be transposed.
enum class Mode : uint8_t { forward, reverse };

/// Everything that the transforms know of an operation. No rule looks at data.
struct Primitive {
  std::string_view name;

  /// Checks the inputs and gives the results' types.
  Types (*infer)(const Values& inputs, const Attributes& attributes) = nullptr;

  /// The tangents of the results, linear in `tangents`, which are not all zero. Null if they are always zero.
  Tangents (*jvp)(const Node& node, const Tangents& tangents, Mode mode) = nullptr;

  /// The cotangents of the inputs, of which `node` is linear in those flagged. Never conjugates.
  Tangents (*transpose)(const Node& node, const Tangents& cotangents, const Flags& linear) = nullptr;

  /// `node` over a batch. The flagged `inputs` (at least one) and all results have a leading axis of `size`.
  Values (*batch)(const Node& node, const Values& inputs, const Flags& batched, Size size) = nullptr;

  /// All inputs have the result's shape, and each element depends only on those at its own index.
  bool elementwise = false;

  /// It runs, in program order, even if no result is used. A node whose subgraph has effects has one too.
  bool effectful = false;
};

}  // namespace plait::ir
