#pragma once

// Every operator. Names, argument order, defaults, broadcasting and dtype promotion are PyTorch's. A number can stand
// wherever a tensor is expected, and a negative dimension counts from the end.

#include "plait/ops/arithmetic.h"
#include "plait/ops/bits.h"
#include "plait/ops/comparison.h"
#include "plait/ops/conversion.h"
#include "plait/ops/creation.h"
#include "plait/ops/fft.h"
#include "plait/ops/groups.h"
#include "plait/ops/indexing.h"
#include "plait/ops/linalg.h"
#include "plait/ops/math.h"
#include "plait/ops/nn.h"
#include "plait/ops/norms.h"
#include "plait/ops/products.h"
#include "plait/ops/random.h"
#include "plait/ops/rearrangement.h"
#include "plait/ops/reduction.h"
#include "plait/ops/sorting.h"
#include "plait/ops/special.h"
#include "plait/ops/statistics.h"
#include "plait/ops/views.h"
