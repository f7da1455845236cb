#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/value.h"

namespace plait::cpu {

/// When a graph is optimized and fused. Until then it runs node by node on shape-generic kernels.
enum class Fusion : uint8_t { when_it_pays, always, never };

/// Recorded values made runnable. Plans and machine code are shared among all programs of the same structure.
/// Captured arrays are read afresh on each run. A program may be run from many threads at once.
class Program {
 public:
  /// Throws `TraceError` if `results` or `effects` need a parameter that is not among `parameters`.
  Program(const ir::Values& parameters, const ir::Values& results, const ir::Values& effects, Fusion fusion);

  /// Gives fresh, contiguous arrays, or throws if a check fails. The arguments may have any strides. Their dtypes
  /// and shapes are the parameters', with symbols as in `bindings`.
  /// The last results are not given but stored in `destinations`, which have their types, once no check can fail.
  std::vector<Array> run(std::span<const Array> arguments, const Bindings& bindings = {},
                         std::span<const Array> destinations = {}) const;

  /// Makes the plan for such arguments now, so that it serves the other sizes within its reach. Reads no element.
  void anticipate(std::span<const Array> arguments, const Bindings& bindings) const;

  /// The plan that `run` would follow: regions, kernels and memory.
  std::string explain(std::span<const Array> arguments, const Bindings& bindings = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// The arrays of `values`, after `effects` have run. `destinations` are as for `Program::run`.
std::vector<Array> evaluate(const ir::Values& values, const ir::Values& effects = {},
                            Fusion fusion = Fusion::when_it_pays, std::span<const Array> destinations = {});

/// Overwrites `target` with `source`, which has the same dtype and shape and does not overlap it.
void copy(const Array& target, const Array& source);
/// Removes the last of `results`, and copies those that are not there yet into `destinations`.
void write_back(std::vector<Array>& results, std::span<const Array> destinations);

/// Counts since the process began.
struct Statistics {
  int64_t fused_plans;
  int64_t compiled_kernels;
};
Statistics statistics();

}  // namespace plait::cpu
