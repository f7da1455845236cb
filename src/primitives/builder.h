#pragma once

// The vocabulary that rules, passes and decompositions are written in.

#include "core/axes.h"
#include "primitives/constants.h"
#include "primitives/contraction.h"
#include "primitives/effects.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/movement.h"
#include "primitives/reduction.h"
