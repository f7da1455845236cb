#pragma once

#include <atomic>
#include <span>
#include <string>

#include "cpu/program/trace.h"
#include "cpu/runtime/executable.h"

namespace plait::cpu {

/// What one run brings.
struct Inputs {
  std::span<const Array> arguments;
  const std::vector<Leaf>& leaves;
  const Bindings& bindings;
};

/// A structure at known sizes and strides, on its way to a plan.
struct Instance {
  /// The leaves that are `folded` become constants; the others stay parameters, after the arguments.
  Instance(const ir::Graph& structure, const Inputs& inputs, const ir::Flags& folded);

  /// Applies the rewrites, after which `plan` fuses.
  void optimize();
  compiler::Plan plan() const;

  ir::Graph graph;
  std::vector<Ints> strides;
  ir::Flags folded;
  bool optimized = false;
};

/// Machine code for a structure, and the inputs that it serves.
class Variant {
 public:
  /// It asks to be replaced after `lifetime` runs, unless it is optimized.
  Variant(const Instance& instance, const Inputs& inputs, int64_t lifetime);

  bool is_optimized() const { return optimized_; }
  bool serves(const Inputs& inputs) const;
  /// Counts one run. False once an optimized variant would have paid for its compilation.
  bool spend_run() { return optimized_ || lifetime_-- > 0; }
  std::vector<Array> run(const Inputs& inputs) const;

 private:
  struct Result {
    /// Without data.
    Array layout;
    int64_t bytes;
  };

  std::vector<Ints> strides_;
  Bindings bindings_;
  /// The leaves that are passed in, and the contents of those that are not.
  Ints passed_leaves_;
  std::vector<std::pair<int64_t, std::string>> folded_leaves_;
  std::vector<Result> results_;
  std::unique_ptr<const Executable> executable_;
  bool optimized_;
  std::atomic<int64_t> lifetime_;
};

}  // namespace plait::cpu
