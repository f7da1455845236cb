#pragma once

// All of plait: tensors, operators and the function transforms.

#include "plait/core/debug.h"
#include "plait/core/error.h"
#include "plait/core/memory.h"
#include "plait/core/threads.h"
#include "plait/func/compile.h"
#include "plait/func/control_flow.h"
#include "plait/func/custom.h"
#include "plait/func/derivatives.h"
#include "plait/func/onnx.h"
#include "plait/func/shapes.h"
#include "plait/func/vmap.h"
#include "plait/io/dlpack.h"
#include "plait/io/files.h"
#include "plait/io/memory.h"
#include "plait/ops/nn.h"
#include "plait/ops/ops.h"
#include "plait/tensor/grad_mode.h"
#include "plait/tensor/tensor.h"
