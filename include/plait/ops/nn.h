#pragma once

// The operators of neural networks: those of torch.nn.functional.

#include "plait/ops/nn/activations.h"
#include "plait/ops/nn/convolution.h"
#include "plait/ops/nn/embeddings.h"
#include "plait/ops/nn/layers.h"
#include "plait/ops/nn/losses.h"
#include "plait/ops/nn/normalization.h"
#include "plait/ops/nn/padding.h"
#include "plait/ops/nn/pooling.h"
#include "plait/ops/nn/quantization.h"
#include "plait/ops/nn/recurrent.h"
#include "plait/ops/nn/resampling.h"
#include "plait/ops/nn/similarity.h"
