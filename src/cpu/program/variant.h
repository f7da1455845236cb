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
    /// Set if it is computed in that destination.
    std::optional<size_t> destination = {};
  };

  /// Whether `plan` allows any of the overwrites.
  bool overwrite_where_possible(compiler::Plan& plan, const Inputs& inputs);

  std::vector<Ints> strides_;
  Bindings bindings_;
  LeafUse leaves_;
  std::vector<Result> results_;
  std::vector<Overwrite> overwrites_;
  size_t destination_count_;
  std::unique_ptr<const Executable> executable_;
  /// The steps that follow, which change the caller's memory. May be null.
  std::unique_ptr<const Executable> overwriting_;
  bool optimized_;
  std::atomic<int64_t> lifetime_;
};

}  // namespace plait::cpu
