#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cpu/program.h"
#include "cpu/program/variant.h"

namespace plait::cpu {

/// The variants of one structure. It decides when to optimize, and which leaves to fold.
class Family {
 public:
  /// The family of all traces with this one's key.
  static std::shared_ptr<Family> of(const Trace& trace, Fusion fusion);
  explicit Family(const Trace& trace);

  /// Runs a variant, and starts again on a safer one if a shortcut fails on these inputs.
  std::vector<Array> run(const Inputs& inputs, Fusion fusion);
  /// What an optimized variant is compiled from. Makes one unless a symbolic one serves `inputs`.
  std::shared_ptr<const Blueprint> optimized(const Inputs& inputs);

 private:
  /// The same structure, with the next level of shortcuts down.
  Family(const Family& bolder, rewrite::Shortcuts shortcuts);
  Family& safer();
  /// Compiles one if there is none.
  std::shared_ptr<const Variant> variant_for(const Inputs& inputs, Fusion fusion);
  /// Null if a variant has to be compiled; `optimize` then says which kind.
  std::shared_ptr<Variant> find(const Inputs& inputs, Fusion fusion, bool& optimize);
  void forget_changed(const std::vector<Leaf>& leaves);

  const ir::Graph structure_;
  const rewrite::Shortcuts shortcuts_;
  std::unique_ptr<Family> safer_;
  /// The contents of each leaf that has never changed, and may be folded.
  std::vector<std::optional<std::string>> steady_leaves_;
  /// The most recently used first.
  std::vector<std::shared_ptr<Variant>> variants_;
  /// The symbolic ones, the latest first.
  std::vector<std::shared_ptr<const Blueprint>> blueprints_;
};

/// How many optimized blueprints this process has made.
int64_t optimized_plan_count();

}  // namespace plait::cpu
