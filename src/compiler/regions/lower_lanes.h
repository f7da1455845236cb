#pragma once

#include "compiler/plan_builder.h"
#include "compiler/regions/region.h"

namespace plait::compiler {

/// How many of `extent` examples a tile of `program` holds.
int64_t lane_tile_extent(const ScalarProgram& program, Size extent, const Machine& machine);

/// Adds the steps that run `region`'s scalar program on a tile of `count` examples.
void lower_lanes(const Region& region, Size count, const std::vector<View>& arguments,
                 const std::vector<Target>& results, PlanBuilder& builder);

}  // namespace plait::compiler
