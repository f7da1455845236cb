#pragma once

#include "primitives/builder.h"

// The weights by which neighbouring samples make up a point between them.

namespace plait::nn {

/// Keys' cubic convolution kernel with parameter `a`, at a `distance` in [0, 1].
inline ir::Value cubic_near(const ir::Value& distance, double a) {
  return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
}

/// The same at a `distance` in [1, 2].
inline ir::Value cubic_far(const ir::Value& distance, double a) {
  return (((distance - 5) * distance + 8) * distance - 4) * a;
}

/// For a point that lies `t` past sample 0: the weights of samples 0 and 1.
inline ir::Values linear_weights(const ir::Value& t) { return {1 - t, t}; }

/// Those of samples -1 to 2.
inline ir::Values cubic_weights(const ir::Value& t) {
  constexpr double kA = -0.75;
  return {cubic_far(t + 1, kA), cubic_near(t, kA), cubic_near(1 - t, kA), cubic_far(2 - t, kA)};
}

}  // namespace plait::nn
