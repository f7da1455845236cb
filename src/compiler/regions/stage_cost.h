#pragma once

#include "compiler/cost.h"
#include "compiler/regions/cut.h"

namespace plait::compiler {

/// The cycles from start to end of a stage, on all cores, for each way to run it.
class StageCost {
 public:
  /// The stage `runs` so many times in one call.
  StageCost(const Cut& cut, const std::vector<int>& stage, const Machine& machine, int64_t runs);

  /// One step after another, each over the whole axis.
  double whole() const;
  double in_tiles(int64_t tile_extent) const;
  double in_lanes(const ScalarProgram& program) const;
  /// No longer one runs in lanes within `cycles`.
  double longest_program(double cycles) const;
  /// What the first two leave out: the cost of vectors that the innermost axes are too short to fill.
  double short_vectors() const { return short_vectors_ / cores_; }

 private:
  /// One kernel. These and the figures below are for the whole axis.
  struct Step {
    double cycles = 0;
    double bytes = 0;
  };

  /// A contraction whose matrices shrink with the tile, and get less out of the kernel.
  struct CutProduct {
    cost::Product whole;
    double cost::Product::* cut;
    double lanes, cycles;
  };

  const Machine& machine_;
  double cores_;
  int64_t extent_;
  /// What one run bears of compiling one instruction.
  double compilation_;
  std::vector<Step> steps_;
  bool is_all_loops_ = true;
  std::vector<CutProduct> products_;
  double short_vectors_ = 0;
  /// The inputs and results that are cut, the inputs that are not, and the results that are combined.
  double streamed_bytes_ = 0;
  double shared_bytes_ = 0;
  double accumulator_bytes_ = 0;
  /// Between the stretches of the arguments and results that a tile touches.
  double gaps_ = 0;
  /// Combined results of which a tile touches only some rows.
  double table_bytes_ = 0;
  /// The most that its own values take at one time.
  double live_bytes_ = 0;
};

}  // namespace plait::compiler
