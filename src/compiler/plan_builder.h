#pragma once

#include "compiler/machine.h"
#include "compiler/plan.h"

namespace plait::compiler {

/// Memory that a value is wanted in.
struct Target {
  View view;
  /// Combine with what it holds, instead of overwriting it.
  std::optional<ir::Combiner> accumulation;
};

/// A plan under construction.
class PlanBuilder {
 public:
  explicit PlanBuilder(const Options& options);

  const Options& options() const { return options_; }
  const Machine& machine() const { return options_.machine; }

  /// `view`, moved to the start of the caller's `port`th argument or result.
  View port(int64_t port, View view, Size bytes = 0);
  View constant(const Array& array);
  /// A dense temporary, with its axes in `order`, or row-major.
  View allocate(DType dtype, const Shape& shape, const Ints& order);
  View allocate(DType dtype, const Shape& shape);
  const Buffer& buffer(const View& view) const { return plan_.buffers[view.buffer]; }

  void add(Step step);
  /// Adds no step if the elements are there already.
  void copy(const Target& target, const View& source);
  /// `view` itself if it is in memory, else a copy.
  View in_memory(const View& view);
  /// `view` itself if it is row-major in memory, else a copy.
  View contiguous(const View& view);

  Plan finish() && { return std::move(plan_); }

 private:
  int add_buffer(Buffer buffer);

  Options options_;
  Plan plan_;
};

}  // namespace plait::compiler
