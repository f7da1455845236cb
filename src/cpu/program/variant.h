#pragma once

#include <atomic>

#include "cpu/program/blueprint.h"
#include "cpu/runtime/executable.h"

namespace plait::cpu {

/// Machine code for a structure at one set of sizes and strides.
class Variant {
 public:
  /// It asks to be replaced after `lifetime` runs, unless it is optimized.
  Variant(const Blueprint& blueprint, const Inputs& inputs, int64_t lifetime);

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
  LeafUse leaves_;
  std::vector<Result> results_;
  std::unique_ptr<const Executable> executable_;
  bool optimized_;
  std::atomic<int64_t> lifetime_;
};

}  // namespace plait::cpu
