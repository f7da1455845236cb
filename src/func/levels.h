#pragma once

#include <optional>

#include "plait/func/flat.h"
#include "tensor/recording.h"
#include "transforms/batch.h"

// The two kinds of running transform that the others are built from.

namespace plait {

/// While it is open, code is recorded for one example of a batch.
class BatchLevel : public Level {
 public:
  BatchLevel(Size size, const flat::VmapOptions& options);

  /// Those on this thread, innermost first.
  static std::vector<BatchLevel*> running();

  Size size() const { return size_; }
  flat::Randomness randomness() const { return options_.randomness; }

  /// Stands for one entry along the leading axis of `batch`.
  ir::Value example(const ir::Value& batch);
  /// Stands for one entry along `axis` of `input`.
  Tensor example(const Tensor& input, int64_t axis);

  /// The batch that `parameter` stands for one entry of; null if it is not this level's.
  ir::Value batch_of(const ir::Value& parameter) const;
  /// Whether one of `values` differs by example.
  bool varies(const ir::Values& values) const;
  /// Whatever was recorded in this level has a larger id.
  int64_t first_id() const { return index_.id(); }

  /// Calls `function` as if from outside this level.
  ir::Values call_outside(const std::function<ir::Values()>& function);
  /// `values` over the whole batch, while the level stays open.
  ir::Batched batched(const ir::Values& values) const;
  /// `outputs` over the whole batch. Passes the effects and writes on; nothing may be recorded in the level afterwards.
  ir::Batched close(const ir::Values& outputs);

  ir::Value random_key(const ir::Value& outer) override;

 private:
  ir::Batched batched_in_chunks(const ir::Values& values, const ir::Values& effects) const;

  Size size_;
  flat::VmapOptions options_;
  ir::Values examples_;
  ir::Values batches_;
  Ints axes_;
  ir::Value index_;
  std::optional<ir::EffectScope> effects_;
  ir::Values outside_effects_;
};

/// Value `i` of `batched`, repeated along a leading axis of `size` if it has none.
ir::Value with_leading_axis(const ir::Batched& batched, size_t i, Size size);

/// Calls a function on variables, and then gives its derivatives by them.
class Differentiation {
 public:
  /// `name` is the transform's, for errors. Unless `allows_randomness`, a random operator in `function` throws.
  Differentiation(std::string_view name, const flat::Differentiable& function, const Tensors& inputs,
                  bool allows_randomness = true);

  const ir::Types& input_types() const { return input_types_; }
  const ir::Values& values() const { return values_; }
  const ir::Values& aux() const { return aux_; }

  /// The tangents of `of`, given the inputs'. A null one is zero.
  ir::Values push_forward(const ir::Values& tangents, const ir::Values& of) const;
  /// The inputs' cotangents, given the values'. A null one is zero.
  ir::Values pull_back(const ir::Values& cotangents) const;

  /// Makes the derivatives read copies of the captured memory, so that they stay right when that changes.
  void snapshot_captures();

 private:
  ir::Types input_types_;
  /// An input has a further variable each time that an alias changes it.
  ir::Values variables_;
  std::vector<size_t> input_of_;
  ir::Values values_;
  ir::Values aux_;
};

/// `roots`, rebuilt so that they pass through the hooks on the values whose ids are at least `first_id`.
/// Each of `tracked` becomes its counterpart there, before its own hooks.
ir::Values with_hooks(const ir::Values& roots, int64_t first_id, ir::Values* tracked = nullptr);

}  // namespace plait
