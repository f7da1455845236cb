#pragma once

#include "compiler/machine.h"
#include "ir/primitive.h"

// The cost model behind every choice of schedule, in processor cycles. Only ratios matter, so the figures are round
// ones that hold for current cores within a factor of two.

namespace plait::compiler::cost {

/// Starting and joining the threads.
inline constexpr double kBarrier = 4000;
/// Calling one kernel.
inline constexpr double kStep = 120;
/// The work that is worth a task of its own.
inline constexpr double kTask = 20000;

/// Copying one element into another layout.
inline constexpr double kTransposition = 0.5;
/// Reading or writing one element of a vector by itself.
inline constexpr double kStrided = 1.5;
/// The same for an element, or a gap, that goes through a mask.
inline constexpr double kMasked = 0.15;
/// Starting on a new stretch of memory, which nothing has fetched ahead.
inline constexpr double kGap = 30;
/// Combining the lanes of a vector.
inline constexpr double kLaneFold = 6;

double elements(const ir::Type& type);
double bytes(const ir::Type& type);
/// How many products each element of a contraction adds up.
double depth(const ir::Node& contraction);
/// The extents of one of a contraction's matrix products.
struct Product {
  explicit Product(const ir::Node& contraction);
  /// How many times longer it takes than its arithmetic would at full rate.
  double slowdown(double lanes) const;

  double rows = 1, columns = 1, depth;
};
/// How often the body of a branch or a loop runs; a guess for a loop of unknown length.
double runs(const ir::Node& control_flow);

/// Whether it is an elementary function that becomes a few dozen instructions.
bool is_inlined_function(const ir::Primitive& primitive);
/// One elementwise operation on one vector.
double operation(const ir::Primitive& primitive, DType dtype);
/// One vector read or written at `stride`.
double access(int64_t stride, int64_t width);
/// One byte read or written, when a core goes round `working_set` bytes.
double byte(double working_set, const Machine& machine);
/// The whole of a node on one core, with its operands in the nearest cache.
double node(const ir::Node& node, const Machine& machine);

}  // namespace plait::compiler::cost
