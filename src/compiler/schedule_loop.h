#pragma once

#include "compiler/layout_costs.h"
#include "compiler/plan_builder.h"
#include "compiler/stages.h"

namespace plait::compiler {

/// A loop body over the axes of a shape, before the loops have an order. Instructions are named by their index.
class LoopNest {
 public:
  enum class Role : uint8_t {
    independent,
    reduced,
    /// Its iterations may write the same element, so they run one after another.
    serial,
  };

  explicit LoopNest(Shape shape) : shape_(std::move(shape)), roles_(shape_.size(), Role::independent) {}
  void set_role(const Ints& axes, Role role);

  /// Adds an instruction as it is. Loads and stores that share an operand are added this way.
  int add(const Instruction& instruction);
  int add(Loop::Operand operand);

  int load(const View& view);
  /// Reads `table` at row `index`, which is clamped.
  int gather(const View& table, Loop::Lookup lookup, int index);
  void scatter(int value, const Target& table, Loop::Lookup lookup, int index);

  /// Writes `value`, or its `reduction` over the reduced axes, which the memory then lacks. Without a target the
  /// memory is a temporary in the order of the loops. Gives the index of its view in the result of `schedule`.
  int store(int value, const std::optional<Target>& target, std::optional<ir::Combiner> reduction = {});

  /// Says what the readers of an output that has no target lose by its layout.
  void expect_readers(int output, AxisCosts costs) { outputs_[output].readers = std::move(costs); }

  /// Orders, vectorizes and cuts the loops, and adds the steps.
  std::vector<View> schedule(PlanBuilder& builder);

 private:
  /// Axes that every operand steps through as if they were one.
  struct Run {
    Ints axes;
    Size extent;
    Role role;
  };
  struct Output {
    int operand;
    bool placed;
    View view;
    AxisCosts readers;
  };

  /// The most vectors that a body holds of each value.
  static constexpr int64_t kMostVectors = 4;

  static Size stride_along(const View& view, const Ints& axes) { return axes.empty() ? 0 : view.strides[axes.back()]; }
  /// An estimate of how many elements lie along `axes`.
  double count(const Ints& axes) const;
  Ints reduced_axes() const;
  Ints kept_axes() const;
  bool scatters() const;
  Ints loop_order() const;
  std::vector<Run> runs() const;
  int64_t vector_lanes(const Machine& machine) const;
  int64_t width_along(const Run& run, const Options& options) const;
  double cycles_per_element(const Run& vectorized, const Options& options) const;
  /// Per element, for moving the operands.
  double memory_cycles(const Machine& machine) const;
  double readers_cycles(const Run& vectorized) const;
  /// The axes along which the operand moves.
  Ints axes_of(const Loop::Operand& operand) const;
  /// Per element of the nest, for an operand that is not contiguous along the vectors; infinite where it cannot be
  /// done.
  double strided_cycles(int operand, const Run& vectorized) const;
  double relayout_cycles(int operand) const;
  bool is_strided(int operand, const Run& vectorized) const;
  /// Moves the operands that gain by it into temporaries in `order`. Gives the copies to make after the loop.
  std::vector<std::pair<Target, View>> relayout(const Run& vectorized, const Ints& order, PlanBuilder& builder);
  void place_outputs(const Ints& order, PlanBuilder& builder);
  /// Adds the step if this is a copy that transposes.
  bool add_transposition(const std::vector<Run>& runs, PlanBuilder& builder) const;
  Loop nested(const std::vector<Run>& runs, const Ints& order) const;
  /// Cuts `loop`, whose loops are the runs that `nest` lists, into tasks, and into blocks that keep a sum accurate.
  void divide(Loop& loop, const std::vector<Run>& runs, const Ints& nest, const Options& options) const;
  void add_steps(const std::vector<Run>& runs, size_t vectorized, PlanBuilder& builder);

  Shape shape_;
  std::vector<Role> roles_;
  std::vector<Loop::Operand> operands_;
  std::vector<Instruction> body_;
  std::vector<Output> outputs_;
  std::optional<Stages> stages_;
};

}  // namespace plait::compiler
